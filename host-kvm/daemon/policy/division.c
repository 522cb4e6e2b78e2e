/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "policy/division.h"

#include "lib/arith.h"

/* Engines get one CPU in so many, and at least one. */
#define HOST_CPUS_PER_WORKER 16
#define ONE_CPU 1000

static void add_frames(uint64_t *sum, uint64_t frames)
{
    *sum = vhp_min(*sum + frames, VHP_MAX_FRAMES);
}

/* Takes in the VM's report. Returns a bit for each node where it is starved. */
static uint64_t gather(const VhpVmShare *vm, int64_t now_ms)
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

static void share_limit(const VhpDivision *division)
{
    VhpClaim *const *claims = division->claims;

    if (division->limit != VHP_UNLIMITED) {
        vhp_shares_divide(claims, division->count, division->limit,
                          division->tau_percent);
        vhp_shares_approach(claims, division->count, division->limit,
                            division->now_ms);
        return;
    }
    for (size_t i = 0; i < division->count; i++) {
        *claims[i] = (VhpClaim){ .usage = claims[i]->usage };
    }
}

/* A VM's nodes share its budget as VMs share the limit. */
static void spread(VhpDivision *division, const VhpVmShare *vm)
{
    uint64_t budget =
        division->limit != VHP_UNLIMITED ? vm->claim->budget : vm->budget;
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
        vhp_shares_divide(parts, count, budget, division->tau_percent);
    }
    for (size_t i = 0; i < vm->nr_nodes; i++) {
        VhpVmNode *node = &vm->nodes[i];

        node->party.usage.cap =
            vhp_min(node->party.usage.cap, node->part.target);
        division->wanted[node->report.node] += vhp_party_wants(&node->party);
    }
}

uint64_t vhp_default_cpu_permille(unsigned host_cpus)
{
    return vhp_max((uint64_t)host_cpus * ONE_CPU / HOST_CPUS_PER_WORKER,
                   ONE_CPU);
}

static bool is_working(const VhpVmShare *vm)
{
    return vm->report->flags & VHP_REPORT_F_WANTS_CPU;
}

void vhp_division_share(VhpDivision *division)
{
    for (size_t i = 0; i < division->count; i++) {
        const VhpVmShare *vm = &division->vms[i];

        division->starved_nodes |= gather(vm, division->now_ms);
        division->claims[i] = vm->claim;
        division->all_weights += vm->weight;
        division->working_weights += is_working(vm) ? vm->weight : 0;
    }
    share_limit(division);
    for (size_t i = 0; i < division->count; i++) {
        spread(division, &division->vms[i]);
    }
}

void vhp_division_ease(const VhpDivision *division, unsigned node,
                       VhpScarcity *scarcity, const VhpFreeMemory *free_memory)
{
    size_t count = 0;

    if (!vhp_node_is_scarce(scarcity) &&
        !(division->starved_nodes & VHP_NODE_BIT(node))) {
        return;
    }
    for (const VhpVmShare *vm = division->vms;
         vm < division->vms + division->count; vm++) {
        for (VhpVmNode *part = vm->nodes; part < vm->nodes + vm->nr_nodes;
             part++) {
            if (part->report.node == node &&
                vhp_party_is_involved(&part->party)) {
                division->parties[count++] = &part->party;
            }
        }
    }
    vhp_scarcity_step(scarcity, division->parties, count, free_memory,
                      division->tau_percent, division->now_ms);
}

/*
 * VMs that work divide the allowance. Each other has its part of it to start
 * with, rounded so that it does not change with every VM that comes or goes.
 */
static uint16_t cpu_share(const VhpDivision *division, const VhpVmShare *vm)
{
    uint64_t weights =
        is_working(vm) ? division->working_weights : division->all_weights;
    uint64_t share = vhp_max(division->cpu_permille * vm->weight / weights, 1);

    if (share >= ONE_CPU) {
        return ONE_CPU;
    }
    return is_working(vm) ? share :
                            UINT64_C(1) << (63 - __builtin_clzll(share));
}

size_t vhp_division_grant(const VhpDivision *division, const VhpVmShare *vm,
                          VhpLinkGrant *terms,
                          VhpLinkNodeGrant items[VHP_LINK_MAX_NODES])
{
    size_t count = 0;

    terms->cpu_permille = cpu_share(division, vm);
    for (VhpVmNode *node = vm->nodes; node < vm->nodes + vm->nr_nodes; node++) {
        uint64_t under_scarcity = vhp_party_budget(&node->party);
        bool soft =
            !node->party.record.giving && under_scarcity < node->part.target;

        node->budget = vhp_min(node->part.target, under_scarcity);
        terms->flags |=
            under_scarcity != VHP_UNLIMITED ? VHP_GRANT_F_HAND_OVER : 0;
        if (node->budget != VHP_UNLIMITED) {
            items[count++] = (VhpLinkNodeGrant){
                .node = node->report.node,
                .flags = VHP_NODE_GRANT_FLAGS,
                .soft_budget = soft ? node->budget : VHP_UNLIMITED,
                .budget = soft ? node->part.target : node->budget,
            };
        }
    }
    return count;
}
