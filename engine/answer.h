/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The daemon's messages that are about single frames: the heat that it has
 * seen, and its queries. Each function ignores messages of other types.
 */
#ifndef VHP_ANSWER_H
#define VHP_ANSWER_H

#include "engine/table.h"
#include "engine/policy/plan.h"

void vhp_receive_heat(VhpTable *table, const VhpContext *context,
                      GBytes *message);

/* The frame that the message asks to have explained, or NULL */
VhpFrame *vhp_queried_frame(const VhpTable *table, GBytes *message);

/* Returns the answer to a query, or NULL. */
GBytes *vhp_answer_query(const VhpTable *table, VhpPlan *plan,
                         const VhpContext *context, GBytes *message);

#endif
