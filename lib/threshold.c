/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "lib/threshold.h"

static uint8_t level(uint8_t value, uint8_t fallback, uint8_t bound)
{
    uint8_t chosen = value ? value : fallback;

    return chosen < bound ? chosen : bound;
}

VhpThreshold vhp_threshold_mapped(uint8_t on_percent, uint8_t off_percent)
{
    uint8_t on = level(on_percent, VHP_DEFAULT_MAPPED_ON_PERCENT, 100);
    uint8_t off = level(off_percent, VHP_DEFAULT_MAPPED_OFF_PERCENT, on);

    return (VhpThreshold){ on, off };
}

VhpThreshold vhp_threshold_used(uint8_t on_percent, uint8_t off_percent)
{
    uint8_t on = level(on_percent, VHP_DEFAULT_USED_ON_PERCENT, 100);
    uint8_t off = level(off_percent, VHP_DEFAULT_USED_OFF_PERCENT, on);

    return (VhpThreshold){ on, off };
}

bool vhp_threshold_passes(VhpThreshold threshold, bool passed, uint32_t part,
                          uint32_t whole)
{
    uint64_t percent = passed ? threshold.off_percent : threshold.on_percent;

    return (uint64_t)part * 100 >= percent * whole;
}
