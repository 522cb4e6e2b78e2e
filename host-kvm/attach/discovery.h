/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Finds the host's KVM guests for --all, and waits for new ones. */
#ifndef VHP_ATTACH_DISCOVERY_H
#define VHP_ATTACH_DISCOVERY_H

#include <glib.h>

typedef struct VhpDiscovery {
    int uevent_fd;
    int delay_ms;
} VhpDiscovery;

void vhp_discovery_init(VhpDiscovery *discovery);

/* Returns, as ints, the processes that have a vCPU and are not attached. */
GArray *vhp_discovery_search(void);

/* Returns when it is time to search again. */
void vhp_discovery_wait(VhpDiscovery *discovery);

#endif
