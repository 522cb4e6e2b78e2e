/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Keeps KSM away from a VM's first page on. The engine's advice would come too
 * late for that, and ends when the library stands down.
 */
#ifndef VHP_NO_MERGE_H
#define VHP_NO_MERGE_H

#include <stdbool.h>

/* Call it before QEMU has RAM. It also undoes systemd's MemoryKSM=yes. */
void vhp_no_merge_begin(void);

/* The engine's thread calls this when the setting changes. */
void vhp_no_merge_set(bool on);

/* Whether MADV_MERGEABLE must not reach the kernel, whoever gives it */
bool vhp_no_merge_is_on(void);

#endif
