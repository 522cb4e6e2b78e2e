/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The host's VMs, and what bears on all of them. Like the rest of the daemon it
 * belongs to the main thread; only the work of a job (io/job.h) runs on
 * another.
 */
#ifndef VHP_FLEET_H
#define VHP_FLEET_H

#include "core/vm.h"
#include "host.h"
#include "policy/scarcity.h"

typedef struct VhpOptions {
    const char *runtime_dir;
    const char *config_path; /* or NULL */
    const char *root;
    uint64_t limit; /* VHP_UNSET leaves it to the configuration */
} VhpOptions;

typedef struct VhpFleet {
    VhpOptions options;
    VhpConfig *config;
    VhpRegistry *registry;
    /*
     * The VMs that have reported, sorted by pid. A restarted daemon therefore
     * breaks ties in the same way.
     */
    GPtrArray *vms;
    VhpHostMemory memory;
    VhpScarcity scarcity[VHP_LINK_MAX_NODES];
    /* core/watcher.c's timer, and its descriptors by path */
    guint watcher_source;
    GHashTable *watched_files;
} VhpFleet;

/* In frames, or VHP_UNLIMITED */
uint64_t vhp_fleet_limit(const VhpFleet *fleet);

/* A VM joins with its first report. The caller goes on owning it. */
void vhp_fleet_add(VhpFleet *fleet, VhpVm *vm);
void vhp_fleet_remove(VhpFleet *fleet, VhpVm *vm);

/* Finds the one VM with this uuid, name or pid. */
VhpVm *vhp_fleet_find(const VhpFleet *fleet, const char *text, GError **error);

/* Whether the rule selects any VM; with @launched, any without the device */
bool vhp_fleet_has_match(const VhpFleet *fleet, const VhpRule *rule,
                         bool launched);

#endif
