/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/policy/report.h"

#include "lib/arith.h"

void vhp_tally_count(VhpTally *tally, VhpFinding finding, int sign,
                     uint32_t pages_per_frame)
{
    const unsigned aligned = VHP_FOUND_GUEST_HUGE | VHP_FOUND_HUGE;

    vhp_count(&tally->frames, sign, vhp_found(finding, VHP_FOUND_FRAME));
    vhp_count(&tally->static_huge, sign, vhp_found(finding, VHP_FOUND_STATIC));
    vhp_count(&tally->guest_huge, sign,
              vhp_found(finding, VHP_FOUND_GUEST_HUGE));
    vhp_count(&tally->aligned, sign, vhp_found(finding, aligned));
    vhp_count(&tally->aligned_in_use, sign,
              vhp_found(finding, aligned | VHP_FOUND_ACCESSED));
    vhp_count(&tally->booked, sign, vhp_found(finding, VHP_FOUND_BOOKED));
    vhp_count(&tally->mergeable, sign, vhp_found(finding, VHP_FOUND_MERGEABLE));
    vhp_count(&tally->merged, sign, vhp_found(finding, VHP_FOUND_MERGED));
    vhp_count(&tally->mapped_pages, sign, finding.mapped_pages);
    vhp_count(&tally->dense_in_swap, sign,
              vhp_found(finding, VHP_FOUND_DENSE | VHP_FOUND_SWAPPED) &&
                  !vhp_found(finding, VHP_FOUND_UNMANAGED));
    vhp_count(&tally->swapped_pages, sign, finding.swapped_pages);
    if (vhp_found(finding, VHP_FOUND_EMPTY)) {
        vhp_count(&tally->free_pages, sign, finding.mapped_pages);
    } else if (finding.flags & (VHP_FOUND_IN_USE | VHP_FOUND_UNMANAGED)) {
        vhp_count(&tally->hot_pages, sign, finding.mapped_pages);
    }
    if (vhp_found(finding, VHP_FOUND_RETURNED)) {
        vhp_count(&tally->returned_pages, sign,
                  vhp_excess(pages_per_frame,
                             finding.mapped_pages + finding.swapped_pages));
    }
    vhp_backing_count(&tally->backing, finding, sign, pages_per_frame);
}

VhpLinkNodeReport vhp_report_node(VhpPlan *plan, unsigned id,
                                  const VhpContext *context, int64_t now_ms,
                                  VhpSituation *situation)
{
    VhpNodePlan *node = &plan->nodes[id];
    bool affordable =
        node->candidates.length &&
        vhp_plan_affords(plan, node->candidates.frames[0], context);
    bool starved =
        node->waiting && affordable && vhp_backoff_failing(&node->starved);
    bool growing = vhp_growth_waits(
        &node->growth, node->base_pages / context->pages_per_frame, now_ms);

    situation->keeping_quiet = now_ms < plan->quiet_until_ms;
    situation->starved |= starved;
    situation->promoting |= affordable;
    situation->capped |= node->waiting && !affordable;

    return (VhpLinkNodeReport){
        .node = id,
        .flags = starved && !growing ? VHP_NODE_F_STARVED : 0,
        .held = node->held,
        .demand = node->demand,
        .active = node->active,
        .held_idle = node->held_idle,
        .cheapest_worth =
            node->victims.length ?
                VHP_RANK_WORTH(node->victims.frames[0]->finding.rank) :
                0,
    };
}

void vhp_report_totals(const VhpPlan *plan, const VhpTally *tally,
                       VhpSituation *situation)
{
    situation->all_static = tally->static_huge && !plan->frames;
    situation->over_budget = vhp_plan_over_budget(plan);
    situation->irrevocable = vhp_plan_irrevocable(plan);
    situation->cgroup_full = vhp_backoff_failing(&plan->cgroup_backoff);
    situation->backing = tally->backing;
}

bool vhp_frame_lacks_huge_page(const VhpFrame *frame)
{
    return frame->host != VHP_HOST_HUGE &&
           (vhp_found(frame->finding, VHP_FOUND_WANTED) ||
            vhp_found(frame->finding, VHP_FOUND_IN_USE | VHP_FOUND_BASE));
}
