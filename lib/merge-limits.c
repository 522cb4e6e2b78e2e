/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "lib/merge-limits.h"

#include <string.h>

#include "lib/arith.h"
#include "virtio_hugepage_link.h"

#define MIN_RANGES 1024
#define LINUX_DEFAULT_MAPPINGS 65530
/* The number of mappings that allows MIN_RANGES */
#define SLOW_RMAP_MAPPINGS 8192

uint64_t vhp_merge_ranges_needed(uint64_t frames)
{
    /*
     * At half cold, every fourth frame starts a range. A little more for
     * chance.
     */
    return vhp_max(frames / 4 + frames / 128, MIN_RANGES);
}

uint64_t vhp_merge_ranges_with_slack(uint64_t max_ranges)
{
    return max_ranges + vhp_min(max_ranges, max_ranges / 4 + MIN_RANGES);
}

uint64_t vhp_merge_ranges_allowed(uint64_t max_mappings)
{
    uint64_t mappings =
        max_mappings == VHP_LINK_NONE ? LINUX_DEFAULT_MAPPINGS : max_mappings;
    uint64_t with_slack = mappings / 2 / 2;

    return vhp_max(with_slack / 2, vhp_excess(with_slack, MIN_RANGES) * 4 / 5);
}

uint64_t vhp_merge_mappings_bearable(const char *release)
{
    return strverscmp(release, "7.3") < 0 ? SLOW_RMAP_MAPPINGS : VHP_LINK_NONE;
}
