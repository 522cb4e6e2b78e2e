/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "lib/history.h"

#define ONE 4096U

void vhp_history_record(VhpHistory *history, bool accessed,
                        unsigned alpha_percent)
{
    history->bits = (uint8_t)(history->bits << 1 | accessed);
    if (history->samples < VHP_HISTORY_SAMPLES) {
        history->samples++;
    }

    unsigned now = ONE * (unsigned)__builtin_popcount(history->bits);
    unsigned sum =
        alpha_percent * now + (100 - alpha_percent) * history->frequency;

    /* Rounding towards the present lets the average reach both ends. */
    history->frequency = (sum + (now > history->frequency ? 99 : 0)) / 100;
}

void vhp_history_fill(VhpHistory *history)
{
    *history = (VhpHistory){ ONE * VHP_HISTORY_SAMPLES, UINT8_MAX,
                             VHP_HISTORY_SAMPLES };
}

uint8_t vhp_history_heat(const VhpHistory *history)
{
    if (!history->bits) {
        return history->samples < VHP_HISTORY_SAMPLES ? VHP_HEAT_UNKNOWN :
                                                        VHP_HEAT_COLD;
    }
    return VHP_HEAT_USED + (VHP_HEAT_MAX - VHP_HEAT_USED) * history->frequency /
                               (ONE * VHP_HISTORY_SAMPLES);
}
