/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "agent.h"

#include "prefault.h"

void agent_configure(Agent *agent, const VhpAgentSettings *settings)
{
    const VhpGuestRules *rules = &settings->rules;

    agent_forget_prefaults(agent);
    vhp_settings_clear(&agent->settings);
    agent->settings = *settings;
    agent->guest.rules = *rules;
    agent->cpu_mhz = system_cpu_mhz();
    vhp_estimator_init(&agent->guest.estimator);
    vhp_estimator_tune(&agent->guest.estimator, rules->gain_us_per_s,
                       rules->horizon_seconds);
}

void agent_clear(Agent *agent)
{
    agent_forget_prefaults(agent);
    vhp_settings_clear(&agent->settings);
    vhp_tracker_clear(&agent->tracker);
}
