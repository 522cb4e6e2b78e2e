/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Which cold frames KSM gets to see. Every range of them costs the process two
 * mappings, of which it has a limited number, so only the longest are chosen.
 */
#ifndef VHP_MERGE_RANGES_H
#define VHP_MERGE_RANGES_H

#include <stddef.h>

#include "policy/host/judge.h"

#define VHP_MAX_MERGE_RANGES 1048576
#define VHP_DEFAULT_COLD_SECONDS 20

/* The most ranges of a VM with @frames that are cold at random */
uint64_t vhp_merge_ranges_needed(uint64_t frames);

/* The most that fit in half of vm.max_map_count, which may be VHP_LINK_NONE */
uint64_t vhp_merge_ranges_allowed(uint64_t max_mappings);

/*
 * What to take for vm.max_map_count at most, on that release of Linux. Before
 * 7.3, to move or reclaim one merged page takes a walk over all mappings of the
 * VM's RAM, under a lock that its page faults need.
 */
uint64_t vhp_merge_mappings_bearable(const char *release);

/* How many there may be for a moment, while frames that turn hot cut them up */
uint64_t vhp_merge_ranges_with_slack(uint64_t max_ranges);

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
