/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Which cold frames KSM gets to see. Every range of them costs the process two
 * mappings, of which it has a limited number, so only the longest are chosen.
 */
#ifndef VHP_MERGE_RANGES_H
#define VHP_MERGE_RANGES_H

#include <stddef.h>

#include "engine/policy/classify.h"
#include "lib/merge-limits.h"

/* Keeps the @max_ranges longest runs in @cold. Returns how many are left. */
size_t vhp_merge_ranges_cap(bool *cold, size_t count, size_t max_ranges);

/*
 * Turns the frames that heat would show KSM into those that it gets: at most
 * @max_ranges runs, which leave out no more than @unmerged_percent of RAM
 * whatever the guest has claimed.
 */
void vhp_merge_choose(bool *shown, const VhpFrame *frames, size_t count,
                      size_t max_ranges, unsigned unmerged_percent);

/* How the number of ranges changes with the advice between two neighbours */
int vhp_merge_ranges_delta(bool left, bool becomes_mergeable, bool right);

#endif
