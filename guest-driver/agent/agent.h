/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The agent's life: from its settings to its end. */
#ifndef AGENT_AGENT_H
#define AGENT_AGENT_H

#include "state.h"

/* Takes over @settings, and forgets what depended on the old ones. */
void agent_configure(Agent *agent, const VhpAgentSettings *settings);
void agent_clear(Agent *agent);

#endif
