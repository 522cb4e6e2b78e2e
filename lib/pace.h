/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Quotas and back-off for background jobs. The caller brings the time. */
#ifndef VHP_PACE_H
#define VHP_PACE_H

#include <stdbool.h>
#include <stdint.h>

/* How soon a job looks again at work that it cannot do yet */
#define VHP_RETRY_MS 1000

/* The earlier of two deadlines. @other_ms counts only if it is still ahead. */
static inline int64_t vhp_sooner(int64_t due_ms, int64_t other_ms,
                                 int64_t now_ms)
{
    return other_ms > now_ms && other_ms < due_ms ? other_ms : due_ms;
}

/* A token bucket. Zeroed, it is full. */
typedef struct VhpBucket {
    int64_t paid_until_us;
} VhpBucket;

/*
 * Takes a token if there is one. They come at @per_second, and at most a
 * second's worth is kept. A rate of zero has no limit.
 */
bool vhp_bucket_take(VhpBucket *bucket, uint32_t per_second, int64_t now_ms);

/* How long a job has lately taken at most. Zeroed, it has not run yet. */
typedef struct VhpRest {
    int64_t peak_ns;
} VhpRest;

/*
 * How long to rest after a run, so as to work one part in @factor. A run far
 * slower than the last ones counts only in part: a hypervisor beneath us may
 * have stopped the machine in the middle of it.
 */
int64_t vhp_rest_ms(VhpRest *rest, int64_t took_ns, unsigned factor);

/* A share of one CPU, which can be saved up for a time */
typedef struct VhpCpuShare {
    uint32_t permille; /* not zero */
    uint32_t saved_ms;
} VhpCpuShare;

/* What is left of such a share. Zeroed, it is full. */
typedef struct VhpCpuQuota {
    int64_t paid_until_us;
} VhpCpuQuota;

/* The CPU time that may be used now */
uint64_t vhp_quota_left_ns(const VhpCpuQuota *quota, VhpCpuShare share,
                           int64_t now_ms);
void vhp_quota_charge(VhpCpuQuota *quota, VhpCpuShare share, uint64_t used_ns,
                      int64_t now_ms);

/* When it will have saved up for @saved_ms again */
int64_t vhp_quota_refilled_ms(const VhpCpuQuota *quota, VhpCpuShare share,
                              uint32_t saved_ms);

#define VHP_BACKOFF_MIN_MS 500
#define VHP_BACKOFF_MAX_MS 16000

/* A wait that doubles with each failure. Zeroed, it is not waiting. */
typedef struct VhpBackoff {
    int64_t until_ms;
    uint32_t delay_ms;
} VhpBackoff;

void vhp_backoff_fail(VhpBackoff *backoff, int64_t now_ms);
/* The same, but a try that took long is in the end repeated more rarely. */
void vhp_backoff_fail_with_cost(VhpBackoff *backoff, int64_t took_ns,
                                int64_t now_ms);
void vhp_backoff_clear(VhpBackoff *backoff);
bool vhp_backoff_waiting(const VhpBackoff *backoff, int64_t now_ms);

/* Whether the last try failed, even if the wait is over */
bool vhp_backoff_failing(const VhpBackoff *backoff);

/* Zeroed, it has seen no growth. */
typedef struct VhpGrowth {
    uint64_t frames;
    int64_t quiet_at_ms;
    int64_t patience_ends_ms;
} VhpGrowth;

#define VHP_GROWTH_QUIET_MS 3000
#define VHP_GROWTH_PATIENCE_MS 180000

/*
 * Whether a VM with @frames worth of base pages should wait before it asks for
 * others' huge pages. Its own faults would break them up on the way.
 */
bool vhp_growth_waits(VhpGrowth *growth, uint64_t frames, int64_t now_ms);

#endif
