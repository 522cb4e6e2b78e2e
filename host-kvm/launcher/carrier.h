/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Carries the engine inside an unmodified QEMU, on a thread of its own. */
#ifndef VHP_LAUNCHER_CARRIER_H
#define VHP_LAUNCHER_CARRIER_H

#include <stdbool.h>

/* Call when there is guest RAM. It starts the thread, unless that runs. */
void vhp_carrier_start(void);

/* Whether this is that thread, whose own system calls say nothing of QEMU */
bool vhp_is_carrier_thread(void);

#endif
