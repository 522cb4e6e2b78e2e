/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "policy/reserve.h"

#include "lib/arith.h"

#define FADE_DIVISOR 64
#define MAX_RESERVE 4096
/* It is both the saving and the cost, so its size decides nothing. */
#define ZEROING_NS 100000
/* Even on idle CPUs, zeroing takes memory bandwidth and evicts caches. */
#define LEAST_BUSY_PERCENT 25
/* How long the driver lets a new huge page wait for the host */
#define MISALIGNED_SECONDS 8

typedef VhpEstimate Model(const VhpGuest *guest, const VhpReserve *reserve,
                          uint32_t nth);

void vhp_reserve_fade(VhpReserve *reserve)
{
    reserve->expected_milliframes =
        reserve->expected_milliframes * (FADE_DIVISOR - 1) / FADE_DIVISOR;
}

void vhp_reserve_note(VhpReserve *reserve, uint64_t demand,
                      unsigned busy_percent)
{
    reserve->expected_milliframes = vhp_max(
        reserve->expected_milliframes, vhp_min(demand, MAX_RESERVE) * 1000);
    reserve->busy_percent = vhp_min(busy_percent, 100);
}

static uint64_t if_taken(const VhpGuest *guest, const VhpReserve *reserve,
                         uint32_t nth, uint64_t saving_ns)
{
    uint64_t chance_permille =
        vhp_min(reserve->expected_milliframes / nth, 1000);

    return guest->level != VHP_GUEST_AMPLE || !guest->thp_enabled ?
               0 :
               saving_ns * chance_permille / 1000;
}

/* Zeroing ahead costs only the time that it takes from other work. */
VhpEstimate vhp_prezero_estimate(const VhpGuest *guest,
                                 const VhpReserve *reserve, uint32_t nth)
{
    return (VhpEstimate){
        .benefit_ns = if_taken(guest, reserve, nth, ZEROING_NS),
        .cost_ns = ZEROING_NS / 100 *
                   vhp_max(reserve->busy_percent, LEAST_BUSY_PERCENT),
    };
}

/* The host promotes the frame before it is used, rather than a while after. */
VhpEstimate vhp_preback_estimate(const VhpGuest *guest,
                                 const VhpReserve *reserve, uint32_t nth)
{
    VhpEstimator host;

    /* The guest cannot measure the host's costs, so the first guesses stay. */
    vhp_estimator_init(&host);
    vhp_estimator_tune(&host, guest->rules.gain_us_per_s, MISALIGNED_SECONDS);

    bool promoting = guest->driver_flags & VH_STATE_HOST_PROMOTING;
    VhpEstimate estimate = vhp_estimate(&host, VHP_OP_BIT(VHP_OP_PROMOTE),
                                        promoting ? VHP_WORTH_MAX : 0, 0);

    estimate.benefit_ns = if_taken(guest, reserve, nth, estimate.benefit_ns);
    estimate.cost_ns += vhp_prezero_estimate(guest, reserve, nth).cost_ns;
    return estimate;
}

static uint32_t frames_that_pay(Model *model, const VhpGuest *guest,
                                const VhpReserve *reserve)
{
    uint32_t frames = 0;

    while (frames < MAX_RESERVE &&
           vhp_estimate_pays(model(guest, reserve, frames + 1))) {
        frames++;
    }
    return frames;
}

struct vh_agent_advice vhp_reserve_advice(const VhpGuest *guest,
                                          const VhpReserve *reserve,
                                          size_t waiting_promotions)
{
    return (struct vh_agent_advice){
        .wanted = vhp_min(waiting_promotions,
                          2 * (uint64_t)guest->rules.promotions_per_second),
        .prezero = frames_that_pay(vhp_prezero_estimate, guest, reserve),
        .preback = frames_that_pay(vhp_preback_estimate, guest, reserve),
    };
}
