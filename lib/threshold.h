/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Thresholds for how much of a frame is mapped and used, after Ingens and
 * MEGA. Each has two levels, so that a frame near one does not flap.
 */
#ifndef VHP_THRESHOLD_H
#define VHP_THRESHOLD_H

#include <stdbool.h>
#include <stdint.h>

#define VHP_DEFAULT_MAPPED_ON_PERCENT 90
#define VHP_DEFAULT_MAPPED_OFF_PERCENT 50
#define VHP_DEFAULT_USED_ON_PERCENT 25
#define VHP_DEFAULT_USED_OFF_PERCENT 1

typedef struct VhpThreshold {
    uint8_t on_percent; /* passed from here up */
    uint8_t off_percent; /* no longer passed below this */
} VhpThreshold;

/* Zero chooses the default. The result has 0 < off <= on <= 100. */
VhpThreshold vhp_threshold_mapped(uint8_t on_percent, uint8_t off_percent);
VhpThreshold vhp_threshold_used(uint8_t on_percent, uint8_t off_percent);

/* Whether @part of @whole passes, given whether it @passed the last time */
bool vhp_threshold_passes(VhpThreshold threshold, bool passed, uint32_t part,
                          uint32_t whole);

#endif
