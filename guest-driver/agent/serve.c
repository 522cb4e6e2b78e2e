/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The service: one round a second, until it is told to stop. */
#include <err.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#include "act.h"
#include "agent.h"
#include "commands.h"
#include "driver.h"
#include "files.h"
#include "observe.h"
#include "prefault.h"

#define BUSY_PAUSE_MS 150
#define REMIND_AFTER_MS (INT64_C(6) * 3600 * 1000)

/* Names each setting that keeps memory in use from huge pages, but rarely. */
static void report_obstacles(Agent *agent, const VhpProcess *process)
{
    const VhpGuest *guest = &agent->guest;

    for (size_t i = 0; i < process->count; i++) {
        const VhpRange *range = &process->ranges[i];
        VhpRangeVerdict verdict = vhp_judge_promotion(guest, process, range);

        if (vhp_range_verdict_remedy(verdict) && vhp_range_in_use(range) &&
            guest->now_ms >= agent->quiet_until_ms[verdict]) {
            warnx("shared memory of pid %u is in use, but gets no huge pages "
                  "(%s): %s",
                  process->pid, vhp_range_verdict_text(verdict),
                  vhp_range_verdict_remedy(verdict));
            agent->quiet_until_ms[verdict] = guest->now_ms + REMIND_AFTER_MS;
        }
    }
}

static void run_round(Agent *agent)
{
    for (size_t i = 0; agent->new_survey && i < agent->tracker.count; i++) {
        report_obstacles(agent, &agent->tracker.processes[i]);
    }
    if (agent->new_survey || agent->guest.level != VHP_GUEST_AMPLE) {
        agent_split(agent);
    }
    if (agent->guest.level != VHP_GUEST_AMPLE) {
        agent->left_waiting = 0;
    } else {
        if (agent_may_promote(agent)) {
            agent_promote(agent);
        }
        agent_prefault(agent);
    }
    driver_advise(vhp_reserve_advice(&agent->guest, &agent->reserve,
                                     agent->left_waiting));
}

static const char *state_text(const Agent *agent, int error)
{
    if (error) {
        return driver_error_text(error);
    }
    if (agent->guest.level == VHP_GUEST_SHORT) {
        return "memory is short, so huge pages are split and none are made";
    }
    if (agent->guest.level == VHP_GUEST_TIGHT) {
        return "little memory is available, so no huge pages are made";
    }
    if (!agent->guest.may_defrag) {
        return "THP's defrag is never, or khugepaged's is 0, so no huge pages are made";
    }
    return agent->guest.thp_enabled ?
               "running" :
               "transparent huge pages are set to never, so none are made of private memory";
}

static void reload(Agent *agent, const char *config)
{
    VhpAgentSettings settings;

    if (load_settings(&settings, config)) {
        agent_configure(agent, &settings);
        warnx("read the configuration again");
    } else {
        warnx("keeping the old configuration");
    }
}

/* While promotions get on, the driver readies the next frames in a moment. */
static struct timespec pause_after_round(const Agent *agent)
{
    bool busy = agent->left_waiting && agent->sequence &&
                system_now_ms() - agent->promoted_at_ms < ROUND_MS;
    int64_t pause_ms = busy ? BUSY_PAUSE_MS : ROUND_MS;

    return (struct timespec){ pause_ms / 1000, pause_ms % 1000 * 1000000 };
}

int command_serve(Agent *agent, const Options *options)
{
    const char *told = NULL;
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);

    for (;;) {
        int error = agent_begin_round(agent);
        const char *state = state_text(agent, error);

        if (error == -EPERM || error == -EACCES) {
            warnx("cannot use " DRIVER_PATH ": %s", state);
            return EXIT_FAILURE;
        }
        if (state != told) {
            warnx("%s%s", error ? "waiting for " DRIVER_PATH ": " : "", state);
            told = state;
        }
        if (!error) {
            run_round(agent);
            agent_end_round(agent);
        }

        struct timespec pause = pause_after_round(agent);
        int received = sigtimedwait(&signals, NULL, &pause);

        if (received == SIGHUP) {
            reload(agent, options->config);
        } else if (received > 0) {
            return EXIT_SUCCESS;
        }
    }
}
