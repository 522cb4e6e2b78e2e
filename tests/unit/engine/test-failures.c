/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Seeded failures of each of the kernel's operations, and recovery from them.
 */
#include <string.h>

#include "fake-vm.h"

#define FRAMES 256
#define RUNS 20
#define BUDGET 96

/* Each second, the guest, the daemon, KSM or the host does something. */
static void stir(FakeVm *vm)
{
    size_t first = g_test_rand_int_range(0, FRAMES - 32);
    VhpGrant *grant = &vm->round.inputs.grant;

    switch (g_test_rand_int_range(0, 6)) {
    case 0:
        fake_vm_report(vm, first, 32, g_test_rand_int_range(0, 4), HOT);
        break;
    case 1:
        fake_vm_report(vm, first, 32, g_test_rand_int_range(0, 4), COLD);
        break;
    case 2:
        grant->budgets[0] = g_test_rand_int_range(0, FRAMES);
        grant->terms.flags = g_test_rand_bit() ? VHP_GRANT_F_HAND_OVER : 0;
        break;
    case 3:
        fake_merge(&vm->host, first, 32);
        break;
    case 4:
        fake_fill(&vm->host, first, 32, false);
        break;
    default:
        fake_vm_plug(vm, fake_backend(0, FRAMES), 0);
    }
    fake_vm_run(vm, 1);
}

/* Whatever failed before, the VM ends up with just its hot frames huge. */
static void assert_recovery(FakeVm *vm)
{
    fake_vm_report(vm, 0, BUDGET, VHP_GUEST_HUGE, HOT);
    fake_vm_report(vm, BUDGET, FRAMES - BUDGET, VHP_GUEST_BASE, COLD);
    vm->round.inputs.grant.budgets[0] = BUDGET;
    vm->host.machine->nodes[0].free_huge = FRAMES;
    /* A frame waits up to 256 s after many tries. */
    fake_vm_run(vm, 300);

    g_assert_cmpuint(fake_count_huge(&vm->host, 0, BUDGET), ==, BUDGET);
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, FRAMES), ==, BUDGET);
    g_assert_cmpuint(fake_count_mergeable(&vm->host, 0, BUDGET), ==, 0);
    g_assert_cmpuint(fake_count_mergeable(&vm->host, 0, FRAMES), ==,
                     FRAMES - BUDGET);
    g_assert_cmpuint(vm->round.status.report.aligned, ==, BUDGET);
    g_assert_null(memchr(vm->told, VHP_HOST_BASE, BUDGET));
    g_assert_cmpuint(vm->host.scratch_pages, ==, 0);
}

static void test_failing(const void *data)
{
    FakeOp op = GPOINTER_TO_INT(data);
    unsigned failures = 0;

    for (unsigned run = 0; run < RUNS; run++) {
        g_autoptr(FakeVm) vm = fake_vm_new(FRAMES);

        fake_fill(&vm->host, 0, FRAMES, true);
        vm->host.host.ksm_off = NULL;
        if (op == FAKE_PAGE_OUT) {
            vm->host.host.swap_free = FRAMES * FAKE_FRAME_SIZE;
            vm->round.inputs.settings.page_out = VHP_PAGE_OUT_ALWAYS;
        }
        vm->host.failure_percent[op] = g_test_rand_int_range(5, 101);
        for (unsigned second = 0; second < 60; second++) {
            stir(vm);
        }
        vm->host.failure_percent[op] = 0;
        failures += vm->host.failures[op];
        assert_recovery(vm);
    }
    g_assert_cmpuint(failures, >=, RUNS);
}

/*
 * Counts are kept up to date piece by piece. A new layout has them made anew.
 */
static void test_counts_do_not_drift(void)
{
    g_autoptr(FakeVm) vm = fake_vm_new(FRAMES);
    const VhpStatus *status = &vm->round.status;

    fake_fill(&vm->host, 0, FRAMES, true);
    vm->host.host.ksm_off = NULL;
    for (unsigned second = 0; second < 2000; second++) {
        VhpStatus kept;

        stir(vm);
        vm->host.stopping = true;
        fake_vm_run(vm, 0);
        kept = *status;
        fake_vm_plug(vm, fake_backend(0, FRAMES), 0);
        fake_vm_run(vm, 0);
        vm->host.stopping = false;
        g_assert_cmpmem(&status->report, sizeof(kept.report), &kept.report,
                        sizeof(kept.report));
        g_assert_cmpmem(status->nodes, sizeof(*kept.nodes), kept.nodes,
                        sizeof(*kept.nodes));
    }
}

static void test_a_failed_scan_is_reported(void)
{
    g_autoptr(FakeVm) vm = fake_vm_new(FRAMES);

    fake_fill(&vm->host, 0, FRAMES, false);
    vm->host.failure_percent[FAKE_SCAN] = 100;
    fake_vm_run(vm, 3);
    g_assert_cmpint(vm->round.status.report.state, ==, VHP_STATE_UNSUPPORTED);
    g_assert_cmpuint(vm->round.status.report.host_huge, ==, VHP_LINK_NONE);
    g_assert_cmpuint(vm->round.status.report.backed_bytes, ==, 0);
    g_assert_cmpuint(vm->round.status.report.host_huge, ==, VHP_LINK_NONE);
    g_assert_cmpuint(vm->host.calls[FAKE_COLLAPSE], ==, 0);
}

int main(int argc, char **argv)
{
    static const char *const paths[FAKE_OPS] = {
        [FAKE_SCAN] = "/failures/scan",
        [FAKE_COLLAPSE] = "/failures/collapse",
        [FAKE_TRIAL_COLLAPSE] = "/failures/trial-collapse",
        [FAKE_SPLIT] = "/failures/split",
        [FAKE_VACATE] = "/failures/vacate",
        [FAKE_ADVISE] = "/failures/advise",
        [FAKE_CLAIM] = "/failures/claim",
        [FAKE_PAGE_OUT] = "/failures/page-out",
    };

    g_test_init(&argc, &argv, NULL);
    for (int op = 0; op < FAKE_OPS; op++) {
        g_test_add_data_func(paths[op], GINT_TO_POINTER(op), test_failing);
    }
    g_test_add_func("/failures/a-failed-scan-is-reported",
                    test_a_failed_scan_is_reported);
    g_test_add_func("/failures/counts-do-not-drift", test_counts_do_not_drift);
    return g_test_run();
}
