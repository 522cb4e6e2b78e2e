/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the agent remembers of each range, from one survey to the next. */
#ifndef VHP_GUEST_TRACKER_H
#define VHP_GUEST_TRACKER_H

#include "lib/pace.h"
#include "lib/history.h"
#include "policy/mapping.h"
#include "policy/rules.h"

typedef struct VhpRange {
    struct vh_agent_range seen;
    VhpHistory history;
    VhpBackoff backoff;
    uint16_t used; /* pages: the recent peak */
    uint16_t most_mapped;
    uint16_t added; /* pages that promoting it filled in */
    uint16_t zero; /* pages, as last counted */
    uint8_t zero_fresh_for; /* surveys */
    uint8_t missed; /* surveys in a row */
    bool promoted;
    /* Writes after a fork have copied parts of a huge page here. */
    bool copied;
    bool profiled;
    /* One more than the surveys since a trial split, or 0 without a trial */
    uint8_t trial_age;
    bool passed_trial;
    uint64_t profile_ns;
} VhpRange;

typedef struct VhpProcess {
    uint32_t pid;
    uint32_t weight;
    uint64_t space;
    VhpRange *ranges; /* by address */
    size_t count;
    /* Pages, over all its ranges */
    uint64_t mapped;
    uint64_t added;
    /* One of its ranges was copied. */
    bool snapshots;
    /* What its [program] section allows */
    VhpScope promote;
    /* Bytes between its cgroup's peak and limit. Zero if that is unknown. */
    uint64_t cgroup_room;
} VhpProcess;

/* Zeroed, it is empty. */
typedef struct VhpTracker {
    VhpRange *ranges;
    size_t range_count;
    VhpProcess *processes;
    size_t count;
} VhpTracker;

/*
 * Takes in a survey. The caller must then apply each process's settings and its
 * cgroup's room again. Fails, and changes nothing, if memory is short.
 */
bool vhp_tracker_update(VhpTracker *tracker,
                        const struct vh_agent_range *survey, size_t count);
void vhp_tracker_clear(VhpTracker *tracker);

/* Takes in a closer look, which is no sample of its use. */
void vhp_range_inspected(VhpRange *range, const struct vh_agent_range *seen);
void vhp_range_promoted(VhpProcess *process, VhpRange *range);
void vhp_range_split(VhpProcess *process, VhpRange *range, int64_t now_ms);

/* It has exited or called exec, so later surveys may forget all of it. */
void vhp_process_ended(VhpProcess *process);

/* Gives its ranges within @mapping the benefits of the rows that match. */
void vhp_process_apply_profile(VhpProcess *process, const VhpProfile *profile,
                               const VhpMapping *mapping, uint32_t cpu_mhz);

/* The index of its first range at or after @address */
size_t vhp_process_seek(const VhpProcess *process, uint64_t address);

static inline bool vhp_range_huge(const VhpRange *range)
{
    return range->seen.flags & VH_RANGE_HUGE;
}

static inline bool vhp_range_shared(const VhpRange *range)
{
    return range->seen.flags & VH_RANGE_SHARED;
}

static inline bool vhp_range_stranded(const VhpRange *range)
{
    return range->seen.flags & VH_RANGE_STRANDED;
}

static inline bool vhp_range_aligned(const VhpRange *range)
{
    return vhp_range_huge(range) && range->seen.on_host_huge;
}

#endif
