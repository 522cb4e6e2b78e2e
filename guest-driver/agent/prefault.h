/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Faults in what the eager rows of a program's profile name. */
#ifndef AGENT_PREFAULT_H
#define AGENT_PREFAULT_H

#include "state.h"

bool agent_has_eager_rows(const Agent *agent);
void agent_prefault(Agent *agent);
void agent_forget_prefaults(Agent *agent);

#endif
