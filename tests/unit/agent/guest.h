/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A guest for the policy to look at, made of surveys. */
#ifndef TESTS_AGENT_GUEST_H
#define TESTS_AGENT_GUEST_H

#include <glib.h>

#include "policy/queue.h"

#define MIB (UINT64_C(1) << 20)

static inline VhpGuest usual_guest(void)
{
    VhpGuest guest = {
        .rules = vhp_default_guest_rules,
        .thp_enabled = true,
        .may_defrag = true,
        .split_frees_zeros = true,
        .total_mib = 1000,
    };

    vhp_estimator_init(&guest.estimator);
    return guest;
}

/* Hot, full base-page ranges of one process, one after the other from @start */
static inline void fill_survey(struct vh_agent_range *ranges, size_t count,
                               uint32_t pid, uint64_t start)
{
    for (size_t i = 0; i < count; i++) {
        ranges[i] = (struct vh_agent_range){
            .pid = pid,
            .space = pid,
            .address = start + i * VHP_RANGE_BYTES,
            .mapped = VHP_RANGE_PAGES,
            .used = VHP_RANGE_PAGES,
        };
    }
}

static inline void sample(VhpTracker *tracker,
                          const struct vh_agent_range *ranges, size_t count,
                          int times)
{
    while (times--) {
        g_assert_true(vhp_tracker_update(tracker, ranges, count));
    }
    for (size_t i = 0; i < tracker->count; i++) {
        tracker->processes[i].cgroup_room = UINT64_MAX;
    }
}

#endif
