/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Which of the worker's rounds it must rest for */
#include <glib.h>

#include "frames/cost.h"

#define QUICK 1000
#define SLOW 1000000

static void test_one_slow_run_is_forgiven(void)
{
    __u64 peak = QUICK;

    for (int i = 0; i < 1000; i++) {
        g_assert_cmpuint(vh_typical_cost(&peak, i % 100 ? QUICK : SLOW), <=,
                         QUICK);
    }
}

static void test_quick_runs_do_not_hide_a_flood(void)
{
    __u64 peak = SLOW;

    for (int i = 0; i < 1000; i++) {
        for (int quick = g_test_rand_int_range(0, 5); quick; quick--) {
            vh_typical_cost(&peak, QUICK);
        }
        g_assert_cmpuint(vh_typical_cost(&peak, SLOW), >, SLOW / 2);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/cost/outlier", test_one_slow_run_is_forgiven);
    g_test_add_func("/cost/flood", test_quick_runs_do_not_hide_a_flood);
    return g_test_run();
}
