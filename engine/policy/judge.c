/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/policy/judge.h"

#include "lib/arith.h"
#include "engine/policy/gaps.h"

#define WORTH_HEAT_UNKNOWN 128
#define WORTH_IN_USE_MIN 64
#define WORTH_BOOKED 4
#define WORTH_BASE_IDLE 1
/*
 * Under guest base pages, a host huge page saves no TLB entry but shortens each
 * page walk. Ingens (Table 3) measured about a third of the full gain for that.
 */
#define BASE_WORTH_DIVISOR 3

/*
 * A frame takes a huge page only from one of a lower class. Heat changes all
 * the time, so within a class the pages would go back and forth.
 */
typedef enum FrameClass {
    CLASS_WORTHLESS,
    CLASS_BASE_IDLE,
    CLASS_BOOKED,
    CLASS_IDLE,
    CLASS_BASE_BUSY,
    CLASS_BUSY,
} FrameClass;

/*
 * Of eight samples. Ingens (section 4.1) calls a page frequently accessed from
 * six up. One pass over memory can show in two.
 */
#define HOT_SAMPLES 6
#define WARM_SAMPLES 3
/* The host's heat rises evenly from here, with the share of used samples. */
#define HOST_HEAT_FLOOR 64

#define MAX_CREDIT 128
#define MAX_TRIES 9
#define PATIENCE_FACTOR 4
/* A frame that stays huge this long has not been flapping. */
#define FORGIVE_SECONDS 60

/*
 * The observer may take minutes to see that a cold frame is in use again. Once
 * KSM has stopped, heat is needed only to decide on what KSM has merged, so the
 * other frames need not wait for it.
 */
static bool cold_is_ignored(const VhpFrame *frame, const VhpContext *context)
{
    return context->ksm_active && !context->ksm_runs && !context->rationed &&
           !frame->merged && !frame->swapped_pages;
}

static uint8_t believed_heat(const VhpFrame *frame, const VhpContext *context)
{
    switch (context->heat_source) {
    case VHP_HEAT_SOURCE_GUEST:
        return frame->guest_heat;
    case VHP_HEAT_SOURCE_HOST:
        return frame->host_heat == VHP_HEAT_COLD &&
                       cold_is_ignored(frame, context) ?
                   VHP_HEAT_UNKNOWN :
                   frame->host_heat;
    default:
        return VHP_HEAT_UNKNOWN;
    }
}

static unsigned used_samples(uint8_t heat, const VhpContext *context)
{
    unsigned span = VHP_HEAT_MAX - HOST_HEAT_FLOOR;

    if (context->heat_source == VHP_HEAT_SOURCE_HOST) {
        return (vhp_excess(heat, HOST_HEAT_FLOOR) * 8 + span / 2) / span;
    }
    return __builtin_popcount(heat);
}

static void assess_heat(VhpFrame *frame, const VhpContext *context)
{
    uint8_t heat = believed_heat(frame, context);
    unsigned samples = used_samples(heat, context);
    bool fresh = heat > VHP_HEAT_COLD &&
                 (frame->fresh || frame->heat == VHP_HEAT_UNKNOWN);
    bool warm = samples >= WARM_SAMPLES || heat == VHP_HEAT_UNKNOWN;

    /* It may have been warm until just now: frames are assessed on change. */
    if (warm || frame->warm || fresh) {
        frame->warm_at_s = context->now_s;
    }
    frame->heat = heat;
    frame->warm = warm;
    frame->fresh = fresh && frame->mergeable;
    frame->hot = samples >= HOT_SAMPLES || frame->fresh;
}

void vhp_frame_assess(VhpFrame *frame, const VhpContext *context)
{
    assess_heat(frame, context);
    frame->in_use = frame->heat > VHP_HEAT_COLD &&
                    vhp_threshold_passes(context->used, frame->in_use,
                                         frame->heat, VHP_HEAT_MAX);
    frame->mapped = vhp_threshold_passes(
        context->mapped, frame->mapped,
        frame->mapped_pages + vhp_gaps_recoverable_pages(frame, context),
        context->pages_per_frame);
    if (frame->mapped_pages == context->pages_per_frame) {
        frame->history = VHP_HISTORY_WHOLE;
    }

    if (!context->ksm_active || context->merge == VHP_MERGE_ALL) {
        frame->exposed = false;
    } else if (frame->mergeable) {
        frame->exposed = true;
    }

    frame->awaits_unmerge_turn &= frame->exposed && !frame->mergeable;
    frame->stuck &= frame->host == VHP_HOST_HUGE;

    if (vhp_frame_public_state(frame) == VHP_HOST_HUGE &&
        context->now_s - frame->tried_at_s >= FORGIVE_SECONDS) {
        frame->tries = 0;
    }
}

void vhp_frame_set_guest(VhpFrame *frame, VhpContext *context, uint8_t state,
                         uint8_t heat)
{
    if (frame->guest == VHP_GUEST_BOOKED && state == VHP_GUEST_HUGE &&
        context->credit < MAX_CREDIT) {
        context->credit++;
    }
    frame->fresh |=
        (frame->guest == VHP_GUEST_FREE || frame->guest == VHP_GUEST_BOOKED) &&
        (state == VHP_GUEST_BASE || state == VHP_GUEST_HUGE);
    frame->guest = state;
    frame->guest_heat = heat;
}

void vhp_frame_note_growth(VhpFrame *frame)
{
    if (frame->host_heat == VHP_HEAT_COLD) {
        frame->host_heat = HOST_HEAT_FLOOR;
    }
}

uint8_t vhp_frame_public_state(const VhpFrame *frame)
{
    /*
     * An exposed frame is reported as split. An unbacked one stays unbacked:
     * KSM never causes that, and the driver would take "base" as leave to fill.
     */
    return frame->exposed && frame->host == VHP_HOST_HUGE ? VHP_HOST_BASE :
                                                            frame->host;
}

bool vhp_frame_busy(const VhpFrame *frame)
{
    return !frame->unmanaged && frame->host != VHP_HOST_UNBACKED &&
           frame->guest != VHP_GUEST_FREE && frame->guest != VHP_GUEST_BOOKED &&
           vhp_frame_may_be_in_use(frame);
}

bool vhp_frame_wanted(const VhpFrame *frame)
{
    if (frame->unmanaged) {
        return false;
    }
    switch (frame->guest) {
    case VHP_GUEST_FREE:
        return false;
    case VHP_GUEST_BASE:
        return frame->mapped && vhp_frame_may_be_in_use(frame);
    case VHP_GUEST_UNKNOWN:
        return frame->mapped;
    default:
        return true;
    }
}

bool vhp_frame_active(const VhpFrame *frame)
{
    return vhp_frame_wanted(frame) && frame->guest != VHP_GUEST_BOOKED &&
           vhp_frame_may_be_in_use(frame);
}

static uint8_t worth_of_heat(const VhpFrame *frame)
{
    if (frame->heat == VHP_HEAT_UNKNOWN) {
        return WORTH_HEAT_UNKNOWN;
    }
    if (!frame->in_use) {
        return VHP_WORTH_IDLE;
    }
    return frame->heat > WORTH_IN_USE_MIN ? frame->heat : WORTH_IN_USE_MIN;
}

/* Whether KSM is shown it because of its heat, and not for lack of any */
static bool is_given_to_ksm(const VhpFrame *frame)
{
    return frame->exposed && frame->mergeable && !frame->hot &&
           frame->heat != VHP_HEAT_UNKNOWN;
}

static FrameClass class_of(const VhpFrame *frame)
{
    if (frame->unmanaged) {
        return CLASS_WORTHLESS;
    }
    /*
     * Treat it as if KSM had split it. Otherwise the guest could learn from its
     * remaining budget whether KSM found a duplicate.
     */
    if (is_given_to_ksm(frame)) {
        return CLASS_WORTHLESS;
    }
    switch (frame->guest) {
    case VHP_GUEST_FREE:
        return CLASS_WORTHLESS;
    case VHP_GUEST_BASE:
        return vhp_frame_may_be_in_use(frame) ? CLASS_BASE_BUSY :
                                                CLASS_BASE_IDLE;
    case VHP_GUEST_BOOKED:
        return CLASS_BOOKED;
    default:
        return vhp_frame_may_be_in_use(frame) ? CLASS_BUSY : CLASS_IDLE;
    }
}

uint8_t vhp_frame_worth(const VhpFrame *frame)
{
    switch (class_of(frame)) {
    case CLASS_WORTHLESS:
        return 0;
    case CLASS_BASE_IDLE:
        return WORTH_BASE_IDLE;
    case CLASS_BOOKED:
        return WORTH_BOOKED;
    case CLASS_BASE_BUSY:
        return worth_of_heat(frame) / BASE_WORTH_DIVISOR;
    default:
        return worth_of_heat(frame);
    }
}

uint16_t vhp_frame_rank(const VhpFrame *frame)
{
    return class_of(frame) << 8 | vhp_frame_worth(frame);
}

/* Whether it ranks low, yet gets a huge page because those are ample */
static bool restorable(const VhpFrame *frame, const VhpContext *context)
{
    bool left_by_ksm = is_given_to_ksm(frame) && !context->ksm_runs &&
                       !frame->merged && frame->guest != VHP_GUEST_FREE;

    return (class_of(frame) == CLASS_BASE_IDLE || left_by_ksm) &&
           context->ample_nodes & VHP_NODE_BIT(frame->node) &&
           !vhp_frame_lacks_room(frame, context) &&
           (frame->mapped_pages == context->pages_per_frame || frame->in_use);
}

VhpEstimate vhp_frame_estimate(const VhpFrame *frame, const VhpContext *context)
{
    /*
     * These two rank low, yet gain at least as much as an idle guest huge page
     * once they are used. Credit shows that booked frames do get used.
     */
    bool gains_later =
        class_of(frame) == CLASS_BOOKED || restorable(frame, context);
    uint8_t worth = gains_later ? VHP_WORTH_IDLE : vhp_frame_worth(frame);

    return vhp_estimate(&context->estimator, VHP_OP_BIT(VHP_OP_PROMOTE), worth,
                        0);
}

static bool left_to_ksm(const VhpFrame *frame, const VhpContext *context)
{
    bool steering = vhp_steering_ksm(context);

    if (frame->awaits_unmerge_turn) {
        return true;
    }
    if (!frame->mergeable || frame->host == VHP_HOST_UNBACKED) {
        return false;
    }
    /*
     * A collapse would undo KSM's work. Where heat does not decide what KSM
     * sees, only an aligned frame in use is worth that.
     */
    if (frame->merged) {
        return steering || frame->guest != VHP_GUEST_HUGE ||
               !vhp_frame_active(frame);
    }
    if (steering && context->ksm_active && frame->heat != VHP_HEAT_UNKNOWN) {
        return context->ksm_runs || !restorable(frame, context);
    }
    return context->ksm_runs && !vhp_frame_may_be_in_use(frame);
}

static bool needs_memory(const VhpFrame *frame, const VhpContext *context)
{
    /* A frame that is back from KSM waits as if it were merged. */
    return frame->mapped_pages < context->pages_per_frame || frame->merged ||
           (frame->exposed && !frame->mergeable);
}

/* VHP_VERDICT_PROMOTE, unless what the frame holds stands in the way */
static VhpVerdict contents_verdict(const VhpFrame *frame,
                                   const VhpContext *context)
{
    bool lacks_room = vhp_frame_lacks_room(frame, context);
    VhpVerdict verdict;

    if (vhp_gaps_stay_in_swap(frame, context)) {
        return VHP_VERDICT_SWAPPED;
    }
    if (left_to_ksm(frame, context)) {
        return lacks_room && !vhp_frame_should_merge(frame, context) ?
                   VHP_VERDICT_NO_MEMORY :
                   VHP_VERDICT_MERGEABLE;
    }
    verdict = vhp_gaps_verdict(frame, context);
    return verdict == VHP_VERDICT_PROMOTE && lacks_room &&
                   needs_memory(frame, context) ?
               VHP_VERDICT_NO_MEMORY :
               verdict;
}

static uint32_t wait_seconds(const VhpFrame *frame)
{
    return frame->tries ? 1U << (frame->tries - 1) : 0;
}

static bool backing_off(const VhpFrame *frame, const VhpContext *context)
{
    return context->now_s - frame->tried_at_s < wait_seconds(frame);
}

static uint32_t sooner(uint32_t at_s, bool applies, uint32_t other_s,
                       const VhpContext *context)
{
    return applies && other_s > context->now_s && other_s < at_s ? other_s :
                                                                   at_s;
}

uint32_t vhp_frame_review_at_s(const VhpFrame *frame, const VhpContext *context)
{
    uint32_t at_s = UINT32_MAX;

    at_s = sooner(at_s, frame->tries, frame->tried_at_s + wait_seconds(frame),
                  context);
    at_s = sooner(at_s, frame->tries || frame->stuck,
                  frame->tried_at_s + FORGIVE_SECONDS, context);
    return sooner(at_s, !frame->mergeable && !frame->warm,
                  frame->warm_at_s + context->cold_seconds, context);
}

VhpVerdict vhp_frame_verdict(const VhpFrame *frame, const VhpContext *context)
{
    VhpVerdict verdict;

    /*
     * An exposed frame that is still huge queues for promotion like a split
     * one. Otherwise the guest could tell them apart by how long it waits.
     */
    if (frame->is_static || (frame->host == VHP_HOST_HUGE &&
                             (!frame->exposed || frame->mergeable))) {
        return VHP_VERDICT_HUGE;
    }
    if (frame->unmanaged) {
        return VHP_VERDICT_UNMANAGED;
    }
    if (!vhp_frame_wanted(frame) && !vhp_frame_busy(frame) &&
        !restorable(frame, context)) {
        return VHP_VERDICT_UNWANTED;
    }
    if (context->inhibited) {
        return VHP_VERDICT_INHIBITED;
    }
    verdict = contents_verdict(frame, context);
    if (verdict != VHP_VERDICT_PROMOTE) {
        return verdict;
    }
    if (backing_off(frame, context)) {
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

void vhp_frame_tried(VhpFrame *frame, const VhpContext *context)
{
    uint32_t lasted_s = context->now_s - frame->tried_at_s;

    /* A frame that is split now and then must not wait like one that flaps. */
    if (frame->tries && lasted_s >= PATIENCE_FACTOR * wait_seconds(frame)) {
        frame->tries--;
    } else if (frame->tries < MAX_TRIES) {
        frame->tries++;
    }
    frame->tried_at_s = context->now_s;
}

bool vhp_frame_may_demote(const VhpFrame *frame, const VhpContext *context)
{
    return !frame->stuck ||
           context->now_s - frame->tried_at_s >= FORGIVE_SECONDS;
}

bool vhp_frame_displaces(const VhpFrame *candidate, const VhpFrame *victim,
                         const VhpContext *context)
{
    uint8_t gained = vhp_frame_worth(candidate);
    uint8_t lost = vhp_frame_worth(victim);
    unsigned ops = VHP_OP_BIT(VHP_OP_PROMOTE) | VHP_OP_BIT(VHP_OP_DEMOTE);

    return vhp_frame_wanted(candidate) &&
           class_of(candidate) > class_of(victim) &&
           vhp_estimate_pays(
               vhp_estimate(&context->estimator, ops, gained, lost));
}

bool vhp_steering_ksm(const VhpContext *context)
{
    return context->merge == VHP_MERGE_OFF ||
           (context->merge == VHP_MERGE_COLD && context->ksm_active &&
            context->heat_source != VHP_HEAT_SOURCE_NONE);
}

bool vhp_frame_should_merge(const VhpFrame *frame, const VhpContext *context)
{
    if (!vhp_steering_ksm(context)) {
        return true;
    }
    if (context->merge == VHP_MERGE_OFF || frame->guest == VHP_GUEST_BOOKED) {
        return false;
    }
    /* It has no huge page that KSM could spoil. */
    if (frame->unmanaged) {
        return true;
    }
    if (frame->heat == VHP_HEAT_UNKNOWN) {
        return frame->mergeable && frame->guest != VHP_GUEST_HUGE;
    }
    if (frame->mergeable) {
        return !frame->hot;
    }
    return !frame->warm &&
           context->now_s - frame->warm_at_s >= context->cold_seconds;
}

bool vhp_frame_unmerge_copies(const VhpFrame *frame, const VhpContext *context)
{
    return frame->merged ||
           (context->ksm_active && frame->host == VHP_HOST_BASE);
}

VhpEstimate vhp_frame_unmerge_estimate(const VhpFrame *frame,
                                       const VhpContext *context)
{
    /* Price an unsplit frame like a split one, so that both fare the same. */
    unsigned ops = context->ksm_active && frame->host != VHP_HOST_UNBACKED ?
                       VHP_OP_BIT(VHP_OP_UNMERGE) :
                       0;

    /*
     * The settings promise that KSM sees no frame that is in use or booked. A
     * cold one is only ever taken from it to keep the cap on ranges.
     */
    if (context->merge == VHP_MERGE_OFF || frame->in_use ||
        frame->guest == VHP_GUEST_BOOKED || frame->heat == VHP_HEAT_COLD) {
        return vhp_estimate_required(&context->estimator, ops, 0);
    }
    return vhp_estimate(&context->estimator, ops, worth_of_heat(frame), 0);
}
