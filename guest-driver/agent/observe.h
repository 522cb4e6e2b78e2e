/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Keeps the agent's picture of the guest up to date. */
#ifndef AGENT_OBSERVE_H
#define AGENT_OBSERVE_H

#include "state.h"

/* Takes in the driver's news. Returns 0 or a negative errno. */
int agent_begin_round(Agent *agent);
void agent_end_round(Agent *agent);

bool agent_has_time(const Agent *agent);

/* Reads its layout and its cgroup's room. Fails if it has exited or exec'd. */
bool agent_describe(VhpProcess *process, struct vh_agent_process *layout);

#endif
