/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "policy/verdict.h"

#include "lib/arith.h"
#include "lib/threshold.h"
#include "virtio_hugepage.h"

/* GEMINI's conditions for preallocation */
#define PREALLOCATE_ABOVE_PAGES 256
#define PREALLOCATE_FMFI_PERMILLE 500
#define SHRUNK_BY_PAGES 16

#define RECENT_SAMPLES_MASK 0x7
#define RECENT_USES 2
#define RANGE_ORDER 9
/*
 * A collapse charges the huge page before it frees the base pages. The rest is
 * for what the process allocates meanwhile.
 */
#define COLLAPSE_ROOM_BYTES (8 * VHP_RANGE_BYTES)
#define SHORT_FROM_STALL_PERMILLE 10

const char *vhp_range_verdict_text(VhpRangeVerdict verdict)
{
    static const char *const texts[VHP_RANGE_VERDICT_COUNT] = {
        [VHP_RANGE_VERDICT_PROMOTE] = "promote",
        [VHP_RANGE_VERDICT_REMAP] = "map as one page",
        [VHP_RANGE_VERDICT_PREALLOCATE] = "preallocate",
        [VHP_RANGE_VERDICT_HUGE] = "already huge",
        [VHP_RANGE_VERDICT_GONE] = "not in the last survey",
        [VHP_RANGE_VERDICT_SWITCHED_OFF] = "THP or promotion is off",
        [VHP_RANGE_VERDICT_NO_DEFRAG] = "defrag forbids it",
        [VHP_RANGE_VERDICT_FORBIDDEN] = "the process forbids it",
        [VHP_RANGE_VERDICT_LOCKED] = "locked in memory",
        [VHP_RANGE_VERDICT_SPREAD] = "spread over NUMA nodes",
        [VHP_RANGE_VERDICT_SNAPSHOTS] = "the process writes after it forks",
        [VHP_RANGE_VERDICT_SHMEM_OFF] = "shmem_enabled forbids it",
        [VHP_RANGE_VERDICT_MOUNT_OFF] = "its tmpfs has huge=never",
        [VHP_RANGE_VERDICT_SKEWED] = "mapped at an unaligned address",
        [VHP_RANGE_VERDICT_NOT_ADVISED] = "not advised",
        [VHP_RANGE_VERDICT_FOREIGN] = "copy-on-write or swapped out",
        [VHP_RANGE_VERDICT_PRESSURE] = "memory is short",
        [VHP_RANGE_VERDICT_SPARSE] = "too little is mapped",
        [VHP_RANGE_VERDICT_SHRUNK] = "the process freed parts",
        [VHP_RANGE_VERDICT_FRAGMENTED] = "free memory is fragmented",
        [VHP_RANGE_VERDICT_BLOAT] = "at the bloat limit",
        [VHP_RANGE_VERDICT_LIMITED] = "would add memory under a cgroup limit",
        [VHP_RANGE_VERDICT_NO_ROOM] = "its cgroup has no room for the copy",
        [VHP_RANGE_VERDICT_UNUSED] = "not used again",
        [VHP_RANGE_VERDICT_HOST_SAVES] =
            "the host saves memory, and much of it is cold",
        [VHP_RANGE_VERDICT_COSTLY] = "does not pay",
        [VHP_RANGE_VERDICT_WAITING] = "backing off",
    };

    return texts[verdict];
}

const char *vhp_range_verdict_remedy(VhpRangeVerdict verdict)
{
    switch (verdict) {
    case VHP_RANGE_VERDICT_SHMEM_OFF:
        return "write advise to /sys/kernel/mm/transparent_hugepage/"
               "shmem_enabled, then restart the program";
    case VHP_RANGE_VERDICT_MOUNT_OFF:
        return "remount it with huge=advise, then restart the program";
    case VHP_RANGE_VERDICT_SKEWED:
        return "restart the program, if it began before huge pages were "
               "allowed there";
    default:
        return NULL;
    }
}

bool vhp_range_in_use(const VhpRange *range)
{
    return __builtin_popcount(range->history.bits & RECENT_SAMPLES_MASK) >=
           RECENT_USES;
}

bool vhp_range_is_type2(const VhpRange *range)
{
    return !vhp_range_huge(range) &&
           2 * range->seen.on_host_huge > range->seen.mapped;
}

/*
 * One page in use needs one TLB entry either way. Accessed bits do not say how
 * often the others miss, so each doubling of them counts the same.
 */
static uint8_t worth_of(const VhpRange *range)
{
    if (!range->history.bits || !range->used) {
        return 0;
    }
    return vhp_history_heat(&range->history) *
           (31 - __builtin_clz(range->used)) / RANGE_ORDER;
}

uint64_t vhp_range_observed_ns(const VhpGuest *guest, const VhpRange *range)
{
    return vhp_estimate(&guest->estimator, 0, worth_of(range), 0).benefit_ns;
}

uint64_t vhp_range_benefit_ns(const VhpGuest *guest, const VhpRange *range)
{
    return range->profiled ? range->profile_ns :
                             vhp_range_observed_ns(guest, range);
}

VhpEstimate vhp_promotion_estimate(const VhpGuest *guest, const VhpRange *range)
{
    VhpEstimate estimate =
        vhp_estimate(&guest->estimator, VHP_OP_BIT(VHP_OP_PROMOTE), 0, 0);

    estimate.benefit_ns = vhp_range_benefit_ns(guest, range);
    return estimate;
}

/* MADV_COLLAPSE overrides "never", so heeding it is up to us. */
static VhpRangeVerdict judge_shared(const VhpGuest *guest, uint16_t flags)
{
    if (guest->shmem == VHP_SHMEM_DENY ||
        (guest->shmem == VHP_SHMEM_NEVER && !(flags & VH_RANGE_MOUNTED))) {
        return VHP_RANGE_VERDICT_SHMEM_OFF;
    }
    if (flags & VH_RANGE_MOUNT_NEVER && guest->shmem != VHP_SHMEM_FORCE) {
        return VHP_RANGE_VERDICT_MOUNT_OFF;
    }
    if (flags & VH_RANGE_SKEWED) {
        return VHP_RANGE_VERDICT_SKEWED;
    }
    return flags & VH_RANGE_PIECEMEAL ? VHP_RANGE_VERDICT_REMAP :
                                        VHP_RANGE_VERDICT_PROMOTE;
}

static VhpRangeVerdict judge_permission(const VhpGuest *guest,
                                        const VhpProcess *process,
                                        const VhpRange *range)
{
    VhpScope scope = vhp_max(guest->rules.promote, process->promote);

    if (range->missed) {
        return VHP_RANGE_VERDICT_GONE;
    }
    if (vhp_range_huge(range)) {
        return VHP_RANGE_VERDICT_HUGE;
    }
    /* Shared memory has settings of its own. */
    if (scope == VHP_SCOPE_OFF ||
        (!guest->thp_enabled && !vhp_range_shared(range))) {
        return VHP_RANGE_VERDICT_SWITCHED_OFF;
    }
    /* MADV_COLLAPSE cannot be told to do without reclaim and compaction. */
    if (!guest->may_defrag) {
        return VHP_RANGE_VERDICT_NO_DEFRAG;
    }
    if (range->seen.flags & VH_RANGE_FORBIDDEN) {
        return VHP_RANGE_VERDICT_FORBIDDEN;
    }
    /* Whoever locked it wants no page faults, and a collapse unmaps it. */
    if (range->seen.flags & VH_RANGE_LOCKED) {
        return VHP_RANGE_VERDICT_LOCKED;
    }
    /* Only within one node does a collapse keep to any memory policy. */
    if (range->seen.flags & VH_RANGE_SPREAD) {
        return VHP_RANGE_VERDICT_SPREAD;
    }
    if (process->snapshots && !vhp_range_shared(range)) {
        return VHP_RANGE_VERDICT_SNAPSHOTS;
    }
    if (scope == VHP_SCOPE_ADVISED && !(range->seen.flags & VH_RANGE_ADVISED)) {
        return VHP_RANGE_VERDICT_NOT_ADVISED;
    }
    /* A collapse would copy them, or swap them in. */
    if (range->seen.foreign) {
        return VHP_RANGE_VERDICT_FOREIGN;
    }
    if (guest->level != VHP_GUEST_AMPLE) {
        return VHP_RANGE_VERDICT_PRESSURE;
    }
    return vhp_range_shared(range) ? judge_shared(guest, range->seen.flags) :
                                     VHP_RANGE_VERDICT_PROMOTE;
}

static VhpRangeVerdict judge_holes(const VhpGuest *guest,
                                   const VhpProcess *process,
                                   const VhpRange *range)
{
    uint32_t mapped = range->seen.mapped, holes = VHP_RANGE_PAGES - mapped;
    bool dense = vhp_threshold_passes(
        vhp_threshold_mapped(guest->rules.mapped_percent, 0), false, mapped,
        VHP_RANGE_PAGES);

    if (!dense && mapped <= PREALLOCATE_ABOVE_PAGES) {
        return VHP_RANGE_VERDICT_SPARSE;
    }
    /* Holes that the process made are not about to be filled. */
    if (mapped + SHRUNK_BY_PAGES < range->most_mapped) {
        return VHP_RANGE_VERDICT_SHRUNK;
    }
    if (!dense && guest->fmfi_permille > PREALLOCATE_FMFI_PERMILLE) {
        return VHP_RANGE_VERDICT_FRAGMENTED;
    }
    if (holes && (process->added + holes) * 100 >
                     vhp_excess(process->mapped, process->added) *
                         guest->rules.bloat_percent) {
        return VHP_RANGE_VERDICT_BLOAT;
    }
    return dense ? VHP_RANGE_VERDICT_PROMOTE : VHP_RANGE_VERDICT_PREALLOCATE;
}

bool vhp_process_limited(const VhpGuest *guest, const VhpProcess *process)
{
    return process->cgroup_room >> 20 <= guest->total_mib;
}

static bool adds_to_cgroup(const VhpRange *range)
{
    return range->seen.mapped < VHP_RANGE_PAGES ||
           range->seen.flags & VH_RANGE_OTHER_CGROUP;
}

/* A profile stands in for what the accessed bits would show. */
static bool used_enough(const VhpGuest *guest, const VhpRange *range)
{
    if (range->profiled) {
        return range->history.samples >= RECENT_USES;
    }
    return vhp_range_in_use(range) &&
           vhp_threshold_passes(
               vhp_threshold_used(guest->rules.used_percent, 0), false,
               range->used, VHP_RANGE_PAGES);
}

bool vhp_range_is_well_used(const VhpGuest *guest, const VhpRange *range)
{
    return range->used * 100U >=
           guest->rules.saving_used_percent * VHP_RANGE_PAGES;
}

VhpRangeVerdict vhp_judge_promotion(const VhpGuest *guest,
                                    const VhpProcess *process,
                                    const VhpRange *range)
{
    VhpRangeVerdict verdict = judge_permission(guest, process, range);

    /* The huge page is there already, so this takes no memory and no copy. */
    if (verdict == VHP_RANGE_VERDICT_REMAP) {
        return vhp_backoff_waiting(&range->backoff, guest->now_ms) ?
                   VHP_RANGE_VERDICT_WAITING :
                   verdict;
    }
    if (vhp_range_verdict_promotes(verdict)) {
        verdict = judge_holes(guest, process, range);
    }
    if (!vhp_range_verdict_promotes(verdict)) {
        return verdict;
    }
    if (vhp_process_limited(guest, process) && adds_to_cgroup(range)) {
        return VHP_RANGE_VERDICT_LIMITED;
    }
    if (process->cgroup_room < COLLAPSE_ROOM_BYTES) {
        return VHP_RANGE_VERDICT_NO_ROOM;
    }
    if (!used_enough(guest, range)) {
        return VHP_RANGE_VERDICT_UNUSED;
    }
    /* A huge page would keep its cold pages from KSM and from swap. */
    if (guest->driver_flags & VH_STATE_HOST_SAVING && !range->profiled &&
        !vhp_range_is_well_used(guest, range)) {
        return VHP_RANGE_VERDICT_HOST_SAVES;
    }
    if (!vhp_estimate_pays(vhp_promotion_estimate(guest, range))) {
        return VHP_RANGE_VERDICT_COSTLY;
    }
    return vhp_backoff_waiting(&range->backoff, guest->now_ms) ?
               VHP_RANGE_VERDICT_WAITING :
               verdict;
}

void vhp_guest_note_memory(VhpGuest *guest, VhpGuestMemory memory)
{
    uint32_t percent = guest->rules.pressure_percent;
    VhpThreshold taken = { 100 - percent, 100 - percent - (percent + 1) / 2 };

    guest->total_mib = memory.total_mib;
    guest->has_free_swap = memory.free_swap_mib;
    /* Stalls alone may be those of one cgroup at its own limit. */
    if (!percent || !vhp_threshold_passes(
                        taken, guest->level != VHP_GUEST_AMPLE,
                        vhp_excess(memory.total_mib, memory.available_mib),
                        memory.total_mib)) {
        guest->level = VHP_GUEST_AMPLE;
    } else if (memory.stall_permille < SHORT_FROM_STALL_PERMILLE) {
        guest->level = VHP_GUEST_TIGHT;
    } else {
        guest->level = VHP_GUEST_SHORT;
    }
}
