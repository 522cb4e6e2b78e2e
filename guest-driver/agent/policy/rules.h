/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The bounds that the guest's administrator sets for the agent's decisions. */
#ifndef VHP_GUEST_RULES_H
#define VHP_GUEST_RULES_H

#include "lib/pace.h"

/* Each allows less than the one before. */
typedef enum VhpScope {
    VHP_SCOPE_ALL,
    VHP_SCOPE_ADVISED,
    VHP_SCOPE_OFF,
    VHP_SCOPE_COUNT,
} VhpScope;

typedef struct VhpGuestRules {
    VhpScope promote;
    uint32_t mapped_percent;
    uint32_t used_percent;
    uint32_t saving_used_percent;
    uint32_t trial_splits;
    uint32_t bloat_percent;
    uint32_t pressure_percent;
    uint32_t promotions_per_second;
    uint32_t cpu_percent;
    uint32_t gain_us_per_s;
    uint32_t horizon_seconds;
} VhpGuestRules;

extern const VhpGuestRules vhp_default_guest_rules;

/* The agent may save up its CPU time for five minutes. */
static inline VhpCpuShare vhp_rules_cpu_share(const VhpGuestRules *rules)
{
    return (VhpCpuShare){ rules->cpu_percent * 10, 300000 };
}

#endif
