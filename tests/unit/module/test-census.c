/* SPDX-License-Identifier: GPL-2.0-or-later */
/* When the driver takes host huge pages for scarce */
#include <glib.h>

#include "frames/census.h"

static void test_whole_frames_decide(void)
{
    /* KSM has split what holds the guest's cold base pages. */
    struct vh_census census = { .frames = 512, .free = 256, .host_base = 200 };

    g_assert_false(vh_is_scarce(&census, 10, FALSE));
    g_assert_false(vh_is_scarce(&census, 10, TRUE));
    census.on_base_pages = 8;
    g_assert_true(vh_is_scarce(&census, 10, FALSE));
}

static void test_hysteresis(void)
{
    struct vh_census census = {
        .frames = 512, .free = 256, .host_base = 4, .on_base_pages = 4
    };

    g_assert_false(vh_is_scarce(&census, 10, FALSE));
    g_assert_true(vh_is_scarce(&census, 10, TRUE));
}

static void test_compaction_does_not_end_scarcity(void)
{
    /* Of 350 frames' worth of free memory, it makes only host-huge frames. */
    struct vh_census census = { .frames = 512, .host_base = 300 };

    g_assert_true(vh_is_scarce(&census, 100, FALSE));
    for (; census.free < 128; census.free++) {
        g_assert_true(
            vh_is_scarce(&census, 100 - census.free * 100 / 350, TRUE));
    }
}

static void test_a_healthy_host_is_never_scarce(void)
{
    for (int trial = 0; trial < 100000; trial++) {
        struct vh_census census = { .frames = g_test_rand_int_range(1, 4096) };

        census.free = g_test_rand_int_range(0, (gint32)census.frames);
        g_assert_false(vh_is_scarce(&census, g_test_rand_int_range(0, 101),
                                    g_test_rand_bit()));
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/census/whole-frames-decide", test_whole_frames_decide);
    g_test_add_func("/census/hysteresis", test_hysteresis);
    g_test_add_func("/census/compaction-does-not-end-scarcity",
                    test_compaction_does_not_end_scarcity);
    g_test_add_func("/census/a-healthy-host-is-never-scarce",
                    test_a_healthy_host_is_never_scarce);
    return g_test_run();
}
