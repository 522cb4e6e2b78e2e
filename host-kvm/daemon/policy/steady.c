/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "policy/steady.h"

#include "lib/arith.h"

uint64_t vhp_steady_follow(VhpSteady *steady, uint64_t figure, int64_t now_ms)
{
    uint64_t jitter = 4 + steady->value / 64;

    steady->window_peak = vhp_max(steady->window_peak, figure);
    if (figure >= steady->value || steady->value - figure > jitter) {
        steady->value = figure;
    } else if (now_ms >= steady->window_end_ms) {
        steady->value = steady->window_peak;
    } else {
        return steady->value;
    }
    steady->window_peak = 0;
    steady->window_end_ms = now_ms + VHP_STEADY_WINDOW_MS;
    return steady->value;
}
