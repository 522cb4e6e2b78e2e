/* SPDX-License-Identifier: GPL-2.0-or-later */
/* One VM, and what its device has told us. None of that is trusted. */
#ifndef VHP_VM_H
#define VHP_VM_H

#include "config.h"
#include "core/registry.h"
#include "io/channel.h"
#include "lib/link-codec.h"
#include "lib/signs.h"
#include "policy/division.h"

typedef struct VhpVm {
    VhpChannel *channel;
    uint64_t id;
    struct ucred peer;

    /* From the hello. The name is NULL before it. */
    char *name;
    char *uuid; /* or NULL */
    char *release; /* of its engine; NULL for one that is older than 0.3.0 */
    bool too_old; /* its messages are ignored */
    char *domain; /* with the uuid, unlike any other VM's */
    char *cgroup; /* or NULL */
    uint64_t start_time;
    VhpEntry *entry; /* in the registry, from the first report on */

    VhpLinkReport report;
    GArray *nodes; /* VhpVmNode, ascending */
    GArray *windows; /* VhpLinkWindow, ascending */
    uint64_t layout_serial;

    VhpVmSettings settings;
    VhpClaim claim; /* on the limit */
    GBytes *grant; /* as last sent, or NULL */

    /* core/watcher.c's */
    bool watched;
    VhpSigns signs;

    /* The observer's: one allocation, while the windows are observed */
    struct VhpHeatMap *heat;

    /* link/query.c's. The first is open. */
    GQueue queries;
    guint query_source;
} VhpVm;

#define VHP_VM_NODE(vm, index) (&g_array_index((vm)->nodes, VhpVmNode, index))

/* The caller gives it its channel, which is freed along with it. */
VhpVm *vhp_vm_new(uint64_t id, const struct ucred *peer);
void vhp_vm_free(VhpVm *vm);

/* Finds the VM's part on a node, or adds it. That moves the other parts. */
VhpVmNode *vhp_vm_ensure_node(VhpVm *vm, uint32_t node);

/* Call when the configuration or an override has changed. */
void vhp_vm_configure(VhpVm *vm, const VhpConfig *config);

/* Whether its engine is of an earlier release than the daemon */
bool vhp_vm_is_outdated(const VhpVm *vm);

/* What is in force, and where it comes from */
uint32_t vhp_vm_weight(const VhpVm *vm);
VhpSource vhp_vm_weight_source(const VhpVm *vm);
uint64_t vhp_vm_budget(const VhpVm *vm);
VhpSource vhp_vm_budget_source(const VhpVm *vm);

void vhp_vm_send(VhpVm *vm, VhpLinkType type, const void *fixed,
                 const void *items, size_t nr_items);

#endif
