/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Derives from a frame's facts all that the engine decides about it. */
#ifndef VHP_CLASSIFY_H
#define VHP_CLASSIFY_H

#include "engine/policy/frame.h"

/*
 * Replaces the frame's finding. @backend_flags has those of VHP_FOUND_STATIC,
 * VHP_FOUND_UNMANAGED and VHP_FOUND_NO_ROOM that apply. The other functions
 * here need a frame that has been classified.
 */
void vhp_frame_classify(VhpFrame *frame, unsigned backend_flags,
                        const VhpContext *context);

/* When time alone may next change its finding, or UINT32_MAX */
uint32_t vhp_frame_review_at_s(const VhpFrame *frame,
                               const VhpContext *context);

/* Its heat, unless that is too old to be believed */
uint8_t vhp_frame_heat(const VhpFrame *frame, const VhpContext *context);

/* No frame with less worth is ever promoted or unmerged. */
#define VHP_WORTH_IDLE 16

/* The gain and the cost of promoting it, and of taking it back from KSM */
VhpEstimate vhp_frame_estimate(const VhpFrame *frame,
                               const VhpContext *context);
VhpEstimate vhp_frame_unmerge_estimate(const VhpFrame *frame,
                                       const VhpContext *context);

/* Whether to demote @victim so that @candidate can be promoted */
bool vhp_frame_displaces(const VhpFrame *candidate, const VhpFrame *victim,
                         const VhpContext *context);

/* Whether the engine, and not the VMM, decides what KSM sees */
bool vhp_steering_ksm(const VhpContext *context);

#endif
