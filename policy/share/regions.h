/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The host can watch only so many regions of memory. In a large VM each is
 * several frames, its grain, and each check looks at one place in it. Such a
 * region has a heat only if its frames are alike.
 */
#ifndef VHP_REGIONS_H
#define VHP_REGIONS_H

#include <stddef.h>

#include "policy/share/history.h"
#include "virtio_hugepage_link.h"

/* 1 GiB */
#define VHP_MAX_GRAIN 512

/* Each window is cut up by itself, so its last region may be short. */
uint64_t vhp_count_regions(const VhpLinkWindow *windows, size_t count,
                           uint32_t grain);

/* The finest grain that needs at most @regions; or 0 if that is too coarse */
uint32_t vhp_choose_grain(const VhpLinkWindow *windows, size_t count,
                          uint64_t regions);

/* Zeroed, it knows nothing. */
typedef struct VhpRegion {
    VhpHistory
        history; /* of a coarse one, whether nearly all checks found use */
    uint16_t quiet_checks; /* since the last that found use */
    uint8_t finds; /* samples that found any, since it was last cold */
    bool was_cold;
} VhpRegion;

/* Of @checks in one sample, @hits found use. */
void vhp_region_record(VhpRegion *region, uint32_t grain, unsigned hits,
                       unsigned checks, unsigned alpha_percent);

/* Sets the heat and the flags. */
void vhp_region_describe(const VhpRegion *region, uint32_t grain,
                         VhpLinkRun *run);

#endif
