/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "policy/host/outcome.h"

#include <errno.h>

#include "policy/host/context.h"

VhpRecipient vhp_step_recipient(VhpStep step, const VhpGrant *grant)
{
    if (step.candidate) {
        return VHP_RECIPIENT_THIS_VM;
    }
    return grant->terms.flags & VHP_GRANT_F_HAND_OVER ? VHP_RECIPIENT_OTHER_VM :
                                                        VHP_RECIPIENT_NONE;
}

bool vhp_should_vacate(VhpRecipient recipient, const VhpContext *context)
{
    /* The move needs the new pages before it frees the old. */
    return recipient != VHP_RECIPIENT_NONE && !context->memory_tight;
}

bool vhp_still_worth_promoting(const VhpFrame *frame, bool shared_memory,
                               const VhpContext *context)
{
    VhpContext here = *context;

    /* A hole in shared memory may be a page in swap. */
    here.may_fill &= !shared_memory;
    return vhp_frame_verdict(frame, &here) == VHP_VERDICT_PROMOTE;
}

void vhp_note_failed_collapse(VhpPlan *plan, VhpContext *context,
                              VhpFrame *frame, int error, int64_t now_ms)
{
    /* EBUSY is the cgroup's limit. Neither error is this frame's fault. */
    if (error != -ENOMEM && error != -EBUSY) {
        vhp_frame_tried(frame, context);
        return;
    }
    if (vhp_frame_wanted(frame)) {
        vhp_backoff_fail(&plan->nodes[frame->node].starved, now_ms);
    }
    vhp_backoff_fail(&plan->idle_backoff, now_ms);
    context->supply_ample = false;
}

/* What a collapse is sure to free again. Merged pages have other users. */
static uint64_t own_bytes(const VhpFrame *frame, const VhpContext *context)
{
    return frame->exposed || frame->mergeable ?
               0 :
               (uint64_t)frame->mapped_pages * context->page_size;
}

void vhp_note_collapse(VhpPlan *plan, VhpContext *context, VhpFrame *frame,
                       int64_t took_ns)
{
    if (frame->host != VHP_HOST_HUGE) {
        vhp_estimator_learn(&context->estimator, VHP_OP_PROMOTE, took_ns);
        vhp_context_spend(context,
                          vhp_frame_bytes(context) - own_bytes(frame, context));
    }
    vhp_backoff_clear(&plan->nodes[frame->node].starved);
    if (!vhp_frame_wanted(frame)) {
        vhp_backoff_clear(&plan->idle_backoff);
    }
    context->credit -= frame->guest == VHP_GUEST_BOOKED;
    frame->exposed = false;
    vhp_frame_tried(frame, context);
}

void vhp_note_failed_split(VhpFrame *frame, const VhpContext *context)
{
    frame->stuck = true;
    frame->tried_at_s = context->now_s;
}

void vhp_note_demotion(VhpFrame *frame, VhpContext *context,
                       VhpRecipient recipient, int64_t took_ns)
{
    vhp_estimator_learn(&context->estimator, VHP_OP_DEMOTE, took_ns);
    frame->stuck = false;
    /*
     * A frame that lost to another of the same VM keeps its count of tries: a
     * guest that moves its heat back and forth must wait ever longer.
     */
    if (recipient != VHP_RECIPIENT_THIS_VM) {
        frame->tries = 0;
    }
}
