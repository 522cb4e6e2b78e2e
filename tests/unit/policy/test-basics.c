/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The estimator, thresholds, pacing, merge ranges and the VM's state */
#include "frames.h"
#include "engine/policy/merge-ranges.h"
#include "lib/pace.h"
#include "engine/policy/state.h"

#define PROMOTE VHP_OP_BIT(VHP_OP_PROMOTE)

static void test_estimator_learns_and_forgets(void)
{
    VhpEstimator estimator;

    vhp_estimator_init(&estimator);
    g_assert_cmpuint(vhp_estimate(&estimator, PROMOTE, 255, 0).benefit_ns, ==,
                     240000000);
    g_assert_true(vhp_estimate_pays(vhp_estimate(&estimator, PROMOTE, 16, 0)));

    for (int i = 0; i < 50; i++) {
        vhp_estimator_learn(&estimator, VHP_OP_PROMOTE, 50000000);
    }
    g_assert_false(vhp_estimate_pays(vhp_estimate(&estimator, PROMOTE, 16, 0)));
    g_assert_true(vhp_estimate_pays(vhp_estimate(&estimator, PROMOTE, 255, 0)));

    for (int second = 0; second < 60; second++) {
        vhp_estimator_forget(&estimator);
    }
    g_assert_true(vhp_estimate_pays(vhp_estimate(&estimator, PROMOTE, 16, 0)));
}

static void test_estimator_is_monotonic(void)
{
    g_autoptr(GRand) rand = g_rand_new_with_seed(SEED);

    for (int round = 0; round < 2000; round++) {
        uint8_t worth = g_rand_int_range(rand, 0, VHP_WORTH_MAX);
        VhpEstimator estimator;

        vhp_estimator_init(&estimator);
        vhp_estimator_tune(&estimator, g_rand_int(rand), g_rand_int(rand));
        vhp_estimator_learn(&estimator, VHP_OP_PROMOTE,
                            UINT64_MAX >> round % 64);
        g_assert_cmpuint(vhp_estimate(&estimator, 0, worth + 1, 0).benefit_ns,
                         >, vhp_estimate(&estimator, 0, worth, 0).benefit_ns);
        g_assert_false(
            vhp_estimate_pays(vhp_estimate(&estimator, PROMOTE, worth, worth)));
        g_assert_true(vhp_estimate_pays(
            vhp_estimate_required(&estimator, PROMOTE, VHP_WORTH_MAX)));
    }
}

static void test_threshold_hysteresis(void)
{
    for (int on = 0; on < 256; on += 5) {
        for (int off = 0; off < 256; off += 5) {
            VhpThreshold threshold = vhp_threshold_mapped(on, off);

            g_assert_cmpint(threshold.off_percent, >, 0);
            g_assert_cmpint(threshold.on_percent, <=, 100);
            for (uint32_t part = 0; part <= 100; part++) {
                bool rises = vhp_threshold_passes(threshold, false, part, 100);
                bool stays = vhp_threshold_passes(threshold, true, part, 100);

                g_assert_cmpint(rises, ==, part >= threshold.on_percent);
                g_assert_cmpint(stays, ==, part >= threshold.off_percent);
                g_assert_true(stays || !rises);
            }
        }
    }
}

static void test_bucket_keeps_its_rate(void)
{
    g_autoptr(GRand) rand = g_rand_new_with_seed(SEED);
    VhpBucket bucket = { 0 };
    int64_t now_ms = 0, taken = 0;

    while (now_ms < 100000) {
        while (vhp_bucket_take(&bucket, 250, now_ms)) {
            taken++;
        }
        g_assert_cmpint(taken, ==, 250 + now_ms / 4);
        now_ms += g_rand_int_range(rand, 0, 900);
    }

    /* A long rest saves up one second's worth and no more. */
    for (taken = 0; vhp_bucket_take(&bucket, 250, 9000000);) {
        taken++;
    }
    g_assert_cmpint(taken, ==, 250);
    g_assert_true(vhp_bucket_take(&bucket, 0, 9000000));
}

static void test_rest_follows_the_cost_but_not_a_stall(void)
{
    const int64_t ms = 1000000;
    VhpRest rest = { 0 };

    g_assert_cmpint(vhp_rest_ms(&rest, 10 * ms, 20), ==, 200);
    g_assert_cmpint(vhp_rest_ms(&rest, 60000 * ms, 20), ==, 1000);

    /* Cheap runs in between do not hide the dear ones. */
    for (int turn = 0; turn < 3; turn++) {
        vhp_rest_ms(&rest, 0, 20);
        vhp_rest_ms(&rest, 1000 * ms, 20);
    }
    vhp_rest_ms(&rest, 0, 20);
    g_assert_cmpint(vhp_rest_ms(&rest, 1000 * ms, 20), ==, 20000);
}

static void test_backoff_doubles(void)
{
    VhpBackoff backoff = { 0 };

    for (int64_t delay = VHP_BACKOFF_MIN_MS, i = 0; i < 40; i++) {
        vhp_backoff_fail(&backoff, 7);
        g_assert_true(vhp_backoff_waiting(&backoff, 7 + delay - 1));
        g_assert_false(vhp_backoff_waiting(&backoff, 7 + delay));
        delay = MIN(2 * delay, VHP_BACKOFF_MAX_MS);
    }
    vhp_backoff_clear(&backoff);
    g_assert_false(vhp_backoff_failing(&backoff));
}

static size_t count_runs(const bool *marks, size_t count)
{
    size_t runs = 0;

    for (size_t i = 0; i < count; i++) {
        runs += marks[i] && (!i || !marks[i - 1]);
    }
    return runs;
}

static void test_merge_ranges_keep_the_longest(void)
{
    g_autoptr(GRand) rand = g_rand_new_with_seed(SEED);

    for (int round = 0; round < 3000; round++) {
        bool cold[200], chosen[200];
        size_t count = g_rand_int_range(rand, 1, 200), runs;
        size_t cap = g_rand_int_range(rand, 0, 30);
        size_t shortest_kept = SIZE_MAX, longest_dropped = 0;
        double share = g_rand_double(rand);

        for (size_t i = 0; i < count; i++) {
            cold[i] = chosen[i] = g_rand_double(rand) < share;
        }
        runs = vhp_merge_ranges_cap(chosen, count, cap);
        g_assert_cmpuint(runs, ==, MIN(cap, count_runs(cold, count)));
        g_assert_cmpuint(runs, ==, count_runs(chosen, count));

        for (size_t at = 0, end; at < count; at = end) {
            for (end = at; end < count && cold[end] == cold[at]; end++) {
                g_assert_cmpint(chosen[end], ==, cold[at] && chosen[at]);
            }
            if (chosen[at]) {
                shortest_kept = MIN(shortest_kept, end - at);
            } else if (cold[at]) {
                longest_dropped = MAX(longest_dropped, end - at);
            }
        }
        g_assert_cmpuint(shortest_kept, >=, longest_dropped);
    }
}

static void test_merge_choice_keeps_both_caps(void)
{
    g_autoptr(GRand) rand = g_rand_new_with_seed(SEED);
    VhpContext context = plain_context();

    for (int round = 0; round < 3000; round++) {
        VhpFrame frames[200];
        bool cold[200], shown[200];
        size_t count = g_rand_int_range(rand, 1, 200), kept = 0, hot = 0;
        size_t cap = g_rand_int_range(rand, 1, 30);
        unsigned percent = g_rand_int_range(rand, 1, 101);
        double share = g_rand_double(rand);

        for (size_t i = 0; i < count; i++) {
            cold[i] = shown[i] = g_rand_double(rand) < share;
            frames[i] = resident_frame(&context, VHP_HOST_HUGE, VHP_GUEST_HUGE,
                                       cold[i] ? VHP_HEAT_COLD : VHP_HEAT_MAX);
            hot += !cold[i];
        }
        vhp_merge_choose(shown, frames, count, cap, percent);
        for (size_t i = 0; i < count; i++) {
            kept += !shown[i];
        }
        g_assert_cmpuint(count_runs(shown, count), <=, cap);
        g_assert_cmpuint(kept, <=, count * percent / 100);
        if (hot <= count * percent / 100 && count_runs(cold, count) <= cap) {
            g_assert_cmpmem(shown, count, cold, count);
        }
    }
}

static void test_booked_frames_are_shown_last(void)
{
    VhpContext context = plain_context();
    VhpFrame frames[100];

    for (size_t hot_every = 2; hot_every <= 10; hot_every += 8) {
        bool shown[100] = { false };
        size_t booked_shown = 0;

        for (size_t i = 0; i < 100; i++) {
            frames[i] = resident_frame(&context, VHP_HOST_HUGE,
                                       i % hot_every ? VHP_GUEST_BOOKED :
                                                       VHP_GUEST_HUGE,
                                       VHP_HEAT_MAX);
        }
        vhp_merge_choose(shown, frames, 100, 30, 80);
        for (size_t i = 0; i < 100; i++) {
            booked_shown += shown[i] && i % hot_every;
        }
        /* A guest that calls 90% booked must not get round the cap. */
        g_assert_cmpuint(booked_shown, ==, hot_every == 2 ? 0 : 10);
    }
}

static void test_a_growing_vm_waits_but_not_for_ever(void)
{
    VhpGrowth growth = { 0 };
    int64_t now_ms = 1000;

    g_assert_false(vhp_growth_waits(&growth, 0, now_ms));
    g_assert_true(vhp_growth_waits(&growth, 9, now_ms));
    now_ms += VHP_GROWTH_QUIET_MS;
    /* Promotions leave it fewer base pages. */
    g_assert_false(vhp_growth_waits(&growth, 5, now_ms));
    for (int64_t ms = 0; ms < 3 * VHP_GROWTH_PATIENCE_MS; ms += 1000) {
        g_assert_cmpint(vhp_growth_waits(&growth, 6 + ms, now_ms + ms), ==,
                        ms < VHP_GROWTH_PATIENCE_MS);
    }
}

static void test_merge_ranges_delta(void)
{
    for (unsigned bits = 0; bits < 8; bits++) {
        bool marks[] = { bits & 1, bits & 2, bits & 4 };
        int before = count_runs(marks, 3);

        marks[1] = !marks[1];
        g_assert_cmpint(vhp_merge_ranges_delta(marks[0], marks[1], marks[2]),
                        ==, (int)count_runs(marks, 3) - before);
    }
}

static void test_state_follows_its_cause(void)
{
    const VhpSituation fine = { .promote = true,
                                .running = true,
                                .driver = true };
    VhpSituation s = fine;
    /* Each outranks those before it. */
    const struct {
        bool *flag;
        VhpState state;
        bool inhibits;
    } causes[] = {
        { &s.driver, VHP_STATE_SETTLED, false },
        { &s.capped, VHP_STATE_CAPPED, false },
        { &s.promoting, VHP_STATE_PROMOTING, false },
        { &s.starved, VHP_STATE_STARVED, false },
        { &s.kvm_maps_none, VHP_STATE_PAUSED, true },
        { &s.promote, VHP_STATE_DISABLED, true },
        { &s.pinned, VHP_STATE_PINNED, true },
        { &s.dirty_logging, VHP_STATE_PAUSED, true },
        { &s.all_static, VHP_STATE_STATIC, true },
    };

    g_assert_cmpint(vhp_state_of(&s).state, ==, VHP_STATE_SETTLED);
    for (size_t i = 0; i < G_N_ELEMENTS(causes); i++) {
        *causes[i].flag = !*causes[i].flag;
        g_assert_cmpint(vhp_state_of(&s).state, ==, causes[i].state);
        g_assert_nonnull(vhp_state_of(&s).reason);
        g_assert_cmpint(vhp_inhibited(&s), ==, causes[i].inhibits);
    }
}

static void test_settled_names_what_is_left(void)
{
    VhpSituation s = { .promote = true, .running = true, .driver = true };

    s.backing.backed = 6;
    s.backing.sparse = 1;
    g_assert_nonnull(strstr(vhp_state_of(&s).reason, "sparse"));
    s.backing.swapped = 2;
    g_assert_nonnull(strstr(vhp_state_of(&s).reason, "swap"));
    s.backing.left_to_ksm = 3;
    g_assert_nonnull(strstr(vhp_state_of(&s).reason, "KSM"));
    g_assert_cmpint(vhp_state_of(&s).state, ==, VHP_STATE_SETTLED);
    s.backing.backed--;
    g_assert_nonnull(strstr(vhp_state_of(&s).reason, "KSM"));
    g_assert_cmpint(vhp_state_of(&s).state, ==, VHP_STATE_LIMITED);
    s.backing.backing_off = 1;
    g_assert_cmpint(vhp_state_of(&s).state, ==, VHP_STATE_PROMOTING);
}

static void test_kvm_watch(void)
{
    VhpKvmWatch watch = { 0 };

    g_assert_false(vhp_kvm_maps_none(&watch, 0, 100, 50));
    g_assert_false(vhp_kvm_maps_none(&watch, 0, 100, 59));
    g_assert_true(vhp_kvm_maps_none(&watch, 0, 100, 60));
    g_assert_false(vhp_kvm_maps_none(&watch, 1, 100, 61));
    for (uint32_t now = 100; now < 200; now += 20) {
        g_assert_false(vhp_kvm_maps_none(&watch, VHP_LINK_NONE, 100, now));
        g_assert_false(vhp_kvm_maps_none(&watch, 0, 3, now));
    }
}

static void test_cpu_quota(void)
{
    const uint64_t second_ns = 1000000000;
    const VhpCpuShare fifth = { 200, 300000 };
    VhpCpuQuota quota = { 0 };
    uint64_t used_ns = 0;

    /* A job that takes all it may, each second for an hour */
    for (int64_t now_ms = 0; now_ms < 3600000; now_ms += 1000) {
        uint64_t took_ns =
            MIN(vhp_quota_left_ns(&quota, fifth, now_ms), second_ns);

        g_assert_true(now_ms > 60000 || took_ns == second_ns);
        vhp_quota_charge(&quota, fifth, took_ns, now_ms);
        used_ns += took_ns;
    }
    g_assert_cmpuint(used_ns / second_ns, ==, (3599 + 300) / 5);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/estimator/learns", test_estimator_learns_and_forgets);
    g_test_add_func("/estimator/monotonic", test_estimator_is_monotonic);
    g_test_add_func("/threshold/hysteresis", test_threshold_hysteresis);
    g_test_add_func("/state/what-is-left", test_settled_names_what_is_left);
    g_test_add_func("/pace/bucket", test_bucket_keeps_its_rate);
    g_test_add_func("/pace/rest", test_rest_follows_the_cost_but_not_a_stall);
    g_test_add_func("/pace/backoff", test_backoff_doubles);
    g_test_add_func("/merge-ranges/cap", test_merge_ranges_keep_the_longest);
    g_test_add_func("/merge-ranges/choice", test_merge_choice_keeps_both_caps);
    g_test_add_func("/merge-ranges/delta", test_merge_ranges_delta);
    g_test_add_func("/pace/growth", test_a_growing_vm_waits_but_not_for_ever);
    g_test_add_func("/merge-ranges/booked-last",
                    test_booked_frames_are_shown_last);
    g_test_add_func("/state/causes", test_state_follows_its_cause);
    g_test_add_func("/state/kvm-watch", test_kvm_watch);
    g_test_add_func("/pace/cpu-quota", test_cpu_quota);
    return g_test_run();
}
