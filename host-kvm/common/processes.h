/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The host's processes, and which carrier each has. @root is "/" but in tests.
 */
#ifndef VHP_PROCESSES_H
#define VHP_PROCESSES_H

#include "lib/qemu-args.h"

/* Returns ints, in ascending order. */
GArray *vhp_list_pids(const char *root);

/*
 * Returns "device", "launcher", or NULL if no engine runs inside the process.
 * @smaps may be its maps too. It is NULL for another user's process, and only
 * then is @args needed.
 */
const char *vhp_process_carrier(const char *root, int pid, const char *smaps,
                                const VhpQemuArgs *args);

/* The mark lasts until the descriptor that this returns is closed. */
int vhp_process_mark_attached(int pid);
bool vhp_process_is_attached(const char *root, int pid);

#endif
