/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "lib/pace.h"

#include "lib/arith.h"

#define US_PER_S 1000000

bool vhp_bucket_take(VhpBucket *bucket, uint32_t per_second, int64_t now_ms)
{
    int64_t now_us = now_ms * 1000;
    int64_t price_us;

    if (!per_second) {
        return true;
    }
    price_us = US_PER_S / per_second;
    if (bucket->paid_until_us < now_us) {
        bucket->paid_until_us = now_us;
    }
    if (bucket->paid_until_us + price_us > now_us + US_PER_S) {
        return false;
    }
    bucket->paid_until_us += price_us;
    return true;
}

#define ALWAYS_BELIEVED_NS 50000000
#define PEAK_GROWTH_FACTOR 4
#define PEAK_FADE_DIVISOR 8

int64_t vhp_rest_ms(VhpRest *rest, int64_t took_ns, unsigned factor)
{
    int64_t believed_ns = rest->peak_ns * PEAK_GROWTH_FACTOR;

    if (believed_ns < ALWAYS_BELIEVED_NS) {
        believed_ns = ALWAYS_BELIEVED_NS;
    }
    if (believed_ns > took_ns) {
        believed_ns = took_ns;
    }
    rest->peak_ns -= rest->peak_ns / PEAK_FADE_DIVISOR;
    if (rest->peak_ns < believed_ns) {
        rest->peak_ns = believed_ns;
    }
    return believed_ns * factor / 1000000;
}

/* At one permille, a microsecond that passes earns a nanosecond. */
static uint64_t debt_us(const VhpCpuQuota *quota, int64_t now_ms)
{
    return vhp_excess(quota->paid_until_us, now_ms * 1000);
}

uint64_t vhp_quota_left_ns(const VhpCpuQuota *quota, VhpCpuShare share,
                           int64_t now_ms)
{
    return vhp_excess(share.saved_ms * UINT64_C(1000), debt_us(quota, now_ms)) *
           share.permille;
}

void vhp_quota_charge(VhpCpuQuota *quota, VhpCpuShare share, uint64_t used_ns,
                      int64_t now_ms)
{
    quota->paid_until_us =
        now_ms * 1000 + debt_us(quota, now_ms) + used_ns / share.permille;
}

int64_t vhp_quota_refilled_ms(const VhpCpuQuota *quota, VhpCpuShare share,
                              uint32_t saved_ms)
{
    return quota->paid_until_us / 1000 - share.saved_ms + saved_ms;
}

void vhp_backoff_fail(VhpBackoff *backoff, int64_t now_ms)
{
    uint32_t delay =
        backoff->delay_ms ? backoff->delay_ms * 2 : VHP_BACKOFF_MIN_MS;

    backoff->delay_ms = delay < VHP_BACKOFF_MAX_MS ? delay : VHP_BACKOFF_MAX_MS;
    backoff->until_ms = now_ms + backoff->delay_ms;
}

/* Tries that keep failing get a thousandth of a CPU, or one in ten minutes. */
#define MAX_COSTLY_DELAY_MS 600000

void vhp_backoff_fail_with_cost(VhpBackoff *backoff, int64_t took_ns,
                                int64_t now_ms)
{
    bool was_longest = backoff->delay_ms == VHP_BACKOFF_MAX_MS;
    int64_t costly_ms = (int64_t)vhp_min(took_ns / 1000, MAX_COSTLY_DELAY_MS);

    vhp_backoff_fail(backoff, now_ms);
    if (was_longest && costly_ms > VHP_BACKOFF_MAX_MS) {
        backoff->until_ms = now_ms + costly_ms;
    }
}

void vhp_backoff_clear(VhpBackoff *backoff)
{
    *backoff = (VhpBackoff){ 0 };
}

bool vhp_backoff_waiting(const VhpBackoff *backoff, int64_t now_ms)
{
    return now_ms < backoff->until_ms;
}

bool vhp_backoff_failing(const VhpBackoff *backoff)
{
    return backoff->delay_ms != 0;
}

bool vhp_growth_waits(VhpGrowth *growth, uint64_t frames, int64_t now_ms)
{
    if (frames > growth->frames) {
        if (now_ms >= growth->quiet_at_ms) {
            growth->patience_ends_ms = now_ms + VHP_GROWTH_PATIENCE_MS;
        }
        growth->quiet_at_ms = now_ms + VHP_GROWTH_QUIET_MS;
    }
    growth->frames = frames;
    return now_ms < growth->quiet_at_ms && now_ms < growth->patience_ends_ms;
}
