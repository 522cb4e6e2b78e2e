/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Watches the signs of change (lib/signs.h) for all VMs, so that their engines
 * can sleep until there is something to scan.
 */
#ifndef VHP_WATCHER_H
#define VHP_WATCHER_H

#include "core/fleet.h"

/* Starts watching @vm if its signs can be read. Call it as the VM joins. */
void vhp_watcher_add(VhpFleet *fleet, VhpVm *vm);

/* Call it as a VM leaves, so that its file is closed. */
void vhp_watcher_close_files(VhpFleet *fleet);

void vhp_watcher_stop(VhpFleet *fleet);

#endif
