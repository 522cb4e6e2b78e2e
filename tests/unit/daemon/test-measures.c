/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The access history, FMFI, and the decision to compact */
#include <glib.h>

#include "lib/fragmentation.h"
#include "lib/history.h"

static uint8_t after(VhpHistory *history, int samples, bool accessed,
                     unsigned alpha)
{
    while (samples--) {
        vhp_history_record(history, accessed, alpha);
    }
    return vhp_history_heat(history);
}

static void test_hot_turns_hot(void)
{
    for (unsigned alpha = 1; alpha <= 100; alpha++) {
        VhpHistory history = { 0 };

        g_assert_cmpuint(after(&history, 7, false, alpha), ==, 0);
        g_assert_cmpuint(after(&history, 1, false, alpha), ==, 1);
        g_assert_cmpuint(after(&history, 1, true, alpha), >=, VHP_HEAT_USED);
        g_assert_cmpuint(after(&history, 2000, true, alpha), ==, 255);
        g_assert_cmpuint(after(&history, 7, false, alpha), >=, VHP_HEAT_USED);
        g_assert_cmpuint(after(&history, 1, false, alpha), ==, 1);
    }
}

static void test_more_use_is_never_colder(void)
{
    g_autoptr(GRand) rand = g_rand_new_with_seed(3);
    VhpHistory less = { 0 }, more = { 0 };

    for (int i = 0; i < 10000; i++) {
        bool used = !g_rand_int_range(rand, 0, 4);
        uint8_t cool = after(&less, 1, used, VHP_DEFAULT_ALPHA_PERCENT);
        uint8_t warm = after(&more, 1, used || g_rand_boolean(rand),
                             VHP_DEFAULT_ALPHA_PERCENT);

        g_assert_cmpuint(warm, >=, cool);
    }
}

static void test_compaction(void)
{
    const VhpCompactionRules rules = { 80, 50, 5 };
    VhpFreeMemory memory = { .frame_order = 9 };
    VhpCompaction pace = { 0 };

    vhp_free_memory_add(&memory, 10, 5);
    g_assert_cmpuint(vhp_fmfi_permille(&memory), ==, 0);
    vhp_free_memory_add(&memory, 0, 30 * 512);
    g_assert_cmpuint(vhp_fmfi_permille(&memory), ==, 750);
    g_assert_cmpuint(vhp_compaction_batch(&pace, &rules, &memory, 999, 0), ==,
                     0);

    /* It takes at most half of what is free, and at most a batch. */
    vhp_free_memory_add(&memory, 8, 40);
    g_assert_cmpuint(vhp_compaction_batch(&pace, &rules, &memory, 999, 0), ==,
                     30);
    vhp_free_memory_add(&memory, 8, 4000);
    g_assert_cmpuint(vhp_compaction_batch(&pace, &rules, &memory, 999, 0), ==,
                     50);
    g_assert_cmpuint(vhp_compaction_batch(&pace, &rules, &memory, 10, 0), ==,
                     0);

    vhp_compaction_done(&pace, &rules, false, 0);
    g_assert_cmpuint(vhp_compaction_batch(&pace, &rules, &memory, 99, 9999), ==,
                     0);
    vhp_compaction_done(&pace, &rules, true, 0);
    g_assert_cmpuint(vhp_compaction_batch(&pace, &rules, &memory, 99, 5000), ==,
                     50);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/history/hot-turns-hot", test_hot_turns_hot);
    g_test_add_func("/history/monotonic", test_more_use_is_never_colder);
    g_test_add_func("/fragmentation/compaction", test_compaction);
    return g_test_run();
}
