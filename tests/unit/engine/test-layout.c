/* SPDX-License-Identifier: GPL-2.0-or-later */
/* RAM that comes, goes and moves while the engine runs. */
#include <string.h>

#include "fake-vm.h"

#define FRAMES 300

static void test_only_whole_frames_in_step_count(void)
{
    VhpLayout *layout = vhp_layout_new(FAKE_FRAME_SHIFT, NULL);
    const VhpWindow *window;

    vhp_layout_add_range(layout, 4096, FAKE_FRAME_SIZE, fake_address(0) + 4096);
    vhp_layout_add_range(layout, 0, 4 * FAKE_FRAME_SIZE,
                         fake_address(0) + 4096);
    g_assert_cmpuint(layout->windows->len, ==, 0);

    vhp_layout_add_range(layout, 4096, 4 * FAKE_FRAME_SIZE,
                         fake_address(8) + 4096);
    window = &g_array_index(layout->windows, VhpWindow, 0);
    g_assert_cmpuint(window->first, ==, 1);
    g_assert_cmpuint(window->count, ==, 3);
    g_assert_true(window->host == fake_address(9));
    vhp_layout_unref(layout);
}

static void count_release(void *owner)
{
    ++*(unsigned *)owner;
}

static void test_owners_and_equality(void)
{
    VhpLayout *a = vhp_layout_new(FAKE_FRAME_SHIFT, count_release);
    VhpLayout *b = vhp_layout_new(FAKE_FRAME_SHIFT, NULL);
    unsigned releases = 0;
    VhpBackend backend = { .owner = &releases };

    g_assert_true(vhp_layout_add_backend(a, &backend));
    g_assert_false(vhp_layout_add_backend(a, &backend));
    g_assert_false(vhp_layout_equal(a, b));
    vhp_layout_add_backend(b, &backend);
    g_assert_true(vhp_layout_equal(a, b));
    vhp_layout_add_range(a, 0, FAKE_FRAME_SIZE, fake_address(0));
    vhp_layout_add_range(b, 0, FAKE_FRAME_SIZE, fake_address(1));
    g_assert_false(vhp_layout_equal(a, b));

    vhp_layout_unref(vhp_layout_ref(a));
    g_assert_cmpuint(releases, ==, 0);
    vhp_layout_unref(a);
    g_assert_cmpuint(releases, ==, 1);
    vhp_layout_unref(b);
}

static void test_plug_and_unplug(void)
{
    g_autoptr(FakeVm) vm = fake_vm_new_bare(FRAMES);

    fake_fill(&vm->host, 0, FRAMES, false);
    fake_vm_plug(vm, fake_backend(0, 100), 0);
    fake_vm_report(vm, 0, 100, VHP_GUEST_HUGE, HOT);
    fake_vm_run(vm, 3);
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, FRAMES), ==, 100);

    fake_vm_plug(vm, fake_backend(0, 100), 0);
    fake_vm_plug(vm, fake_backend(100, 200), 400);
    vm->round.inputs.settings.budget = 250 * FAKE_FRAME_SIZE;
    fake_vm_run(vm, 3);
    g_assert_cmpuint(vm->round.status.report.aligned, ==, 100);
    g_assert_cmpuint(fake_count_huge(&vm->host, 100, 200), ==, 150);
    g_assert_cmpuint(vm->told[400], ==, VHP_HOST_HUGE);
    g_assert_true(vm->host.frames[100].thp_blocked);

    fake_vm_plug(vm, fake_backend(0, 100), 0);
    fake_vm_run(vm, 0);
    g_assert_cmpuint(vm->round.status.report.frames, ==, 100);
    g_assert_cmpuint(vm->told[0], ==, VHP_HOST_HUGE);
    g_assert_cmpuint(vm->told[400], ==, VHP_HOST_UNBACKED);
    g_assert_false(vm->host.frames[100].thp_blocked);
}

static void test_hidden_ram_still_counts(void)
{
    g_autoptr(FakeVm) vm = fake_vm_new(FRAMES);
    VhpBackend backend = fake_backend(0, FRAMES);

    fake_fill(&vm->host, 0, FRAMES, true);
    fake_vm_report(vm, 0, FRAMES, VHP_GUEST_HUGE, HOT);
    fake_vm_run(vm, 1);

    /* The guest now sees only the first 100 frames, and somewhere else. */
    vm->round.layout = vhp_layout_new(FAKE_FRAME_SHIFT, NULL);
    vhp_layout_add_backend(vm->round.layout, &backend);
    vhp_layout_add_range(vm->round.layout, 400 * FAKE_FRAME_SIZE,
                         100 * FAKE_FRAME_SIZE, backend.host);
    vm->round.inputs.settings.budget = 100 * FAKE_FRAME_SIZE;
    fake_vm_run(vm, 3);
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, 100), ==, 100);
    g_assert_cmpuint(fake_count_huge(&vm->host, 100, 200), ==, 0);
    g_assert_cmpuint(vm->round.status.report.guest_huge, ==, 100);
}

static void test_merging_is_forbidden_later(void)
{
    g_autoptr(FakeVm) vm = fake_vm_new(FRAMES);
    VhpBackend backend = fake_backend(0, FRAMES);

    fake_vm_run(vm, 1);
    g_assert_cmpuint(vm->round.status.report.mergeable, ==, FRAMES);
    backend.merge_allowed = false;
    fake_vm_plug(vm, backend, 0);
    fake_vm_run(vm, 1);
    g_assert_cmpuint(vm->round.status.report.mergeable, ==, 0);
    g_assert_cmpstr(vm->round.status.report.merge_reason, ==,
                    "mem-merge is off");
}

static void test_hugetlbfs_is_left_alone(void)
{
    g_autoptr(FakeVm) vm = fake_vm_new_bare(FRAMES);
    VhpBackend backend = fake_backend(0, FRAMES);

    backend.hugetlb = true;
    backend.merge_allowed = backend.starts_mergeable = false;
    fake_vm_plug(vm, backend, 0);
    vm->round.inputs.settings.budget = 0;
    fake_vm_run(vm, 3);
    g_assert_cmpint(vm->round.status.report.state, ==, VHP_STATE_STATIC);
    for (FakeOp op = 0; op < FAKE_OPS; op++) {
        g_assert_cmpuint(vm->host.calls[op], ==, 0);
    }
}

static void test_strays_are_counted_and_left_alone(void)
{
    g_autoptr(FakeVm) vm = fake_vm_new_bare(FRAMES);
    VhpBackend odd = fake_backend(100, 100), file = fake_backend(200, 50);
    const VhpLinkReport *report = &vm->round.status.report;

    fake_vm_plug(vm, fake_backend(0, 100), 0);
    vhp_layout_add_backend(vm->round.layout, &odd);
    vhp_layout_add_range(vm->round.layout, 100 * FAKE_FRAME_SIZE + 4096,
                         odd.size, odd.host);
    file.obstacle = VHP_OBSTACLE_PRIVATE_FILE;
    fake_vm_plug(vm, file, 250);
    fake_fill(&vm->host, 0, 250, false);
    fake_vm_report(vm, 0, 100, VHP_GUEST_HUGE, HOT);
    fake_vm_report(vm, 100, 1, VHP_GUEST_BASE, HOT);
    fake_vm_report(vm, 101, 99, VHP_GUEST_HUGE, HOT);
    fake_vm_report(vm, 250, 50, VHP_GUEST_HUGE, HOT);
    fake_vm_run(vm, 10);

    g_assert_cmpuint(report->promotions, ==, 100);
    g_assert_cmpuint(report->rejected_requests, ==, 0);
    g_assert_cmpuint(report->unmanaged[VHP_OBSTACLE_PARTIAL], ==, 2);
    g_assert_cmpuint(report->unmanaged[VHP_OBSTACLE_OUT_OF_STEP], ==, 99);
    g_assert_cmpuint(report->unmanaged[VHP_OBSTACLE_PRIVATE_FILE], ==, 50);
    g_assert_cmpuint(vm->round.status.nodes[0].demand, ==, 100);
    g_assert_cmpint(report->state, ==, VHP_STATE_UNSUPPORTED);
    g_assert_nonnull(strstr(report->reason, "out of step"));
}

static void test_shared_memory_is_denied_for_a_while(void)
{
    g_autoptr(FakeVm) vm = fake_vm_new_bare(FRAMES);
    const VhpLinkReport *report = &vm->round.status.report;
    VhpBackend shared = fake_backend(0, 10);

    shared.shared = true;
    shared.merge_allowed = shared.starts_mergeable = false;
    fake_vm_plug(vm, shared, 0);
    fake_fill(&vm->host, 0, 10, false);
    vm->host.host.shmem_denied = true;
    fake_vm_run(vm, 5);
    g_assert_cmpuint(vm->host.calls[FAKE_COLLAPSE], ==, 0);
    g_assert_nonnull(strstr(report->reason, "shmem_enabled"));
    vm->host.host.shmem_denied = false;
    fake_vm_run(vm, 5);
    g_assert_cmpuint(report->promotions, ==, 10);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/layout/only-whole-frames-in-step-count",
                    test_only_whole_frames_in_step_count);
    g_test_add_func("/layout/owners-and-equality", test_owners_and_equality);
    g_test_add_func("/layout/plug-and-unplug", test_plug_and_unplug);
    g_test_add_func("/layout/hidden-ram-still-counts",
                    test_hidden_ram_still_counts);
    g_test_add_func("/layout/merging-is-forbidden-later",
                    test_merging_is_forbidden_later);
    g_test_add_func("/layout/hugetlbfs-is-left-alone",
                    test_hugetlbfs_is_left_alone);
    g_test_add_func("/layout/strays", test_strays_are_counted_and_left_alone);
    g_test_add_func("/layout/shmem-denied",
                    test_shared_memory_is_denied_for_a_while);
    return g_test_run();
}
