/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Frames and contexts for the tests of the device's policy */
#ifndef TESTS_DEVICE_FRAMES_H
#define TESTS_DEVICE_FRAMES_H

#include <glib.h>

#include "engine/policy/classify.h"

#define PAGES 512
#define SEED 20260101

static inline VhpContext plain_context(void)
{
    VhpContext context = {
        .mapped = vhp_threshold_mapped(0, 0),
        .used = vhp_threshold_used(0, 0),
        .cold_seconds = 20,
        .pages_per_frame = PAGES,
        .now_s = 1000,
        .heat_source = VHP_HEAT_SOURCE_GUEST,
        .max_ptes_none = PAGES - 1,
    };

    vhp_estimator_init(&context.estimator);
    return context;
}

static inline VhpVerdict classify(VhpFrame *frame, const VhpContext *context)
{
    vhp_frame_classify(frame, 0, context);
    return frame->finding.verdict;
}

static inline bool is_active(const VhpFrame *frame)
{
    return vhp_found(frame->finding, VHP_FOUND_WANTED | VHP_FOUND_IN_USE);
}

static inline VhpFrame resident_frame(const VhpContext *context, uint8_t host,
                                      uint8_t guest, uint8_t heat)
{
    VhpFrame frame = {
        .mapped_pages = PAGES, .host = host, .guest = guest, .heat = heat
    };

    classify(&frame, context);
    return frame;
}

static inline VhpFrame random_frame(GRand *rand, const VhpContext *context)
{
    return resident_frame(
        context, g_rand_boolean(rand) ? VHP_HOST_HUGE : VHP_HOST_BASE,
        g_rand_int_range(rand, VHP_GUEST_BASE, VHP_GUEST_HUGE + 1),
        g_rand_boolean(rand) ? VHP_HEAT_COLD : g_rand_int_range(rand, 0, 256));
}

#endif
