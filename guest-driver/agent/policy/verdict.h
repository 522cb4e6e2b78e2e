/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Whether one range should become a huge page. */
#ifndef VHP_GUEST_VERDICT_H
#define VHP_GUEST_VERDICT_H

#include "lib/estimator.h"
#include "policy/rules.h"
#include "policy/tracker.h"

/* What the guest's shmem_enabled says of huge pages for shared memory */
typedef enum VhpShmemMode {
    VHP_SHMEM_DENY, /* nowhere */
    VHP_SHMEM_NEVER, /* only on a tmpfs that is mounted for them */
    VHP_SHMEM_ALLOWED, /* except on a tmpfs that is not */
    VHP_SHMEM_FORCE, /* everywhere */
} VhpShmemMode;

typedef enum VhpGuestLevel {
    VHP_GUEST_AMPLE,
    /* Little memory is available, but nothing waits for it. */
    VHP_GUEST_TIGHT,
    /* Little is available, and tasks stall for want of it. */
    VHP_GUEST_SHORT,
} VhpGuestLevel;

typedef struct VhpGuestMemory {
    uint32_t available_mib;
    uint32_t total_mib;
    uint32_t free_swap_mib;
    /* The share of the last 10 s in which some task stalled on memory (PSI) */
    uint32_t stall_permille;
} VhpGuestMemory;

/* All that a verdict depends on, apart from the range and its process */
typedef struct VhpGuest {
    VhpGuestRules rules;
    VhpEstimator estimator;
    int64_t now_ms;
    uint32_t driver_flags; /* VH_STATE_* */
    unsigned fmfi_permille;
    bool thp_enabled;
    /* Linux itself makes huge pages where no program has asked for them. */
    bool thp_always;
    /* The defrag settings allow reclaim and compaction for a huge page. */
    bool may_defrag;
    VhpShmemMode shmem;
    /* A split frees the pages that are all zeros, as since Linux 6.12. */
    bool split_frees_zeros;
    bool has_free_swap;
    uint32_t total_mib;
    VhpGuestLevel level;
} VhpGuest;

typedef enum VhpRangeVerdict {
    VHP_RANGE_VERDICT_PROMOTE,
    VHP_RANGE_VERDICT_REMAP,
    VHP_RANGE_VERDICT_PREALLOCATE,
    VHP_RANGE_VERDICT_HUGE,
    VHP_RANGE_VERDICT_GONE,
    VHP_RANGE_VERDICT_SWITCHED_OFF,
    VHP_RANGE_VERDICT_NO_DEFRAG,
    VHP_RANGE_VERDICT_FORBIDDEN,
    VHP_RANGE_VERDICT_LOCKED,
    VHP_RANGE_VERDICT_SPREAD,
    VHP_RANGE_VERDICT_SNAPSHOTS,
    VHP_RANGE_VERDICT_SHMEM_OFF,
    VHP_RANGE_VERDICT_MOUNT_OFF,
    VHP_RANGE_VERDICT_SKEWED,
    VHP_RANGE_VERDICT_NOT_ADVISED,
    VHP_RANGE_VERDICT_FOREIGN,
    VHP_RANGE_VERDICT_PRESSURE,
    VHP_RANGE_VERDICT_SPARSE,
    VHP_RANGE_VERDICT_SHRUNK,
    VHP_RANGE_VERDICT_FRAGMENTED,
    VHP_RANGE_VERDICT_BLOAT,
    VHP_RANGE_VERDICT_LIMITED,
    VHP_RANGE_VERDICT_NO_ROOM,
    VHP_RANGE_VERDICT_UNUSED,
    VHP_RANGE_VERDICT_HOST_SAVES,
    VHP_RANGE_VERDICT_COSTLY,
    VHP_RANGE_VERDICT_WAITING,
    VHP_RANGE_VERDICT_COUNT,
} VhpRangeVerdict;

static inline bool vhp_range_verdict_promotes(VhpRangeVerdict verdict)
{
    return verdict <= VHP_RANGE_VERDICT_PREALLOCATE;
}

const char *vhp_range_verdict_text(VhpRangeVerdict verdict);

/* What the guest's administrator can do about a verdict, or NULL */
const char *vhp_range_verdict_remedy(VhpRangeVerdict verdict);

VhpRangeVerdict vhp_judge_promotion(const VhpGuest *guest,
                                    const VhpProcess *process,
                                    const VhpRange *range);
VhpEstimate vhp_promotion_estimate(const VhpGuest *guest,
                                   const VhpRange *range);

/* What a huge page would save there, going by its use alone */
uint64_t vhp_range_observed_ns(const VhpGuest *guest, const VhpRange *range);

/* The same, unless a profile has a row for the range */
uint64_t vhp_range_benefit_ns(const VhpGuest *guest, const VhpRange *range);

/* Whether it was used again in most of the last samples */
bool vhp_range_in_use(const VhpRange *range);

/* Whether enough of its pages are used for a huge page on a host that saves */
bool vhp_range_is_well_used(const VhpGuest *guest, const VhpRange *range);

/* Most of its pages are on host-huge frames, which promoting it would free. */
bool vhp_range_is_type2(const VhpRange *range);

/* Whether the process could reach a memory limit of its cgroup */
bool vhp_process_limited(const VhpGuest *guest, const VhpProcess *process);

/* Sets guest->level, which is ample again only well after memory came back. */
void vhp_guest_note_memory(VhpGuest *guest, VhpGuestMemory memory);

#endif
