/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A finding is all that one frame adds to the VM's counts. Each frame keeps its
 * last, so when it changes, that is taken back and the new one added. Frames
 * that have not changed cost nothing.
 */
#ifndef VHP_FINDING_H
#define VHP_FINDING_H

#include "engine/policy/judge.h"

/* A zeroed finding counts for nothing. */
enum {
    VHP_FOUND_FRAME = 1 << 0,
    VHP_FOUND_STATIC = 1 << 1,
    VHP_FOUND_HUGE = 1 << 2,
    VHP_FOUND_BASE = 1 << 3,
    VHP_FOUND_SWAPPED = 1 << 4,
    VHP_FOUND_GUEST_HUGE = 1 << 5,
    VHP_FOUND_BOOKED = 1 << 6,
    VHP_FOUND_IN_USE = 1 << 7,
    VHP_FOUND_BUSY = 1 << 8,
    VHP_FOUND_WANTED = 1 << 9,
    VHP_FOUND_ACTIVE = 1 << 10,
    /* Not free, dense, and without a huge page */
    VHP_FOUND_LACKING = 1 << 11,
    VHP_FOUND_STUCK = 1 << 12,
    VHP_FOUND_DEMOTABLE = 1 << 13,
    VHP_FOUND_MERGEABLE = 1 << 14,
    VHP_FOUND_SHOULD_MERGE = 1 << 15,
};

/* The frame must have been assessed. */
VhpFinding vhp_frame_finding(const VhpFrame *frame, const VhpContext *context);

/* Whether it has all of @flags */
static inline bool vhp_found(VhpFinding finding, unsigned flags)
{
    return (finding.flags & flags) == flags;
}

/* Adds @amount to a count, or takes it back. @sign is 1 or -1. */
static inline void vhp_count(uint64_t *count, int sign, uint64_t amount)
{
    *count = sign > 0 ? *count + amount : *count - amount;
}

#endif
