/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "policy/share/regions.h"

#include "policy/arith.h"
#include "virtio_hugepage.h"

/*
 * A lone hot frame escapes so many checks for each frame once in 3,000 times.
 */
#define CHECKS_PER_FRAME 8
/* One pass over the memory, as by a backup, can show in two samples. */
#define FINDS_OF_USE 3

uint64_t vhp_count_regions(const VhpLinkWindow *windows, size_t count,
                           uint32_t grain)
{
    uint64_t regions = 0;

    for (size_t i = 0; i < count; i++) {
        regions += (windows[i].count + grain - 1) / grain;
    }
    return regions;
}

uint32_t vhp_choose_grain(const VhpLinkWindow *windows, size_t count,
                          uint64_t regions)
{
    /* Powers of two, so that it seldom changes as other VMs come and go */
    for (uint32_t grain = 1; grain <= VHP_MAX_GRAIN; grain *= 2) {
        if (vhp_count_regions(windows, count, grain) <= regions) {
            return grain;
        }
    }
    return 0;
}

void vhp_region_record(VhpRegion *region, uint32_t grain, unsigned hits,
                       unsigned checks, unsigned alpha_percent)
{
    vhp_history_record(&region->history,
                       grain == 1 ? hits : hits * 4 >= checks * 3,
                       alpha_percent);
    region->quiet_checks =
        hits ? 0 : vhp_min(region->quiet_checks + checks, UINT16_MAX);
    region->finds = vhp_min(region->finds + (hits > 0), FINDS_OF_USE);
    if (region->quiet_checks >= CHECKS_PER_FRAME * grain) {
        region->finds = 0;
        region->was_cold = region->history.samples == VHP_HISTORY_SAMPLES;
    }
}

void vhp_region_describe(const VhpRegion *region, uint32_t grain,
                         VhpLinkRun *run)
{
    run->flags = 0;
    if (grain == 1 || region->history.bits == UINT8_MAX) {
        run->heat = vhp_history_heat(&region->history);
    } else if (region->finds == FINDS_OF_USE) {
        run->heat = VIRTIO_HUGEPAGE_HEAT_UNKNOWN;
        run->flags = VHP_RUN_F_MIXED;
    } else {
        run->heat = region->was_cold ? VIRTIO_HUGEPAGE_HEAT_COLD :
                                       VIRTIO_HUGEPAGE_HEAT_UNKNOWN;
    }
}
