/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The real kernel, behind the engine's table of operations. */
#ifndef VHP_LINUX_H
#define VHP_LINUX_H

#include <sys/types.h>

#include "engine/kernel.h"
#include "engine/linux/host-state.h"

/*
 * Call it before the process changes its user: after that, its own page map can
 * no longer be opened. It never fails: see cannot_scan.
 */
VhpKernel *vhp_linux_new(VhpDeniedFunc *on_denied);

/*
 * For another process. Its operations read that process, but the caller must
 * replace all those that touch pages or memory policies.
 */
VhpKernel *vhp_linux_new_for(pid_t pid);

void vhp_linux_free(VhpKernel *kernel);

/* The size of a transparent huge page, as a power of two */
unsigned vhp_linux_frame_shift(void);

#endif
