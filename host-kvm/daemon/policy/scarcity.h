/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Budgets on a node that has run out of huge pages. Its supply is then what the
 * VMs hold, and pages move between them in trades (trade.h), many at once.
 *
 * Only a donor must keep its budget, and only while it gives. Any other budget
 * is soft: it keeps the engine from taking pages that are on their way, and
 * leaves page faults alone.
 */
#ifndef VHP_SCARCITY_H
#define VHP_SCARCITY_H

#include "lib/fragmentation.h"
#include "policy/trade.h"

#define VHP_PROBE_INTERVAL_MS 2000
/* Budgets are lifted once no VM has been starved for this long. */
#define VHP_CALM_MS 15000

typedef enum VhpPhase {
    VHP_PHASE_PLENTY, /* no budgets */
    VHP_PHASE_HOLD, /* each may grow a little, to find out if the host can */
    VHP_PHASE_TRADE,
} VhpPhase;

/* One node. Zeroed, it has plenty. */
typedef struct VhpScarcity {
    VhpPhase phase;
    int64_t probe_at_ms;
    int64_t last_starved_ms;
    uint64_t last_tag;
    VhpTradeTotals totals;
} VhpScarcity;

/* Whether the node's scarcity is any of this party's business */
bool vhp_party_is_involved(const VhpParty *party);

/*
 * Call when a party changes, and every second unless there is plenty. Where
 * @free_memory is ample, no VM is believed to be starved.
 */
void vhp_scarcity_step(VhpScarcity *node, VhpParty *const *parties,
                       size_t count, const VhpFreeMemory *free_memory,
                       unsigned tau_percent, int64_t now_ms);

/*
 * Call when @party goes. A trade that it leaves counts against it. Returns
 * whether its record is worth keeping for its return.
 */
bool vhp_scarcity_leave(VhpParty *party, int64_t now_ms);

static inline bool vhp_node_is_scarce(const VhpScarcity *node)
{
    return node->phase != VHP_PHASE_PLENTY;
}

/* Whether pages are on their way between VMs, and so free for a moment */
static inline bool vhp_node_is_handing_over(const VhpScarcity *node)
{
    return node->phase == VHP_PHASE_TRADE;
}

/* A number of frames, or VHP_UNLIMITED */
uint64_t vhp_party_budget(const VhpParty *party);

#endif
