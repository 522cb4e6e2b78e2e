/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * How many frames the driver should keep ready, after CBMM's model for
 * pre-zeroing: one more frame pays while its chance of being taken, times what
 * it then saves, is more than it costs.
 */
#ifndef VHP_GUEST_RESERVE_H
#define VHP_GUEST_RESERVE_H

#include "policy/verdict.h"

/* Zeroed, it expects nothing. */
typedef struct VhpReserve {
    uint64_t expected_milliframes;
    unsigned busy_percent; /* of all CPUs */
} VhpReserve;

/* Call once for each second. A burst is remembered for some minutes. */
void vhp_reserve_fade(VhpReserve *reserve);
void vhp_reserve_note(VhpReserve *reserve, uint64_t demand,
                      unsigned busy_percent);

/* For the @nth frame, counted from 1 */
VhpEstimate vhp_prezero_estimate(const VhpGuest *guest,
                                 const VhpReserve *reserve, uint32_t nth);
VhpEstimate vhp_preback_estimate(const VhpGuest *guest,
                                 const VhpReserve *reserve, uint32_t nth);

struct vh_agent_advice vhp_reserve_advice(const VhpGuest *guest,
                                          const VhpReserve *reserve,
                                          size_t waiting_promotions);

#endif
