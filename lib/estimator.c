/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "lib/estimator.h"

#define MAX_SAMPLE_NS 10000000000ULL
#define LEARN_DIVISOR 8
#define FORGET_DIVISOR 32

/* First guesses, until operations have been measured */
static const uint64_t prior_cost_ns[VHP_OP_COUNT] = {
    [VHP_OP_PROMOTE] = 1000000,
    [VHP_OP_DEMOTE] = 200000,
    [VHP_OP_UNMERGE] = 1000000,
};

static uint32_t tunable(uint32_t value, uint32_t fallback, uint32_t bound)
{
    if (!value) {
        return fallback;
    }
    return value < bound ? value : bound;
}

void vhp_estimator_tune(VhpEstimator *estimator, uint32_t gain_us_per_s,
                        uint32_t horizon_seconds)
{
    estimator->gain_us_per_s = tunable(gain_us_per_s, VHP_DEFAULT_GAIN_US_PER_S,
                                       VHP_MAX_GAIN_US_PER_S);
    estimator->horizon_seconds = tunable(
        horizon_seconds, VHP_DEFAULT_HORIZON_SECONDS, VHP_MAX_HORIZON_SECONDS);
}

void vhp_estimator_init(VhpEstimator *estimator)
{
    vhp_estimator_tune(estimator, 0, 0);
    for (int op = 0; op < VHP_OP_COUNT; op++) {
        estimator->cost_ns[op] = prior_cost_ns[op];
    }
}

void vhp_estimator_learn(VhpEstimator *estimator, VhpOp op, uint64_t took_ns)
{
    uint64_t sample = took_ns < MAX_SAMPLE_NS ? took_ns : MAX_SAMPLE_NS;
    uint64_t *cost = &estimator->cost_ns[op];

    *cost = (*cost * (LEARN_DIVISOR - 1) + sample) / LEARN_DIVISOR;
}

void vhp_estimator_forget(VhpEstimator *estimator)
{
    for (int op = 0; op < VHP_OP_COUNT; op++) {
        uint64_t *cost = &estimator->cost_ns[op];

        if (*cost > prior_cost_ns[op]) {
            *cost -= (*cost - prior_cost_ns[op]) / FORGET_DIVISOR;
        }
    }
}

static uint64_t worth_ns(const VhpEstimator *estimator, uint8_t worth)
{
    return (uint64_t)estimator->gain_us_per_s * 1000 *
           estimator->horizon_seconds * worth / VHP_WORTH_MAX;
}

VhpEstimate vhp_estimate(const VhpEstimator *estimator, unsigned ops,
                         uint8_t worth_gained, uint8_t worth_lost)
{
    VhpEstimate estimate = {
        .benefit_ns = worth_ns(estimator, worth_gained),
        .cost_ns = worth_ns(estimator, worth_lost),
    };

    for (int op = 0; op < VHP_OP_COUNT; op++) {
        if (ops & VHP_OP_BIT(op)) {
            estimate.cost_ns += estimator->cost_ns[op];
        }
    }
    return estimate;
}

VhpEstimate vhp_estimate_required(const VhpEstimator *estimator, unsigned ops,
                                  uint8_t worth_lost)
{
    VhpEstimate estimate = vhp_estimate(estimator, ops, 0, worth_lost);

    estimate.benefit_ns = UINT64_MAX;
    return estimate;
}

uint64_t vhp_least_paying_worth(const VhpEstimator *estimator, VhpOp op)
{
    uint64_t whole_ns = worth_ns(estimator, VHP_WORTH_MAX);

    return ((estimator->cost_ns[op] + 1) * VHP_WORTH_MAX + whole_ns - 1) /
           whole_ns;
}

bool vhp_estimate_pays(VhpEstimate estimate)
{
    return estimate.benefit_ns > estimate.cost_ns;
}
