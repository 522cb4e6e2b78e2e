/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "policy/host/merge-rules.h"

#include "policy/arith.h"
#include "policy/host/merge-ranges.h"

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

size_t vhp_merge_max_ranges(const VhpGrant *grant, size_t nr_backends)
{
    size_t all =
        vhp_min(grant->terms.max_merge_ranges ?: VHP_DEFAULT_MERGE_RANGES,
                VHP_MAX_MERGE_RANGES);

    return vhp_max(all / nr_backends, 1);
}

void vhp_merge_select(bool *shown, const VhpFrame *frames, size_t count,
                      const VhpMergeScope *scope, size_t max_ranges,
                      const VhpGrant *grant, const VhpContext *context)
{
    unsigned unmerged_percent =
        grant->terms.max_unmerged_percent ?: VHP_DEFAULT_UNMERGED_PERCENT;

    /* The cap is on the guest's claims, not on the operator's settings. */
    if (context->merge == VHP_MERGE_OFF || !scope->allowed) {
        unmerged_percent = 100;
    }
    for (size_t i = 0; i < count; i++) {
        shown[i] = vhp_frame_should_merge(&frames[i], context) &&
                   (scope->allowed || frames[i].mergeable);
    }
    vhp_merge_choose(shown, frames, count, max_ranges, unmerged_percent);
}

VhpMergeChange vhp_merge_change(const VhpFrame *frame, bool shown,
                                const VhpContext *context)
{
    if (frame->mergeable == shown) {
        return VHP_MERGE_KEEP;
    }
    if (shown) {
        return VHP_MERGE_SHOW;
    }
    if (!vhp_estimate_pays(vhp_frame_unmerge_estimate(frame, context))) {
        return VHP_MERGE_KEEP;
    }
    return vhp_frame_unmerge_copies(frame, context) ? VHP_MERGE_UNMERGE :
                                                      VHP_MERGE_WITHHOLD;
}

bool vhp_merge_fits(const VhpMergeScope *scope, size_t max_ranges, int delta,
                    bool mergeable)
{
    /* A hot frame must not wait for other ranges to go, so it has slack. */
    return delta <= 0 ||
           scope->ranges < (mergeable ? max_ranges : 2 * max_ranges);
}

void vhp_merge_note_advice(VhpFrame *frame, bool mergeable)
{
    frame->mergeable = mergeable;
    frame->awaits_unmerge_turn =
        !mergeable && frame->exposed && frame->host == VHP_HOST_HUGE;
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
        return facts->has_mergeable_frames && context->memory_tight ?
                   "merge is off, but there is no memory to unmerge into" :
                   "merge is off";
    }
    if (facts->ksm_off) {
        return facts->ksm_off;
    }
    if (context->merge == VHP_MERGE_ALL) {
        return "KSM sees all RAM";
    }
    return vhp_steering_ksm(context) ? "KSM sees only cold frames" :
                                       "heat is unknown: KSM sees all RAM";
}
