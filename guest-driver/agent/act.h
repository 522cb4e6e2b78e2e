/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Promotes and splits. A survey is seconds old, so each range is inspected and
 * judged again just before anything is done to it.
 */
#ifndef AGENT_ACT_H
#define AGENT_ACT_H

#include "state.h"

/* Sets left_waiting to how many promotions still wait. */
void agent_promote(Agent *agent);
/* Gives back what huge pages hold in vain, and more if memory is short. */
void agent_split(Agent *agent);
/* Call it once for each survey. See policy/trial.h. */
void agent_try_splits(Agent *agent);

#endif
