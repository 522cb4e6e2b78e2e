/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The engine's thread, which gives way if QEMU cannot start one of its own */
#ifndef VHP_THREAD_H
#define VHP_THREAD_H

#include <stdbool.h>

/*
 * Call it at most once. The thread takes no signals. Returns an error number.
 */
int vhp_thread_start(void (*run)(void));

/*
 * Whether a call is QEMU's, and we are still interested. The engine's own
 * system calls say nothing about QEMU.
 */
bool vhp_is_watched(void);

#endif
