/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the engine lends a VM at each memory level, and what it spares others */
#include <string.h>

#include "fake-vm.h"
#include "lib/merge-limits.h"

#define FRAMES 200
#define HALF (FRAMES / 2)
#define MIB (INT64_C(1) << 20)
#define NS_PER_MS INT64_C(1000000)

/* All of it is hot. The upper half has base pages in the guest. */
static FakeVm *hot_vm(void)
{
    FakeVm *vm = fake_vm_new(FRAMES);

    vm->host.host.ksm_off = NULL;
    fake_fill(&vm->host, 0, FRAMES, true);
    fake_vm_report(vm, 0, HALF, VHP_GUEST_HUGE, HOT);
    fake_vm_report(vm, HALF, HALF, VHP_GUEST_BASE, HOT);
    fake_vm_run(vm, 5);
    return vm;
}

static size_t shown_with(FakeVm *vm, int64_t spare_mib)
{
    vm->host.spare_bytes = spare_mib * MIB;
    fake_vm_run(vm, 3);
    return fake_count_mergeable(&vm->host, 0, FRAMES);
}

static VhpLevel level_with(FakeVm *vm, int64_t spare_mib)
{
    shown_with(vm, spare_mib);
    g_assert_cmpint(vm->round.status.nodes[0].level, ==,
                    vm->round.status.report.level);
    return vm->round.status.report.level;
}

static void test_levels_have_hysteresis(void)
{
    g_autoptr(FakeVm) vm = fake_vm_new(FRAMES);

    /* A fifth of the host is 410 MiB, and a quarter 512. */
    g_assert_cmpint(level_with(vm, 450 - 128), ==, VHP_LEVEL_AMPLE);
    g_assert_cmpint(level_with(vm, 400 - 128), ==, VHP_LEVEL_SAVING);
    g_assert_cmpint(level_with(vm, -63), ==, VHP_LEVEL_SAVING);
    g_assert_cmpint(level_with(vm, -65), ==, VHP_LEVEL_SHORT);
    g_assert_cmpint(level_with(vm, -1), ==, VHP_LEVEL_SHORT);
    g_assert_cmpint(level_with(vm, 450 - 128), ==, VHP_LEVEL_SAVING);

    vm->host.host.stall_percent = 10;
    g_assert_cmpint(level_with(vm, 450 - 128), ==, VHP_LEVEL_SHORT);
    g_assert_cmpint(level_with(vm, 520 - 128), ==, VHP_LEVEL_AMPLE);
    vm->host.host.ksm_off = NULL;
    g_assert_cmpint(level_with(vm, 520 - 128), ==, VHP_LEVEL_SAVING);
}

static void test_the_least_gain_is_called_in_first(void)
{
    g_autoptr(FakeVm) vm = hot_vm();

    g_assert_cmpuint(shown_with(vm, 0), ==, 0);
    g_assert_cmpuint(shown_with(vm, -20), ==, FRAMES / 4);
    g_assert_cmpuint(shown_with(vm, -40), ==, HALF);
    g_assert_cmpuint(fake_count_mergeable(&vm->host, 0, HALF), ==, 0);
    g_assert_cmpuint(shown_with(vm, -65), ==, FRAMES);
    g_assert_cmpstr(vm->round.status.report.merge_reason, ==,
                    "memory is short: KSM sees all RAM");
}

static void test_ksms_savings_are_not_lent_again(void)
{
    g_autoptr(FakeVm) vm = hot_vm();

    shown_with(vm, -65);
    fake_merge(&vm->host, 0, FRAMES);
    g_assert_cmpuint(shown_with(vm, 2 * FRAMES - 65), ==, FRAMES);
    g_assert_cmpint(vm->round.status.report.level, ==, VHP_LEVEL_SHORT);

    vm->host.host.ksm_off = "KSM is not running";
    shown_with(vm, 2 * FRAMES + 2);
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, FRAMES), ==, FRAMES);
}

static void test_nothing_is_lent_under_a_limit_in_reach(void)
{
    g_autoptr(FakeVm) vm = hot_vm();
    const VhpLinkReport *report = &vm->round.status.report;

    /* The guest has used all its RAM, so it cannot reach this one. */
    vm->host.host.cgroup_room = 100 * MIB;
    g_assert_cmpuint(shown_with(vm, 1000), ==, 0);

    vm->host.host.cgroup_room = 60 * MIB;
    g_assert_cmpuint(shown_with(vm, 1000), ==, FRAMES);
    fake_merge(&vm->host, 0, FRAMES);
    vm->host.host.cgroup_room += FRAMES * FAKE_FRAME_SIZE;
    /* That holds even if the kernel will not say what is merged. */
    for (int known = 1; known >= 0; known--) {
        vm->host.host.merged_bytes =
            known ? FRAMES * FAKE_FRAME_SIZE : VHP_LINK_NONE;
        vm->host.host.ksm_off = "KSM is not running";
        fake_vm_run(vm, 60);
        g_assert_cmpuint(fake_count_huge(&vm->host, 0, FRAMES), ==, 0);
        g_assert_cmpuint(report->unmerges, ==, 0);
        g_assert_true(report->flags & VHP_REPORT_F_CGROUP_TIGHT);
        g_assert_nonnull(strstr(report->reason, "its cgroup's memory limit"));
        g_assert_cmpint(report->level, ==, VHP_LEVEL_SHORT);
        g_assert_cmpint(vm->round.status.nodes[0].level, ==, VHP_LEVEL_AMPLE);
    }

    vm->host.host.cgroup_room = VHP_LINK_NONE;
    fake_vm_run(vm, 5);
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, FRAMES), ==, FRAMES);
}

static void test_with_hidden_limits_ksm_gets_all(void)
{
    g_autoptr(FakeVm) vm = hot_vm();

    vm->host.host.limits_hidden = true;
    g_assert_cmpuint(shown_with(vm, 1000), ==, FRAMES);
    g_assert_nonnull(
        strstr(vm->round.status.report.reason, "may not read its cgroup"));
    vm->host.host.limits_hidden = false;
    g_assert_cmpuint(shown_with(vm, 1000), ==, 0);
}

static void test_merge_off_holds_at_any_level(void)
{
    g_autoptr(FakeVm) vm = fake_vm_new_bare(FRAMES);
    VhpBackend backend = fake_backend(0, FRAMES);

    /* The VMM has not shown it to KSM, but systemd has. */
    backend.merge_allowed = backend.starts_mergeable = false;
    vm->host.kernel.merges_all = true;
    for (size_t i = 0; i < FRAMES; i++) {
        vm->host.frames[i].mergeable = true;
    }
    fake_vm_plug(vm, backend, 0);
    vm->round.inputs.settings.merge = VHP_MERGE_OFF;
    g_assert_cmpuint(shown_with(vm, -65), ==, 0);
}

static FakeVm *split_vm(void)
{
    FakeVm *vm = fake_vm_new(FRAMES);

    fake_fill(&vm->host, 0, FRAMES, false);
    return vm;
}

static void test_no_collapse_reclaims_where_it_must_not(void)
{
    for (int full = 0; full <= 1; full++) {
        g_autoptr(FakeVm) vm = split_vm();

        vm->host.host.may_defrag = full;
        vm->host.spare_bytes = full ? -65 * MIB : 1000 * MIB;
        vm->host.machine->nodes[0].free_huge = 10;
        vm->host.reserved_huge = full;
        fake_vm_run(vm, 60);
        g_assert_cmpuint(vm->host.calls[FAKE_COLLAPSE], ==, 10 + full);
        g_assert_cmpint(vm->round.status.report.state, ==, VHP_STATE_STARVED);
        vm->host.machine->nodes[0].free_huge = 1;
        fake_vm_run(vm, 20);
        g_assert_cmpuint(fake_count_huge(&vm->host, 0, FRAMES), ==, 11);
    }
}

static void wait_for_a_busy_cpu(FakeKernel *fake, FakeOp op, size_t frame)
{
    if (op == FAKE_COLLAPSE && frame % 2 == 0) {
        fake->now_ns += 700 * NS_PER_MS;
        fake->slept_ns += 700 * NS_PER_MS;
    }
}

static void test_one_stall_a_minute(void)
{
    g_autoptr(FakeVm) vm = split_vm();

    vm->round.inputs.settings.rate = 1000;
    vm->host.interfere = wait_for_a_busy_cpu;
    fake_vm_run(vm, 170);
    g_assert_cmpint(vm->host.slept_ns, ==, 3 * 700 * NS_PER_MS);
    g_assert_nonnull(strstr(vm->round.status.report.reason, "stall"));
    vm->host.interfere = NULL;
    fake_vm_run(vm, 20);
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, FRAMES), ==, FRAMES);
}

static void test_isolated_cpus_get_khugepageds_pace(void)
{
    g_autoptr(FakeVm) vm = split_vm();

    vm->host.host.has_isolated_cpus = true;
    fake_vm_run(vm, 100);
    g_assert_cmpuint(vm->host.calls[FAKE_COLLAPSE], >=, 40);
    g_assert_cmpuint(vm->host.calls[FAKE_COLLAPSE], <=, 80);
}

static void test_older_kernels_get_few_ranges(void)
{
    static const char *const slow[] = { "6.12.9+deb13", "7.2.0", "7", "" };

    for (size_t i = 0; i < G_N_ELEMENTS(slow); i++) {
        g_assert_cmpuint(
            vhp_merge_ranges_allowed(vhp_merge_mappings_bearable(slow[i])), ==,
            1024);
    }
    g_assert_cmpuint(vhp_merge_mappings_bearable("7.3.0"), ==, VHP_LINK_NONE);
    g_assert_cmpuint(vhp_merge_mappings_bearable("8.0"), ==, VHP_LINK_NONE);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/loans/levels", test_levels_have_hysteresis);
    g_test_add_func("/loans/order", test_the_least_gain_is_called_in_first);
    g_test_add_func("/loans/debt", test_ksms_savings_are_not_lent_again);
    g_test_add_func("/loans/limit",
                    test_nothing_is_lent_under_a_limit_in_reach);
    g_test_add_func("/loans/hidden-limits",
                    test_with_hidden_limits_ksm_gets_all);
    g_test_add_func("/loans/merge-off", test_merge_off_holds_at_any_level);
    g_test_add_func("/loans/reclaim",
                    test_no_collapse_reclaims_where_it_must_not);
    g_test_add_func("/loans/stalls", test_one_stall_a_minute);
    g_test_add_func("/loans/isolated-cpus",
                    test_isolated_cpus_get_khugepageds_pace);
    g_test_add_func("/loans/ranges", test_older_kernels_get_few_ranges);
    return g_test_run();
}
