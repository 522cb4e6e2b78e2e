/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "policy/host/report.h"

void vhp_tally_add(VhpTally *tally, const VhpFrame *frame,
                   const VhpContext *context)
{
    bool guest_huge = frame->guest == VHP_GUEST_HUGE;
    bool aligned = guest_huge && frame->host == VHP_HOST_HUGE;

    tally->frames++;
    tally->static_huge += frame->is_static;
    tally->guest_huge += guest_huge;
    tally->aligned += aligned;
    tally->aligned_in_use += aligned && frame->in_use;
    tally->booked += frame->guest == VHP_GUEST_BOOKED;
    tally->mergeable += frame->mergeable;
    tally->lacking += frame->mapped && frame->host != VHP_HOST_HUGE &&
                      frame->guest != VHP_GUEST_FREE;
    vhp_backing_add(&tally->backing, frame, context);
}

VhpLinkNodeReport vhp_report_node(VhpPlan *plan, unsigned id,
                                  const VhpContext *context, int64_t now_ms,
                                  VhpSituation *situation)
{
    VhpNodePlan *node = &plan->nodes[id];
    bool affordable =
        node->waiting &&
        vhp_plan_affords(plan, node->candidates.frames[0], context);
    bool starved = affordable && vhp_backoff_failing(&node->starved);
    bool growing = vhp_growth_waits(
        &node->growth, node->base_pages / context->pages_per_frame, now_ms);

    situation->starved |= starved;
    situation->promoting |= affordable || node->waiting_idle;
    situation->capped |= node->waiting && !affordable;

    return (VhpLinkNodeReport){
        .node = id,
        .flags = starved && !growing ? VHP_NODE_F_STARVED : 0,
        .held = node->held,
        .demand = node->demand,
        .active = node->active,
        .held_idle = node->held_idle,
        .cheapest_worth =
            node->victims.length ? vhp_frame_worth(node->victims.frames[0]) : 0,
    };
}

void vhp_report_totals(const VhpPlan *plan, const VhpTally *tally,
                       VhpSituation *situation)
{
    situation->all_static = tally->static_huge && !plan->frames;
    situation->over_budget = vhp_plan_over_budget(plan);
    situation->irrevocable = vhp_plan_irrevocable(plan);
    situation->backing = tally->backing;
}

bool vhp_frame_lacks_huge_page(const VhpFrame *frame)
{
    return frame->host != VHP_HOST_HUGE &&
           (vhp_frame_wanted(frame) || vhp_frame_busy(frame));
}
