/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/policy/scan-rules.h"

#include "lib/arith.h"

#define INTERVAL_MS 1000
/* While faults may still make huge pages, a budget needs closer watching. */
#define INTERVAL_NEAR_BUDGET_MS 250
/*
 * Scans get 0.5% of a CPU, and up to 2% if that keeps them this close together.
 */
#define LONG_INTERVAL_MS 1500
#define MIN_REST_FACTOR 50
#define THRIFT_FACTOR 4

#define MAX_DELAY_WITH_GAPS_MS 64000
#define MAX_DELAY_MS 256000

uint64_t vhp_sweep_allowance_ns(VhpUrgency urgency, uint64_t left_ns)
{
    /* Groups that change all the time must leave some for the quiet ones. */
    return urgency == VHP_URGENCY_CHANGED ? left_ns / 2 : left_ns;
}

void vhp_sweep_done(VhpSweep *sweep, bool changed, bool has_gaps,
                    int64_t now_ms)
{
    uint64_t doubled_ms = vhp_max(2 * (uint64_t)sweep->delay_ms, INTERVAL_MS);

    sweep->delay_ms =
        changed ? 0 :
                  vhp_min(doubled_ms,
                          has_gaps ? MAX_DELAY_WITH_GAPS_MS : MAX_DELAY_MS);
    sweep->done_ms = now_ms;
}

VhpUrgency vhp_sweep_urgency(const VhpSweep *sweep, int64_t now_ms)
{
    if (sweep->done_ms == now_ms) {
        return VHP_URGENCY_NONE;
    }
    if (!sweep->delay_ms) {
        return VHP_URGENCY_CHANGED;
    }
    return sweep->done_ms + sweep->delay_ms <= now_ms ? VHP_URGENCY_DUE :
                                                        VHP_URGENCY_EARLY;
}

int64_t vhp_scan_interval_ms(VhpRest *rest, int64_t took_ns,
                             const VhpContext *context, bool thp_blocked)
{
    uint64_t least_ms = vhp_rest_ms(rest, took_ns, MIN_REST_FACTOR);
    uint64_t thrifty_ms = vhp_min(least_ms * THRIFT_FACTOR, LONG_INTERVAL_MS);
    bool near = context->budgeted && !thp_blocked;

    return (int64_t)vhp_max(near ? INTERVAL_NEAR_BUDGET_MS : INTERVAL_MS,
                            vhp_max(least_ms, thrifty_ms));
}
