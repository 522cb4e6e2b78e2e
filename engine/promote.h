/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Carries out the plan: collapses frames into host huge pages, splits others to
 * keep the budgets, and hands huge pages over to other VMs.
 *
 * A collapse fills holes, so it must not race with a balloon. Each runs under a
 * claim (hooks.h), after the frame has been scanned and classified once more.
 */
#ifndef VHP_PROMOTE_H
#define VHP_PROMOTE_H

#include "engine/memory.h"

#define VHP_MAX_SCRATCH_PAGES 16

/* Start it zeroed. */
typedef struct VhpPromoter {
    VhpBucket steps;
    /* An incoming migration may have replaced our advice. */
    bool advice_lost;
    /* Vacated huge pages, kept whole until the other VM is told to take them */
    void *scratch_pages[VHP_MAX_SCRATCH_PAGES];
    unsigned nr_scratch_pages;

    uint64_t promotions;
    uint64_t failures;
    uint64_t demotions;
} VhpPromoter;

/* Keeps faults and khugepaged from making huge pages while a budget is near. */
void vhp_promoter_guard_budget(VhpPromoter *promoter, VhpMemory *memory,
                               const VhpConditions *conditions);

/*
 * Takes steps for at most @slice_ms. Returns when it next has work: 0 if the
 * slice was too short, and INT64_MAX for never.
 */
int64_t vhp_promoter_run(VhpPromoter *promoter, VhpMemory *memory,
                         const VhpInputs *inputs, int64_t slice_ms);

void vhp_promoter_release_scratch(VhpPromoter *promoter, VhpKernel *kernel);

#endif
