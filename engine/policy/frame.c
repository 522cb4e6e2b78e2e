/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/policy/frame.h"

#include "lib/arith.h"

#define MAX_CREDIT 128
#define MAX_TRIES 9
#define PATIENCE_FACTOR 4

void vhp_frame_set_heat(VhpFrame *frame, const VhpContext *context,
                        uint8_t heat)
{
    /*
     * A frame's first heat rests on few samples. If they show any use, keep the
     * frame from KSM now: its huge page would be gone before more arrive.
     */
    if (frame->heat == VHP_HEAT_UNKNOWN && heat > VHP_HEAT_COLD) {
        frame->warm_at_s = context->now_s;
        if (vhp_found(frame->finding,
                      VHP_FOUND_EXPOSED | VHP_FOUND_MERGEABLE)) {
            heat = VHP_HEAT_MAX;
        }
    }
    frame->heat = heat;
}

void vhp_frame_set_guest(VhpFrame *frame, VhpContext *context, uint8_t state)
{
    if (frame->guest == VHP_GUEST_BOOKED && state == VHP_GUEST_HUGE &&
        context->credit < MAX_CREDIT) {
        context->credit++;
    }
    /* The frame has new contents, so its past heat says nothing. */
    if (vhp_guest_state_is_empty(frame->guest) &&
        !vhp_guest_state_is_empty(state) &&
        context->heat_source == VHP_HEAT_SOURCE_GUEST) {
        frame->heat = VHP_HEAT_UNKNOWN;
    }
    frame->guest = state;
}

void vhp_frame_note_growth(VhpFrame *frame, const VhpContext *context)
{
    /* The observer may take minutes to look at a cold frame again. */
    if (context->heat_source == VHP_HEAT_SOURCE_HOST &&
        frame->heat == VHP_HEAT_COLD) {
        frame->heat = VHP_HEAT_USED;
    }
}

void vhp_frame_note_discard(VhpFrame *frame, const VhpContext *context,
                            VhpFrameHistory history)
{
    frame->history = history;
    /* The last scan is out of date, and must not make it count as whole. */
    frame->mapped_pages =
        vhp_min(frame->mapped_pages, context->pages_per_frame - 1);
}

void vhp_frame_note_advice(VhpFrame *frame, bool mergeable)
{
    if (mergeable) {
        frame->ksm = VHP_KSM_SHOWN;
    } else {
        frame->ksm =
            frame->host == VHP_HOST_HUGE ? VHP_KSM_LEAVING : VHP_KSM_TAKEN_BACK;
    }
}

static uint32_t wait_seconds(const VhpFrame *frame)
{
    return frame->tries ? 1U << (frame->tries - 1) : 0;
}

void vhp_frame_note_try(VhpFrame *frame, const VhpContext *context)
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

uint32_t vhp_frame_retry_at_s(const VhpFrame *frame)
{
    return frame->tried_at_s + wait_seconds(frame);
}
