/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * From what each VM reports to its budget on each node. In every round, call
 * these in order: gather for each VM, the limit once, spread for each VM, and,
 * after scarcity.h has had its turn, settle for each node of each VM.
 */
#ifndef VHP_DIVISION_H
#define VHP_DIVISION_H

#include "policy/share/donor.h"
#include "policy/share/steady.h"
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

/* Takes in the VM's report. Returns a bit for each node where it is starved. */
uint64_t vhp_division_gather(const VhpVmShare *vm, int64_t now_ms);

/* @limit may be VHP_UNLIMITED. */
void vhp_division_share_limit(VhpClaim *const *claims, size_t count,
                              uint64_t limit, unsigned tau_percent,
                              int64_t now_ms);

/*
 * A VM's nodes share its budget as VMs share the limit. This adds the frames
 * that it could still use on each node to @wanted.
 */
void vhp_division_spread(const VhpVmShare *vm, uint64_t limit,
                         unsigned tau_percent,
                         uint64_t wanted[VHP_LINK_MAX_NODES]);

/* Sets the budget. Returns whether pages that it gives up go to another VM. */
bool vhp_division_settle(VhpVmNode *node);

#endif
