/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/status.h"

#include <string.h>

#include "engine/loans.h"

static uint64_t known_if(bool known, uint64_t figure)
{
    return known ? figure : VHP_LINK_NONE;
}

static void report_backing(VhpLinkReport *report, const VhpBacking *backing,
                           uint64_t page_size)
{
    report->backed_bytes = backing->backed * page_size;
    report->backed_aligned_bytes = backing->aligned * page_size;
    report->unbacked_bytes = backing->unbacked * page_size;
    report->unbacked_sparse_bytes =
        (backing->sparse + backing->discarded + backing->unknown_history) *
        page_size;
    report->unbacked_discarded_bytes = backing->discarded * page_size;
    report->unbacked_no_memory_bytes = backing->no_memory * page_size;
    report->unbacked_swapped_bytes = backing->swapped * page_size;
    report->unbacked_ksm_bytes = backing->left_to_ksm * page_size;
}

static void report_temperatures(VhpLinkReport *report, const VhpTally *tally,
                                uint64_t page_size)
{
    report->hot_bytes = tally->hot_pages * page_size;
    report->free_bytes = tally->free_pages * page_size;
    report->cold_bytes =
        (tally->mapped_pages - tally->hot_pages - tally->free_pages) *
        page_size;
    report->returned_bytes = tally->returned_pages * page_size;
    report->swapped_bytes = tally->swapped_pages * page_size;
}

static void describe_terms(VhpStatus *status, const VhpPlan *plan,
                           const VhpLinkGrant *terms)
{
    status->budget = vhp_plan_budget(plan);
    status->budget_source =
        status->budget == plan->own_budget ?
            VHP_SOURCE_VM :
            MIN(terms->budget_source ?: VHP_SOURCE_SHARE, VHP_SOURCE_SHARE);
    status->weight = terms->weight;
    status->weight_source = MIN(terms->weight_source, VHP_SOURCE_OVERRIDE);
}

void vhp_status_describe(VhpStatus *status, VhpMemory *memory,
                         const VhpInputs *inputs, VhpSituation situation)
{
    const VhpTally *tally = &memory->tally;
    VhpPlan *plan = &memory->plan;
    bool driver = situation.driver, scanned = !memory->cannot_scan;
    VhpStateReason standing;

    status->nr_nodes = 0;
    for (unsigned id = 0; scanned && id < VHP_LINK_MAX_NODES; id++) {
        if (plan->nodes[id].frames) {
            VhpLinkNodeReport *node = &status->nodes[status->nr_nodes++];

            *node = vhp_report_node(plan, id, &memory->context,
                                    vhp_memory_now_ms(memory), &situation);
            node->level = vhp_loans_node_level(memory, id);
        }
    }
    vhp_report_totals(plan, tally, &situation);
    standing = vhp_state_of(&situation);

    describe_terms(status, plan, &inputs->grant.terms);
    status->report = (VhpLinkReport){
        .flags =
            (driver ? VHP_REPORT_F_DRIVER : 0) |
            (memory->context.ksm_active ? 0 : VHP_REPORT_F_KSM_OFF) |
            (memory->context.ksm_runs ? 0 : VHP_REPORT_F_KSM_STOPPED) |
            (memory->host.thp_disabled ? VHP_REPORT_F_THP_DISABLED : 0) |
            (situation.cgroup_tight ? VHP_REPORT_F_CGROUP_TIGHT : 0) |
            (situation.legacy_transport ? VHP_REPORT_F_LEGACY_TRANSPORT : 0) |
            (situation.limits_hidden ? VHP_REPORT_F_LIMITS_HIDDEN : 0) |
            (inputs->settings.promote ? VHP_REPORT_F_PROMOTE : 0) |
            (situation.irrevocable ? VHP_REPORT_F_IRREVOCABLE : 0) |
            (standing.state == VHP_STATE_CAPPED && situation.cgroup_full ?
                 VHP_REPORT_F_CGROUP_FULL :
                 0),
        .weight = inputs->settings.weight,
        .state = standing.state,
        .merge = inputs->settings.merge,
        .page_out = inputs->settings.page_out,
        .heat_source = memory->context.heat_source,
        .level = vhp_loans_level(memory),
        .own_budget = plan->own_budget,
        .frames = tally->frames,
        .host_huge = known_if(scanned, plan->held + tally->static_huge),
        .static_huge = tally->static_huge,
        .guest_huge = known_if(driver, tally->guest_huge),
        .aligned = known_if(driver && scanned, tally->aligned),
        .booked = known_if(driver, tally->booked),
        .mergeable = tally->mergeable,
        .merged_bytes = memory->host.merged_bytes,
        .loaned_bytes = memory->loaned_bytes,
        .kvm_huge = inputs->conditions.kvm_huge,
    };
    g_strlcpy(status->report.reason, standing.reason,
              sizeof(status->report.reason));
    memcpy(status->report.unmanaged, situation.obstacles,
           sizeof(situation.obstacles));
    status->report.unmanaged[VHP_OBSTACLE_NONE] = 0;
    if (scanned) {
        report_backing(&status->report, &tally->backing,
                       memory->kernel->page_size);
        report_temperatures(&status->report, tally, memory->kernel->page_size);
    }
}
