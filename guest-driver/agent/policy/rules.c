/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "policy/rules.h"

#include "lib/estimator.h"
#include "lib/threshold.h"

const VhpGuestRules vhp_default_guest_rules = {
    .promote = VHP_SCOPE_ALL,
    .mapped_percent = VHP_DEFAULT_MAPPED_ON_PERCENT,
    .used_percent = 1,
    .saving_used_percent = 50,
    .trial_splits = 32,
    .bloat_percent = 5,
    .pressure_percent = 5,
    .promotions_per_second = 64,
    .cpu_percent = 20,
    .gain_us_per_s = VHP_DEFAULT_GAIN_US_PER_S,
    .horizon_seconds = VHP_DEFAULT_HORIZON_SECONDS,
};
