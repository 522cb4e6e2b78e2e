/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Which frames the engine collapses, in which order, and when it must not. */
#include <errno.h>

#include "fake-vm.h"

#define FRAMES 600

static FakeVm *split_vm(void)
{
    FakeVm *vm = fake_vm_new(FRAMES);

    fake_fill(&vm->host, 0, FRAMES, false);
    return vm;
}

static void test_without_a_driver(void)
{
    g_autoptr(FakeVm) vm = split_vm();
    const VhpLinkReport *report = &vm->round.status.report;

    fake_vm_run(vm, 5);
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, FRAMES), ==, FRAMES);
    g_assert_cmpuint(report->promotions, ==, FRAMES);
    g_assert_cmpuint(report->backed_bytes, ==, FRAMES * FAKE_FRAME_SIZE);
    g_assert_cmpuint(report->aligned, ==, VHP_LINK_NONE);
    g_assert_cmpint(report->state, ==, VHP_STATE_SETTLED);
    g_assert_cmpuint(vm->nr_host_maps, ==, 0);
}

static void test_scarce_pages_go_by_class(void)
{
    g_autoptr(FakeVm) vm = split_vm();

    vm->host.machine->nodes[0].free_huge = 150;
    fake_vm_report(vm, 0, 300, VHP_GUEST_FREE, COLD);
    fake_vm_report(vm, 300, 100, VHP_GUEST_HUGE, COLD);
    fake_vm_report(vm, 400, 100, VHP_GUEST_BASE, HOT);
    fake_vm_report(vm, 500, 100, VHP_GUEST_HUGE, HOT);
    fake_vm_run(vm, 5);
    g_assert_cmpuint(fake_count_huge(&vm->host, 500, 100), ==, 100);
    g_assert_cmpuint(fake_count_huge(&vm->host, 400, 100), ==, 50);
    g_assert_cmpint(vm->round.status.report.state, ==, VHP_STATE_STARVED);
    g_assert_cmpuint(vm->round.status.nodes[0].flags, ==, VHP_NODE_F_STARVED);
    g_assert_cmpuint(vm->host.calls[FAKE_COLLAPSE], <, 150 + 5);

    vm->host.machine->nodes[0].free_huge = FRAMES;
    fake_vm_run(vm, 20);
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, 300), ==, 0);
    g_assert_cmpuint(fake_count_huge(&vm->host, 300, 300), ==, 300);
    g_assert_cmpint(vm->round.status.report.state, ==, VHP_STATE_SETTLED);
    g_assert_cmpuint(vm->told[299], ==, VHP_HOST_BASE);
    g_assert_cmpuint(vm->told[300], ==, VHP_HOST_HUGE);
}

static void test_sparse_and_swapped_frames_stay(void)
{
    g_autoptr(FakeVm) vm = split_vm();
    const VhpLinkReport *report = &vm->round.status.report;

    vm->host.frames[0].pages = 10;
    fake_swap_out(&vm->host, 1, 500);
    fake_vm_report(vm, 0, FRAMES, VHP_GUEST_HUGE, HOT);
    fake_vm_run(vm, 5);
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, 2), ==, 0);
    g_assert_cmpuint(report->aligned, ==, FRAMES - 2);
    g_assert_cmpuint(report->unbacked_sparse_bytes, ==, 10 * UINT64_C(4096));
    g_assert_cmpuint(report->unbacked_swapped_bytes, ==, FAKE_FRAME_SIZE);
}

static void test_rate(void)
{
    g_autoptr(FakeVm) vm = split_vm();

    vm->round.inputs.settings.rate = 10;
    fake_vm_run(vm, 5);
    /* The bucket starts with one second's worth. */
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, FRAMES), <=, 60);
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, FRAMES), >=, 55);
}

static void test_inhibitions(void)
{
    g_autoptr(FakeVm) vm = split_vm();
    VhpInputs *inputs = &vm->round.inputs;
    const struct {
        bool *flag;
        VhpState state;
    } cases[] = {
        { &inputs->conditions.incoming, VHP_STATE_PAUSED },
        { &inputs->conditions.dirty_logging, VHP_STATE_PAUSED },
        { &inputs->conditions.running, VHP_STATE_PAUSED },
        { &inputs->conditions.pinned, VHP_STATE_PINNED },
        { &inputs->settings.promote, VHP_STATE_DISABLED },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        *cases[i].flag = !*cases[i].flag;
        fake_vm_run(vm, 2);
        g_assert_cmpint(vm->round.status.report.state, ==, cases[i].state);
        *cases[i].flag = !*cases[i].flag;
    }
    g_assert_cmpuint(vm->host.calls[FAKE_COLLAPSE], ==, 0);
    fake_vm_run(vm, 5);
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, FRAMES), ==, FRAMES);
}

static void stop_at_third_collapse(FakeKernel *fake, FakeOp op, size_t frame)
{
    fake->stopping |= op == FAKE_COLLAPSE && fake->calls[op] == 2;
}

static void test_a_round_can_be_cut_short(void)
{
    g_autoptr(FakeVm) vm = split_vm();
    unsigned scans;

    vm->host.interfere = stop_at_third_collapse;
    fake_vm_run(vm, 0);
    scans = vm->host.calls[FAKE_SCAN];
    fake_vm_run(vm, 3);
    /* It finishes one run. */
    g_assert_cmpuint(vm->host.calls[FAKE_COLLAPSE], ==, 7);
    g_assert_cmpuint(vm->host.calls[FAKE_SCAN], ==, scans);
}

/* Even frames lose a page just before a claim, odd ones just after. */
static void race_with_each_promotion(FakeKernel *fake, FakeOp op, size_t frame)
{
    if (op == FAKE_COLLAPSE) {
        fake_discard(fake, frame);
    }
    for (size_t i = frame + frame % 2;
         op == FAKE_CLAIM && i < MIN(frame + 8, FRAMES); i += 2) {
        if (!fake->frames[i].ballooned) {
            fake_discard(fake, i);
        }
    }
}

static void test_a_discard_races_a_collapse(void)
{
    for (int state = VHP_GUEST_BASE; state <= VHP_GUEST_HUGE;
         state += VHP_GUEST_HUGE) {
        g_autoptr(FakeVm) vm = split_vm();

        vm->host.interfere = race_with_each_promotion;
        fake_vm_report(vm, 0, FRAMES, state, HOT);
        fake_vm_run(vm, 30);
        g_assert_cmpuint(vm->host.discards, ==, FRAMES);
        g_assert_cmpuint(vm->host.calls[FAKE_COLLAPSE], ==, FRAMES / 2);
        for (size_t i = 0; i < FRAMES; i++) {
            g_assert_cmpuint(vm->host.frames[i].pages, ==, FAKE_PAGES - 1);
        }
    }
}

static void test_booked_frames_need_credit(void)
{
    g_autoptr(FakeVm) vm = split_vm();

    fake_vm_report(vm, 0, FRAMES, VHP_GUEST_FREE, COLD);
    fake_vm_report(vm, 0, 40, VHP_GUEST_BOOKED, COLD);
    fake_vm_run(vm, 2);
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, FRAMES), ==, 0);

    fake_vm_report(vm, 0, 10, VHP_GUEST_HUGE, HOT);
    fake_vm_run(vm, 2);
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, 10), ==, 10);
    g_assert_cmpuint(fake_count_huge(&vm->host, 10, FRAMES - 10), ==, 10);
}

static void test_a_full_cgroup_is_not_a_starved_host(void)
{
    g_autoptr(FakeVm) vm = split_vm();
    const VhpStatus *status = &vm->round.status;

    vm->host.failure_percent[FAKE_COLLAPSE] = 100;
    vm->host.collapse_error = -EBUSY;
    fake_vm_run(vm, 20);
    g_assert_cmpint(status->report.state, ==, VHP_STATE_CAPPED);
    g_assert_true(status->report.flags & VHP_REPORT_F_CGROUP_FULL);
    g_assert_cmpuint(status->nodes[0].flags, ==, 0);
    g_assert_cmpuint(vm->host.calls[FAKE_COLLAPSE], <, 8);

    vm->host.failure_percent[FAKE_COLLAPSE] = 0;
    fake_vm_run(vm, 20);
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, FRAMES), ==, FRAMES);
}

static void compact_in_vain(FakeKernel *fake, FakeOp op, size_t frame)
{
    fake->now_ns += op == FAKE_COLLAPSE ? 200000000 : 0;
}

static void test_dear_failures_are_rare(void)
{
    g_autoptr(FakeVm) vm = split_vm();

    vm->host.machine->nodes[0].free_huge = 0;
    vm->host.interfere = compact_in_vain;
    fake_vm_run(vm, 1000);
    /* Seven until the back-off is at its longest, then one in 200 s */
    g_assert_cmpuint(vm->host.calls[FAKE_COLLAPSE], <=, 7 + 5);
}

static void test_the_granted_cpu_share_holds(void)
{
    g_autoptr(FakeVm) vm = split_vm();

    /* A collapse takes 1 ms, and 20 s are saved up. */
    vm->round.inputs.grant.terms.cpu_permille = 10;
    fake_vm_run(vm, 20);
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, FRAMES), >, 380);
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, FRAMES), <, 410);
    g_assert_true(vm->round.status.report.flags & VHP_REPORT_F_WANTS_CPU);
    fake_vm_run(vm, 40);
    g_assert_false(vm->round.status.report.flags & VHP_REPORT_F_WANTS_CPU);
}

static void test_a_frame_that_fills_up_is_noticed(void)
{
    g_autoptr(FakeVm) vm = split_vm();

    vm->host.frames[5].pages = 10;
    fake_vm_run(vm, 600);
    vm->host.frames[5].pages = FAKE_PAGES;
    fake_vm_run(vm, 2);
    g_assert_true(vm->host.frames[5].huge);
}

/* Each scan finds a frame that the guest has begun to fill since the last. */
static void test_a_growing_vm_is_promoted_as_it_grows(void)
{
    g_autoptr(FakeVm) vm = fake_vm_new(FRAMES);

    for (size_t frame = 0; frame < 10; frame++) {
        fake_fill(&vm->host, frame, 1, false);
        vm->host.frames[frame + 1].pages = 10;
        fake_vm_run(vm, 1);
    }
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, 10), >=, 9);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/promotion/without-a-driver", test_without_a_driver);
    g_test_add_func("/promotion/scarce-pages-go-by-class",
                    test_scarce_pages_go_by_class);
    g_test_add_func("/promotion/sparse-and-swapped-frames-stay",
                    test_sparse_and_swapped_frames_stay);
    g_test_add_func("/promotion/rate", test_rate);
    g_test_add_func("/promotion/inhibitions", test_inhibitions);
    g_test_add_func("/promotion/a-round-can-be-cut-short",
                    test_a_round_can_be_cut_short);
    g_test_add_func("/promotion/a-discard-races-a-collapse",
                    test_a_discard_races_a_collapse);
    g_test_add_func("/promotion/booked-frames-need-credit",
                    test_booked_frames_need_credit);
    g_test_add_func("/promotion/a-full-cgroup",
                    test_a_full_cgroup_is_not_a_starved_host);
    g_test_add_func("/promotion/dear-failures", test_dear_failures_are_rare);
    g_test_add_func("/promotion/cpu-share", test_the_granted_cpu_share_holds);
    g_test_add_func("/promotion/a-frame-fills-up",
                    test_a_frame_that_fills_up_is_noticed);
    g_test_add_func("/promotion/a-growing-vm-is-promoted-as-it-grows",
                    test_a_growing_vm_is_promoted_as_it_grows);
    return g_test_run();
}
