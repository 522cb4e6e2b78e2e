/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "policy/supply.h"

#define MAX_SEEDS 8

/*
 * The first promotions must take new frames, or none would be vacated. After
 * those, the VM may grow by one frame for every so many that were recycled, and
 * by one in so many seconds, lest frames that cannot be emptied stop us.
 */
#define FIRST_NEW_FRAMES 16
#define RECYCLED_PER_NEW_FRAME 32
#define NEW_FRAME_MS INT64_C(10000)

void vhp_supply_begin(VhpSupply *supply, const VhpTracker *tracker,
                      size_t left_waiting)
{
    supply->asked = left_waiting;
    supply->seeds = MAX_SEEDS;
    for (size_t i = 0; supply->seeds && i < tracker->range_count; i++) {
        const VhpRange *range = &tracker->ranges[i];

        supply->seeds -= range->promoted && !vhp_range_aligned(range) &&
                         (range->history.bits || range->profiled);
    }
}

static bool take_seed(VhpSupply *supply, const VhpRange *range)
{
    if (!supply->seeds || !vhp_range_is_type2(range)) {
        return false;
    }
    supply->seeds--;
    return true;
}

static bool take_new_frame(VhpSupply *supply, int64_t now_ms)
{
    int64_t debt_ms = supply->in_debt_until_ms - now_ms;

    debt_ms = (debt_ms > 0 ? debt_ms : 0) + NEW_FRAME_MS;
    if (!supply->asked || debt_ms > FIRST_NEW_FRAMES * NEW_FRAME_MS) {
        return false;
    }
    supply->in_debt_until_ms = now_ms + debt_ms;
    return true;
}

bool vhp_supply_take(VhpSupply *supply, const VhpGuest *guest,
                     const VhpRange *range)
{
    uint16_t flags = range->seen.flags;
    bool host_mends = !(guest->driver_flags & VH_STATE_PLACING) ||
                      guest->driver_flags & VH_STATE_HOST_PROMOTING;

    if (flags & VH_RANGE_PIECEMEAL) {
        return true;
    }
    if (flags & VH_RANGE_FRAME_READY ||
        (host_mends && flags & VH_RANGE_FRAME_BOOKED)) {
        supply->in_debt_until_ms -= NEW_FRAME_MS / RECYCLED_PER_NEW_FRAME;
        return true;
    }
    if (!host_mends) {
        return take_seed(supply, range);
    }
    return !(guest->driver_flags & VH_STATE_RECYCLING) ||
           take_new_frame(supply, guest->now_ms);
}
