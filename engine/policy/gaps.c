/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/policy/gaps.h"

#include "lib/arith.h"
#include "lib/work-limits.h"

/* A frame comes back from swap if at least this part of it is in memory. */
#define RESIDENT_DIVISOR 4

static bool is_dense(uint32_t gaps, const VhpContext *context)
{
    return vhp_threshold_passes(context->mapped, false,
                                context->pages_per_frame - gaps,
                                context->pages_per_frame);
}

static VhpVerdict sparse_unless(bool may_fill)
{
    return may_fill ? VHP_VERDICT_PROMOTE : VHP_VERDICT_SPARSE;
}

/* No page of a guest huge page or of a booked frame is in a balloon. */
static bool driver_vouches(const VhpFrame *frame)
{
    return frame->guest == VHP_GUEST_HUGE || frame->guest == VHP_GUEST_BOOKED;
}

static VhpVerdict vouched_verdict(const VhpFrame *frame,
                                  const VhpContext *context, uint32_t gaps)
{
    bool booked = frame->guest == VHP_GUEST_BOOKED;

    if ((booked || vhp_found(frame->finding, VHP_FOUND_IN_USE)) &&
        (frame->zero_pages <= context->max_ptes_none ||
         is_dense(frame->zero_pages, context))) {
        gaps -= frame->zero_pages;
    }
    if (!gaps) {
        return VHP_VERDICT_PROMOTE;
    }
    /* The driver's map may be older than the discard. */
    if (frame->history >= VHP_HISTORY_RETURNED) {
        return VHP_VERDICT_DISCARDED;
    }
    return sparse_unless(!booked && is_dense(gaps, context));
}

uint32_t vhp_gaps_of_unknown_history(const VhpFrame *frame,
                                     const VhpContext *context)
{
    return frame->history == VHP_HISTORY_NONE && context->ram_has_history &&
                   !driver_vouches(frame) ?
               vhp_frame_gaps(frame, context) :
               0;
}

static VhpVerdict unknown_verdict(const VhpContext *context, uint32_t gaps)
{
    uint64_t allowance = context->ram_pages * VHP_UNKNOWN_HISTORY_PERCENT / 100;

    /* A sparse frame costs as much as many dense ones, so half is for those. */
    if (!is_dense(gaps, context)) {
        allowance /= 2;
    }
    return gaps <= context->max_ptes_none &&
                   context->filled_unknown_pages + gaps <= allowance ?
               VHP_VERDICT_PROMOTE :
               VHP_VERDICT_UNKNOWN_HISTORY;
}

/* Whether to fill more zero pages than a dense frame has, after a split */
static bool may_undo_split(const VhpFrame *frame, const VhpContext *context)
{
    /* KSM would free them again on its next pass. */
    return vhp_found(frame->finding, VHP_FOUND_DENSE) &&
           frame->zero_pages <= context->max_ptes_none &&
           !(vhp_frame_is_mergeable(frame) && context->ksm_runs);
}

VhpVerdict vhp_gaps_verdict(const VhpFrame *frame, const VhpContext *context)
{
    uint32_t gaps = vhp_frame_gaps(frame, context);
    bool has_holes = gaps > frame->zero_pages;

    if (!gaps) {
        return VHP_VERDICT_PROMOTE;
    }
    if (driver_vouches(frame)) {
        return vouched_verdict(frame, context, gaps);
    }
    /*
     * A migration or a dump reads a balloon's holes, and so turns them into
     * zero pages. A frame that was returned whole holds no balloon, and may
     * have been faulted in huge and split again since the last scan.
     */
    if (frame->history == VHP_HISTORY_DISCARDED ||
        (frame->history == VHP_HISTORY_RETURNED &&
         (has_holes || !is_dense(gaps, context)))) {
        return VHP_VERDICT_DISCARDED;
    }
    if (!vhp_found(frame->finding, VHP_FOUND_IN_USE) || !frame->mapped_pages) {
        return VHP_VERDICT_SPARSE;
    }
    if (frame->history == VHP_HISTORY_WHOLE) {
        return sparse_unless(!has_holes && (is_dense(gaps, context) ||
                                            may_undo_split(frame, context)));
    }
    if (context->discards_unseen && has_holes) {
        return VHP_VERDICT_UNKNOWN_HISTORY;
    }
    return vhp_gaps_of_unknown_history(frame, context) ?
               unknown_verdict(context, gaps) :
               sparse_unless(is_dense(gaps, context));
}

uint32_t vhp_gaps_recoverable_pages(const VhpFrame *frame,
                                    const VhpContext *context)
{
    /* What the engine has paged out itself would still be huge on stock. */
    bool may_undo = frame->paged_out && frame->heat >= VHP_HEAT_HOT &&
                    !vhp_found(frame->finding, VHP_FOUND_NO_ROOM);
    bool is_resident =
        frame->mapped_pages >= context->pages_per_frame / RESIDENT_DIVISOR;

    return may_undo || is_resident ? frame->swapped_pages : 0;
}

bool vhp_gaps_stay_in_swap(const VhpFrame *frame, const VhpContext *context)
{
    /*
     * Without heat, the pages that reclaim has spared are the only sign of use.
     */
    bool in_use = vhp_found(frame->finding, VHP_FOUND_ACCESSED) ||
                  context->heat_source == VHP_HEAT_SOURCE_NONE;

    return frame->swapped_pages &&
           !(in_use && vhp_gaps_recoverable_pages(frame, context));
}
