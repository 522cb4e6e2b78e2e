/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "policy/host/backing.h"

void vhp_backing_add(VhpBacking *backing, const VhpFrame *frame,
                     const VhpContext *context)
{
    uint32_t pages = context->pages_per_frame;

    if (!vhp_frame_busy(frame)) {
        return;
    }
    if (frame->host == VHP_HOST_HUGE) {
        backing->backed += pages;
        backing->aligned += frame->guest == VHP_GUEST_HUGE ? pages : 0;
        return;
    }

    /* A scan does not count the pages that are in swap. */
    pages = frame->swapped ? pages : frame->mapped_pages;
    backing->unbacked += pages;
    switch (vhp_frame_verdict(frame, context)) {
    case VHP_VERDICT_SPARSE:
        backing->sparse += pages;
        break;
    case VHP_VERDICT_SWAPPED:
        backing->swapped += pages;
        break;
    case VHP_VERDICT_MERGEABLE:
        backing->left_to_ksm += pages;
        break;
    case VHP_VERDICT_BACKING_OFF:
        backing->backing_off += pages;
        break;
    default:
        break;
    }
}
