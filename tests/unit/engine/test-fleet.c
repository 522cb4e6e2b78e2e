/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Small cases of the simulator: engines and the daemon's policy together. */
#include "cases.h"

static SimWorld *new_world(uint32_t seed, uint64_t node_gib)
{
    SimWorld *world = sim_world_new(&sim_nominal_costs, seed, node_gib);

    world->ksm_frames_per_second = 100;
    world->host.loss = 0.005;
    return world;
}

static void test_a_small_heap_comes_back_in_one_burst(void)
{
    g_autoptr(SimWorld) world = new_world(1, 16);
    SimRecovery result = sim_recover(world, 8, 4096, false);

    /* The copies alone take a quarter of that, at a whole CPU. */
    g_assert_cmpfloat(result.repaired_s, <, 1.25 * result.copying_s / 4 + 1.5);
    g_assert_cmpfloat(result.frames_per_call, >, 4);
}

static void test_a_large_heap_keeps_to_its_share(void)
{
    g_autoptr(SimWorld) world = new_world(1, 64);
    SimRecovery result = sim_recover(world, 32, 32768, false);

    g_assert_cmpfloat(result.repaired_s, <, 1.25 * result.copying_s);
    g_assert_cmpfloat(result.repaired_s, >, result.copying_s - 21);
}

static void test_base_pages_do_not_delay_the_notice(void)
{
    g_autoptr(SimWorld) world = new_world(1, 256);

    g_assert_cmpfloat(sim_recover(world, 128, 256, true).noticed_s, <, 2);
}

static void test_ksm_gets_the_cold_frames_alone(void)
{
    g_autoptr(SimWorld) world = new_world(1, 32);
    SimSteering result = sim_steer(world, 16);

    g_assert_cmpuint(result.hot_shown, ==, 0);
    g_assert_cmpfloat(result.cold_shown, ==, 1);
    g_assert_cmpuint(result.unmerged_by_a_backup, ==, 0);
}

static void test_few_mappings_cost_savings_and_no_hot_frame(void)
{
    g_autoptr(SimWorld) world = new_world(1, 32);
    SimSteering result;

    world->max_mappings = 4000;
    result = sim_steer(world, 16);
    g_assert_cmpuint(result.hot_shown, ==, 0);
    g_assert_cmpfloat_with_epsilon(result.cold_shown, 0.5, 0.2);
    g_assert_cmpuint(result.mappings, <=, 2500);
}

static void test_many_vms_leave_a_full_node_its_reserve(void)
{
    g_autoptr(SimWorld) world = new_world(1, 8);
    SimPressure result = sim_press(world, 16, 1);

    g_assert_cmpuint(result.unmerged, >, 7 * SIM_FRAMES_PER_GIB);
    g_assert_cmpfloat(result.least_free, >, 0.01);
}

static void test_a_short_node_is_shared(void)
{
    static const unsigned gibs[] = { 16, 4, 4, 2, 2, 1, 1, 1 };

    for (uint32_t seed = 1; seed <= 3; seed++) {
        g_autoptr(SimWorld) world = new_world(seed, 40);
        SimSharing result;

        world->cpu_permille = vhp_default_cpu_permille(32);
        result = sim_share(world, gibs, G_N_ELEMENTS(gibs), 20 * seed);
        g_assert_cmpfloat(result.first_error, >, 0.1);
        g_assert_cmpfloat(result.error, <, 0.05);
        g_assert_cmpfloat(result.moving, <, 0.01);
        g_assert_cmpuint(result.others_touched, ==, 0);
        g_assert_cmpfloat(result.newcomer_huge, ==, 1);
    }
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/fleet/small-heap",
                    test_a_small_heap_comes_back_in_one_burst);
    g_test_add_func("/fleet/large-heap", test_a_large_heap_keeps_to_its_share);
    g_test_add_func("/fleet/base-pages",
                    test_base_pages_do_not_delay_the_notice);
    g_test_add_func("/fleet/ksm", test_ksm_gets_the_cold_frames_alone);
    g_test_add_func("/fleet/few-mappings",
                    test_few_mappings_cost_savings_and_no_hot_frame);
    g_test_add_func("/fleet/full-node",
                    test_many_vms_leave_a_full_node_its_reserve);
    g_test_add_func("/fleet/short-node", test_a_short_node_is_shared);
    return g_test_run();
}
