/* SPDX-License-Identifier: GPL-2.0-or-later */
/* virtio-hugepage: sum up a round for the monitor and the daemon */
#include "qemu/osdep.h"
#include "qemu/cutils.h"
#include "worker.h"

static void summarize_node(VhpWorker *w, unsigned id, VhpStatus *status)
{
    VhpNodePlan *node = &w->plan.nodes[id];
    VhpSituation *situation = &w->situation;
    bool affordable =
        node->waiting &&
        vhp_plan_affords(&w->plan, node->candidates.frames[0], &w->context);
    bool starved = affordable && vhp_backoff_failing(&node->starved);
    bool growing = vhp_growth_waits(
        &node->growth, node->base_pages / w->context.pages_per_frame,
        vhp_now_ms());

    situation->starved |= starved;
    situation->promoting |= affordable || node->waiting_idle;
    situation->capped |= node->waiting && !affordable;

    status->nodes[status->nr_nodes++] = (VhpLinkNodeReport){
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

static uint64_t known_if(bool known, uint64_t figure)
{
    return known ? figure : VHP_LINK_NONE;
}

static void report_backing(VhpLinkReport *report, const VhpBacking *backing)
{
    uint64_t page_size = qemu_real_host_page_size();

    report->flags |= VHP_REPORT_F_BACKING;
    report->backed_bytes = backing->backed * page_size;
    report->backed_aligned_bytes = backing->aligned * page_size;
    report->unbacked_bytes = backing->unbacked * page_size;
    report->unbacked_sparse_bytes = backing->sparse * page_size;
    report->unbacked_swapped_bytes = backing->swapped * page_size;
    report->unbacked_ksm_bytes = backing->left_to_ksm * page_size;
}

void vhp_summarize(VhpWorker *w, VhpStatus *status)
{
    const VhpTally *tally = &w->tally;
    bool driver = w->driver_reported, scanned = !w->cannot_scan;
    VhpStanding standing;

    for (unsigned id = 0; scanned && id < VHP_LINK_MAX_NODES; id++) {
        if (w->plan.nodes[id].frames) {
            summarize_node(w, id, status);
        }
    }
    w->situation.all_static = tally->static_huge && !w->plan.frames;
    w->situation.over_budget = vhp_plan_over_budget(&w->plan);
    w->situation.irrevocable = vhp_plan_irrevocable(&w->plan);
    w->situation.backing = tally->backing;
    standing = vhp_standing(&w->situation);

    status->budget = vhp_plan_budget(&w->plan);
    status->merge_reason = vhp_merge_reason(w);
    status->report = (VhpLinkReport){
        .flags =
            (driver ? VHP_REPORT_F_DRIVER : 0) |
            (w->in.settings.promote ? VHP_REPORT_F_PROMOTE : 0) |
            (vhp_plan_irrevocable(&w->plan) ? VHP_REPORT_F_IRREVOCABLE : 0),
        .weight = w->in.settings.weight,
        .state = standing.state,
        .merge = w->context.merge,
        .heat_source = w->context.heat_source,
        .own_budget = w->plan.own_budget,
        .frames = tally->frames,
        .host_huge = known_if(scanned, w->plan.held + tally->static_huge),
        .static_huge = tally->static_huge,
        .guest_huge = known_if(driver, tally->guest_huge),
        .aligned = known_if(driver && scanned, tally->aligned),
        .booked = known_if(driver, tally->booked),
        .mergeable = tally->mergeable,
        .merged_bytes = w->host.merged_bytes,
        .kvm_huge = w->in.conditions.kvm_huge,
        .promotions = w->promotions,
        .promotion_failures = w->promotion_failures,
        .demotions = w->demotions,
        .unmerges = w->unmerges,
        .rejected_requests = w->rejected_requests + w->in.bad_buffers,
    };
    pstrcpy(status->report.reason, sizeof(status->report.reason),
            standing.reason);
    if (scanned) {
        report_backing(&status->report, &tally->backing);
    }
}
