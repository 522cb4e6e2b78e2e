/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A collapse fills a frame's gaps and reads its swapped pages back. These rules
 * say when it may, by the frame's history. Memory that the guest gave back is
 * never filled. Where nothing is known of a frame, as after a migration, no
 * more is filled than khugepaged would, and no more than 2% of the VM.
 */
#ifndef VHP_GAPS_H
#define VHP_GAPS_H

#include "engine/policy/frame.h"

/* VHP_VERDICT_PROMOTE if its gaps may be filled, or else the reason why not */
VhpVerdict vhp_gaps_verdict(const VhpFrame *frame, const VhpContext *context);

/* How many pages its collapse would take from the 2% */
uint32_t vhp_gaps_of_unknown_history(const VhpFrame *frame,
                                     const VhpContext *context);

/* Its pages in swap, if enough of it is in memory to bring them back; or 0 */
uint32_t vhp_gaps_recoverable_pages(const VhpFrame *frame,
                                    const VhpContext *context);

/* Whether it has pages in swap that are to stay there */
bool vhp_gaps_stay_in_swap(const VhpFrame *frame, const VhpContext *context);

#endif
