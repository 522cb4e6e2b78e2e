/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "observe.h"

#include <stdlib.h>
#include <unistd.h>

#include "driver.h"
#include "policy/arith.h"

static void apply_program(Agent *agent, VhpProcess *process)
{
    const VhpProgram *program = process_program(&agent->settings, process->pid);
    struct vh_agent_process layout;
    Mappings mappings;

    if (!program) {
        return;
    }
    process->weight = program->weight;
    if (!vhp_profile_has(&program->profile, VHP_POLICY_HUGE) ||
        driver_describe(agent->driver, process->pid, &layout) ||
        layout.space != process->space ||
        !process_mappings(&layout, &mappings)) {
        return;
    }
    for (size_t i = 0; i < mappings.count; i++) {
        vhp_process_apply_profile(process, &program->profile, &mappings.all[i],
                                  agent->cpu_mhz);
    }
    free(mappings.all);
}

bool agent_may_promote(const Agent *agent)
{
    return agent->new_survey || agent->left_waiting;
}

bool agent_check_pressure(Agent *agent)
{
    Memory memory = system_memory();

    vhp_guest_note_memory(&agent->guest, memory.available_mib,
                          memory.total_mib);
    return agent->guest.pressure;
}

static void read_guest(Agent *agent, uint64_t booked_frames)
{
    VhpGuest *guest = &agent->guest;

    guest->thp_enabled = system_thp_enabled();
    guest->shmem = system_shmem_mode();
    guest->fmfi_permille = system_fmfi_permille(booked_frames);
    agent->busy_percent = system_busy_percent(&agent->cpu_times);
}

int agent_begin_round(Agent *agent)
{
    VhpGuest *guest = &agent->guest;
    struct vh_agent_state state;

    agent->driver = driver_open(&state);
    if (agent->driver < 0) {
        /* A driver that is loaded again counts its surveys from the start. */
        agent->sequence = 0;
        return agent->driver;
    }

    guest->now_ms = system_now_ms();
    guest->driver_flags = state.flags;
    agent_check_pressure(agent);
    vhp_estimator_forget(&guest->estimator);

    agent->new_survey = state.sequence && state.sequence != agent->sequence &&
                        !driver_update_tracker(agent->driver, &agent->tracker,
                                               &agent->sequence);
    for (size_t i = 0; agent->new_survey && i < agent->tracker.count; i++) {
        apply_program(agent, &agent->tracker.processes[i]);
    }
    if (agent_may_promote(agent) || !agent->sequence) {
        read_guest(agent, state.booked);
    }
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
    close(agent->driver);
    agent->driver = -1;
}

bool agent_has_time(const Agent *agent)
{
    return system_own_cpu_ns() < agent->cpu_until_ns;
}
