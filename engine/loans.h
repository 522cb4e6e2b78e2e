/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Keeps the host's state and each backend's memory level up to date, and so
 * what may be lent to the VM. engine/policy/level.h has the rules.
 */
#ifndef VHP_LOANS_H
#define VHP_LOANS_H

#include "engine/memory.h"

/* Call it before any step that may take memory. It reads only what is stale. */
void vhp_loans_refresh(VhpMemory *memory);

/*
 * Call the first in every round, to keep the reported level fresh. While frames
 * wait for memory, or KSM is at work, a change of level means work. The second
 * then says when a round must look, and otherwise returns INT64_MAX.
 */
void vhp_loans_watch(VhpMemory *memory);
int64_t vhp_loans_due_ms(const VhpMemory *memory);

/* Call it after a step that has taken memory. */
void vhp_loans_spend(VhpMemory *memory, uint64_t bytes);
/* Call it after paging out. It reads the host's state anew. */
void vhp_loans_repay(VhpMemory *memory, uint64_t bytes);

/* The largest vhp_shortfall() of any backend */
uint64_t vhp_loans_shortfall(const VhpMemory *memory);
/* Whether there may soon be one */
bool vhp_loans_are_tight(const VhpMemory *memory);
/* How long the host's state can be trusted not to call for action */
int64_t vhp_loans_calm_ms(const VhpMemory *memory);

/*
 * Call it after a survey. A refresh may come between a VM's growth and the scan
 * that finds it, and then takes a cgroup's limit to be closer than it is.
 * Returns whether frames must be classified again.
 */
bool vhp_loans_review(VhpMemory *memory);

/* The worst level of any backend */
VhpLevel vhp_loans_level(const VhpMemory *memory);
/* The same for those that have memory on that node, without the cgroups */
VhpLevel vhp_loans_node_level(const VhpMemory *memory, unsigned node);

#endif
