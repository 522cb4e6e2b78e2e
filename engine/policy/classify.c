/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/policy/classify.h"

#include "engine/policy/gaps.h"
#include "lib/arith.h"

#define WORTH_HEAT_UNKNOWN 128
#define WORTH_BOOKED 4
#define WORTH_BASE_IDLE 1
/*
 * Under guest base pages, a host huge page saves no TLB entry but shortens each
 * page walk. Ingens (Table 3) measured about a third of the full gain for that.
 */
#define BASE_WORTH_DIVISOR 3

/* A frame that stays huge this long has not been flapping. */
#define FORGIVE_SECONDS 60

/*
 * A frame takes a huge page only from one of a lower class. Heat changes all
 * the time, so within a class the pages would go back and forth.
 */
typedef enum FrameClass {
    CLASS_WORTHLESS,
    CLASS_BASE_IDLE,
    CLASS_BOOKED,
    CLASS_IDLE,
    CLASS_BASE_IN_USE,
    CLASS_IN_USE,
} FrameClass;

static bool is(const VhpFrame *frame, unsigned flags)
{
    return vhp_found(frame->finding, flags);
}

static void mark(VhpFrame *frame, unsigned flag, bool holds)
{
    frame->finding.flags |= holds ? flag : 0;
}

uint8_t vhp_frame_heat(const VhpFrame *frame, const VhpContext *context)
{
    /*
     * The observer may take minutes to see that a cold frame is in use again.
     * Once KSM has stopped, heat is needed only to decide on what KSM has
     * merged, so the other frames need not wait for it.
     */
    bool doubtful = context->heat_source == VHP_HEAT_SOURCE_HOST &&
                    context->ksm_active && !context->ksm_runs &&
                    !context->rationed && frame->ksm != VHP_KSM_MERGED &&
                    !frame->swapped_pages;

    return doubtful && frame->heat == VHP_HEAT_COLD ? VHP_HEAT_UNKNOWN :
                                                      frame->heat;
}

static bool heat_is_known(const VhpFrame *frame, const VhpContext *context)
{
    return vhp_frame_heat(frame, context) != VHP_HEAT_UNKNOWN;
}

static bool has_guest_base_pages(const VhpFrame *frame)
{
    return frame->guest == VHP_GUEST_BASE || frame->guest == VHP_GUEST_ABSENT;
}

static void mark_facts(VhpFrame *frame)
{
    mark(frame, VHP_FOUND_HUGE, frame->host == VHP_HOST_HUGE);
    mark(frame, VHP_FOUND_BASE, frame->host == VHP_HOST_BASE);
    mark(frame, VHP_FOUND_SWAPPED, frame->swapped_pages);
    mark(frame, VHP_FOUND_GUEST_HUGE, frame->guest == VHP_GUEST_HUGE);
    mark(frame, VHP_FOUND_BOOKED, frame->guest == VHP_GUEST_BOOKED);
    mark(frame, VHP_FOUND_EMPTY, vhp_guest_state_is_empty(frame->guest));
    mark(frame, VHP_FOUND_MERGEABLE, vhp_frame_is_mergeable(frame));
    mark(frame, VHP_FOUND_MERGED, frame->ksm == VHP_KSM_MERGED);
    mark(frame, VHP_FOUND_STUCK, frame->host == VHP_HOST_HUGE && frame->stuck);
}

static void mark_thresholds(VhpFrame *frame, VhpFinding before,
                            const VhpContext *context)
{
    uint32_t pages =
        frame->mapped_pages + vhp_gaps_recoverable_pages(frame, context);

    mark(frame, VHP_FOUND_DENSE,
         vhp_threshold_passes(context->mapped,
                              vhp_found(before, VHP_FOUND_DENSE), pages,
                              context->pages_per_frame));
    mark(frame, VHP_FOUND_ACCESSED,
         frame->heat > VHP_HEAT_COLD &&
             vhp_threshold_passes(context->used,
                                  vhp_found(before, VHP_FOUND_ACCESSED),
                                  frame->heat, VHP_HEAT_MAX));
    mark(frame, VHP_FOUND_WARM,
         frame->heat >= VHP_HEAT_WARM || !heat_is_known(frame, context));
}

static void mark_use(VhpFrame *frame, const VhpContext *context)
{
    if (is(frame, VHP_FOUND_UNMANAGED) || frame->guest == VHP_GUEST_FREE) {
        return;
    }
    mark(frame, VHP_FOUND_IN_USE,
         frame->guest != VHP_GUEST_BOOKED &&
             (is(frame, VHP_FOUND_ACCESSED) || !heat_is_known(frame, context)));
    if (has_guest_base_pages(frame)) {
        mark(frame, VHP_FOUND_WANTED,
             is(frame, VHP_FOUND_DENSE | VHP_FOUND_IN_USE));
    } else {
        mark(frame, VHP_FOUND_WANTED,
             frame->guest != VHP_GUEST_UNKNOWN || is(frame, VHP_FOUND_DENSE));
    }
}

/* Ends the effects of past events that no longer matter. */
static void update_history(VhpFrame *frame, VhpFinding before,
                           const VhpContext *context)
{
    /* Frames are classified on change, so it may have been warm until now. */
    if (is(frame, VHP_FOUND_WARM) || vhp_found(before, VHP_FOUND_WARM)) {
        frame->warm_at_s = context->now_s;
    }
    if (frame->mapped_pages == context->pages_per_frame) {
        frame->history = VHP_HISTORY_WHOLE;
    } else if (context->discards_unseen &&
               frame->history == VHP_HISTORY_WHOLE &&
               vhp_frame_gaps(frame, context) > frame->zero_pages) {
        /* Only a discard makes holes. Remember it, in case they are read. */
        frame->history = frame->host == VHP_HOST_UNBACKED ?
                             VHP_HISTORY_RETURNED :
                             VHP_HISTORY_DISCARDED;
    }
    if (vhp_frame_is_back_from_ksm(frame) && !is(frame, VHP_FOUND_EXPOSED)) {
        frame->ksm = VHP_KSM_WITHHELD;
    }
    frame->paged_out &= frame->host == VHP_HOST_BASE;
    frame->stuck = is(frame, VHP_FOUND_STUCK);
    if (vhp_frame_apparent_host(frame) == VHP_HOST_HUGE &&
        context->now_s - frame->tried_at_s >= FORGIVE_SECONDS) {
        frame->tries = 0;
    }
}

static uint8_t worth_of_heat(const VhpFrame *frame, const VhpContext *context)
{
    if (!heat_is_known(frame, context)) {
        return WORTH_HEAT_UNKNOWN;
    }
    return is(frame, VHP_FOUND_ACCESSED) ? frame->heat : VHP_WORTH_IDLE;
}

/* Whether KSM is shown it because of its heat, and not for lack of any */
static bool is_given_to_ksm(const VhpFrame *frame, const VhpContext *context)
{
    return is(frame, VHP_FOUND_EXPOSED | VHP_FOUND_MERGEABLE) &&
           frame->heat < VHP_HEAT_HOT && heat_is_known(frame, context);
}

static uint16_t rank_of(const VhpFrame *frame, const VhpContext *context)
{
    bool in_use = is(frame, VHP_FOUND_IN_USE);
    unsigned worth = worth_of_heat(frame, context);

    if (is(frame, VHP_FOUND_UNMANAGED) || frame->guest == VHP_GUEST_FREE ||
        is_given_to_ksm(frame, context)) {
        return CLASS_WORTHLESS;
    }
    if (frame->guest == VHP_GUEST_BOOKED) {
        return CLASS_BOOKED << 8 | WORTH_BOOKED;
    }
    if (has_guest_base_pages(frame)) {
        return in_use ? CLASS_BASE_IN_USE << 8 | worth / BASE_WORTH_DIVISOR :
                        CLASS_BASE_IDLE << 8 | WORTH_BASE_IDLE;
    }
    return (in_use ? CLASS_IN_USE : CLASS_IDLE) << 8 | worth;
}

static FrameClass class_of(const VhpFrame *frame)
{
    return VHP_RANK_CLASS(frame->finding.rank);
}

/* Whether it ranks low, yet gets a huge page because those are ample */
static bool gets_spare_page(const VhpFrame *frame, const VhpContext *context)
{
    bool left_by_ksm = is_given_to_ksm(frame, context) && !context->ksm_runs &&
                       frame->ksm != VHP_KSM_MERGED &&
                       frame->guest != VHP_GUEST_FREE;

    return (class_of(frame) == CLASS_BASE_IDLE || left_by_ksm) &&
           context->ample_nodes & VHP_NODE_BIT(frame->node) &&
           !is(frame, VHP_FOUND_NO_ROOM) &&
           (frame->mapped_pages == context->pages_per_frame ||
            is(frame, VHP_FOUND_ACCESSED));
}

VhpEstimate vhp_frame_estimate(const VhpFrame *frame, const VhpContext *context)
{
    /*
     * These two rank low, yet gain at least as much as an idle guest huge page
     * once they are used. Credit shows that booked frames do get used.
     */
    bool gains_later =
        class_of(frame) == CLASS_BOOKED || gets_spare_page(frame, context);

    return vhp_estimate(
        &context->estimator, VHP_OP_BIT(VHP_OP_PROMOTE),
        gains_later ? VHP_WORTH_IDLE : VHP_RANK_WORTH(frame->finding.rank), 0);
}

bool vhp_steering_ksm(const VhpContext *context)
{
    return context->merge == VHP_MERGE_OFF ||
           (context->merge == VHP_MERGE_COLD && context->ksm_active &&
            context->heat_source != VHP_HEAT_SOURCE_NONE);
}

/* Whether KSM should see it, if the VMM allows that */
static bool should_merge(const VhpFrame *frame, const VhpContext *context)
{
    bool mergeable = vhp_frame_is_mergeable(frame);

    if (!vhp_steering_ksm(context)) {
        return true;
    }
    if (context->merge == VHP_MERGE_OFF || frame->guest == VHP_GUEST_BOOKED) {
        return false;
    }
    /* It has no huge page that KSM could split. */
    if (is(frame, VHP_FOUND_UNMANAGED)) {
        return true;
    }
    if (!heat_is_known(frame, context)) {
        return mergeable && frame->guest != VHP_GUEST_HUGE;
    }
    if (mergeable) {
        return frame->heat < VHP_HEAT_HOT;
    }
    return !is(frame, VHP_FOUND_WARM) &&
           context->now_s - frame->warm_at_s >= context->cold_seconds;
}

static bool is_left_to_ksm(const VhpFrame *frame, const VhpContext *context)
{
    bool steering = vhp_steering_ksm(context);

    if (frame->ksm == VHP_KSM_LEAVING) {
        return true;
    }
    if (!vhp_frame_is_mergeable(frame) || frame->host == VHP_HOST_UNBACKED) {
        return false;
    }
    /*
     * A collapse would undo KSM's work. Where heat does not decide what KSM
     * sees, only an aligned frame in use is worth that.
     */
    if (frame->ksm == VHP_KSM_MERGED) {
        return steering || !is(frame, VHP_FOUND_GUEST_HUGE | VHP_FOUND_IN_USE);
    }
    if (steering && context->ksm_active && heat_is_known(frame, context)) {
        return context->ksm_runs || !gets_spare_page(frame, context);
    }
    return context->ksm_runs && heat_is_known(frame, context) &&
           !is(frame, VHP_FOUND_ACCESSED);
}

/* VHP_VERDICT_PROMOTE, unless what the frame holds stands in the way */
static VhpVerdict contents_verdict(const VhpFrame *frame,
                                   const VhpContext *context)
{
    bool no_room = is(frame, VHP_FOUND_NO_ROOM);
    bool traded = context->may_trade && frame->heat >= VHP_HEAT_HOT;
    bool needs_memory =
        (frame->mapped_pages < context->pages_per_frame && !traded) ||
        frame->ksm == VHP_KSM_MERGED || vhp_frame_is_back_from_ksm(frame);
    VhpVerdict verdict;

    if (vhp_gaps_stay_in_swap(frame, context)) {
        return VHP_VERDICT_SWAPPED;
    }
    if (is_left_to_ksm(frame, context)) {
        return no_room && !is(frame, VHP_FOUND_SHOULD_MERGE) ?
                   VHP_VERDICT_NO_MEMORY :
                   VHP_VERDICT_MERGEABLE;
    }
    verdict = vhp_gaps_verdict(frame, context);
    return verdict == VHP_VERDICT_PROMOTE && no_room && needs_memory ?
               VHP_VERDICT_NO_MEMORY :
               verdict;
}

static VhpVerdict verdict_on(const VhpFrame *frame, const VhpContext *context)
{
    VhpVerdict verdict;

    /* A frame that is back from KSM queues even if it is still huge. */
    if (frame->host == VHP_HOST_HUGE && !vhp_frame_is_back_from_ksm(frame)) {
        return VHP_VERDICT_HUGE;
    }
    if (is(frame, VHP_FOUND_UNMANAGED)) {
        return VHP_VERDICT_UNMANAGED;
    }
    if (!is(frame, VHP_FOUND_WANTED) && !gets_spare_page(frame, context) &&
        !(is(frame, VHP_FOUND_IN_USE) && frame->host != VHP_HOST_UNBACKED)) {
        return VHP_VERDICT_UNWANTED;
    }
    if (context->inhibited) {
        return VHP_VERDICT_INHIBITED;
    }
    verdict = contents_verdict(frame, context);
    if (verdict != VHP_VERDICT_PROMOTE) {
        return verdict;
    }
    if (context->now_s < vhp_frame_retry_at_s(frame)) {
        return VHP_VERDICT_BACKING_OFF;
    }
    if (frame->guest == VHP_GUEST_BOOKED && !context->credit) {
        return VHP_VERDICT_NO_CREDIT;
    }
    if (!vhp_estimate_pays(vhp_frame_estimate(frame, context))) {
        return VHP_VERDICT_TOO_COSTLY;
    }
    return VHP_VERDICT_PROMOTE;
}

/* Each step reads only the parts of the finding that the steps before set. */
void vhp_frame_classify(VhpFrame *frame, unsigned backend_flags,
                        const VhpContext *context)
{
    VhpFinding before = frame->finding;

    frame->finding = (VhpFinding){
        .flags = VHP_FOUND_FRAME | backend_flags,
        .mapped_pages = frame->mapped_pages,
        .swapped_pages = frame->swapped_pages,
        .node = frame->node,
    };
    mark_facts(frame);
    mark_thresholds(frame, before, context);
    mark_use(frame, context);
    mark(frame, VHP_FOUND_EXPOSED,
         frame->ksm != VHP_KSM_WITHHELD && context->ksm_active &&
             context->merge != VHP_MERGE_ALL);
    update_history(frame, before, context);

    mark(frame, VHP_FOUND_DEMOTABLE,
         frame->host == VHP_HOST_HUGE && !is(frame, VHP_FOUND_STATIC) &&
             (!frame->stuck ||
              context->now_s - frame->tried_at_s >= FORGIVE_SECONDS));
    mark(frame, VHP_FOUND_RETURNED, frame->history >= VHP_HISTORY_RETURNED);
    mark(frame, VHP_FOUND_SHOULD_MERGE, should_merge(frame, context));
    frame->finding.rank = rank_of(frame, context);
    frame->finding.verdict = verdict_on(frame, context);
}

static uint32_t if_ahead(bool applies, uint32_t at_s, const VhpContext *context)
{
    return applies && at_s > context->now_s ? at_s : UINT32_MAX;
}

uint32_t vhp_frame_review_at_s(const VhpFrame *frame, const VhpContext *context)
{
    uint32_t retry_s = if_ahead(frame->finding.verdict != VHP_VERDICT_HUGE,
                                vhp_frame_retry_at_s(frame), context);
    uint32_t forgiven_s =
        if_ahead(frame->tries || frame->stuck,
                 frame->tried_at_s + FORGIVE_SECONDS, context);
    uint32_t cold_s =
        if_ahead(!vhp_frame_is_mergeable(frame) && !is(frame, VHP_FOUND_WARM),
                 frame->warm_at_s + context->cold_seconds, context);

    return vhp_min(vhp_min(retry_s, forgiven_s), cold_s);
}

bool vhp_frame_displaces(const VhpFrame *candidate, const VhpFrame *victim,
                         const VhpContext *context)
{
    unsigned ops = VHP_OP_BIT(VHP_OP_PROMOTE) | VHP_OP_BIT(VHP_OP_DEMOTE);

    return is(candidate, VHP_FOUND_WANTED) &&
           class_of(candidate) > class_of(victim) &&
           vhp_estimate_pays(
               vhp_estimate(&context->estimator, ops,
                            VHP_RANK_WORTH(candidate->finding.rank),
                            VHP_RANK_WORTH(victim->finding.rank)));
}

VhpEstimate vhp_frame_unmerge_estimate(const VhpFrame *frame,
                                       const VhpContext *context)
{
    unsigned ops = context->ksm_active && frame->host != VHP_HOST_UNBACKED ?
                       VHP_OP_BIT(VHP_OP_UNMERGE) :
                       0;

    /*
     * The settings promise that KSM sees no frame that is in use or booked. A
     * cold one is only ever taken from it to keep the cap on ranges.
     */
    if (context->merge == VHP_MERGE_OFF || is(frame, VHP_FOUND_ACCESSED) ||
        frame->guest == VHP_GUEST_BOOKED ||
        vhp_frame_heat(frame, context) == VHP_HEAT_COLD) {
        return vhp_estimate_required(&context->estimator, ops, 0);
    }
    return vhp_estimate(&context->estimator, ops, worth_of_heat(frame, context),
                        0);
}
