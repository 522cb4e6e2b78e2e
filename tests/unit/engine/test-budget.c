/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Budgets, and the hand-over of huge pages to this VM or another. */
#include "fake-vm.h"

#define FRAMES 400

static FakeVm *huge_vm(void)
{
    FakeVm *vm = fake_vm_new(FRAMES);

    fake_fill(&vm->host, 0, FRAMES, true);
    vm->host.machine->nodes[0].free_huge = 0;
    fake_vm_report(vm, 0, 100, VHP_GUEST_HUGE, HOT);
    fake_vm_report(vm, 100, 300, VHP_GUEST_HUGE, COLD);
    return vm;
}

static void test_the_cheapest_go_first(void)
{
    g_autoptr(FakeVm) vm = huge_vm();

    vm->round.inputs.settings.budget = 100 * FAKE_FRAME_SIZE;
    fake_vm_run(vm, 5);
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, 100), ==, 100);
    g_assert_cmpuint(fake_count_huge(&vm->host, 100, 300), ==, 0);
    g_assert_cmpuint(vm->round.status.budget, ==, 100);
    g_assert_cmpint(vm->round.status.report.state, ==, VHP_STATE_CAPPED);
    /* Nobody waits for them, so nothing is copied. */
    g_assert_cmpuint(vm->host.calls[FAKE_VACATE], ==, 0);
    g_assert_true(vm->host.frames[0].thp_blocked);

    vm->round.inputs.settings.budget = VHP_LINK_NONE;
    fake_vm_run(vm, 0);
    g_assert_false(vm->host.frames[0].thp_blocked);
}

static void test_each_node_has_its_own(void)
{
    g_autoptr(FakeVm) vm = huge_vm();

    for (size_t i = 0; i < 200; i++) {
        vm->host.frames[i].node = 1;
    }
    vm->round.inputs.grant.budgets[1] = 50;
    fake_vm_run(vm, 5);
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, 200), ==, 50);
    g_assert_cmpuint(fake_count_huge(&vm->host, 200, 200), ==, 200);
    g_assert_cmpuint(vm->round.status.nr_nodes, ==, 2);
    g_assert_cmpuint(vm->round.status.nodes[1].held, ==, 50);
}

static void test_hand_over(void)
{
    g_autoptr(FakeVm) vm = huge_vm();

    vm->round.inputs.grant.terms.flags = VHP_GRANT_F_HAND_OVER;
    vm->round.inputs.grant.budgets[0] = 300;
    fake_vm_run(vm, 5);
    g_assert_cmpuint(vm->host.machine->nodes[0].free_huge, ==, 100);
    g_assert_cmpuint(vm->host.scratch_pages, ==, 0);
}

static void test_scratch_pages_wait_for_the_last_step(void)
{
    g_autoptr(FakeVm) vm = huge_vm();

    vm->round.inputs.settings.rate = 4;
    vm->round.inputs.grant.terms.flags = VHP_GRANT_F_HAND_OVER;
    vm->round.inputs.grant.budgets[0] = FRAMES - 8;
    fake_vm_run(vm, 0);
    g_assert_cmpuint(vm->host.scratch_pages, ==, 4);
    g_assert_cmpuint(vm->host.machine->nodes[0].free_huge, ==, 0);
    fake_vm_stop(vm);
    g_assert_cmpuint(vm->host.machine->nodes[0].free_huge, ==, 4);
}

static void test_no_hand_over_without_memory(void)
{
    g_autoptr(FakeVm) vm = huge_vm();

    vm->host.spare_bytes = -FAKE_RESERVE_BYTES;
    vm->round.inputs.grant.terms.flags = VHP_GRANT_F_HAND_OVER;
    vm->round.inputs.grant.budgets[0] = 300;
    fake_vm_run(vm, 5);
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, FRAMES), ==, 300);
    g_assert_cmpuint(vm->host.calls[FAKE_VACATE], ==, 0);
}

static void test_hot_frames_take_from_idle_ones(void)
{
    g_autoptr(FakeVm) vm = huge_vm();

    fake_fill(&vm->host, 0, 100, false);
    fake_vm_run(vm, 1);
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, 100), ==, 100);
    g_assert_cmpuint(fake_count_huge(&vm->host, 100, 300), ==, 200);
}

static void test_pages_that_will_not_split(void)
{
    g_autoptr(FakeVm) vm = huge_vm();

    for (size_t i = 0; i < FRAMES; i++) {
        vm->host.frames[i].pinned = true;
    }
    vm->round.inputs.grant.budgets[0] = 100;
    fake_vm_run(vm, 30);
    g_assert_cmpuint(vm->host.calls[FAKE_SPLIT], ==, FRAMES);
    g_assert_cmpuint(vm->round.status.report.demotions, ==, 0);
    g_assert_true(vm->round.status.report.flags & VHP_REPORT_F_IRREVOCABLE);
}

static void test_splits_by_others_count(void)
{
    g_autoptr(FakeVm) vm = huge_vm();

    fake_vm_run(vm, 0);
    fake_fill(&vm->host, 100, 200, false);
    vm->round.inputs.grant.budgets[0] = 200;
    fake_vm_run(vm, 5);
    g_assert_cmpuint(vm->host.calls[FAKE_SPLIT], ==, 0);
}

static void test_shared_memory_is_mapped_again(void)
{
    g_autoptr(FakeVm) vm = fake_vm_new_bare(FRAMES);
    VhpBackend backend = fake_backend(0, FRAMES);

    backend.shared = true;
    backend.merge_allowed = backend.starts_mergeable = false;
    fake_vm_plug(vm, backend, 0);
    fake_fill(&vm->host, 0, FRAMES, true);
    for (size_t i = 0; i < FRAMES; i++) {
        vm->host.frames[i].shared = true;
    }
    vm->round.inputs.settings.budget = 0;
    fake_vm_run(vm, 5);
    g_assert_cmpuint(vm->round.status.report.unbacked_bytes, ==,
                     FRAMES * FAKE_FRAME_SIZE);
    g_assert_cmpstr(vm->round.status.report.merge_reason, ==,
                    "KSM cannot merge shared memory or hugetlbfs");
}

static void test_advice_returns_after_a_migration(void)
{
    g_autoptr(FakeVm) vm = huge_vm();

    vm->round.inputs.grant.budgets[0] = 300;
    fake_vm_run(vm, 2);
    vm->round.inputs.conditions.incoming = true;
    vm->host.frames[0].thp_blocked = false;
    fake_vm_run(vm, 2);
    g_assert_false(vm->host.frames[0].thp_blocked);
    vm->round.inputs.conditions.incoming = false;
    fake_vm_run(vm, 0);
    g_assert_true(vm->host.frames[0].thp_blocked);
}

static void test_a_split_victim_does_not_halt_the_plan(void)
{
    g_autoptr(FakeVm) vm = huge_vm();

    fake_vm_run(vm, 0);
    fake_fill(&vm->host, 100, 1, false);
    vm->round.inputs.grant.budgets[0] = 200;
    fake_vm_run(vm, 0);
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, FRAMES), ==, 200);
}

static void test_a_soft_budget_only_stops_promotions(void)
{
    g_autoptr(FakeVm) vm = huge_vm();

    fake_fill(&vm->host, 300, 100, false);
    vm->host.machine->nodes[0].free_huge = FRAMES;
    vm->round.inputs.grant.soft_budgets[0] = 200;
    fake_vm_run(vm, 5);
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, FRAMES), ==, 300);
    g_assert_false(vm->host.frames[0].thp_blocked);

    /* Hot frames still take from idle ones. */
    fake_vm_report(vm, 300, 50, VHP_GUEST_HUGE, HOT);
    fake_vm_run(vm, 5);
    g_assert_cmpuint(fake_count_huge(&vm->host, 300, 50), ==, 50);
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, FRAMES), ==, 300);
}

static void test_a_budget_leaves_other_nodes_their_faults(void)
{
    g_autoptr(FakeVm) vm = fake_vm_new_bare(FRAMES);

    fake_vm_plug(vm, fake_backend(0, 200), 0);
    fake_vm_plug(vm, fake_backend(200, 200), 200);
    fake_fill(&vm->host, 0, FRAMES, true);
    for (size_t i = 200; i < FRAMES; i++) {
        vm->host.frames[i].node = 1;
    }
    vm->round.inputs.grant.budgets[1] = 50;
    fake_vm_run(vm, 2);
    g_assert_false(vm->host.frames[0].thp_blocked);
    g_assert_true(vm->host.frames[200].thp_blocked);
}

static void test_what_may_not_be_filled_is_no_demand(void)
{
    g_autoptr(FakeVm) vm = fake_vm_new(FRAMES);

    vm->round.inputs.settings.budget = 0;
    fake_fill(&vm->host, 0, 30, false);
    for (size_t frame = 0; frame < 10; frame++) {
        fake_discard(&vm->host, frame);
        fake_swap_out(&vm->host, 10 + frame, 500);
    }
    fake_vm_report(vm, 0, 30, VHP_GUEST_BASE, HOT);
    fake_vm_run(vm, 5);
    g_assert_cmpuint(vm->round.status.nodes[0].demand, ==, 10);
}

static void test_flapping_heat_moves_ever_fewer_pages(void)
{
    g_autoptr(FakeVm) vm = fake_vm_new(16);
    /* A frame waits 1 s, 2 s, 4 s and so on, so it has seven tries in 60 s. */
    const unsigned seconds = 60, tries = 7;

    vm->round.inputs.settings.budget = 8 * FAKE_FRAME_SIZE;
    fake_fill(&vm->host, 0, 16, false);
    for (unsigned turn = 0; turn < seconds; turn++) {
        fake_vm_report(vm, 0, 8, VHP_GUEST_HUGE, turn % 2 ? HOT : COLD);
        fake_vm_report(vm, 8, 8, VHP_GUEST_HUGE, turn % 2 ? COLD : HOT);
        fake_vm_run(vm, 1);
    }
    g_assert_cmpuint(vm->host.calls[FAKE_COLLAPSE], >=, 16);
    g_assert_cmpuint(vm->host.calls[FAKE_COLLAPSE], <=, 16 * tries);
}

/* Frames that were split since the last scan must not count as held. */
static void test_a_stale_map_costs_no_huge_page(void)
{
    g_autoptr(FakeVm) vm = fake_vm_new(512);

    vm->round.inputs.settings.promote = false;
    fake_fill(&vm->host, 0, 512, true);
    fake_vm_run(vm, 0);
    for (size_t i = 0; i < 512; i++) {
        vm->host.frames[i].huge = i % 5 < 2;
    }
    vm->round.inputs.settings.budget = 32 * FAKE_FRAME_SIZE;
    fake_vm_run(vm, 3);
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, 512), ==, 32);
}

/* A migration under a budget leaves frames in use that have many holes. */
static void test_sparse_frames_beyond_the_budget_are_not_promoting(void)
{
    g_autoptr(FakeVm) vm = fake_vm_new(512);

    vm->round.inputs.conditions.ram_has_history = true;
    vm->round.inputs.settings.budget = 4 * FAKE_FRAME_SIZE;
    fake_fill(&vm->host, 0, 9, false);
    vm->host.frames[8].pages = FAKE_PAGES / 2;
    fake_vm_report(vm, 0, 8, VHP_GUEST_HUGE, HOT);
    fake_vm_report(vm, 8, 1, VHP_GUEST_BASE, HOT);
    fake_vm_run(vm, 3);
    g_assert_cmpuint(vm->round.status.report.state, ==, VHP_STATE_CAPPED);

    vm->round.inputs.settings.budget = VHP_LINK_NONE;
    fake_vm_run(vm, 3);
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, 9), ==, 9);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/budget/the-cheapest-go-first",
                    test_the_cheapest_go_first);
    g_test_add_func("/budget/each-node-has-its-own",
                    test_each_node_has_its_own);
    g_test_add_func("/budget/hand-over", test_hand_over);
    g_test_add_func("/budget/scratch-pages-wait-for-the-last-step",
                    test_scratch_pages_wait_for_the_last_step);
    g_test_add_func("/budget/no-hand-over-without-memory",
                    test_no_hand_over_without_memory);
    g_test_add_func("/budget/hot-frames-take-from-idle-ones",
                    test_hot_frames_take_from_idle_ones);
    g_test_add_func("/budget/pages-that-will-not-split",
                    test_pages_that_will_not_split);
    g_test_add_func("/budget/splits-by-others-count",
                    test_splits_by_others_count);
    g_test_add_func("/budget/shared-memory-is-mapped-again",
                    test_shared_memory_is_mapped_again);
    g_test_add_func("/budget/advice-returns-after-a-migration",
                    test_advice_returns_after_a_migration);
    g_test_add_func("/budget/a-split-victim",
                    test_a_split_victim_does_not_halt_the_plan);
    g_test_add_func("/budget/soft", test_a_soft_budget_only_stops_promotions);
    g_test_add_func("/budget/other-nodes",
                    test_a_budget_leaves_other_nodes_their_faults);
    g_test_add_func("/budget/no-demand",
                    test_what_may_not_be_filled_is_no_demand);
    g_test_add_func("/budget/flapping-heat",
                    test_flapping_heat_moves_ever_fewer_pages);
    g_test_add_func("/budget/stale-map", test_a_stale_map_costs_no_huge_page);
    g_test_add_func("/budget/sparse-state",
                    test_sparse_frames_beyond_the_budget_are_not_promoting);
    return g_test_run();
}
