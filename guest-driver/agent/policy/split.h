/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Whether a huge page should be split. Only a split that frees memory pays. */
#ifndef VHP_GUEST_SPLIT_H
#define VHP_GUEST_SPLIT_H

#include "policy/verdict.h"

bool vhp_can_split(const VhpGuest *guest, const VhpRange *range);

/* Whether the decision depends on a new count of its all-zero pages */
bool vhp_split_needs_count(const VhpGuest *guest, const VhpProcess *process,
                           const VhpRange *range);

VhpEstimate vhp_split_estimate(const VhpGuest *guest, const VhpProcess *process,
                               const VhpRange *range);

#endif
