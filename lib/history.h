/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The access history of one frame, after Ingens (eq. 1). */
#ifndef VHP_HISTORY_H
#define VHP_HISTORY_H

#include <stdbool.h>
#include <stdint.h>

#include "virtio_hugepage_heat.h"

#define VHP_HISTORY_SAMPLES VHP_HEAT_SAMPLES
#define VHP_DEFAULT_ALPHA_PERCENT 40

/* Zeroed, it knows nothing. */
typedef struct VhpHistory {
    uint16_t frequency; /* moving average of the set bits, in 1/4096 */
    uint8_t bits; /* one for each sample, the newest lowest */
    uint8_t samples;
} VhpHistory;

/* @alpha_percent, from 1 to 100, is the weight of the present window. */
void vhp_history_record(VhpHistory *history, bool accessed,
                        unsigned alpha_percent);

/* Makes it the history of a frame that has always been in use. */
void vhp_history_fill(VhpHistory *history);

/*
 * Heat on the scale of the wire formats. An unused frame's is unknown until a
 * whole window has been seen.
 */
uint8_t vhp_history_heat(const VhpHistory *history);

#endif
