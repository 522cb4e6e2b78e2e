/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Compaction's ranking, quota and back-off */
#include <glib.h>

#include "frames/census.h"
#include "frames/credit.h"
#include "jobs/victim.h"

#define SECOND_NS 1000000000LL

static guint32 score(guint32 used, guint8 history, guint64 age)
{
    struct vh_contents contents = { .used = used, .mapped = used };

    return vh_victim_score(&contents, history, age);
}

static void test_score_is_megas_ratio(void)
{
    /* (0.75 / 0.5) / (0.5 / 1), and then twice the age */
    g_assert_cmpfloat_with_epsilon((double)score(128, 0, 9) / score(256, 0, 9),
                                   3, 0.05);
    g_assert_cmpfloat_with_epsilon((double)score(128, 0, 19) / score(128, 0, 9),
                                   2, 0.01);
    /* 51/255 of half of the frame is a tenth of it. */
    g_assert_cmpfloat_with_epsilon((double)score(256, 51, 9) / score(256, 0, 9),
                                   0.9, 0.01);
}

static void test_score_is_monotonic(void)
{
    for (int trial = 0; trial < 100000; trial++) {
        guint32 used = g_test_rand_int_range(0, VH_VICTIM_PAGES);
        guint8 history = g_test_rand_int_range(0, 0x3f);
        guint64 age = g_test_rand_int_range(0, 2 * VH_VICTIM_MAX_AGE);
        guint32 base = score(used, history, age);

        g_assert_cmpuint(score(used + 1, history, age), >, 0);
        g_assert_cmpuint(score(used + 1, history, age), <, base);
        g_assert_cmpuint(score(used, history + 1, age), <=, base);
        g_assert_cmpuint(score(used, history, age + 1), >=, base);
    }
    g_assert_cmpuint(score(0, 0, G_MAXUINT64), >, score(1, 0, G_MAXUINT64));
    g_assert_cmpuint(score(G_MAXUINT32, 0, 5), ==, score(512, 0, 5));
}

static void test_hot_frames_are_left_alone(void)
{
    struct vh_contents cache = { .used = 512, .clean = 512, .active = 64 };

    g_assert_cmpuint(score(1, 0x80, 600), ==, 0);
    g_assert_cmpuint(score(1, 0x40, 600), ==, 0);
    g_assert_cmpuint(vh_victim_score(&cache, 0, 600), >, 0);
    cache.active++;
    g_assert_cmpuint(vh_victim_score(&cache, 0, 600), ==, 0);
}

static void test_host_huge_frames_come_first(void)
{
    g_assert_cmpuint(vh_victim_rank(1, TRUE), >,
                     vh_victim_rank(G_MAXUINT32, FALSE));
    g_assert_cmpuint(vh_victim_rank(0, TRUE), ==, 0);
}

static int descending(const void *a, const void *b)
{
    return *(const int *)b - *(const int *)a;
}

static void test_shortlist_keeps_the_best(void)
{
    for (int trial = 0; trial < 2000; trial++) {
        unsigned offers = g_test_rand_int_range(0, 40), eligible = 0;
        struct vh_shortlist list = { 0 };
        int ranks[40], sorted[40];

        for (unsigned i = 0; i < offers; i++) {
            sorted[i] = ranks[i] = g_test_rand_int_range(0, 20);
            eligible += ranks[i] != 0;
            vh_shortlist_offer(&list, &ranks[i], ranks[i]);
        }
        qsort(sorted, offers, sizeof(*sorted), descending);
        g_assert_cmpuint(list.count, ==, MIN(eligible, VH_BATCH_FRAMES));
        for (unsigned i = 0; i < list.count; i++) {
            g_assert_cmpint(*(int *)list.frames[i], ==, sorted[i]);
        }
    }
}

/*
 * A worker that always has work gets its share, and at most its savings more.
 */
static void test_quota_holds(void)
{
    const guint64 window = 10 * SECOND_NS, start = 3600 * SECOND_NS;

    for (unsigned percent = 0; percent <= 100; percent += 5) {
        struct vh_credit credit = { 0 };
        gint64 now = 0, spent = 0;

        vh_top_up(&credit, start, percent, window);
        while (now < 1000 * SECOND_NS) {
            gint64 step = g_test_rand_int_range(1000, SECOND_NS / 10);
            gint64 cost = credit.left_ns > 0 ? step : 0;

            credit.left_ns -= cost;
            spent += cost;
            now += step;
            vh_top_up(&credit, start + now, percent, window);
        }
        /* The last batch may overdraw it. */
        g_assert_cmpint(spent, <=,
                        1011 * SECOND_NS / 100 * percent + SECOND_NS / 10);
        g_assert_cmpint(spent, >=, 999 * SECOND_NS / 100 * percent);

        credit.left_ns = SECOND_NS;
        vh_top_up(&credit, start + now, 0, window);
        g_assert_cmpint(credit.left_ns, ==, 0);
    }
}

static void test_back_off_doubles_and_resets(void)
{
    const unsigned seconds[] = { 1, 2, 4, 8, 16, 16 };
    guint8 failures = 0;

    for (size_t i = 0; i < G_N_ELEMENTS(seconds); i++) {
        g_assert_cmpuint(vh_back_off(&failures, FALSE), ==, seconds[i]);
    }
    g_assert_cmpuint(vh_back_off(&failures, TRUE), ==, 0);
    g_assert_cmpuint(vh_back_off(&failures, FALSE), ==, 1);
}

static void test_fmfi(void)
{
    g_assert_cmpuint(vh_fmfi_percent(0, 0), ==, 100);
    g_assert_cmpuint(vh_fmfi_percent(2048, 512), ==, 75);
    g_assert_cmpuint(vh_fmfi_percent(512, 512), ==, 0);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/victim/ratio", test_score_is_megas_ratio);
    g_test_add_func("/victim/monotonic", test_score_is_monotonic);
    g_test_add_func("/victim/hot", test_hot_frames_are_left_alone);
    g_test_add_func("/victim/host-huge", test_host_huge_frames_come_first);
    g_test_add_func("/victim/shortlist", test_shortlist_keeps_the_best);
    g_test_add_func("/victim/quota", test_quota_holds);
    g_test_add_func("/victim/back-off", test_back_off_doubles_and_resets);
    g_test_add_func("/victim/fmfi", test_fmfi);
    return g_test_run();
}
