/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Which pages are gathered, and how often */
#include <glib.h>
#include <stdbool.h>

#include "sort/rules.h"

#define ALWAYS 0xfe

static void test_a_passing_use_is_not_hot(void)
{
    g_assert_true(vh_page_is_hot(ALWAYS));
    /* Any three samples in a row, and so any hot set that stays no longer */
    for (unsigned history = 0x7; history <= 0xff; history <<= 1) {
        g_assert_false(vh_page_is_hot(history));
    }
    g_assert_false(vh_page_is_hot(0x81));
}

static void test_only_mixed_frames_are_sorted(void)
{
    for (int round = 0; round < 200; round++) {
        unsigned hot = g_test_rand_int_range(0, VH_VICTIM_PAGES + 1);
        __u8 history[VH_VICTIM_PAGES] = { 0 };

        memset(history, ALWAYS, hot);
        g_assert_cmpint(vh_judge_frame(history, false, false), ==,
                        hot <= VH_MOST_HOT_PAGES ? VH_SORT : VH_LEAVE);
        g_assert_cmpint(vh_judge_frame(history, true, false), ==,
                        hot ? VH_RESCUE : VH_LEAVE);

        /* The rest is used at random, so the frame would stay in use. */
        for (unsigned i = hot; i < VH_VICTIM_PAGES; i++) {
            history[i] = 2 << g_test_rand_int_range(0, VH_JUDGED_SAMPLES);
        }
        g_assert_cmpint(vh_judge_frame(history, false, false), ==, VH_LEAVE);
        g_assert_cmpint(vh_judge_frame(history, false, true), ==,
                        hot && hot <= VH_MOST_HOT_PAGES ? VH_RESCUE : VH_LEAVE);
    }
}

static unsigned passes_in_an_hour(bool hot_set_moves)
{
    unsigned long moved = 10000, moved_before = 0;
    unsigned passes = 0, pause = 0;

    for (unsigned now = 0; now < 3600; now += pause) {
        passes++;
        pause = vh_next_pause(pause, moved, moved_before);
        moved_before = moved;
        moved = hot_set_moves ? moved : 0;
    }
    return passes;
}

static void test_a_moving_hot_set_is_not_chased(void)
{
    g_assert_cmpuint(passes_in_an_hour(true), <=, 4);
    g_assert_cmpuint(passes_in_an_hour(false), >=, 3600 / VH_USUAL_PAUSE_S);
    g_assert_cmpuint(vh_next_pause(VH_LONGEST_PAUSE_S, 0, 10000), ==,
                     VH_USUAL_PAUSE_S);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/sort/hot", test_a_passing_use_is_not_hot);
    g_test_add_func("/sort/mixed", test_only_mixed_frames_are_sorted);
    g_test_add_func("/sort/chase", test_a_moving_hot_set_is_not_chased);
    return g_test_run();
}
