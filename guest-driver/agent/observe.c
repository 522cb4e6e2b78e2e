/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "observe.h"

#include <stdlib.h>

#include "driver.h"
#include "lib/arith.h"

#define FADED_AFTER_SECONDS 1000

bool agent_describe(VhpProcess *process, struct vh_agent_process *layout)
{
    if (driver_describe(process->pid, layout) ||
        layout->space != process->space) {
        vhp_process_ended(process);
        return false;
    }
    process->cgroup_room = layout->cgroup_room;
    return true;
}

static void apply_program(Agent *agent, VhpProcess *process)
{
    const VhpProgram *program = process_program(&agent->settings, process->pid);
    struct vh_agent_process layout;
    Mappings mappings;

    if (!agent_describe(process, &layout) || !program) {
        return;
    }
    process->weight = program->weight;
    process->promote = program->promote;
    if (!vhp_profile_has(&program->profile, VHP_POLICY_HUGE) ||
        !process_mappings(&layout, &mappings)) {
        return;
    }
    for (size_t i = 0; i < mappings.count; i++) {
        vhp_process_apply_profile(process, &program->profile, &mappings.all[i],
                                  agent->cpu_mhz);
    }
    free(mappings.all);
}

/* Rounds come at any time, but measurements fade once for each second. */
static void fade_measurements(Agent *agent)
{
    int64_t seconds = (agent->guest.now_ms - agent->faded_at_ms) / 1000;

    agent->faded_at_ms += seconds * 1000;
    for (seconds = vhp_min(seconds, FADED_AFTER_SECONDS); seconds; seconds--) {
        vhp_estimator_forget(&agent->guest.estimator);
        vhp_reserve_fade(&agent->reserve);
    }
}

static void read_guest(Agent *agent, uint64_t booked_frames)
{
    VhpGuest *guest = &agent->guest;

    system_read_thp_settings(guest);
    guest->fmfi_permille = system_fmfi_permille(booked_frames);
    agent->busy_percent = system_busy_percent(&agent->cpu_times);
}

int agent_begin_round(Agent *agent)
{
    VhpGuest *guest = &agent->guest;
    struct vh_agent_state state = { 0 };
    int error = driver_read_state(&state);

    if (error) {
        agent->has_driver = false;
        return error;
    }
    /* A survey that was made before the agent came may be minutes old. */
    if (!agent->has_driver) {
        agent->sequence = state.sequence;
    }
    agent->needs_survey |= !agent->has_driver ||
                           state.mapping_changes != agent->mapping_changes ||
                           (state.flags ^ guest->driver_flags) &
                               (VH_STATE_HOST_SAVING | VH_STATE_HOST_SHORT);
    agent->has_driver = true;
    agent->mapping_changes = state.mapping_changes;

    guest->now_ms = system_now_ms();
    guest->driver_flags = state.flags;
    vhp_guest_note_memory(guest, system_memory());
    fade_measurements(agent);

    agent->new_survey =
        state.sequence && state.sequence != agent->sequence &&
        !driver_update_tracker(&agent->tracker, &agent->sequence);
    for (size_t i = 0; agent->new_survey && i < agent->tracker.count; i++) {
        apply_program(agent, &agent->tracker.processes[i]);
    }
    read_guest(agent, state.booked);
    vhp_reserve_note(&agent->reserve, state.demand, agent->busy_percent);

    agent->cpu_from_ns = system_own_cpu_ns();
    agent->cpu_until_ns =
        agent->cpu_from_ns +
        vhp_min(vhp_quota_left_ns(&agent->cpu,
                                  vhp_rules_cpu_share(&guest->rules),
                                  guest->now_ms),
                ROUND_MS * UINT64_C(1000000));
    return 0;
}

void agent_end_round(Agent *agent)
{
    vhp_quota_charge(&agent->cpu, vhp_rules_cpu_share(&agent->guest.rules),
                     system_own_cpu_ns() - agent->cpu_from_ns,
                     agent->guest.now_ms);
}

bool agent_has_time(const Agent *agent)
{
    return system_own_cpu_ns() < agent->cpu_until_ns;
}
