/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Turns what was seen of a process into a profile. */
#ifndef VHP_GUEST_RECORD_H
#define VHP_GUEST_RECORD_H

#include "policy/verdict.h"

/*
 * Adds rows of one policy, by offsets into sections. A huge row has the benefit
 * that the use of its ranges suggests; an eager row has ranges that are wholly
 * mapped. Returns false if the profile had no room for all.
 */
bool vhp_record(VhpProfile *profile, VhpPolicy policy, const VhpGuest *guest,
                const VhpProcess *process, const VhpMapping *mappings,
                size_t count, uint32_t cpu_mhz);

#endif
