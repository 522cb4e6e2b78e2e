/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "policy/split.h"

#include "lib/arith.h"
#include "lib/threshold.h"
#include "virtio_hugepage.h"

/* Base pages can be swapped out one by one. */
#define WORTH_OF_FINER_RECLAIM 64
/* A misaligned huge page shortens page walks, but saves no TLB entries. */
#define MISALIGNED_DIVISOR 8

bool vhp_can_split(const VhpGuest *guest, const VhpRange *range)
{
    return !range->missed &&
           !(range->seen.flags & (VH_RANGE_LOCKED | VH_RANGE_SHARED)) &&
           !vhp_backoff_waiting(&range->backoff, guest->now_ms) &&
           (vhp_range_stranded(range) ||
            (vhp_range_huge(range) && !range->seen.foreign));
}

/* Linux would not have made the others, so they are from an earlier agent. */
static bool made_by_us(const VhpGuest *guest, const VhpRange *range)
{
    return range->promoted ||
           !(guest->thp_always || range->seen.flags & VH_RANGE_ADVISED);
}

/* Filled holes are a loan, which ends when memory is no longer spare. */
static bool loan_is_due(const VhpGuest *guest, const VhpProcess *process,
                        const VhpRange *range)
{
    return range->added && guest->split_frees_zeros &&
           (guest->level != VHP_GUEST_AMPLE ||
            vhp_process_limited(guest, process));
}

bool vhp_split_needs_count(const VhpGuest *guest, const VhpProcess *process,
                           const VhpRange *range)
{
    return vhp_range_huge(range) && !range->zero_fresh_for &&
           vhp_can_split(guest, range) &&
           (guest->level == VHP_GUEST_SHORT ||
            loan_is_due(guest, process, range));
}

static VhpEstimate under_pressure(const VhpGuest *guest, const VhpRange *range,
                                  uint32_t zero)
{
    const VhpThreshold mapped = vhp_threshold_mapped(0, 0);
    bool unused = !vhp_threshold_passes(mapped, true, VHP_RANGE_PAGES - zero,
                                        VHP_RANGE_PAGES);
    bool cold = vhp_history_heat(&range->history) == VIRTIO_HUGEPAGE_HEAT_COLD;
    bool misaligned = !vhp_range_aligned(range);
    bool frees = guest->has_free_swap ? unused || cold || misaligned :
                                        guest->split_frees_zeros && unused;
    VhpEstimate estimate = vhp_estimate(
        &guest->estimator, VHP_OP_BIT(VHP_OP_DEMOTE),
        frees ? vhp_min(WORTH_OF_FINER_RECLAIM + zero, VHP_WORTH_MAX) : 0, 0);

    /* What is left of a huge page's use shrinks with its unused part. */
    estimate.cost_ns += (cold ? 0 : vhp_range_benefit_ns(guest, range)) /
                        VHP_RANGE_PAGES * (VHP_RANGE_PAGES - zero) /
                        (misaligned ? MISALIGNED_DIVISOR : 1);
    return estimate;
}

VhpEstimate vhp_split_estimate(const VhpGuest *guest, const VhpProcess *process,
                               const VhpRange *range)
{
    const VhpEstimate never = { 0 };
    const VhpEstimate owed = { .benefit_ns = UINT64_MAX };
    uint32_t zero = range->zero_fresh_for ? range->zero : 0;

    if (!vhp_can_split(guest, range)) {
        return never;
    }
    /* The huge mapping is gone already, so the process loses nothing. */
    if (vhp_range_stranded(range)) {
        return made_by_us(guest, range) ? owed : never;
    }
    if (zero && loan_is_due(guest, process, range)) {
        return owed;
    }
    return guest->level == VHP_GUEST_SHORT ?
               under_pressure(guest, range, zero) :
               never;
}
