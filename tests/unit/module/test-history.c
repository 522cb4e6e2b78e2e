/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A frame's history, and how often it is sampled */
#include <glib.h>
#include <stdbool.h>

#include "frames/history.h"

static void test_steady_use_is_hot_at_any_gap(void)
{
    for (unsigned periods = 1; periods <= VHP_HEAT_SAMPLES; periods++) {
        g_assert_cmphex(vh_history_add(0xff, true, periods), ==, 0xff);
        g_assert_cmphex(vh_history_add(0xff, false, periods), ==,
                        0xff >> periods);
    }
}

static void test_one_use_counts_once(void)
{
    for (unsigned periods = 1; periods <= VHP_HEAT_SAMPLES; periods++) {
        g_assert_cmphex(vh_history_add(0, true, periods), ==, VH_JUST_USED);
    }
}

static void test_the_first_samples_make_a_frame_warm(void)
{
    __u8 history = 0;

    for (unsigned i = 0; i < VH_FIRST_SAMPLES; i++) {
        g_assert_cmpuint(vhp_heat_of_history(history), <, VHP_HEAT_WARM);
        g_assert_cmpuint(vh_sample_gap(i, i), ==, VH_FIRST_GAP);
        history = vh_history_add(history, true, 1);
    }
    g_assert_cmpuint(vhp_heat_of_history(history), >=, VHP_HEAT_WARM);
}

static void test_the_gap_grows_while_heat_is_stable(void)
{
    g_assert_cmpuint(vh_sample_gap(100, 7), ==, VH_USUAL_GAP);
    g_assert_cmpuint(vh_sample_gap(100, 8), >, VH_USUAL_GAP);
    g_assert_cmpuint(vh_sample_gap(100, 100), ==, VH_LONGEST_GAP);
    g_assert_true(vh_sample_is_stable(2, 0));
    g_assert_false(vh_sample_is_stable(32, 128));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/history/steady", test_steady_use_is_hot_at_any_gap);
    g_test_add_func("/history/once", test_one_use_counts_once);
    g_test_add_func("/history/first", test_the_first_samples_make_a_frame_warm);
    g_test_add_func("/history/gap", test_the_gap_grows_while_heat_is_stable);
    return g_test_run();
}
