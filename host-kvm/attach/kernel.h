/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The engine's kernel operations, from outside the VM's process. Linux lets
 * such a process scan, collapse, split and swap in. It cannot give lasting
 * advice, map pages, or move them within a node.
 */
#ifndef VHP_ATTACH_KERNEL_H
#define VHP_ATTACH_KERNEL_H

#include <sys/types.h>

#include "engine/kernel.h"
#include "engine/layout.h"

typedef struct VhpOutsideKernel {
    VhpKernel *kernel; /* for the engine */
    int pidfd; /* all actions go through it, so none can hit a later process */
    const VhpLayout *layout; /* the caller keeps it up to date */
    VhpKernelOps ops;
} VhpOutsideKernel;

/* Fails if the process is gone, or if we may not read and advise it. */
bool vhp_outside_kernel_open(VhpOutsideKernel *outside, pid_t pid,
                             GError **error);
void vhp_outside_kernel_close(VhpOutsideKernel *outside);

#endif
