/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/policy/level.h"

#include "lib/arith.h"

#define MIN_RESERVE_BYTES (UINT64_C(64) << 20)
/* About 1 GiB a second */
#define FASTEST_GROWTH_BYTES_PER_MS (1 << 20)
/*
 * Paging out keeps this much room in a cgroup, to forestall reclaim. On stock
 * the VM could use that room, so more of it means more swap-ins than there.
 */
#define CGROUP_HEADROOM_BYTES (UINT64_C(8) << 20)
#define RESERVE_DIVISOR 32
/* Memory is tight where ksmtuned would start KSM. */
#define TIGHT_PERCENT 20
#define NO_LONGER_TIGHT_PERCENT 25
#define STALL_PERCENT 10
#define NO_LONGER_STALL_PERCENT 5
/* Each step changes what KSM sees, so the steps are large. */
#define UNMERGED_STEP_PERCENT 25

static uint64_t reserve_of(VhpSupply supply)
{
    return vhp_max(supply.total / RESERVE_DIVISOR, MIN_RESERVE_BYTES);
}

uint64_t vhp_supply_spare(VhpSupply supply)
{
    return supply.total ? vhp_excess(supply.available, 2 * reserve_of(supply)) :
                          VHP_LINK_NONE;
}

static uint64_t supply_shortfall(VhpSupply supply)
{
    return supply.total ? vhp_excess(reserve_of(supply), supply.available) : 0;
}

bool vhp_supply_is_exhausted(VhpSupply supply)
{
    return supply_shortfall(supply);
}

bool vhp_supply_is_tight(VhpSupply supply, VhpLevel before)
{
    unsigned percent =
        before > VHP_LEVEL_AMPLE ? NO_LONGER_TIGHT_PERCENT : TIGHT_PERCENT;

    return !vhp_supply_spare(supply) ||
           supply.available < supply.total / 100 * percent;
}

uint64_t vhp_shortfall(const VhpHostState *host, VhpSupply nodes)
{
    return host->limits_hidden ?
               0 :
               vhp_max(vhp_excess(CGROUP_HEADROOM_BYTES, host->cgroup_room),
                       vhp_max(supply_shortfall(host->memory),
                               supply_shortfall(nodes)));
}

bool vhp_cgroup_has_headroom(const VhpHostState *host)
{
    return !host->limits_hidden &&
           host->cgroup_room >= CGROUP_HEADROOM_BYTES / 2;
}

unsigned vhp_supply_unmerged_percent(VhpSupply supply, VhpLevel level)
{
    uint64_t reserve = reserve_of(supply);
    uint64_t percent = vhp_excess(supply.available, reserve) * 100 / reserve;

    if (level == VHP_LEVEL_SHORT) {
        return 0;
    }
    /* Round up. Otherwise lending down to the limit would recall the loan. */
    percent += UNMERGED_STEP_PERCENT - percent % UNMERGED_STEP_PERCENT;
    return supply.total ? vhp_min(percent, 100) : 100;
}

VhpLevel vhp_supply_level(VhpSupply supply, VhpLevel before,
                          const VhpHostState *host, uint64_t merged_bytes)
{
    bool was_short = before == VHP_LEVEL_SHORT, ksm_runs = !host->ksm_off;
    uint64_t spare = vhp_supply_spare(supply);
    bool tight = vhp_supply_is_tight(supply, before);
    /* With memory free, a stall is compaction's or one full cgroup's. */
    bool stalls =
        tight && host->stall_percent >=
                     (was_short ? NO_LONGER_STALL_PERCENT : STALL_PERCENT);
    /* KSM's savings have ended the shortage only if we could do without. */
    bool in_debt = was_short && spare <= (ksm_runs ? merged_bytes : 0);

    if (vhp_supply_is_exhausted(supply) || stalls || in_debt) {
        return VHP_LEVEL_SHORT;
    }
    return tight || ksm_runs ? VHP_LEVEL_SAVING : VHP_LEVEL_AMPLE;
}

bool vhp_limit_is_in_reach(const VhpHostState *host, bool before,
                           uint64_t growth)
{
    return host->limits_hidden || vhp_excess(host->cgroup_room, growth) <
                                      (before ? 2 : 1) * MIN_RESERVE_BYTES;
}

int64_t vhp_spare_lasts_ms(uint64_t spare)
{
    return (int64_t)(spare / FASTEST_GROWTH_BYTES_PER_MS);
}

uint64_t vhp_host_borrowable(const VhpHostState *host)
{
    uint64_t available =
        host->memory.total ? host->memory.available : VHP_LINK_NONE;

    return host->limits_hidden ?
               0 :
               vhp_excess(vhp_min(available, host->cgroup_room),
                          MIN_RESERVE_BYTES);
}

uint64_t vhp_host_spare(const VhpHostState *host)
{
    return vhp_min(vhp_supply_spare(host->memory), vhp_host_borrowable(host));
}
