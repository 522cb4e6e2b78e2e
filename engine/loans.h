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

/* Call it after such a step. */
void vhp_loans_spend(VhpMemory *memory, uint64_t bytes);

/*
 * Call it after a survey. A refresh may come between a VM's growth and the scan
 * that finds it, and then takes a cgroup's limit to be closer than it is.
 * Returns whether frames must be judged again.
 */
bool vhp_loans_review(VhpMemory *memory);

/* The worst level of any backend */
VhpLevel vhp_loans_level(const VhpMemory *memory);
/* The same for those that have memory on that node, without the cgroups */
VhpLevel vhp_loans_node_level(const VhpMemory *memory, unsigned node);

#endif
