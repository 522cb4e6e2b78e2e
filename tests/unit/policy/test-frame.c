/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Decisions about one frame */
#include "engine/policy/backing.h"
#include "engine/policy/gaps.h"
#include "frames.h"

static VhpFrame misaligned(const VhpContext *context)
{
    return resident_frame(context, VHP_HOST_BASE, VHP_GUEST_HUGE, VHP_HEAT_MAX);
}

static void set_heat(VhpFrame *frame, const VhpContext *context, uint8_t heat)
{
    frame->heat = heat;
    classify(frame, context);
}

static bool should_merge(VhpFrame *frame, const VhpContext *context)
{
    classify(frame, context);
    return vhp_found(frame->finding, VHP_FOUND_SHOULD_MERGE);
}

static void test_overcommit_is_never_undone(void)
{
    g_autoptr(GRand) rand = g_rand_new_with_seed(SEED);
    unsigned promoted = 0;

    for (int round = 0; round < 20000; round++) {
        VhpContext context = plain_context();
        VhpFrame frame = random_frame(rand, &context);
        unsigned holes = g_rand_boolean(rand) * g_rand_int_range(rand, 0, 100);
        bool no_room = g_rand_boolean(rand);
        unsigned gaps;

        context.credit = g_rand_boolean(rand);
        context.ram_has_history = g_rand_boolean(rand);
        context.ram_pages = g_rand_int_range(rand, 0, 100) * (uint64_t)PAGES;
        context.max_ptes_none = g_rand_int_range(rand, 0, PAGES);
        context.ample_nodes = g_rand_boolean(rand);
        frame.history = g_rand_int_range(rand, 0, VHP_HISTORY_DISCARDED + 1);
        frame.swapped_pages = g_rand_boolean(rand) * 12;
        frame.zero_pages =
            g_rand_boolean(rand) * g_rand_int_range(rand, 0, 400);
        gaps = holes + frame.zero_pages;
        frame.mapped_pages = PAGES - gaps - frame.swapped_pages;
        vhp_frame_classify(&frame, no_room ? VHP_FOUND_NO_ROOM : 0, &context);
        if (frame.finding.verdict != VHP_VERDICT_PROMOTE) {
            continue;
        }

        promoted++;
        g_assert_true(!frame.swapped_pages ||
                      vhp_found(frame.finding, VHP_FOUND_ACCESSED));
        g_assert_cmpint(frame.guest, !=, VHP_GUEST_FREE);
        g_assert_true(frame.guest != VHP_GUEST_BOOKED || context.credit);
        g_assert_true(frame.mapped_pages == PAGES || !no_room);
        g_assert_true(!holes || frame.history < VHP_HISTORY_RETURNED);
        if (vhp_gaps_of_unknown_history(&frame, &context)) {
            g_assert_cmpuint(gaps, <=, context.max_ptes_none);
            g_assert_cmpuint(gaps, <=, context.ram_pages / 50);
        } else {
            g_assert_cmpuint(holes, <=, PAGES / 10);
        }
        if (frame.guest == VHP_GUEST_BASE && gaps) {
            g_assert_true(vhp_found(frame.finding, VHP_FOUND_IN_USE));
            g_assert_cmpint(frame.history, !=, VHP_HISTORY_DISCARDED);
            g_assert_true(!holes || frame.history == VHP_HISTORY_NONE);
        }
    }
    g_assert_cmpuint(promoted, >, 500);
}

static void test_base_pages_in_use_are_wanted(void)
{
    VhpContext context = plain_context();
    VhpFrame aligned = misaligned(&context);
    VhpFrame base =
        resident_frame(&context, VHP_HOST_BASE, VHP_GUEST_BASE, VHP_HEAT_MAX);
    VhpFrame idle =
        resident_frame(&context, VHP_HOST_HUGE, VHP_GUEST_HUGE, VHP_HEAT_COLD);
    VhpFrame driverless = resident_frame(&context, VHP_HOST_BASE,
                                         VHP_GUEST_UNKNOWN, VHP_HEAT_UNKNOWN);

    g_assert_true(is_active(&base));
    g_assert_cmpint(VHP_RANK_WORTH(base.finding.rank), ==,
                    VHP_RANK_WORTH(aligned.finding.rank) / 3);
    g_assert_cmpint(classify(&base, &context), ==, VHP_VERDICT_PROMOTE);
    g_assert_cmpint(classify(&driverless, &context), ==, VHP_VERDICT_PROMOTE);
    g_assert_true(vhp_frame_displaces(&base, &idle, &context));
    g_assert_true(vhp_frame_displaces(&aligned, &base, &context));

    /* With no heat to steer by, KSM keeps what it has. */
    context.ksm_active = true;
    context.heat_source = VHP_HEAT_SOURCE_NONE;
    base.ksm = driverless.ksm = VHP_KSM_MERGED;
    g_assert_cmpint(classify(&base, &context), ==, VHP_VERDICT_MERGEABLE);
    g_assert_cmpint(classify(&driverless, &context), ==, VHP_VERDICT_MERGEABLE);
}

static void test_idle_frames_come_back_for_free(void)
{
    VhpContext context = plain_context();
    VhpFrame idle =
        resident_frame(&context, VHP_HOST_BASE, VHP_GUEST_BASE, VHP_HEAT_COLD);
    VhpFrame vacant =
        resident_frame(&context, VHP_HOST_HUGE, VHP_GUEST_FREE, VHP_HEAT_COLD);

    g_assert_cmpint(classify(&idle, &context), ==, VHP_VERDICT_UNWANTED);
    context.ample_nodes = true;
    g_assert_cmpint(classify(&idle, &context), ==, VHP_VERDICT_PROMOTE);
    g_assert_false(vhp_found(idle.finding, VHP_FOUND_WANTED));
    g_assert_false(vhp_frame_displaces(&idle, &vacant, &context));

    context.ksm_active = context.ksm_runs = true;
    idle.ksm = VHP_KSM_SHOWN;
    g_assert_cmpint(classify(&idle, &context), ==, VHP_VERDICT_UNWANTED);
    context.merge = VHP_MERGE_ALL;
    g_assert_cmpint(classify(&idle, &context), ==, VHP_VERDICT_MERGEABLE);
    context.ksm_active = context.ksm_runs = false;
    idle.mapped_pages--;
    idle.zero_pages++;
    g_assert_cmpint(classify(&idle, &context), ==, VHP_VERDICT_UNWANTED);
}

static VhpVerdict after_scan(VhpFrame *frame, const VhpContext *context,
                             unsigned mapped, unsigned zero)
{
    frame->host = VHP_HOST_BASE;
    frame->mapped_pages = mapped;
    frame->zero_pages = zero;
    return classify(frame, context);
}

/*
 * A split leaves zero pages. So does a balloon, once QEMU has read its holes.
 */
static void test_only_a_split_explains_zero_pages(void)
{
    VhpContext context = plain_context();
    const VhpFrame whole =
        resident_frame(&context, VHP_HOST_HUGE, VHP_GUEST_BASE, VHP_HEAT_MAX);
    VhpFrame frame = whole;

    g_assert_cmpint(after_scan(&frame, &context, 400, 112), ==,
                    VHP_VERDICT_PROMOTE);
    g_assert_cmpint(after_scan(&frame, &context, 400, 111), ==,
                    VHP_VERDICT_SPARSE);

    frame = whole;
    vhp_frame_note_discard(&frame, &context, VHP_HISTORY_DISCARDED);
    classify(&frame, &context);
    g_assert_cmpint(after_scan(&frame, &context, 400, 111), ==,
                    VHP_VERDICT_DISCARDED);
    g_assert_cmpint(after_scan(&frame, &context, 400, 112), ==,
                    VHP_VERDICT_DISCARDED);
}

static void test_all_memory_in_use_is_counted(void)
{
    VhpContext context = plain_context();
    VhpFrame hot =
        resident_frame(&context, VHP_HOST_BASE, VHP_GUEST_BASE, VHP_HEAT_MAX);
    VhpFrame frames[] = {
        hot,
        hot,
        hot,
        hot,
        resident_frame(&context, VHP_HOST_HUGE, VHP_GUEST_HUGE, VHP_HEAT_MAX),
        resident_frame(&context, VHP_HOST_HUGE, VHP_GUEST_BASE,
                       VHP_HEAT_UNKNOWN),
        resident_frame(&context, VHP_HOST_BASE, VHP_GUEST_HUGE, VHP_HEAT_COLD),
        resident_frame(&context, VHP_HOST_HUGE, VHP_GUEST_FREE, VHP_HEAT_MAX),
    };
    VhpBacking sum = { 0 };

    context.ksm_active = true;
    frames[0].ksm = VHP_KSM_MERGED;
    frames[1].swapped_pages = 500;
    after_scan(&frames[1], &context, 12, 0);
    after_scan(&frames[2], &context, 100, 0);
    for (size_t i = 0; i < G_N_ELEMENTS(frames); i++) {
        classify(&frames[i], &context);
        vhp_backing_count(&sum, frames[i].finding, 1, PAGES);
    }
    g_assert_cmpuint(sum.backed, ==, PAGES + PAGES);
    g_assert_cmpuint(sum.aligned, ==, PAGES);
    g_assert_cmpuint(sum.unbacked, ==, 3 * PAGES + 100);
    g_assert_cmpuint(sum.left_to_ksm, ==, PAGES);
    g_assert_cmpuint(sum.swapped, ==, PAGES);
    g_assert_cmpuint(sum.sparse, ==, 100);
}

static void test_use_has_hysteresis(void)
{
    VhpContext context = plain_context();
    VhpFrame frame = resident_frame(&context, 0, VHP_GUEST_HUGE, 32);

    g_assert_false(is_active(&frame));
    set_heat(&frame, &context, 128);
    g_assert_true(is_active(&frame));
    set_heat(&frame, &context, 32);
    g_assert_true(is_active(&frame));
    set_heat(&frame, &context, VHP_HEAT_COLD);
    g_assert_false(is_active(&frame));
}

static void test_costly_promotions_are_refused(void)
{
    VhpContext context = plain_context();
    VhpFrame frame = misaligned(&context);

    context.estimator.cost_ns[VHP_OP_PROMOTE] = 50000000;
    g_assert_cmpint(classify(&frame, &context), ==, VHP_VERDICT_PROMOTE);
    set_heat(&frame, &context, VHP_HEAT_COLD);
    g_assert_cmpint(classify(&frame, &context), ==, VHP_VERDICT_TOO_COSTLY);
}

static void test_flapping_waits_longer(void)
{
    VhpContext context = plain_context();
    VhpFrame frame = misaligned(&context);
    unsigned tries = 0;

    for (int second = 0; second < 1000; second++, context.now_s++) {
        if (classify(&frame, &context) == VHP_VERDICT_PROMOTE) {
            vhp_frame_note_try(&frame, &context);
            tries++;
        }
    }
    g_assert_cmpuint(tries, ==, 11);

    frame.host = VHP_HOST_HUGE;
    classify(&frame, &context);
    frame.host = VHP_HOST_BASE;
    g_assert_cmpint(classify(&frame, &context), ==, VHP_VERDICT_PROMOTE);
}

static void test_rare_splits_never_wait(void)
{
    for (uint32_t interval = 4; interval < 60; interval++) {
        VhpContext context = plain_context();
        VhpFrame frame = misaligned(&context);

        for (int split = 0; split < 20; split++, context.now_s += interval) {
            g_assert_cmpint(classify(&frame, &context), ==,
                            VHP_VERDICT_PROMOTE);
            vhp_frame_note_try(&frame, &context);
        }
    }
}

static void test_displacing_has_no_cycles(void)
{
    g_autoptr(GRand) rand = g_rand_new_with_seed(SEED);
    VhpContext context = plain_context();
    unsigned displaced = 0;

    for (int round = 0; round < 5000; round++) {
        VhpFrame a = random_frame(rand, &context);
        VhpFrame b = random_frame(rand, &context);

        if (vhp_frame_displaces(&a, &b, &context)) {
            displaced++;
            g_assert_true(!is_active(&b) || (b.guest == VHP_GUEST_BASE &&
                                             a.guest == VHP_GUEST_HUGE));
            g_assert_cmpint(VHP_RANK_WORTH(a.finding.rank), >,
                            VHP_RANK_WORTH(b.finding.rank));
        }
    }
    g_assert_cmpuint(displaced, >, 500);
}

/* Two frames differ only in whether KSM has split them. */
static void test_map_hides_what_ksm_found(void)
{
    VhpContext context = plain_context();
    VhpFrame split = misaligned(&context), whole = split;

    context.ksm_active = true;
    whole.host = VHP_HOST_HUGE;
    for (int mergeable = 1; mergeable >= 0; mergeable--) {
        split.ksm = whole.ksm = mergeable ? VHP_KSM_SHOWN : VHP_KSM_TAKEN_BACK;
        classify(&split, &context);
        classify(&whole, &context);
        g_assert_cmpint(vhp_frame_apparent_host(&whole), ==, VHP_HOST_BASE);
        g_assert_cmpint(vhp_frame_apparent_host(&split), ==, VHP_HOST_BASE);
    }
    g_assert_cmpint(classify(&whole, &context), ==, VHP_VERDICT_PROMOTE);
    g_assert_cmpint(classify(&split, &context), ==, VHP_VERDICT_PROMOTE);

    whole.ksm = VHP_KSM_LEAVING;
    g_assert_cmpint(classify(&whole, &context), ==, VHP_VERDICT_MERGEABLE);

    /* Neither is forgiven its tries, and both cost the same to take back. */
    whole.tries = split.tries = 3;
    classify(&split, &context);
    classify(&whole, &context);
    g_assert_cmpuint(whole.tries, ==, split.tries);
    g_assert_cmpuint(vhp_frame_unmerge_estimate(&whole, &context).cost_ns, ==,
                     vhp_frame_unmerge_estimate(&split, &context).cost_ns);

    vhp_frame_classify(&whole, VHP_FOUND_NO_ROOM, &context);
    vhp_frame_classify(&split, VHP_FOUND_NO_ROOM, &context);
    g_assert_cmpint(whole.finding.verdict, ==, VHP_VERDICT_NO_MEMORY);
    g_assert_cmpint(split.finding.verdict, ==, VHP_VERDICT_NO_MEMORY);

    context.merge = VHP_MERGE_ALL;
    classify(&whole, &context);
    g_assert_cmpint(vhp_frame_apparent_host(&whole), ==, VHP_HOST_HUGE);
}

static void test_map_hides_no_hole(void)
{
    VhpContext context = plain_context();
    VhpFrame frame = { .host = VHP_HOST_UNBACKED, .ksm = VHP_KSM_SHOWN };

    context.ksm_active = true;
    classify(&frame, &context);
    g_assert_true(vhp_found(frame.finding, VHP_FOUND_EXPOSED));
    g_assert_cmpint(vhp_frame_apparent_host(&frame), ==, VHP_HOST_UNBACKED);
}

static void test_only_cold_frames_merge(void)
{
    VhpContext context = plain_context();
    VhpFrame frame = misaligned(&context);

    g_assert_true(should_merge(&frame, &context));
    context.ksm_active = true;
    g_assert_false(should_merge(&frame, &context));

    set_heat(&frame, &context, VHP_HEAT_COLD);
    context.now_s += context.cold_seconds - 1;
    g_assert_cmpuint(vhp_frame_review_at_s(&frame, &context), ==,
                     context.now_s + 1);
    g_assert_false(should_merge(&frame, &context));
    context.now_s++;
    g_assert_true(should_merge(&frame, &context));

    frame.guest = VHP_GUEST_BOOKED;
    g_assert_false(should_merge(&frame, &context));
    context.heat_source = VHP_HEAT_SOURCE_NONE;
    g_assert_true(should_merge(&frame, &context));
    context.merge = VHP_MERGE_OFF;
    g_assert_false(should_merge(&frame, &context));
}

static void test_only_a_lukewarm_frame_may_stay_merged(void)
{
    VhpContext context = plain_context();
    VhpFrame frame = resident_frame(&context, VHP_HOST_BASE, VHP_GUEST_HUGE, 8);

    context.ksm_active = true;
    g_assert_true(
        vhp_estimate_pays(vhp_frame_unmerge_estimate(&frame, &context)));
    context.estimator.cost_ns[VHP_OP_UNMERGE] = 1000000000;
    g_assert_false(
        vhp_estimate_pays(vhp_frame_unmerge_estimate(&frame, &context)));
    set_heat(&frame, &context, VHP_HEAT_MAX);
    g_assert_true(
        vhp_estimate_pays(vhp_frame_unmerge_estimate(&frame, &context)));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/frame/overcommit", test_overcommit_is_never_undone);
    g_test_add_func("/frame/base-in-use", test_base_pages_in_use_are_wanted);
    g_test_add_func("/frame/idle", test_idle_frames_come_back_for_free);
    g_test_add_func("/frame/zero-pages", test_only_a_split_explains_zero_pages);
    g_test_add_func("/frame/backing", test_all_memory_in_use_is_counted);
    g_test_add_func("/frame/hysteresis", test_use_has_hysteresis);
    g_test_add_func("/frame/too-costly", test_costly_promotions_are_refused);
    g_test_add_func("/frame/flapping", test_flapping_waits_longer);
    g_test_add_func("/frame/rare-splits", test_rare_splits_never_wait);
    g_test_add_func("/frame/displacing", test_displacing_has_no_cycles);
    g_test_add_func("/frame/ksm-secret", test_map_hides_what_ksm_found);
    g_test_add_func("/frame/ksm-holes", test_map_hides_no_hole);
    g_test_add_func("/frame/merging", test_only_cold_frames_merge);
    g_test_add_func("/frame/unmerging",
                    test_only_a_lukewarm_frame_may_stay_merged);
    return g_test_run();
}
