/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Finds huge pages of which little is used, while the host is short of memory.
 *
 * A huge page has one accessed bit, so the only way to tell is to split it. A
 * few are split on trial. Those that prove well used are promoted again, and
 * the others stay split, for the driver to sort. The next trial is larger if
 * this one paid, and is put off if it did not.
 */
#ifndef VHP_GUEST_TRIAL_H
#define VHP_GUEST_TRIAL_H

#include "policy/verdict.h"

/* Start it zeroed. */
typedef struct VhpTrials {
    /* Of the trial under way, which needs frequent surveys. Otherwise zero. */
    uint32_t size;
    uint32_t pause_s;
    int64_t paused_until_ms;
} VhpTrials;

/* Call it after each survey. Returns how many huge pages to split now. */
uint32_t vhp_trials_review(VhpTrials *trials, const VhpGuest *guest,
                           VhpTracker *tracker);

bool vhp_trial_may_split(const VhpGuest *guest, const VhpProcess *process,
                         const VhpRange *range);
void vhp_trial_begin(VhpTrials *trials, VhpProcess *process, VhpRange *range,
                     int64_t now_ms);

#endif
