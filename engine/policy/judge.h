/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the engine decides about one frame, from what frame.h holds. */
#ifndef VHP_JUDGE_H
#define VHP_JUDGE_H

#include "engine/policy/frame.h"

/* Brings the derived fields up to date. */
void vhp_frame_assess(VhpFrame *frame, const VhpContext *context);

/* When time alone may next change what is decided of it, or UINT32_MAX */
uint32_t vhp_frame_review_at_s(const VhpFrame *frame,
                               const VhpContext *context);

/* Whether nothing may be done to it that takes memory */
static inline bool vhp_frame_lacks_room(const VhpFrame *frame,
                                        const VhpContext *context)
{
    return context->memory_tight || frame->cramped;
}

/* Takes the driver's word. A booked frame that turns huge earns credit. */
void vhp_frame_set_guest(VhpFrame *frame, VhpContext *context, uint8_t state,
                         uint8_t heat);

/*
 * The frame has gained pages, so the guest has used it. The observer may take
 * minutes to look at a cold frame again, and until then it counts as in use.
 */
void vhp_frame_note_growth(VhpFrame *frame);

/* The host state that the guest may know */
uint8_t vhp_frame_public_state(const VhpFrame *frame);

/* Whether it holds data that is in use, or whose heat is unknown */
bool vhp_frame_busy(const VhpFrame *frame);

/* Whether it counts as demand, and whether as active demand */
bool vhp_frame_wanted(const VhpFrame *frame);
bool vhp_frame_active(const VhpFrame *frame);

/* No frame with less worth is ever promoted or unmerged. */
#define VHP_WORTH_IDLE 16

/* The share of the full gain that a host huge page brings here */
uint8_t vhp_frame_worth(const VhpFrame *frame);

/* Frames get huge pages from the highest rank down, and lose them upwards. */
#define VHP_RANK_MAX 0x7ff
#define VHP_RANK_CLASS(rank) ((rank) >> 8)
uint16_t vhp_frame_rank(const VhpFrame *frame);

VhpEstimate vhp_frame_estimate(const VhpFrame *frame,
                               const VhpContext *context);

/* Whether to promote it, if the budget and the host have room */
VhpVerdict vhp_frame_verdict(const VhpFrame *frame, const VhpContext *context);

/* Notes a try, good or bad: a frame that needs many waits ever longer. */
void vhp_frame_tried(VhpFrame *frame, const VhpContext *context);

/* Whether it is worth trying to split this huge page */
bool vhp_frame_may_demote(const VhpFrame *frame, const VhpContext *context);

/* Whether to demote @victim so that @candidate can be promoted */
bool vhp_frame_displaces(const VhpFrame *candidate, const VhpFrame *victim,
                         const VhpContext *context);

/* Whether heat decides what KSM sees */
bool vhp_steering_ksm(const VhpContext *context);

/* Whether KSM should see it, given that the VMM allows that */
bool vhp_frame_should_merge(const VhpFrame *frame, const VhpContext *context);

/* Whether taking it from KSM may copy pages, and so take time and memory */
bool vhp_frame_unmerge_copies(const VhpFrame *frame, const VhpContext *context);

VhpEstimate vhp_frame_unmerge_estimate(const VhpFrame *frame,
                                       const VhpContext *context);

#endif
