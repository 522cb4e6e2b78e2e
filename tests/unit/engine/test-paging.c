/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Paging out cold frames, and the level that the guest is told */
#include "fake-vm.h"
#include "virtio_hugepage.h"

#define FRAMES 256
#define HOT_FRAMES 64
#define MIB (INT64_C(1) << 20)
#define SAVING VIRTIO_HUGEPAGE_MAP_F_SAVING
#define SHORT (SAVING | VIRTIO_HUGEPAGE_MAP_F_SHORT)

static FakeVm *mostly_cold_vm(void)
{
    FakeVm *vm = fake_vm_new(FRAMES);

    vm->host.host.swap_free = 1024 * MIB;
    fake_fill(&vm->host, 0, FRAMES, true);
    fake_vm_load_driver(vm, FAKE_FRAME_SHIFT);
    vm->round.inputs.session.level = true;
    fake_vm_report(vm, 0, HOT_FRAMES, VHP_GUEST_HUGE, HOT);
    fake_vm_report(vm, HOT_FRAMES, FRAMES - HOT_FRAMES, VHP_GUEST_HUGE, COLD);
    fake_vm_run(vm, 1);
    return vm;
}

static size_t count_swapped(const FakeVm *vm, size_t first, size_t count)
{
    size_t found = 0;

    for (size_t i = first; i < first + count; i++) {
        found += vm->host.frames[i].swapped_pages > 0;
    }
    return found;
}

static void test_only_the_shortfall_goes(void)
{
    for (int slow = 0; slow <= 1; slow++) {
        g_autoptr(FakeVm) vm = mostly_cold_vm();
        const VhpLinkReport *report = &vm->round.status.report;

        vm->host.swap_is_slow = slow;
        vm->host.host.cgroup_room = 10 * MIB;
        fake_vm_run(vm, 60);
        g_assert_cmpuint(count_swapped(vm, 0, FRAMES), ==, 0);
        g_assert_cmpuint(vm->flags & SHORT, ==, SAVING);

        vm->host.host.cgroup_room = 2 * MIB;
        fake_vm_wait(vm, 30);
        g_assert_cmpuint(count_swapped(vm, 0, FRAMES), ==, 3);
        g_assert_cmpuint(count_swapped(vm, 0, HOT_FRAMES), ==, 0);
        g_assert_cmpuint(vm->flags & SHORT, ==, SHORT);
        g_assert_cmpuint(report->paged_out_bytes, ==, 6 * MIB);
        g_assert_cmpuint(report->swapped_bytes, ==, 6 * MIB);
        g_assert_cmpuint(report->hot_bytes, ==, HOT_FRAMES * FAKE_FRAME_SIZE);
        g_assert_cmpuint(report->cold_bytes, ==,
                         (FRAMES - HOT_FRAMES - 3) * FAKE_FRAME_SIZE);
    }
}

static void test_the_coldest_go_first(void)
{
    g_autoptr(FakeVm) vm = mostly_cold_vm();

    fake_vm_report(vm, HOT_FRAMES, 100, VHP_GUEST_HUGE, HOT);
    fake_vm_run(vm, 30);
    fake_vm_report(vm, HOT_FRAMES, 100, VHP_GUEST_HUGE, COLD);
    fake_vm_run(vm, 60);
    vm->host.spare_bytes = -FAKE_RESERVE_BYTES - 40 * MIB;
    fake_vm_run(vm, 10);
    g_assert_cmpuint(count_swapped(vm, HOT_FRAMES + 100, 92), ==, 20);
    g_assert_cmpuint(count_swapped(vm, 0, HOT_FRAMES + 100), ==, 0);
}

static void test_a_heavier_vm_keeps_its_memory_longer(void)
{
    g_autoptr(FakeVm) vm = mostly_cold_vm();

    vm->round.inputs.settings.page_out = VHP_PAGE_OUT_ALWAYS;
    vm->round.inputs.grant.terms.weight = 400;
    fake_vm_run(vm, 70);
    g_assert_cmpuint(count_swapped(vm, 0, FRAMES), ==, 0);
    fake_vm_wait(vm, 20);
    /* It also gives a quarter as much at a time. */
    g_assert_cmpuint(count_swapped(vm, 0, FRAMES), >, 0);
    g_assert_cmpuint(count_swapped(vm, 0, FRAMES), <=, 12 * 4);
    fake_vm_wait(vm, 60);
    g_assert_cmpuint(count_swapped(vm, 0, FRAMES), ==, FRAMES - HOT_FRAMES);
}

static void test_what_keeps_memory_in(void)
{
    for (int cause = 0; cause < 6; cause++) {
        g_autoptr(FakeVm) vm = mostly_cold_vm();
        VhpInputs *inputs = &vm->round.inputs;

        inputs->settings.page_out =
            cause ? VHP_PAGE_OUT_ALWAYS : VHP_PAGE_OUT_OFF;
        vm->host.host.cgroup_room = cause ? VHP_LINK_NONE : 0;
        vm->host.host.swap_free *= cause != 1;
        vm->host.host.stall_percent = cause == 2;
        inputs->conditions.dirty_logging = cause == 3;
        inputs->conditions.pinned = cause == 4;
        inputs->session.heat = cause != 5;
        fake_vm_run(vm, 100);
        g_assert_cmpuint(vm->host.calls[FAKE_PAGE_OUT], ==, 0);
    }
}

static void test_failures_grow_rare(void)
{
    g_autoptr(FakeVm) vm = mostly_cold_vm();

    vm->host.failure_percent[FAKE_PAGE_OUT] = 100;
    vm->host.host.cgroup_room = 0;
    fake_vm_run(vm, 3600);
    g_assert_cmpuint(vm->host.calls[FAKE_PAGE_OUT], >, 0);
    g_assert_cmpuint(vm->host.calls[FAKE_PAGE_OUT], <, 10);
}

static void test_refaults_slow_it_down(void)
{
    g_autoptr(FakeVm) vm = mostly_cold_vm();

    vm->round.inputs.settings.page_out = VHP_PAGE_OUT_ALWAYS;
    for (int second = 0; second < 600; second++) {
        fake_vm_run(vm, 1);
        for (size_t i = HOT_FRAMES; i < FRAMES; i++) {
            fake_touch_swapped(&vm->host, i, FAKE_PAGES);
        }
    }
    g_assert_cmpuint(vm->host.calls[FAKE_PAGE_OUT], >, 0);
    g_assert_cmpuint(vm->host.calls[FAKE_PAGE_OUT], <, 300);
}

static void test_cold_memory_makes_room_for_hot(void)
{
    for (int page_out = 0; page_out <= 1; page_out++) {
        g_autoptr(FakeVm) vm = mostly_cold_vm();

        vm->round.inputs.settings.page_out =
            page_out ? VHP_PAGE_OUT_SHORT : VHP_PAGE_OUT_OFF;
        vm->host.host.cgroup_room = 5 * MIB;
        fake_vm_run(vm, 1);
        fake_swap_out(&vm->host, 3, 100);
        fake_vm_run(vm, 60);
        g_assert_cmpint(vm->host.frames[3].huge, ==, page_out);
    }
}

static void test_a_frame_that_warms_up_comes_back(void)
{
    g_autoptr(FakeVm) vm = mostly_cold_vm();

    vm->round.inputs.settings.page_out = VHP_PAGE_OUT_ALWAYS;
    fake_vm_run(vm, 60);
    g_assert_cmpuint(vm->host.frames[HOT_FRAMES].pages, ==, 0);
    fake_touch_swapped(&vm->host, HOT_FRAMES, 8);
    fake_touch_swapped(&vm->host, HOT_FRAMES + 1, 8);
    fake_vm_report(vm, HOT_FRAMES, 1, VHP_GUEST_HUGE, HOT);
    fake_vm_run(vm, 5);
    g_assert_true(vm->host.frames[HOT_FRAMES].huge);
    g_assert_false(vm->host.frames[HOT_FRAMES + 1].huge);
}

static void test_the_level_hides_what_ksm_finds(void)
{
    g_autoptr(FakeVm) vm = mostly_cold_vm();

    g_assert_cmpuint(vm->flags & SHORT, ==, 0);
    vm->host.host.ksm_off = NULL;
    fake_vm_run(vm, 40);
    g_assert_cmpuint(vm->flags & SHORT, ==, SAVING);
    fake_merge(&vm->host, 0, FRAMES);
    fake_vm_run(vm, 40);
    g_assert_cmpuint(vm->flags & SHORT, ==, SAVING);

    vm->host.host.ksm_off = "KSM is not running";
    fake_vm_run(vm, 20);
    g_assert_cmpuint(vm->flags & SHORT, ==, SAVING);
    fake_vm_run(vm, 100);
    g_assert_cmpuint(vm->flags & SHORT, ==, 0);

    vm->host.host.ksm_off = NULL;
    fake_vm_load_driver(vm, FAKE_FRAME_SHIFT);
    fake_vm_run(vm, 10);
    g_assert_cmpuint(vm->flags & SHORT, ==, 0);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/paging/shortfall", test_only_the_shortfall_goes);
    g_test_add_func("/paging/coldest", test_the_coldest_go_first);
    g_test_add_func("/paging/weight",
                    test_a_heavier_vm_keeps_its_memory_longer);
    g_test_add_func("/paging/kept-in", test_what_keeps_memory_in);
    g_test_add_func("/paging/failures", test_failures_grow_rare);
    g_test_add_func("/paging/refaults", test_refaults_slow_it_down);
    g_test_add_func("/paging/trade", test_cold_memory_makes_room_for_hot);
    g_test_add_func("/paging/warms-up", test_a_frame_that_warms_up_comes_back);
    g_test_add_func("/paging/level", test_the_level_hides_what_ksm_finds);
    return g_test_run();
}
