/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * One attached VM. Each has a thread of its own, because a collapse waits for
 * the VM's mmap lock, and one VM must not hold up the others.
 */
#ifndef VHP_ATTACH_VM_H
#define VHP_ATTACH_VM_H

#include <sys/types.h>

#include <glib.h>

typedef struct VhpAttachedVm VhpAttachedVm;

/* Fails if the process is no VM, has a carrier, or is out of our reach. */
VhpAttachedVm *vhp_attached_vm_new(pid_t pid, const char *runtime_dir,
                                   GError **error);
void vhp_attached_vm_free(VhpAttachedVm *vm);

/*
 * A thread's function. It returns once the VM has ended or gained another
 * carrier, and frees the VM.
 */
void *vhp_attached_vm_run(void *vm);

#endif
