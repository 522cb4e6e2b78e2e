/* SPDX-License-Identifier: GPL-2.0-or-later */
/* One round of the daemon's policy: from what each VM reports to its grant. */
#ifndef VHP_DIVISION_H
#define VHP_DIVISION_H

#include "policy/scarcity.h"
#include "policy/steady.h"
#include "virtio_hugepage_link.h"

/* One VM on one node. It lasts from round to round. */
typedef struct VhpVmNode {
    VhpLinkNodeReport report; /* within bounds */
    bool reported; /* in the last report */
    VhpSteady demand;
    VhpSteady active;
    VhpClaim part; /* of the VM's budget */
    VhpParty party;
    uint64_t budget;
} VhpVmNode;

/* One VM, for one round */
typedef struct VhpVmShare {
    const VhpLinkReport *report;
    uint32_t weight;
    uint64_t budget; /* the operator's, or VHP_UNLIMITED */
    VhpClaim *claim; /* on the limit */
    VhpVmNode *nodes;
    size_t nr_nodes;
} VhpVmShare;

/* Set the first group, and zero the rest. Then call the functions in order. */
typedef struct VhpDivision {
    const VhpVmShare *vms;
    size_t count;
    /* Room for @count pointers each */
    VhpClaim **claims;
    VhpParty **parties;
    uint64_t limit; /* or VHP_UNLIMITED */
    uint64_t cpu_permille; /* of one CPU, for all VMs' engines together */
    unsigned tau_percent;
    int64_t now_ms;

    uint64_t starved_nodes;
    uint64_t
        wanted[VHP_LINK_MAX_NODES]; /* the frames that VMs could still use */
    uint64_t all_weights;
    uint64_t working_weights; /* of the VMs that want more CPU time */
} VhpDivision;

/* The host's allowance, unless the operator sets one */
uint64_t vhp_default_cpu_permille(unsigned host_cpus);

/* Shares the limit among the VMs, and each VM's budget among its nodes. */
void vhp_division_share(VhpDivision *division);

/* Call it for each node while a VM is starved or a node is scarce. */
void vhp_division_ease(const VhpDivision *division, unsigned node,
                       VhpScarcity *scarcity, const VhpFreeMemory *free_memory);

/* Call it for each VM. Adds to @terms, and returns the number of @items. */
size_t vhp_division_grant(const VhpDivision *division, const VhpVmShare *vm,
                          VhpLinkGrant *terms,
                          VhpLinkNodeGrant items[VHP_LINK_MAX_NODES]);

#endif
