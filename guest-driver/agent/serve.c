/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The service: a round for each event, until it is told to stop. */
#include <err.h>
#include <errno.h>
#include <signal.h>
#include <stdlib.h>

#include "act.h"
#include "agent.h"
#include "commands.h"
#include "driver.h"
#include "events.h"
#include "files.h"
#include "observe.h"
#include "policy/schedule.h"
#include "prefault.h"

#define BUSY_PAUSE_MS 150
/* How late a survey may be. The advice stays valid for longer than this. */
#define SURVEY_GRACE_MS 5000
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

static void act(Agent *agent)
{
    if (agent->new_survey || agent->guest.level != VHP_GUEST_AMPLE) {
        agent_split(agent);
    }
    if (agent->new_survey) {
        agent_try_splits(agent);
    }
    if (agent->guest.level != VHP_GUEST_AMPLE) {
        agent->left_waiting = 0;
        return;
    }
    /* Between surveys, judging all ranges again would find nothing new. */
    if (agent->new_survey || agent->left_waiting) {
        agent_promote(agent);
    }
    agent_prefault(agent);
}

static void run_round(Agent *agent)
{
    struct vh_agent_advice advice;
    /* The driver makes no surveys in a guest with isolated CPUs, for one. */
    bool is_overdue = agent->guest.now_ms - agent->advised_at_ms >=
                      agent->survey_ms + SURVEY_GRACE_MS;

    for (size_t i = 0; agent->new_survey && i < agent->tracker.count; i++) {
        report_obstacles(agent, &agent->tracker.processes[i]);
    }
    act(agent);

    /* In a shortage, splits depend on which huge pages are cold. */
    if (agent->needs_survey || agent->guest.level == VHP_GUEST_SHORT ||
        agent->trials.size) {
        agent->survey_ms = VHP_SURVEY_SOON_MS;
    } else if (agent->new_survey || is_overdue) {
        agent->survey_ms = vhp_next_survey_ms(&agent->guest, &agent->tracker,
                                              agent->survey_ms);
    }
    agent->needs_survey = false;
    advice =
        vhp_reserve_advice(&agent->guest, &agent->reserve, agent->left_waiting);
    advice.interval_ms = agent->survey_ms;
    driver_advise(advice);
    agent->advised_at_ms = agent->guest.now_ms;
    driver_request_survey(agent->survey_ms);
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

/* How long to sleep if no event comes */
static int timeout_ms(const Agent *agent, const Events *events)
{
    VhpGuestLevel level = agent->guest.level;

    if (!agent->has_driver) {
        return VHP_SURVEY_WATCHING_MS;
    }
    /* Promotions that are getting on may only be waiting for the rate limit. */
    if (agent->left_waiting &&
        system_now_ms() - agent->promoted_at_ms < ROUND_MS) {
        return BUSY_PAUSE_MS;
    }
    /* The driver says nothing if it finds no frame for the new promotions. */
    if (agent->left_waiting && !agent->supply.asked) {
        return ROUND_MS;
    }
    if (level == VHP_GUEST_SHORT || agent_has_eager_rows(agent) ||
        (level == VHP_GUEST_TIGHT && events->stalls < 0)) {
        return ROUND_MS;
    }
    return (int)agent->survey_ms + SURVEY_GRACE_MS;
}

static int serve(Agent *agent, const Options *options, Events *events)
{
    const char *told = NULL;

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

        Wakeup wakeup = events_wait(events, timeout_ms(agent, events));

        if (wakeup.signal == SIGHUP) {
            reload(agent, options->config);
        } else if (wakeup.signal) {
            /* This ends the lease of the last advice early. */
            driver_advise((struct vh_agent_advice){ 0 });
            return EXIT_SUCCESS;
        }
        agent->needs_survey |= wakeup.signal || wakeup.settings_changed;
    }
}

int command_serve(Agent *agent, const Options *options)
{
    Events events;
    int status;

    events_open(&events);
    status = serve(agent, options, &events);
    events_close(&events);
    return status;
}
