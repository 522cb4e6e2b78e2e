/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "policy/share/division.h"

#include "policy/arith.h"
#include "policy/share/scarcity.h"

static void add_frames(uint64_t *sum, uint64_t frames)
{
    *sum = vhp_min(*sum + frames, VHP_MAX_FRAMES);
}

uint64_t vhp_division_gather(const VhpVmShare *vm, int64_t now_ms)
{
    VhpUsage *whole = &vm->claim->usage;
    uint64_t starved_nodes = 0;

    *whole = (VhpUsage){
        .weight = vm->weight,
        .cap = vhp_min(vm->budget, vm->report->own_budget),
    };
    for (size_t i = 0; i < vm->nr_nodes; i++) {
        VhpVmNode *node = &vm->nodes[i];
        const VhpLinkNodeReport *report = &node->report;
        VhpParty *party = &node->party;
        uint64_t demand =
            vhp_steady_follow(&node->demand, report->demand, now_ms);
        uint64_t active =
            vhp_steady_follow(&node->active, report->active, now_ms);

        party->usage = (VhpUsage){ whole->weight, report->held, demand,
                                   vhp_min(active, demand), whole->cap };
        party->cheapest_worth = report->cheapest_worth;
        party->failures = vm->report->promotion_failures;
        party->starved = report->flags & VHP_NODE_F_STARVED;
        party->irrevocable = vm->report->flags & VHP_REPORT_F_IRREVOCABLE;

        add_frames(&whole->held, report->held);
        add_frames(&whole->demand, demand);
        add_frames(&whole->active, party->usage.active);
        starved_nodes |= (uint64_t)party->starved << report->node;
    }
    return starved_nodes;
}

void vhp_division_share_limit(VhpClaim *const *claims, size_t count,
                              uint64_t limit, unsigned tau_percent,
                              int64_t now_ms)
{
    if (limit != VHP_UNLIMITED) {
        vhp_shares_divide(claims, count, limit, tau_percent);
        vhp_shares_approach(claims, count, limit, now_ms);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        *claims[i] = (VhpClaim){ .usage = claims[i]->usage };
    }
}

void vhp_division_spread(const VhpVmShare *vm, uint64_t limit,
                         unsigned tau_percent,
                         uint64_t wanted[VHP_LINK_MAX_NODES])
{
    uint64_t budget = limit != VHP_UNLIMITED ? vm->claim->budget : vm->budget;
    VhpClaim *parts[VHP_LINK_MAX_NODES];
    size_t count = 0;

    for (size_t i = 0; i < vm->nr_nodes; i++) {
        VhpVmNode *node = &vm->nodes[i];

        node->part = (VhpClaim){ .usage = node->party.usage };
        if (budget == VHP_UNLIMITED) {
            node->part.target = VHP_UNLIMITED;
        } else if (node->reported) {
            parts[count++] = &node->part;
        }
    }
    if (count == 1) {
        parts[0]->target = budget;
    } else if (count) {
        vhp_shares_divide(parts, count, budget, tau_percent);
    }
    for (size_t i = 0; i < vm->nr_nodes; i++) {
        VhpVmNode *node = &vm->nodes[i];

        node->party.usage.cap =
            vhp_min(node->party.usage.cap, node->part.target);
        wanted[node->report.node] += vhp_party_wants(&node->party);
    }
}

bool vhp_division_settle(VhpVmNode *node)
{
    uint64_t under_scarcity = vhp_party_budget(&node->party);

    node->budget = vhp_min(node->part.target, under_scarcity);
    return under_scarcity != VHP_UNLIMITED;
}
