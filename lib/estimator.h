/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The estimator, after CBMM: an operation runs only if the time that it saves
 * over a horizon is more than the time that it takes.
 */
#ifndef VHP_ESTIMATOR_H
#define VHP_ESTIMATOR_H

#include <stdbool.h>
#include <stdint.h>

/* The worth of a frame that brings the whole gain */
#define VHP_WORTH_MAX 255

#define VHP_DEFAULT_GAIN_US_PER_S 400
#define VHP_DEFAULT_HORIZON_SECONDS 600
/* These bounds keep every benefit within 64 bits. */
#define VHP_MAX_GAIN_US_PER_S 1000000
#define VHP_MAX_HORIZON_SECONDS 86400

typedef enum VhpOp {
    VHP_OP_PROMOTE,
    VHP_OP_DEMOTE,
    VHP_OP_UNMERGE,
    VHP_OP_COUNT,
} VhpOp;

#define VHP_OP_BIT(op) (1U << (op))

typedef struct VhpEstimator {
    uint32_t gain_us_per_s;
    uint32_t horizon_seconds;
    uint64_t cost_ns[VHP_OP_COUNT];
} VhpEstimator;

typedef struct VhpEstimate {
    uint64_t benefit_ns;
    uint64_t cost_ns;
} VhpEstimate;

void vhp_estimator_init(VhpEstimator *estimator);

/* Zero chooses the default; a value beyond its bound counts as the bound. */
void vhp_estimator_tune(VhpEstimator *estimator, uint32_t gain_us_per_s,
                        uint32_t horizon_seconds);

void vhp_estimator_learn(VhpEstimator *estimator, VhpOp op, uint64_t took_ns);

/*
 * Call it for each second that passes. An operation that looks too costly is
 * not run, and so never measured again: high costs must fade by themselves.
 */
void vhp_estimator_forget(VhpEstimator *estimator);

/* Weighs the operations in the mask @ops, which gain and lose some worth. */
VhpEstimate vhp_estimate(const VhpEstimator *estimator, unsigned ops,
                         uint8_t worth_gained, uint8_t worth_lost);

/* The same for operations that a rule demands, such as keeping a budget. */
VhpEstimate vhp_estimate_required(const VhpEstimator *estimator, unsigned ops,
                                  uint8_t worth_lost);

/* The least worth for which @op alone pays; it may exceed VHP_WORTH_MAX. */
uint64_t vhp_least_paying_worth(const VhpEstimator *estimator, VhpOp op);

bool vhp_estimate_pays(VhpEstimate estimate);

#endif
