/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Runs of frames, next-fit, and the offsets of VMAs and their parts */
#include <glib.h>

#include "options/fit.h"

#define FRAMES 256

/* H is a host-huge frame, b another booked one. The first is number 1. */
static struct vh_fit *fit_of(const char *frames)
{
    struct vh_fit *fit = g_new0(struct vh_fit, 1);

    for (size_t i = 0; frames[i]; i++) {
        if (frames[i] != '.') {
            fit->nr_runs = vh_runs_add(fit->runs, fit->nr_runs, i + 1, 0,
                                       frames[i] == 'H');
        }
    }
    return fit;
}

static guint64 target(struct vh_fit *fit, guint64 space, guint64 range,
                      guint64 ranges)
{
    return vh_fit_target(fit, &(struct vh_wish){ space, range, 0, ranges, 0 });
}

static void test_next_fit(void)
{
    g_autofree struct vh_fit *fit = fit_of("HH.HHH.HH.HHHHH");

    g_assert_cmpuint(target(fit, 1, 2, 3), ==, 6);
    g_assert_cmpuint(target(fit, 1, 0, 3), ==, 4);
    /* It goes on from there, and comes round to the start only at the end. */
    g_assert_cmpuint(target(fit, 2, 0, 2), ==, 8);
    g_assert_cmpuint(target(fit, 3, 0, 4), ==, 11);
    g_assert_cmpuint(target(fit, 4, 0, 2), ==, 1);
}

static void test_host_huge_first(void)
{
    g_autofree struct vh_fit *fit = fit_of("bbbbH");

    g_assert_cmpuint(target(fit, 1, 0, 4), ==, 5);
    g_assert_cmpuint(target(fit, 1, 1, 4), ==, 1);
    g_assert_cmpuint(vh_fit_target(fit, &(struct vh_wish){ 2, 0, 0, 1, 1 }), ==,
                     0);
}

static void test_the_longest_run_serves_a_part(void)
{
    g_autofree struct vh_fit *fit = fit_of("H.HHH.HH");

    g_assert_cmpuint(target(fit, 1, 5, 6), ==, 5);
    g_assert_cmpuint(target(fit, 1, 3, 6), ==, 3);
    g_assert_cmpuint(target(fit, 1, 0, 6), ==, 7);
    g_assert_cmpuint(target(fit, 1, 2, 6), ==, 1);
    g_assert_cmpuint(target(fit, 2, 0, 6), ==, 0);
}

static void test_a_taken_target_starts_a_part(void)
{
    g_autofree struct vh_fit *fit = fit_of("HHHH.HH");

    g_assert_cmpuint(target(fit, 1, 2, 4), ==, 3);
    vh_fit_refuse(fit, &(struct vh_wish){ 1, 2, 0, 4, 0 });
    g_assert_cmpuint(target(fit, 1, 2, 4), ==, 6);
    g_assert_cmpuint(target(fit, 1, 3, 4), ==, 7);
    g_assert_cmpuint(target(fit, 1, 1, 4), ==, 2);
}

static void test_a_full_list_drops_the_rest(void)
{
    g_autofree struct vh_fit *fit = fit_of("");

    for (guint64 frame = 1; frame < 4 * VH_MAX_RUNS; frame += 2) {
        fit->nr_runs = vh_runs_add(fit->runs, fit->nr_runs, frame, 0, 1);
    }
    g_assert_cmpuint(fit->nr_runs, ==, VH_MAX_RUNS);
}

/* In any order, each range gets a booked frame of its own while they last. */
static void test_no_frame_is_given_twice(void)
{
    for (int trial = 0; trial < 2000; trial++) {
        char frames[FRAMES + 1] = "";
        guint64 ranges = g_test_rand_int_range(1, 40), given[3][40] = { 0 };
        g_autofree struct vh_fit *fit = NULL;

        for (size_t i = 0; i < FRAMES; i++) {
            frames[i] = "HHHb."[g_test_rand_int_range(0, 5)];
        }
        fit = fit_of(frames);
        for (int touch = 0; touch < 200; touch++) {
            int space = g_test_rand_int_range(0, 3);
            int range = g_test_rand_int_range(0, (int)ranges);
            guint64 frame = target(fit, space + 1, range, ranges);

            g_assert_cmpuint(frame, >, 0);
            if (!given[space][range]) {
                g_assert_true(frames[frame - 1] != '.');
                frames[frame - 1] = '.';
                given[space][range] = frame;
            }
            g_assert_cmpuint(frame, ==, given[space][range]);
        }
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/fit/next-fit", test_next_fit);
    g_test_add_func("/fit/host-huge", test_host_huge_first);
    g_test_add_func("/fit/part", test_the_longest_run_serves_a_part);
    g_test_add_func("/fit/taken", test_a_taken_target_starts_a_part);
    g_test_add_func("/fit/full", test_a_full_list_drops_the_rest);
    g_test_add_func("/fit/once", test_no_frame_is_given_twice);
    return g_test_run();
}
