/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "act.h"

#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "driver.h"
#include "observe.h"
#include "lib/arith.h"
#include "policy/queue.h"
#include "policy/split.h"

/*
 * Other nodes may have frames, so the first range without one is not the end.
 */
#define MAX_WITHOUT_FRAME 64
#define COUNTS_PER_ROUND 256
/* Of whole huge pages. Splitting a stranded one costs its process nothing. */
#define SPLITS_PER_ROUND 32

typedef int Operation(int pidfd, const VhpRange *range);

static void back_off(const Agent *agent, VhpRange *range)
{
    vhp_backoff_fail(&range->backoff, agent->guest.now_ms);
}

/*
 * Returns a descriptor of the process. It is opened first, so if the driver
 * then finds the same address space, the PID has not been used again.
 */
static int open_and_inspect(const Agent *agent, const VhpTurn *turn)
{
    VhpRange *range = turn->range;
    int pidfd = process_open(range->seen.pid);
    struct vh_agent_process layout;

    if (pidfd >= 0 &&
        (driver_inspect(range) || !agent_describe(turn->process, &layout))) {
        close(pidfd);
        pidfd = -1;
    }
    if (pidfd < 0) {
        back_off(agent, range);
    }
    return pidfd;
}

static void log_outcome(Agent *agent, const char *verb, const VhpRange *range,
                        VhpEstimate estimate, int error)
{
    bool denied = error == -EPERM || error == -EACCES || error == -ENOSYS;

    if (agent->verbose || (denied && !agent->warned_of_denial)) {
        warnx("%s pid %u at %#" PRIx64 ": %u mapped, %u used, %u host-huge; "
              "benefit %" PRIu64 " us, cost %" PRIu64 " us: %s",
              verb, range->seen.pid, (uint64_t)range->seen.address,
              range->seen.mapped, range->used, range->seen.on_host_huge,
              estimate.benefit_ns / 1000, estimate.cost_ns / 1000,
              error ? strerror(-error) : "done");
    }
    agent->warned_of_denial |= denied;
}

static int run_timed(Agent *agent, VhpOp op, Operation *operation, int pidfd,
                     const VhpRange *range)
{
    uint64_t start = system_own_cpu_ns();
    int error = operation(pidfd, range);
    uint64_t took = system_own_cpu_ns() - start;

    /* One slow run means nothing: the host may have stopped us in it. */
    vhp_estimator_learn(&agent->guest.estimator, op,
                        vhp_min(took, agent->last_took_ns[op] ?: took));
    agent->last_took_ns[op] = took;
    return error;
}

typedef enum Outcome {
    OUTCOME_SETTLED,
    OUTCOME_NO_FRAME,
    OUTCOME_STOP,
} Outcome;

static Outcome promote(Agent *agent, const VhpTurn *turn, int pidfd)
{
    const VhpGuest *guest = &agent->guest;
    VhpRange *range = turn->range;
    VhpRangeVerdict verdict = vhp_judge_promotion(guest, turn->process, range);
    VhpEstimate estimate = vhp_promotion_estimate(guest, range);

    if (!vhp_range_verdict_promotes(verdict)) {
        return OUTCOME_SETTLED;
    }
    if (!vhp_supply_take(&agent->supply, guest, range)) {
        return OUTCOME_NO_FRAME;
    }
    if (!vhp_bucket_take(&agent->promotions, guest->rules.promotions_per_second,
                         guest->now_ms)) {
        return OUTCOME_STOP;
    }

    /* Remapping is so cheap that it would spoil the estimate. */
    int error =
        verdict == VHP_RANGE_VERDICT_REMAP ?
            range_collapse(pidfd, range) :
            run_timed(agent, VHP_OP_PROMOTE, range_collapse, pidfd, range);

    log_outcome(agent, vhp_range_verdict_text(verdict), range, estimate, error);
    if (!error) {
        vhp_range_promoted(turn->process, range);
        vhp_backoff_clear(&agent->starved);
        agent->needs_survey = true;
        agent->promoted_at_ms = system_now_ms();
        return OUTCOME_SETTLED;
    }
    back_off(agent, range);
    if (error != -ENOMEM) {
        return OUTCOME_SETTLED;
    }
    vhp_backoff_fail(&agent->starved, guest->now_ms);
    return OUTCOME_STOP;
}

/*
 * The driver books frames one by one. Those that arrive in the middle of a pass
 * belong to the head of the queue, and not to whichever range is next.
 */
static bool frame_has_come(VhpRange *passed_over)
{
    const uint16_t frame_flags = VH_RANGE_FRAME_READY | VH_RANGE_FRAME_BOOKED;
    uint16_t before = passed_over->seen.flags;

    return !driver_inspect(passed_over) &&
           passed_over->seen.flags & ~before & frame_flags;
}

void agent_promote(Agent *agent)
{
    VhpQueue queue = vhp_queue_promotions(&agent->guest, &agent->tracker);
    unsigned without_frame = 0;
    bool stop = vhp_backoff_waiting(&agent->starved, agent->guest.now_ms);
    size_t waiting = queue.count;
    VhpRange *passed_over = NULL;

    vhp_supply_begin(&agent->supply, &agent->tracker, agent->left_waiting);
    for (size_t i = 0; i < queue.count && !stop && agent_has_time(agent); i++) {
        int pidfd = open_and_inspect(agent, &queue.turns[i]);
        Outcome outcome = OUTCOME_SETTLED;

        if (pidfd >= 0) {
            outcome = passed_over && frame_has_come(passed_over) ?
                          OUTCOME_STOP :
                          promote(agent, &queue.turns[i], pidfd);
            close(pidfd);
        }
        if (outcome == OUTCOME_NO_FRAME && !passed_over) {
            passed_over = queue.turns[i].range;
        }
        waiting -= outcome == OUTCOME_SETTLED;
        without_frame += outcome == OUTCOME_NO_FRAME;
        stop = outcome == OUTCOME_STOP || without_frame == MAX_WITHOUT_FRAME;
    }
    vhp_queue_clear(&queue);
    agent->left_waiting = waiting;
}

/* It leaves half of the round's time for the splits. */
static void count_zero_pages(Agent *agent)
{
    uint64_t until_ns = (system_own_cpu_ns() + agent->cpu_until_ns) / 2;
    VhpTracker *tracker = &agent->tracker;
    const VhpProcess *process = tracker->processes;
    size_t counted = 0;

    for (size_t i = 0; i < tracker->range_count && counted < COUNTS_PER_ROUND;
         i++) {
        size_t at = agent->count_cursor++ % tracker->range_count;
        VhpRange *range = &tracker->ranges[at];

        process = at ? process : tracker->processes;
        while (range >= process->ranges + process->count) {
            process++;
        }
        if (!vhp_split_needs_count(&agent->guest, process, range)) {
            continue;
        }
        if (system_own_cpu_ns() >= until_ns) {
            return;
        }
        if (driver_inspect(range)) {
            back_off(agent, range);
        }
        counted++;
    }
}

/* Returns whether the huge page is now split. */
static bool try_to_split(Agent *agent, VhpRange *range, int pidfd,
                         const char *verb, VhpEstimate estimate)
{
    int error = run_timed(agent, VHP_OP_DEMOTE, range_split, pidfd, range);

    /* The kernel says nothing if it leaves a pinned page whole. */
    error = error ?: driver_inspect(range);
    if (!error && (vhp_range_huge(range) || vhp_range_stranded(range))) {
        error = -EBUSY;
    }
    log_outcome(agent, verb, range, estimate, error);
    if (error) {
        back_off(agent, range);
    }
    agent->needs_survey |= !error;
    return !error;
}

static void split(Agent *agent, const VhpTurn *turn, int pidfd)
{
    VhpEstimate estimate =
        vhp_split_estimate(&agent->guest, turn->process, turn->range);

    if (vhp_estimate_pays(estimate) &&
        try_to_split(agent, turn->range, pidfd, "split", estimate)) {
        vhp_range_split(turn->process, turn->range, agent->guest.now_ms);
    }
}

static void split_on_trial(Agent *agent, const VhpTurn *turn)
{
    int pidfd = open_and_inspect(agent, turn);

    if (pidfd < 0) {
        return;
    }
    if (vhp_trial_may_split(&agent->guest, turn->process, turn->range) &&
        try_to_split(agent, turn->range, pidfd, "split on trial",
                     (VhpEstimate){ 0 })) {
        vhp_trial_begin(&agent->trials, turn->process, turn->range,
                        agent->guest.now_ms);
    }
    close(pidfd);
}

void agent_try_splits(Agent *agent)
{
    uint32_t wanted =
        vhp_trials_review(&agent->trials, &agent->guest, &agent->tracker);
    VhpQueue queue;

    if (!wanted) {
        return;
    }
    queue = vhp_queue_trials(&agent->guest, &agent->tracker);
    for (size_t i = 0;
         i < vhp_min(queue.count, wanted) && agent_has_time(agent); i++) {
        split_on_trial(agent, &queue.turns[i]);
    }
    vhp_queue_clear(&queue);
}

void agent_split(Agent *agent)
{
    count_zero_pages(agent);

    VhpQueue queue = vhp_queue_splits(&agent->guest, &agent->tracker);
    unsigned whole = 0;

    for (size_t i = 0;
         i < queue.count && whole < SPLITS_PER_ROUND && agent_has_time(agent);
         i++) {
        int pidfd = open_and_inspect(agent, &queue.turns[i]);

        whole += vhp_range_huge(queue.turns[i].range);
        if (pidfd >= 0) {
            /* The last splits may have freed enough. */
            vhp_guest_note_memory(&agent->guest, system_memory());
            split(agent, &queue.turns[i], pidfd);
            close(pidfd);
        }
    }
    vhp_queue_clear(&queue);
}
