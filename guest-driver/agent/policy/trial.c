/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "policy/trial.h"

#include "lib/arith.h"
#include "policy/split.h"

/* After a split, every page has the accessed bit of the huge page. */
#define SURVEYS_TO_FORGET 2
#define SURVEYS_TO_JUDGE 5
#define FIRST_PAUSE_S 60
#define LONGEST_PAUSE_S 3840

typedef struct Results {
    uint32_t pending;
    uint32_t well_used;
    uint32_t little_used;
} Results;

static void judge(Results *results, const VhpGuest *guest, VhpRange *range)
{
    if (range->missed || vhp_range_huge(range)) {
        range->trial_age = 0;
    } else if (range->trial_age <= SURVEYS_TO_JUDGE) {
        range->used =
            range->trial_age <= 1 + SURVEYS_TO_FORGET ? 0 : range->used;
        /* The split may have freed zero pages, which is no sign of shrinking.
         */
        range->most_mapped = range->seen.mapped;
        results->pending++;
    } else if (vhp_range_is_well_used(guest, range)) {
        range->trial_age = 0;
        range->passed_trial = true;
        vhp_backoff_clear(&range->backoff);
        results->well_used++;
    } else {
        range->trial_age = 0;
        results->little_used++;
    }
}

static void pause_trials(VhpTrials *trials, int64_t now_ms)
{
    trials->pause_s =
        vhp_min(2 * trials->pause_s ?: FIRST_PAUSE_S, LONGEST_PAUSE_S);
    trials->paused_until_ms = now_ms + trials->pause_s * INT64_C(1000);
}

uint32_t vhp_trials_review(VhpTrials *trials, const VhpGuest *guest,
                           VhpTracker *tracker)
{
    Results results = { 0 };
    uint32_t last_size = trials->size;

    for (size_t i = 0; i < tracker->range_count; i++) {
        if (tracker->ranges[i].trial_age) {
            judge(&results, guest, &tracker->ranges[i]);
        }
    }
    if (results.pending) {
        return 0;
    }
    trials->size = 0;
    if (results.little_used > results.well_used) {
        trials->pause_s = 0;
    } else if (results.well_used) {
        pause_trials(trials, guest->now_ms);
    }
    if (!(guest->driver_flags & VH_STATE_HOST_SHORT) ||
        guest->now_ms < trials->paused_until_ms) {
        return 0;
    }
    return vhp_min(vhp_max(4 * (uint64_t)last_size, 2),
                   guest->rules.trial_splits);
}

bool vhp_trial_may_split(const VhpGuest *guest, const VhpProcess *process,
                         const VhpRange *range)
{
    VhpRange split = *range;

    if (!vhp_range_huge(range) || !vhp_can_split(guest, range) ||
        !vhp_range_in_use(range) || range->passed_trial || range->profiled) {
        return false;
    }
    /* khugepaged would collapse it again, and bring back all its cold pages. */
    if (guest->thp_always || range->seen.flags & VH_RANGE_ADVISED) {
        return false;
    }
    /* Split only what can be promoted again. */
    split.seen.flags &= ~VH_RANGE_HUGE;
    split.used = VHP_RANGE_PAGES;
    return vhp_range_verdict_promotes(
        vhp_judge_promotion(guest, process, &split));
}

void vhp_trial_begin(VhpTrials *trials, VhpProcess *process, VhpRange *range,
                     int64_t now_ms)
{
    vhp_range_split(process, range, now_ms);
    range->trial_age = 1;
    trials->size++;
}
