/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Limits on the ranges of RAM that KSM is shown. Each range costs the process
 * two mappings.
 */
#ifndef VHP_MERGE_LIMITS_H
#define VHP_MERGE_LIMITS_H

#include <stdint.h>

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

#endif
