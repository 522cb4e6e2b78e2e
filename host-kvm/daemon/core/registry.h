/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What outlives a link, for as long as the VM's process lasts. Which VMs were
 * served, and what the operator set for them, outlives the daemon too.
 */
#ifndef VHP_REGISTRY_H
#define VHP_REGISTRY_H

#include "io/peer.h"

typedef struct VhpRegistry VhpRegistry;

typedef struct VhpEntry {
    pid_t pid;
    uint64_t start_time;
    /* The operator's overrides, or VHP_UNSET */
    uint64_t weight;
    uint64_t budget;
    uint64_t merge;
    uint64_t page_out;
    uint64_t promote;
    GArray *last_nodes; /* VhpVmNode: of its last link, if they matter */
    unsigned links;
    bool awaited; /* it was connected to the daemon before this one */
} VhpEntry;

/* The VMs of the last daemon are waited for, for @reconnect_seconds. */
VhpRegistry *vhp_registry_new(const char *root, const char *runtime_dir,
                              unsigned reconnect_seconds);
void vhp_registry_free(VhpRegistry *registry);

/* @uuid may be NULL. */
VhpEntry *vhp_registry_join(VhpRegistry *registry, const struct ucred *peer,
                            uint64_t start_time, const char *uuid,
                            const char *name);
void vhp_registry_leave(VhpRegistry *registry, VhpEntry *entry);

/* How many VMs are yet to come back after a restart, and are waited for */
unsigned vhp_registry_awaited(const VhpRegistry *registry);

bool vhp_registry_save(VhpRegistry *registry, GError **error);

#endif
