/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Hides the jitter of a reported figure, which would otherwise move pages. */
#ifndef VHP_STEADY_H
#define VHP_STEADY_H

#include <stdint.h>

#define VHP_STEADY_WINDOW_MS 120000

typedef struct VhpSteady {
    uint64_t value;
    uint64_t window_peak;
    int64_t window_end_ms;
} VhpSteady;

/* Follows a rise or a large fall at once, and a small fall once it lasts. */
uint64_t vhp_steady_follow(VhpSteady *steady, uint64_t figure, int64_t now_ms);

#endif
