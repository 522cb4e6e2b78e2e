/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Frames and contexts for the tests of the device's policy */
#ifndef TESTS_DEVICE_FRAMES_H
#define TESTS_DEVICE_FRAMES_H

#include <glib.h>

#include "engine/policy/judge.h"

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

static inline VhpFrame resident_frame(const VhpContext *context, uint8_t host,
                                      uint8_t guest, uint8_t heat)
{
    VhpFrame frame = {
        .mapped_pages = PAGES, .host = host, .guest = guest, .guest_heat = heat
    };

    vhp_frame_assess(&frame, context);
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
