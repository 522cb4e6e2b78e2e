/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Divides a known supply of huge pages. Each VM is guaranteed the smaller of
 * its weight's share and what it actively uses. The rest is lent so as to level
 * Ingens's metric (eq. 2), which is what minimises its unfairness (eq. 3).
 */
#ifndef VHP_SHARE_H
#define VHP_SHARE_H

#include <stddef.h>
#include <stdint.h>

#define VHP_UNLIMITED UINT64_MAX
/* These bounds keep every product within 64 bits. */
#define VHP_MAX_FRAMES (UINT64_C(1) << 26)
#define VHP_MAX_WEIGHT 10000
#define VHP_DEFAULT_WEIGHT 100
#define VHP_DEFAULT_TAU_PERCENT 25

/* How long a guarantee waits for other VMs to make room for it */
#define VHP_PATIENCE_MS 5000

/* What a VM has and wants, in frames, each at most VHP_MAX_FRAMES */
typedef struct VhpUsage {
    uint32_t weight; /* 1 to VHP_MAX_WEIGHT */
    uint64_t held;
    uint64_t demand;
    uint64_t active; /* at most demand */
    uint64_t cap; /* or VHP_UNLIMITED */
} VhpUsage;

typedef struct VhpClaim {
    VhpUsage usage;
    /* From vhp_shares_divide() */
    uint64_t guaranteed;
    uint64_t target;
    /* From vhp_shares_approach(), and kept between calls. Zero at first. */
    uint64_t budget;
    int64_t patient_until_ms;
} VhpClaim;

/*
 * The denominator of eq. 2 for a VM that held @frames: an idle frame counts
 * 100, an active one @tau_percent (1 to 100).
 */
uint64_t vhp_share_charge(const VhpUsage *usage, uint64_t frames,
                          unsigned tau_percent);

/* The targets add up to @supply, unless caps forbid it. Ties go by order. */
void vhp_shares_divide(VhpClaim *const *claims, size_t count, uint64_t supply,
                       unsigned tau_percent);

/*
 * Moves the budgets towards the targets, taking before giving: a budget rises
 * only into room that others have really left. The exception is a guarantee
 * that has run out of patience, so a VM that never gives way hurts no other.
 */
void vhp_shares_approach(VhpClaim *const *claims, size_t count, uint64_t supply,
                         int64_t now_ms);

#endif
