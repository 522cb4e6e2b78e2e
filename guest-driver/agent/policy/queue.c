/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "policy/queue.h"

#include <stdlib.h>

#include "policy/split.h"
#include "policy/trial.h"
#include "lib/share.h"

/* A range that lies wholly on type-2 frames counts this many times more. */
#define TYPE2_BONUS 3
#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

static int by_level_then_merit(const void *left, const void *right)
{
    const VhpTurn *a = left, *b = right;

    if (a->level != b->level) {
        return a->level < b->level ? -1 : 1;
    }
    if (a->merit != b->merit) {
        return a->merit > b->merit ? -1 : 1;
    }
    return (a->range > b->range) - (a->range < b->range);
}

static void sort(VhpTurn *turns, size_t count)
{
    if (count) {
        qsort(turns, count, sizeof(*turns), by_level_then_merit);
    }
}

static uint64_t merit_of(const VhpGuest *guest, const VhpRange *range)
{
    uint64_t benefit = vhp_promotion_estimate(guest, range).benefit_ns;

    if (!(guest->driver_flags & VH_STATE_PLACING)) {
        return benefit;
    }
    return benefit +
           benefit / VHP_RANGE_PAGES * TYPE2_BONUS * range->seen.on_host_huge;
}

static size_t add_process(VhpTurn *turns, const VhpGuest *guest,
                          VhpProcess *process)
{
    VhpUsage usage = { .weight = process->weight };
    size_t count = 0;

    for (size_t i = 0; i < process->count; i++) {
        VhpRange *range = &process->ranges[i];

        if (vhp_range_verdict_promotes(
                vhp_judge_promotion(guest, process, range))) {
            turns[count++] =
                (VhpTurn){ process, range, merit_of(guest, range), 0 };
        } else if (vhp_range_aligned(range) || range->promoted) {
            usage.held++;
            /* A huge page needs a few samples to show that it is in use. */
            usage.active += range->history.bits != 0 ||
                            range->history.samples < VHP_HISTORY_SAMPLES;
        }
    }
    sort(turns, count);
    for (size_t i = 0; i < count; i++) {
        usage.active++;
        turns[i].level =
            vhp_share_charge(&usage, ++usage.held, VHP_DEFAULT_TAU_PERCENT) *
            VHP_MAX_WEIGHT / usage.weight;
    }
    return count;
}

static VhpQueue queue_for(const VhpTracker *tracker)
{
    return (VhpQueue){ calloc(tracker->range_count + 1, sizeof(VhpTurn)), 0 };
}

VhpQueue vhp_queue_promotions(const VhpGuest *guest, VhpTracker *tracker)
{
    VhpQueue queue = queue_for(tracker);

    for (size_t i = 0; queue.turns && i < tracker->count; i++) {
        queue.count += add_process(queue.turns + queue.count, guest,
                                   &tracker->processes[i]);
    }
    sort(queue.turns, queue.count);
    return queue;
}

VhpQueue vhp_queue_splits(const VhpGuest *guest, VhpTracker *tracker)
{
    VhpQueue queue = queue_for(tracker);

    for (size_t i = 0; queue.turns && i < tracker->count; i++) {
        VhpProcess *process = &tracker->processes[i];

        for (size_t k = 0; k < process->count; k++) {
            VhpRange *range = &process->ranges[k];
            VhpEstimate estimate = vhp_split_estimate(guest, process, range);

            if (vhp_estimate_pays(estimate)) {
                queue.turns[queue.count++] =
                    (VhpTurn){ process, range,
                               estimate.benefit_ns - estimate.cost_ns, 0 };
            }
        }
    }
    sort(queue.turns, queue.count);
    return queue;
}

VhpQueue vhp_queue_trials(const VhpGuest *guest, VhpTracker *tracker)
{
    VhpQueue queue = queue_for(tracker);

    for (size_t i = 0; queue.turns && i < tracker->count; i++) {
        VhpProcess *process = &tracker->processes[i];

        for (size_t k = 0; k < process->count; k++) {
            VhpRange *range = &process->ranges[k];

            /* A hash shuffles them, so that a trial is a fair sample. */
            if (vhp_trial_may_split(guest, process, range)) {
                queue.turns[queue.count++] = (VhpTurn){
                    process, range,
                    (range->seen.address / VHP_RANGE_BYTES + process->pid) *
                        GOLDEN_RATIO,
                    0
                };
            }
        }
    }
    sort(queue.turns, queue.count);
    return queue;
}

void vhp_queue_clear(VhpQueue *queue)
{
    free(queue->turns);
    *queue = (VhpQueue){ 0 };
}
