/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Whether a promotion may go ahead, or should wait until the driver has booked
 * a frame for it. Any other frame may be misaligned, or new to the host.
 */
#ifndef VHP_GUEST_SUPPLY_H
#define VHP_GUEST_SUPPLY_H

#include "policy/verdict.h"

/* Start it zeroed. */
typedef struct VhpSupply {
    /*
     * How many ranges may still be promoted onto host base pages. When base
     * pages fill every host-huge frame, only that empties one, and the driver
     * realigns the huge page afterwards.
     */
    unsigned seeds;
    /* The driver has had a round in which to book frames. */
    bool asked;
    /* Frames that may have been new to the host are paid off by this time. */
    int64_t in_debt_until_ms;
} VhpSupply;

/* Call before a round's promotions, with how many the last one left waiting. */
void vhp_supply_begin(VhpSupply *supply, const VhpTracker *tracker,
                      size_t left_waiting);

/* Whether there is a frame for the range. If so, it counts as taken. */
bool vhp_supply_take(VhpSupply *supply, const VhpGuest *guest,
                     const VhpRange *range);

#endif
