/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Which gaps the engine fills, and what it brings back from swap. */
#include <string.h>

#include "fake-vm.h"
#include "lib/link-codec.h"

#define FRAMES 200
#define HALF (FRAMES / 2)
#define PAGE_BYTES (FAKE_FRAME_SIZE / FAKE_PAGES)

/* It has no driver, and the engine has seen all of it huge. */
static FakeVm *whole_vm(void)
{
    FakeVm *vm = fake_vm_new(FRAMES);

    fake_fill(&vm->host, 0, FRAMES, true);
    fake_vm_run(vm, 2);
    return vm;
}

static void split_all(FakeVm *vm, size_t first, size_t count, unsigned zeros)
{
    for (size_t i = first; i < first + count; i++) {
        fake_split_off_zeros(&vm->host, i, zeros);
    }
}

static size_t huge_after(FakeVm *vm, unsigned seconds)
{
    fake_vm_run(vm, seconds);
    return fake_count_huge(&vm->host, 0, FRAMES);
}

static void assert_state(FakeVm *vm, VhpState state, const char *reason)
{
    g_assert_cmpint(vm->round.status.report.state, ==, state);
    g_assert_nonnull(strstr(vm->round.status.report.reason, reason));
}

/* The model asserts that no ballooned frame is collapsed. */
static void test_a_balloon_stops_only_its_own_frames(void)
{
    g_autoptr(FakeVm) vm = whole_vm();

    for (size_t i = 0; i < 10; i++) {
        fake_discard(&vm->host, i);
        /* A migration reads the hole. */
        vm->host.frames[i].zero_pages = i % 2;
    }
    split_all(vm, 10, FRAMES - 10, 1);
    g_assert_cmpuint(huge_after(vm, 600), ==, FRAMES - 10);
    g_assert_cmpuint(vm->round.status.report.unbacked_discarded_bytes, ==,
                     10 * (FAKE_FRAME_SIZE - PAGE_BYTES));
    assert_state(vm, VHP_STATE_SETTLED, "the guest gave back");
}

static void test_a_frame_that_is_used_again_forgets(void)
{
    g_autoptr(FakeVm) vm = whole_vm();

    fake_discard(&vm->host, 0);
    fake_vm_run(vm, 2);
    vm->host.frames[0] = (FakeFrame){ .pages = FAKE_PAGES, .mergeable = true };
    g_assert_cmpuint(huge_after(vm, 10), ==, FRAMES);
    split_all(vm, 0, 1, 1);
    g_assert_cmpuint(huge_after(vm, 10), ==, FRAMES);
}

/* The model asserts that no ballooned frame is collapsed. */
static void test_a_carrier_that_sees_no_discards(void)
{
    g_autoptr(FakeVm) vm = fake_vm_new(FRAMES);
    FakeFrame *frames = vm->host.frames;

    vm->round.inputs.conditions.ram_has_history = true;
    vm->round.inputs.conditions.discards_unseen = true;
    fake_fill(&vm->host, 0, FRAMES, true);
    frames[0] = (FakeFrame){ .pages = FAKE_PAGES - 1, .ballooned = true };
    g_assert_cmpuint(huge_after(vm, 2), ==, FRAMES - 1);

    frames[1].huge = false;
    frames[1].pages--;
    frames[1].ballooned = true;
    split_all(vm, 2, FRAMES - 2, 1);
    g_assert_cmpuint(huge_after(vm, 10), ==, FRAMES - 2);

    /* A migration reads the hole that we saw appear. */
    frames[1].zero_pages = 1;
    g_assert_cmpuint(huge_after(vm, 300), ==, FRAMES - 2);
}

static void test_returned_frames(void)
{
    g_autoptr(FakeVm) vm = whole_vm();

    for (size_t i = 0; i < HALF; i++) {
        fake_return(&vm->host, i);
    }
    /* Before the next scan, the guest takes some huge, and they are split. */
    fake_fill(&vm->host, 0, 10, true);
    split_all(vm, 0, 10, 1);
    /* Others it takes page by page, but not to their end. */
    for (size_t i = 10; i < 20; i++) {
        vm->host.frames[i].pages = FAKE_PAGES - 1;
    }
    g_assert_cmpuint(huge_after(vm, 600), ==, HALF + 10);
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, 10), ==, 10);
}

static void test_a_stale_map_fills_no_discard(void)
{
    g_autoptr(FakeVm) vm = whole_vm();

    fake_vm_report(vm, 0, FRAMES, VHP_GUEST_HUGE, HOT);
    fake_discard(&vm->host, 0);
    vm->host.frames[1].huge = false;
    vm->host.frames[1].pages = 500;
    g_assert_cmpuint(huge_after(vm, 5), ==, FRAMES - 1);
    g_assert_cmpuint(huge_after(vm, 600), ==, FRAMES - 1);
}

static void test_zeros_beyond_max_ptes_none_stay_freed(void)
{
    g_autoptr(FakeVm) vm = whole_vm();

    vm->host.host.max_ptes_none = 0;
    split_all(vm, 0, FRAMES, 230);
    g_assert_cmpuint(huge_after(vm, 60), ==, 0);
    assert_state(vm, VHP_STATE_LIMITED, "sparse frames");
    vm->host.host.max_ptes_none = 230;
    g_assert_cmpuint(huge_after(vm, 10), ==, FRAMES);
}

/* Each frame has arrived with so many pages that read as zeros. */
static FakeVm *migrated_vm(unsigned zeros)
{
    FakeVm *vm = fake_vm_new(FRAMES);

    vm->round.inputs.conditions.ram_has_history = true;
    fake_fill(&vm->host, 0, FRAMES, false);
    split_all(vm, 0, FRAMES, zeros);
    return vm;
}

static void test_unknown_gaps_are_filled_up_to_two_percent(void)
{
    static const struct {
        unsigned zeros, max_ptes_none, huge;
    } cases[] = {
        { 1, 511, FRAMES },
        { 1, 0, 0 },
        { 32, 511, FRAMES * FAKE_PAGES / 50 / 32 },
        { 32, 31, 0 },
        /* Sparse frames get half of it, and empty ones none. */
        { 256, 511, FRAMES * FAKE_PAGES / 100 / 256 },
        { 512, 512, 0 },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(FakeVm) vm = migrated_vm(cases[i].zeros);

        vm->host.host.max_ptes_none = cases[i].max_ptes_none;
        g_assert_cmpuint(huge_after(vm, 600), ==, cases[i].huge);
        if (cases[i].zeros == 32) {
            assert_state(vm, VHP_STATE_LIMITED, "may be a balloon's");
        }
    }
}

static void test_postcopy_leaves_no_history(void)
{
    g_autoptr(FakeVm) vm = migrated_vm(32);

    vhp_discards_note(&vm->host.log, fake_address(0), FRAMES * FAKE_FRAME_SIZE,
                      FAKE_FRAME_SHIFT);
    g_assert_cmpuint(huge_after(vm, 60), ==, FRAMES * FAKE_PAGES / 50 / 32);
}

static FakeVm *shared_vm(void)
{
    FakeVm *vm = fake_vm_new_bare(FRAMES);
    VhpBackend backend = fake_backend(0, FRAMES);

    backend.shared = true;
    backend.merge_allowed = backend.starts_mergeable = false;
    fake_vm_plug(vm, backend, 0);
    for (size_t i = 0; i < FRAMES; i++) {
        vm->host.frames[i].shared = true;
    }
    fake_fill(&vm->host, 0, FRAMES, true);
    fake_vm_run(vm, 2);
    return vm;
}

static void test_unmapped_shared_pages_are_no_holes(void)
{
    g_autoptr(FakeVm) vm = shared_vm();

    split_all(vm, 0, FRAMES, 0);
    fake_discard(&vm->host, 0);
    fake_swap_out(&vm->host, 1, 500);
    fake_swap_out(&vm->host, 2, 5);
    g_assert_cmpuint(huge_after(vm, 5), ==, FRAMES - 2);
    g_assert_cmpuint(vm->round.status.report.unbacked_swapped_bytes, ==,
                     FAKE_FRAME_SIZE);
}

static void test_swap_waits_for_spare_memory(void)
{
    g_autoptr(FakeVm) vm = whole_vm();
    const VhpLinkReport *report = &vm->round.status.report;

    g_assert_true(report->flags & VHP_REPORT_F_NO_HEAT);
    vm->host.spare_bytes = 0;
    for (size_t i = 0; i < FRAMES; i++) {
        fake_swap_out(&vm->host, i, i < 10 ? 385 : 384);
    }
    g_assert_cmpuint(huge_after(vm, 60), ==, 0);
    g_assert_false(report->flags & VHP_REPORT_F_NO_HEAT);
    g_assert_cmpuint(report->unbacked_no_memory_bytes, ==,
                     (FRAMES - 10) * FAKE_FRAME_SIZE);
    assert_state(vm, VHP_STATE_LIMITED, "the host to have memory");

    /* Each takes three quarters of a frame, and one frame stays spare. */
    vm->host.spare_bytes = 16 * FAKE_FRAME_SIZE;
    g_assert_cmpuint(huge_after(vm, 5), ==, 21);
    vm->host.spare_bytes = FRAMES * FAKE_FRAME_SIZE;
    g_assert_cmpuint(huge_after(vm, 5), ==, FRAMES - 10);
    fake_vm_run(vm, 70);
    assert_state(vm, VHP_STATE_SETTLED, "swap");
    g_assert_true(report->flags & VHP_REPORT_F_NO_HEAT);
}

static void observe(FakeVm *vm, uint32_t hot_frames)
{
    VhpLinkRun runs[] = {
        { .first = 0, .count = hot_frames, .heat = HOT },
        { .first = hot_frames, .count = 10, .heat = COLD },
    };

    vm->round.inputs.grant.terms.flags = VHP_GRANT_F_HOST_HEAT;
    g_queue_push_tail(&vm->round.from_daemon,
                      vhp_message_build(VHP_LINK_HEAT, NULL, runs, 2));
}

static void test_idle_frames_stay_in_swap(void)
{
    g_autoptr(FakeVm) vm = whole_vm();

    observe(vm, HALF);
    for (size_t i = 0; i < FRAMES; i++) {
        fake_swap_out(&vm->host, i, 4);
    }
    g_assert_cmpuint(huge_after(vm, 60), ==, HALF);
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, HALF), ==, HALF);
}

static void test_a_frame_that_fills_is_no_longer_cold(void)
{
    g_autoptr(FakeVm) vm = fake_vm_new(FRAMES);

    observe(vm, 0);
    fake_vm_run(vm, 2);
    fake_fill(&vm->host, 0, FRAMES, true);
    fake_vm_run(vm, 2);
    for (size_t i = 0; i < 10; i++) {
        fake_swap_out(&vm->host, i, 384);
    }
    g_assert_cmpuint(huge_after(vm, 5), ==, FRAMES);

    /* The next observation counts again. */
    observe(vm, 0);
    fake_swap_out(&vm->host, 0, 384);
    g_assert_cmpuint(huge_after(vm, 5), ==, FRAMES - 1);
}

static void test_old_heat_is_forgotten(void)
{
    g_autoptr(FakeVm) vm = whole_vm();

    observe(vm, HALF);
    fake_vm_run(vm, 2);
    vm->round.inputs.grant.terms.flags = 0;
    fake_vm_run(vm, 2);
    vm->round.inputs.grant.terms.flags = VHP_GRANT_F_HOST_HEAT;
    fake_swap_out(&vm->host, 0, 4);
    g_assert_cmpuint(huge_after(vm, 5), ==, FRAMES - 1);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/history/balloon",
                    test_a_balloon_stops_only_its_own_frames);
    g_test_add_func("/history/used-again",
                    test_a_frame_that_is_used_again_forgets);
    g_test_add_func("/history/returned", test_returned_frames);
    g_test_add_func("/history/stale-map", test_a_stale_map_fills_no_discard);
    g_test_add_func("/history/max-ptes-none",
                    test_zeros_beyond_max_ptes_none_stay_freed);
    g_test_add_func("/history/unknown",
                    test_unknown_gaps_are_filled_up_to_two_percent);
    g_test_add_func("/history/postcopy", test_postcopy_leaves_no_history);
    g_test_add_func("/history/shared", test_unmapped_shared_pages_are_no_holes);
    g_test_add_func("/history/swap", test_swap_waits_for_spare_memory);
    g_test_add_func("/history/idle-in-swap", test_idle_frames_stay_in_swap);
    g_test_add_func("/history/old-heat", test_old_heat_is_forgotten);
    g_test_add_func("/history/growth",
                    test_a_frame_that_fills_is_no_longer_cold);
    g_test_add_func("/history/unseen-discards",
                    test_a_carrier_that_sees_no_discards);
    return g_test_run();
}
