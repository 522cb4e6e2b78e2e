/* SPDX-License-Identifier: GPL-2.0-or-later */
/* How a step of the plan is to be taken, and what follows from its result. */
#ifndef VHP_OUTCOME_H
#define VHP_OUTCOME_H

#include "policy/host/plan.h"

/* Who is to get the huge page that a frame gives up */
typedef enum VhpRecipient {
    VHP_RECIPIENT_NONE,
    VHP_RECIPIENT_THIS_VM,
    VHP_RECIPIENT_OTHER_VM,
} VhpRecipient;

VhpRecipient vhp_step_recipient(VhpStep step, const VhpGrant *grant);

/* Whether to move a split frame's pages, so that its huge page becomes free */
bool vhp_should_vacate(VhpRecipient recipient, const VhpContext *context);

/* The last word on a frame that has just been scanned again */
bool vhp_still_worth_promoting(const VhpFrame *frame, bool shared_memory,
                               const VhpContext *context);

/* @error is a negative errno. */
void vhp_note_failed_collapse(VhpPlan *plan, VhpContext *context,
                              VhpFrame *frame, int error, int64_t now_ms);

/* Call it before the frame is scanned again. */
void vhp_note_collapse(VhpPlan *plan, VhpContext *context, VhpFrame *frame,
                       int64_t took_ns);

void vhp_note_failed_split(VhpFrame *frame, const VhpContext *context);
void vhp_note_demotion(VhpFrame *frame, VhpContext *context,
                       VhpRecipient recipient, int64_t took_ns);

#endif
