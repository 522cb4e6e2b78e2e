/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The booking time-out follows GEMINI's Algorithm 1. */
#include <glib.h>

#include "options/tuner.h"

#define INITIAL_MS 30000

/* Ends a period, and returns the time-out for the next. */
static guint64 step(struct vh_tuner *tuner, guint64 misses, guint32 fmfi)
{
    vh_tuner_end_period(tuner, (struct vh_period){ misses, fmfi });
    return vh_tuner_timeout_ms(tuner);
}

static void test_no_gain_changes_nothing(void)
{
    struct vh_tuner tuner;

    vh_tuner_init(&tuner, INITIAL_MS);
    for (int cycle = 0; cycle < 3; cycle++) {
        g_assert_cmpuint(step(&tuner, 100, 10), ==, 33000);
        g_assert_cmpuint(step(&tuner, 100, 10), ==, 30000);
        g_assert_cmpuint(step(&tuner, 100, 10), ==, 27000);
        g_assert_cmpuint(step(&tuner, 101, 5), ==, 30000);
    }
}

static void test_a_gain_is_kept(void)
{
    struct vh_tuner tuner;

    vh_tuner_init(&tuner, INITIAL_MS);
    step(&tuner, 100, 10);
    g_assert_cmpuint(step(&tuner, 99, 10), ==, 33000);
    g_assert_cmpuint(step(&tuner, 99, 10), ==, 36300);
    g_assert_cmpuint(step(&tuner, 99, 10), ==, 33000);

    /* The shorter trial is compared with a period of its own. */
    g_assert_cmpuint(step(&tuner, 200, 10), ==, 29700);
    g_assert_cmpuint(step(&tuner, 150, 10), ==, 29700);
    g_assert_cmpuint(step(&tuner, 150, 10), ==, 32670);
}

static void test_fragmentation_vetoes_a_gain(void)
{
    struct vh_tuner tuner;

    vh_tuner_init(&tuner, INITIAL_MS);
    step(&tuner, 100, 10);
    g_assert_cmpuint(step(&tuner, 1, 11), ==, INITIAL_MS);
}

static void test_an_interrupted_trial_is_dropped(void)
{
    struct vh_tuner tuner;

    vh_tuner_init(&tuner, INITIAL_MS);
    step(&tuner, 100, 10);
    vh_tuner_interrupt(&tuner);
    g_assert_cmpuint(vh_tuner_timeout_ms(&tuner), ==, INITIAL_MS);
    step(&tuner, 1, 10);
    g_assert_cmpuint(tuner.desired_ms, ==, INITIAL_MS);
}

static void test_it_finds_the_best_or_a_bound(void)
{
    for (int trial = 0; trial < 200; trial++) {
        gint64 best = g_test_rand_int_range(1000, 200000);
        gint64 reachable = CLAMP(best, INITIAL_MS / 4, INITIAL_MS * 4);
        struct vh_tuner tuner;
        gint64 ms = INITIAL_MS;

        vh_tuner_init(&tuner, INITIAL_MS);
        for (int period = 0; period < 100; period++) {
            ms = step(&tuner, ABS(ms - best), 0);
            g_assert_cmpint(ms, >=, INITIAL_MS / 4);
            g_assert_cmpint(ms, <=, INITIAL_MS * 4);
        }
        g_assert_cmpint(ABS((gint64)tuner.desired_ms - reachable), <=,
                        reachable / 10);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/tuner/no-gain", test_no_gain_changes_nothing);
    g_test_add_func("/tuner/gain", test_a_gain_is_kept);
    g_test_add_func("/tuner/veto", test_fragmentation_vetoes_a_gain);
    g_test_add_func("/tuner/interrupt", test_an_interrupted_trial_is_dropped);
    g_test_add_func("/tuner/converges", test_it_finds_the_best_or_a_bound);
    return g_test_run();
}
