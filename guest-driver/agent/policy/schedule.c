/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "policy/schedule.h"

#include "lib/arith.h"

/* A page counts as used from its second survey on, and must be used in two. */
#define SURVEYS_TO_JUDGE 3

static bool is_candidate(const VhpRange *range, VhpRangeVerdict verdict)
{
    switch (verdict) {
    case VHP_RANGE_VERDICT_HUGE:
        /* A new cgroup limit would call the filled holes back. */
        return range->added;
    case VHP_RANGE_VERDICT_SWITCHED_OFF:
    case VHP_RANGE_VERDICT_NO_DEFRAG:
    case VHP_RANGE_VERDICT_SHMEM_OFF:
    case VHP_RANGE_VERDICT_SNAPSHOTS:
    case VHP_RANGE_VERDICT_SKEWED:
        return vhp_range_stranded(range);
    default:
        return true;
    }
}

/* Whether the next few samples of its use may get it promoted */
static bool is_warming(const VhpRange *range, VhpRangeVerdict verdict)
{
    const VhpHistory *history = &range->history;

    if (verdict != VHP_RANGE_VERDICT_UNUSED &&
        verdict != VHP_RANGE_VERDICT_COSTLY) {
        return false;
    }
    return history->samples < SURVEYS_TO_JUDGE ||
           (history->bits & 1 && history->bits != UINT8_MAX);
}

uint32_t vhp_next_survey_ms(const VhpGuest *guest, const VhpTracker *tracker,
                            uint32_t last_ms)
{
    bool has_candidates = false;

    for (size_t i = 0; i < tracker->count; i++) {
        const VhpProcess *process = &tracker->processes[i];

        for (size_t k = 0; k < process->count; k++) {
            const VhpRange *range = &process->ranges[k];
            VhpRangeVerdict verdict =
                vhp_judge_promotion(guest, process, range);

            if (is_warming(range, verdict)) {
                return VHP_SURVEY_SOON_MS;
            }
            has_candidates |= is_candidate(range, verdict);
        }
    }
    /* It still grows in steps, because a survey can miss a busy process. */
    return has_candidates ? vhp_min(2 * last_ms, VHP_SURVEY_WATCHING_MS) :
                            vhp_min(4 * last_ms, VHP_SURVEY_RESTING_MS);
}
