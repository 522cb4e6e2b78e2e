/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/policy/finding.h"

static unsigned flag_if(bool holds, unsigned flag)
{
    return holds ? flag : 0;
}

VhpFinding vhp_frame_finding(const VhpFrame *frame, const VhpContext *context)
{
    bool huge = frame->host == VHP_HOST_HUGE;
    bool lacking = frame->mapped && !huge && !frame->unmanaged &&
                   frame->guest != VHP_GUEST_FREE;
    bool demotable =
        huge && !frame->is_static && vhp_frame_may_demote(frame, context);
    unsigned flags = VHP_FOUND_FRAME;

    flags |= flag_if(frame->is_static, VHP_FOUND_STATIC);
    flags |= flag_if(huge, VHP_FOUND_HUGE);
    flags |= flag_if(frame->host == VHP_HOST_BASE, VHP_FOUND_BASE);
    flags |= flag_if(frame->swapped_pages, VHP_FOUND_SWAPPED);
    flags |= flag_if(frame->guest == VHP_GUEST_HUGE, VHP_FOUND_GUEST_HUGE);
    flags |= flag_if(frame->guest == VHP_GUEST_BOOKED, VHP_FOUND_BOOKED);
    flags |= flag_if(frame->in_use, VHP_FOUND_IN_USE);
    flags |= flag_if(vhp_frame_busy(frame), VHP_FOUND_BUSY);
    flags |= flag_if(vhp_frame_wanted(frame), VHP_FOUND_WANTED);
    flags |= flag_if(vhp_frame_active(frame), VHP_FOUND_ACTIVE);
    flags |= flag_if(lacking, VHP_FOUND_LACKING);
    flags |= flag_if(huge && frame->stuck, VHP_FOUND_STUCK);
    flags |= flag_if(demotable, VHP_FOUND_DEMOTABLE);
    flags |= flag_if(frame->mergeable, VHP_FOUND_MERGEABLE);
    flags |=
        flag_if(vhp_frame_should_merge(frame, context), VHP_FOUND_SHOULD_MERGE);

    return (VhpFinding){
        .flags = flags,
        .rank = vhp_frame_rank(frame),
        .mapped_pages = frame->mapped_pages,
        .merged = frame->merged,
        .node = frame->node,
        .verdict = vhp_frame_verdict(frame, context),
    };
}
