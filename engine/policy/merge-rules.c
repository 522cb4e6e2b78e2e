/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/policy/merge-rules.h"

#include "lib/arith.h"
#include "engine/policy/merge-ranges.h"

bool vhp_merge_may_steer(const VhpMergeScope *scope,
                         const VhpConditions *conditions,
                         const VhpContext *context)
{
    if (!scope->allowed && !scope->ranges) {
        return false;
    }
    /* merge=off is a promise to the tenant, and holds at all times. */
    if (context->merge == VHP_MERGE_OFF) {
        return true;
    }
    if (conditions->incoming || conditions->dirty_logging ||
        conditions->pinned) {
        return false;
    }
    /*
     * Linux joins two mappings again only if they were first written to as one.
     * A guest that had unwritten RAM cut up could add mappings without limit.
     */
    return scope->written || !vhp_steering_ksm(context);
}

VhpMergeCaps vhp_merge_caps(const VhpMergeScope *scope, size_t frames,
                            size_t all_frames, const VhpGrant *grant,
                            const VhpHostState *host, const VhpContext *context)
{
    uint64_t ranges = vhp_min(grant->terms.max_merge_ranges ?:
                                  vhp_merge_ranges_needed(all_frames),
                              vhp_merge_ranges_allowed(host->max_mappings));
    /* This cap is on what heat withholds, not on the operator's settings. */
    bool by_heat = context->merge != VHP_MERGE_OFF && scope->allowed;
    unsigned percent = vhp_min(grant->terms.max_unmerged_percent ?: 100,
                               scope->unmerged_percent);

    return (VhpMergeCaps){
        .ranges = vhp_max(ranges * frames / vhp_max(all_frames, 1), 1),
        .unmerged_percent = by_heat ? percent : 100,
    };
}

void vhp_merge_select(bool *shown, const VhpFrame *frames, size_t count,
                      const VhpMergeScope *scope, VhpMergeCaps caps)
{
    for (size_t i = 0; i < count; i++) {
        shown[i] = vhp_found(frames[i].finding, VHP_FOUND_SHOULD_MERGE) &&
                   (scope->allowed || vhp_frame_is_mergeable(&frames[i]));
    }
    vhp_merge_choose(shown, frames, count, caps.ranges, caps.unmerged_percent);
}

VhpMergeChange vhp_merge_change(const VhpFrame *frame, bool shown,
                                const VhpContext *context)
{
    if (shown) {
        return VHP_MERGE_SHOW;
    }
    if (!vhp_estimate_pays(vhp_frame_unmerge_estimate(frame, context))) {
        return VHP_MERGE_KEEP;
    }
    /* KSM may have merged a page of a split frame since the last scan. */
    return frame->ksm == VHP_KSM_MERGED ||
                   (context->ksm_active && frame->host == VHP_HOST_BASE) ?
               VHP_MERGE_UNMERGE :
               VHP_MERGE_WITHHOLD;
}

bool vhp_merge_fits(const VhpMergeScope *scope, size_t max_ranges, int delta,
                    bool mergeable)
{
    /* A hot frame must not wait for other ranges to go, so it has slack. */
    return delta <= 0 ||
           scope->ranges < (mergeable ?
                                max_ranges :
                                vhp_merge_ranges_with_slack(max_ranges));
}

const char *vhp_merge_reason(const VhpMergeFacts *facts,
                             const VhpContext *context)
{
    if (!facts->has_private_memory) {
        return "KSM cannot merge shared memory or hugetlbfs";
    }
    if (!facts->allowed) {
        return "mem-merge is off";
    }
    if (context->merge == VHP_MERGE_OFF) {
        return facts->has_mergeable_frames && facts->lacks_room ?
                   "merge is off, but there is no memory to unmerge into" :
                   "merge is off";
    }
    if (facts->ksm_off) {
        return context->ksm_active ?
                   "KSM is stopped, and some pages are still merged" :
                   facts->ksm_off;
    }
    if (context->merge == VHP_MERGE_ALL) {
        return "KSM sees all RAM";
    }
    if (!facts->unmerged_percent) {
        return "memory is short: KSM sees all RAM";
    }
    if (!vhp_steering_ksm(context)) {
        return "heat is unknown: KSM sees all RAM";
    }
    if (facts->unmerged_percent < 100) {
        return "memory is getting short: KSM may see frames in use too";
    }
    return facts->has_mergeable_frames && facts->lacks_room ?
               "KSM keeps what it has, with no memory to unmerge into" :
               "KSM sees only cold frames";
}
