/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What a round has found: the counts over all frames, and each node's claim. */
#ifndef VHP_REPORT_H
#define VHP_REPORT_H

#include "engine/policy/plan.h"
#include "engine/policy/state.h"

/* Counts of frames, beside those in the plan. Start it zeroed. */
typedef struct VhpTally {
    uint64_t frames;
    uint64_t static_huge;
    uint64_t guest_huge;
    uint64_t aligned;
    uint64_t aligned_in_use;
    uint64_t booked;
    uint64_t mergeable;
    uint64_t merged;
    uint64_t mapped_pages;
    uint64_t dense_in_swap;
    VhpBacking backing;
    /* The parts of mapped_pages that are not cold */
    uint64_t hot_pages;
    uint64_t free_pages;
    uint64_t returned_pages;
    uint64_t swapped_pages;
} VhpTally;

void vhp_tally_count(VhpTally *tally, VhpFinding finding, int sign,
                     uint32_t pages_per_frame);

/* What to tell the daemon of host node @id. It adds to @situation too. */
VhpLinkNodeReport vhp_report_node(VhpPlan *plan, unsigned id,
                                  const VhpContext *context, int64_t now_ms,
                                  VhpSituation *situation);

/* Adds to @situation what is true of the VM as a whole. */
void vhp_report_totals(const VhpPlan *plan, const VhpTally *tally,
                       VhpSituation *situation);

/* Whether the frame is one that an operator would want explained */
bool vhp_frame_lacks_huge_page(const VhpFrame *frame);

#endif
