/* SPDX-License-Identifier: GPL-2.0-or-later */
/* How long the agent can do without a survey */
#ifndef VHP_GUEST_SCHEDULE_H
#define VHP_GUEST_SCHEDULE_H

#include "policy/verdict.h"

#define VHP_SURVEY_SOON_MS VH_AGENT_MIN_INTERVAL_MS
/* The longest intervals with candidates, and without */
#define VHP_SURVEY_WATCHING_MS 32000
#define VHP_SURVEY_RESTING_MS 128000

/*
 * The interval after a survey that led to no action, given the one before it.
 * A candidate is a range that may need action although no counter of the
 * guest's memory changes, for example because its process begins to use it.
 */
uint32_t vhp_next_survey_ms(const VhpGuest *guest, const VhpTracker *tracker,
                            uint32_t last_ms);

#endif
