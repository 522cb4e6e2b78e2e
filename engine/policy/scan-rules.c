/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/policy/scan-rules.h"

#include "lib/arith.h"

/* While faults may still make huge pages, a budget needs closer watching. */
#define INTERVAL_NEAR_BUDGET_MS 250
/* Scans get 0.5% of a CPU, or up to 2% to stay this close together. */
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
    uint64_t doubled_ms =
        vhp_max(2 * (uint64_t)sweep->delay_ms,
                has_gaps ? VHP_SIGNS_INTERVAL_MS : VHP_SAFETY_SCAN_MS);

    sweep->delay_ms =
        changed ? 0 :
                  vhp_min(doubled_ms,
                          has_gaps ? MAX_DELAY_WITH_GAPS_MS : MAX_DELAY_MS);
    sweep->done_ms = now_ms;
}

int64_t vhp_sweep_due_ms(const VhpSweep *sweep)
{
    return sweep->delay_ms < VHP_SAFETY_SCAN_MS ?
               sweep->done_ms + sweep->delay_ms :
               INT64_MAX;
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

int64_t vhp_poll_interval_ms(bool may_overshoot)
{
    return may_overshoot ? INTERVAL_NEAR_BUDGET_MS : VHP_SIGNS_INTERVAL_MS;
}

int64_t vhp_scan_interval_ms(VhpRest *rest, int64_t took_ns, bool may_overshoot)
{
    uint64_t least_ms = vhp_rest_ms(rest, took_ns, MIN_REST_FACTOR);
    uint64_t thrifty_ms = vhp_min(least_ms * THRIFT_FACTOR, LONG_INTERVAL_MS);

    return (int64_t)vhp_max(vhp_poll_interval_ms(may_overshoot),
                            vhp_max(least_ms, thrifty_ms));
}
