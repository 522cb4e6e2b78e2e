/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Watches one process for a while, then explains it or records its profile. */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "commands.h"
#include "driver.h"
#include "observe.h"
#include "policy/record.h"
#include "profile-file.h"

#define SURVEY_PATIENCE_MS 120000
#define POLL_US 500000

static VhpProcess *find_process(Agent *agent, uint64_t space, uint32_t pid)
{
    for (size_t i = 0; i < agent->tracker.count; i++) {
        VhpProcess *process = &agent->tracker.processes[i];

        if (process->pid == pid && process->space == space) {
            return process;
        }
    }
    warnx("process %u has no 2 MiB of its own that is a quarter mapped; "
          "shared memory is listed for the first process that maps it",
          pid);
    return NULL;
}

/* Returns NULL, and says why, if there is nothing to show. */
static VhpProcess *watch(Agent *agent, const Options *options,
                         struct vh_agent_process *layout)
{
    int64_t last_ms = system_now_ms();
    uint64_t space = 0;

    for (uint32_t samples = 0; samples < options->samples;) {
        int error = agent_begin_round(agent);

        if (error) {
            warnx("cannot use " DRIVER_PATH ": %s", driver_error_text(error));
            return NULL;
        }
        driver_request_survey(VH_AGENT_MIN_INTERVAL_MS);
        error = driver_describe(options->pid, layout);
        agent_end_round(agent);
        if (error || (space && layout->space != space)) {
            warnx(space ? "process %u has exited or called exec" :
                          "there is no process %u",
                  options->pid);
            return NULL;
        }
        space = layout->space;
        if (agent->new_survey) {
            samples++;
            last_ms = agent->guest.now_ms;
        } else if (agent->guest.now_ms - last_ms > SURVEY_PATIENCE_MS) {
            warnx("the driver takes no samples; see its state in sysfs");
            return NULL;
        }
        usleep(samples < options->samples ? POLL_US : 0);
    }
    return find_process(agent, space, options->pid);
}

static void explain_guest(const Agent *agent, const VhpProcess *process)
{
    static const char *const levels[] = { "ample", "tight", "short" };
    const VhpGuest *guest = &agent->guest;
    struct vh_agent_advice advice =
        vhp_reserve_advice(guest, &agent->reserve, 0);

    printf("THP %s, memory %s, FMFI %.2f, host huge pages %s, weight %u\n",
           guest->thp_enabled ? "on" : "never", levels[guest->level],
           guest->fmfi_permille / 1000.0,
           guest->driver_flags & VH_STATE_PLACING ? "scarce" : "not rationed",
           process->weight);
    printf("%.1f frames expected, CPUs %u%% busy: pre-zeroing pays for %u, "
           "pre-backing for %u\n\n",
           (double)agent->reserve.expected_milliframes / 1000,
           agent->reserve.busy_percent, advice.prezero, advice.preback);
}

int command_explain(Agent *agent, const Options *options)
{
    const VhpGuest *guest = &agent->guest;
    struct vh_agent_process layout;
    const VhpProcess *process = watch(agent, options, &layout);

    if (!process) {
        return EXIT_FAILURE;
    }
    const char *remedy = NULL;

    explain_guest(agent, process);
    printf("%-14s %6s %4s %9s %4s %10s %7s %-7s %s\n", "ADDRESS", "MAPPED",
           "USED", "HOST-HUGE", "HEAT", "BENEFIT-US", "COST-US", "BY",
           "VERDICT");
    for (size_t i = 0; i < process->count; i++) {
        const VhpRange *range = &process->ranges[i];
        VhpEstimate estimate = vhp_promotion_estimate(guest, range);
        VhpRangeVerdict verdict = vhp_judge_promotion(guest, process, range);

        remedy = remedy ?: vhp_range_verdict_remedy(verdict);
        printf("%-#14" PRIx64 " %6u %4u %9u %4u %10" PRIu64 " %7" PRIu64
               " %-7s %s\n",
               (uint64_t)range->seen.address, range->seen.mapped, range->used,
               range->seen.on_host_huge, vhp_history_heat(&range->history),
               estimate.benefit_ns / 1000, estimate.cost_ns / 1000,
               range->profiled ? "profile" : "use",
               vhp_range_verdict_text(verdict));
    }
    if (remedy) {
        printf("\nFor huge pages in its shared memory, %s.\n", remedy);
    }
    return EXIT_SUCCESS;
}

void print_profile(const VhpProfile *profile)
{
    char text[VHP_ROW_TEXT_BYTES];

    for (size_t i = 0; i < profile->count; i++) {
        vhp_row_format(&profile->rows[i], text);
        puts(text);
    }
}

int command_record(Agent *agent, const Options *options)
{
    VhpPolicy last = options->eager ? VHP_POLICY_EAGER : VHP_POLICY_HUGE;
    struct vh_agent_process layout;
    const VhpProcess *process = watch(agent, options, &layout);
    VhpProfile profile = { 0 };
    bool complete = true;
    Mappings mappings;

    if (!process) {
        return EXIT_FAILURE;
    }
    if (process_mappings(&layout, &mappings)) {
        for (VhpPolicy policy = VHP_POLICY_HUGE; policy <= last; policy++) {
            complete &=
                vhp_record(&profile, policy, &agent->guest, process,
                           mappings.all, mappings.count, agent->cpu_mhz);
        }
        free(mappings.all);
    }
    if (!profile.count) {
        warnx("cannot read the mappings of process %u", options->pid);
        return EXIT_FAILURE;
    }
    if (!complete) {
        warnx("warning: a profile has at most %d rows, so some are left out",
              VHP_PROFILE_MAX_ROWS);
    }
    print_profile(&profile);
    vhp_profile_clear(&profile);
    return EXIT_SUCCESS;
}
