/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the engine shows KSM, and what a guest can learn from that. */
#include <string.h>

#include "fake-vm.h"
#include "lib/link-codec.h"
#include "virtio_hugepage.h"

#define FRAMES 200
#define HALF (FRAMES / 2)

/* The lower half is hot. The upper one has been cold for long enough. */
static FakeVm *steered_vm(void)
{
    FakeVm *vm = fake_vm_new(FRAMES);

    vm->host.host.ksm_off = NULL;
    fake_fill(&vm->host, 0, FRAMES, true);
    fake_vm_report(vm, 0, HALF, VHP_GUEST_HUGE, HOT);
    fake_vm_report(vm, HALF, HALF, VHP_GUEST_HUGE, COLD);
    fake_vm_run(vm, 30);
    return vm;
}

static void test_only_cold_frames_are_shown(void)
{
    g_autoptr(FakeVm) vm = steered_vm();

    g_assert_cmpuint(fake_count_mergeable(&vm->host, 0, HALF), ==, 0);
    g_assert_cmpuint(fake_count_mergeable(&vm->host, HALF, HALF), ==, HALF);
    g_assert_cmpstr(vm->round.status.report.merge_reason, ==,
                    "KSM sees only cold frames");

    fake_vm_report(vm, 0, 10, VHP_GUEST_HUGE, COLD);
    fake_vm_run(vm, 15);
    g_assert_cmpuint(fake_count_mergeable(&vm->host, 0, HALF), ==, 0);
    fake_vm_run(vm, 10);
    g_assert_cmpuint(fake_count_mergeable(&vm->host, 0, HALF), ==, 10);

    fake_vm_stop(vm);
    g_assert_cmpuint(fake_count_mergeable(&vm->host, 0, FRAMES), ==, FRAMES);
}

static void test_merged_frames_come_back_when_used(void)
{
    g_autoptr(FakeVm) vm = steered_vm();

    fake_merge(&vm->host, 0, FRAMES);
    fake_vm_run(vm, 5);
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, FRAMES), ==, HALF);

    fake_vm_report(vm, HALF, 20, VHP_GUEST_HUGE, HOT);
    fake_vm_run(vm, 5);
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, FRAMES), ==, HALF + 20);
    g_assert_cmpuint(vm->round.status.report.unmerges, ==, 20);
}

static void test_what_is_left_to_ksm_is_no_demand(void)
{
    g_autoptr(FakeVm) vm = steered_vm();

    fake_merge(&vm->host, 0, FRAMES);
    fake_vm_run(vm, 5);
    g_assert_cmpuint(vm->round.status.nodes[0].demand, ==, HALF);

    fake_vm_report(vm, HALF, 20, VHP_GUEST_HUGE, HOT);
    fake_vm_run(vm, 5);
    g_assert_cmpuint(vm->round.status.nodes[0].demand, ==, HALF + 20);
}

static void test_unmerging_stops_short_of_the_limit(void)
{
    g_autoptr(FakeVm) vm = steered_vm();

    fake_merge(&vm->host, 0, FRAMES);
    vm->host.spare_bytes = 7 * FAKE_FRAME_SIZE;
    fake_vm_run(vm, 1);
    vm->round.inputs.settings.merge = VHP_MERGE_OFF;
    fake_vm_run(vm, 10);
    g_assert_cmpuint(fake_count_mergeable(&vm->host, 0, FRAMES), ==, HALF - 7);
    g_assert_cmpstr(vm->round.status.report.merge_reason, ==,
                    "merge is off, but there is no memory to unmerge into");

    vm->host.spare_bytes = FRAMES * FAKE_FRAME_SIZE;
    fake_vm_run(vm, 10);
    g_assert_cmpuint(fake_count_mergeable(&vm->host, 0, FRAMES), ==, 0);
}

static void test_a_run_stops_short_of_the_limit(void)
{
    g_autoptr(FakeVm) vm = fake_vm_new(FRAMES);

    vm->round.inputs.settings.merge = VHP_MERGE_ALL;
    vm->host.host.ksm_off = NULL;
    vm->host.spare_bytes = 7 * FAKE_FRAME_SIZE;
    fake_fill(&vm->host, 0, FRAMES, true);
    fake_merge(&vm->host, 0, FRAMES);
    fake_vm_report(vm, 0, FRAMES, VHP_GUEST_HUGE, HOT);
    fake_vm_run(vm, 10);
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, FRAMES), ==, 7);
}

/* Seconds until the guest hears that 20 warmed frames are huge */
static unsigned seconds_to_recover(bool has_duplicates, uint32_t rate,
                                   uint16_t cpu_permille)
{
    g_autoptr(FakeVm) vm = steered_vm();
    unsigned seconds = 0;

    fake_merge(&vm->host, HALF, has_duplicates ? HALF : 0);
    vm->round.inputs.settings.rate = rate;
    vm->round.inputs.grant.terms.cpu_permille = cpu_permille;
    fake_vm_run(vm, 2);
    g_assert_cmpuint(vm->told[HALF], ==, VHP_HOST_BASE);

    fake_vm_report(vm, HALF, 20, VHP_GUEST_HUGE, HOT);
    while (memchr(vm->told + HALF, VHP_HOST_BASE, 20) && seconds < 60) {
        fake_vm_run(vm, 1);
        seconds++;
    }
    return seconds;
}

static void test_the_guest_cannot_tell_what_was_merged(void)
{
    /* Whether a rate sets the pace, or a share of a CPU */
    for (uint32_t rate = 0; rate <= 2; rate += 2) {
        unsigned merged = seconds_to_recover(true, rate, !rate);

        g_assert_cmpuint(merged, >=, 9);
        g_assert_cmpuint(merged, <, 60);
        g_assert_cmpuint(seconds_to_recover(false, rate, !rate), ==, merged);
    }
}

static void test_ranges_are_capped(void)
{
    g_autoptr(FakeVm) vm = steered_vm();
    unsigned ranges = 0;

    vm->round.inputs.grant.terms.max_merge_ranges = 8;
    for (size_t i = 0; i < HALF; i += 2) {
        fake_vm_report(vm, i, 1, VHP_GUEST_HUGE, COLD);
    }
    fake_vm_run(vm, 30);
    for (size_t i = 0; i < FRAMES; i++) {
        ranges += vm->host.frames[i].mergeable &&
                  (!i || !vm->host.frames[i - 1].mergeable);
    }
    g_assert_cmpuint(ranges, ==, 8);
}

static void test_nothing_changes_during_a_migration(void)
{
    g_autoptr(FakeVm) vm = steered_vm();
    unsigned advised = vm->host.calls[FAKE_ADVISE];

    vm->round.inputs.conditions.dirty_logging = true;
    fake_vm_report(vm, HALF, 20, VHP_GUEST_HUGE, HOT);
    fake_vm_run(vm, 5);
    g_assert_cmpuint(vm->host.calls[FAKE_ADVISE], ==, advised);
}

static void test_only_frequent_use_counts(void)
{
    g_autoptr(FakeVm) vm = steered_vm();

    /*
     * Ten hot frames cool, but are touched now and then. So is all merged
     * memory.
     */
    fake_merge(&vm->host, 0, FRAMES);
    for (unsigned sample = 0; sample < 12; sample++) {
        fake_vm_report(vm, 0, 10, VHP_GUEST_HUGE, 0xc0 >> sample % 6);
        fake_vm_report(vm, HALF, HALF, VHP_GUEST_HUGE, 0xf8);
        fake_vm_run(vm, 2);
    }
    g_assert_cmpuint(fake_count_mergeable(&vm->host, 0, HALF), ==, 10);
    g_assert_cmpuint(vm->round.status.report.unmerges, ==, 0);

    fake_vm_report(vm, HALF, HALF, VHP_GUEST_HUGE, 0xfc);
    fake_vm_run(vm, 2);
    g_assert_cmpuint(vm->round.status.report.unmerges, ==, HALF);
}

static void test_new_contents_are_withheld_at_once(void)
{
    g_autoptr(FakeVm) vm = steered_vm();

    fake_vm_report(vm, HALF, HALF, VHP_GUEST_FREE, COLD);
    fake_vm_run(vm, 2);
    fake_vm_report(vm, HALF, 10, VHP_GUEST_HUGE, 0x80);
    fake_vm_run(vm, 1);
    g_assert_cmpuint(fake_count_mergeable(&vm->host, HALF, 10), ==, 0);
}

static void test_hot_memory_is_capped_only_on_request(void)
{
    g_autoptr(FakeVm) vm = steered_vm();

    fake_vm_report(vm, 0, FRAMES, VHP_GUEST_HUGE, HOT);
    fake_vm_run(vm, 2);
    g_assert_cmpuint(fake_count_mergeable(&vm->host, 0, FRAMES), ==, 0);
    vm->round.inputs.grant.terms.max_unmerged_percent = 80;
    fake_vm_run(vm, 2);
    g_assert_cmpuint(fake_count_mergeable(&vm->host, 0, FRAMES), ==,
                     FRAMES / 5);
}

static void test_a_full_node_stops_only_its_own_backend(void)
{
    g_autoptr(FakeVm) vm = fake_vm_new_bare(FRAMES);

    fake_vm_plug(vm, fake_backend(0, HALF), 0);
    fake_vm_plug(vm, fake_backend(HALF, HALF), HALF);
    for (size_t i = 0; i < FRAMES; i++) {
        vm->host.frames[i] = (FakeFrame){ .pages = FAKE_PAGES,
                                          .node = i / HALF,
                                          .mergeable = true,
                                          .merged = true };
    }
    vm->host.host.ksm_off = NULL;
    vm->host.machine->nodes[1].supply = fake_supply(7 * FAKE_FRAME_SIZE);
    fake_vm_report(vm, 0, FRAMES, VHP_GUEST_HUGE, HOT);
    fake_vm_run(vm, 5);
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, HALF), ==, HALF);
    g_assert_cmpuint(fake_count_mergeable(&vm->host, HALF, HALF), ==, HALF - 7);
    g_assert_nonnull(strstr(vm->round.status.report.merge_reason,
                            "no memory to unmerge into"));
}

static void test_without_heat_only_merged_frames_stay_split(void)
{
    for (int runs = 0; runs <= 1; runs++) {
        g_autoptr(FakeVm) vm = fake_vm_new(FRAMES);
        const VhpLinkReport *report = &vm->round.status.report;

        vm->host.host.ksm_off = runs ? NULL : "KSM is not running";
        /* Neither a budget nor a host without spare memory changes that. */
        vm->round.inputs.settings.budget = (FRAMES - 1) * FAKE_FRAME_SIZE;
        vm->host.spare_bytes = 0;
        fake_fill(&vm->host, 0, FRAMES, false);
        fake_merge(&vm->host, 0, 10);
        fake_vm_run(vm, 5);
        g_assert_cmpuint(fake_count_huge(&vm->host, 10, FRAMES - 10), ==,
                         FRAMES - 10);
        g_assert_cmpuint(report->unbacked_ksm_bytes, ==, 10 * FAKE_FRAME_SIZE);
        g_assert_cmpuint(fake_count_mergeable(&vm->host, 0, FRAMES), ==,
                         FRAMES);
    }
}

static void test_cold_frames_come_back_once_ksm_stops(void)
{
    g_autoptr(FakeVm) vm = steered_vm();
    const VhpLinkReport *report = &vm->round.status.report;

    fake_fill(&vm->host, HALF, HALF, false);
    fake_merge(&vm->host, HALF, 10);
    fake_vm_run(vm, 5);
    g_assert_cmpuint(fake_count_huge(&vm->host, HALF, HALF), ==, 0);

    vm->host.host.ksm_off = "KSM is not running";
    fake_vm_run(vm, 5);
    g_assert_cmpuint(fake_count_huge(&vm->host, HALF, HALF), ==, HALF - 10);
    g_assert_cmpstr(report->merge_reason, ==,
                    "KSM is stopped, and some pages are still merged");
    /* The guest still cannot tell which ten those are. */
    g_assert_null(memchr(vm->told + HALF, VHP_HOST_HUGE, HALF));
}

static void test_old_observations_hold_up_no_repair(void)
{
    g_autoptr(FakeVm) vm = fake_vm_new(FRAMES);
    VhpLinkRun cold = { .count = FRAMES, .heat = VHP_HEAT_COLD };

    fake_fill(&vm->host, 0, 10, false);
    fake_merge(&vm->host, 0, 10);
    fake_fill(&vm->host, 10, FRAMES - 10, true);
    /* The daemon observes a VM only after its first report. */
    fake_vm_run(vm, 0);
    vm->round.inputs.grant.terms.flags = VHP_GRANT_F_HOST_HEAT;
    g_queue_push_tail(&vm->round.from_daemon,
                      vhp_message_build(VHP_LINK_HEAT, NULL, &cold, 1));
    fake_vm_run(vm, 5);
    fake_split_off_zeros(&vm->host, HALF, 1);
    fake_vm_run(vm, 10);
    g_assert_cmpuint(fake_count_huge(&vm->host, HALF, 1), ==, 1);
    g_assert_cmpuint(fake_count_huge(&vm->host, 0, 10), ==, 0);
}

static void test_heat_is_wanted_only_where_ksm_can_merge(void)
{
    for (int allowed = 0; allowed <= 1; allowed++) {
        g_autoptr(FakeVm) vm = fake_vm_new_bare(FRAMES);
        VhpBackend backend = fake_backend(0, FRAMES);
        const VhpLinkReport *report = &vm->round.status.report;

        backend.merge_allowed = backend.starts_mergeable = allowed;
        fake_vm_plug(vm, backend, 0);
        fake_fill(&vm->host, 0, FRAMES, false);
        fake_vm_run(vm, 0);
        g_assert_true(report->flags & VHP_REPORT_F_NO_HEAT);
        vm->host.host.ksm_off = NULL;
        fake_vm_run(vm, 2);
        g_assert_cmpint(!(report->flags & VHP_REPORT_F_NO_HEAT), ==, allowed);
    }
}

static void test_ksm_alone_is_no_scarcity(void)
{
    g_autoptr(FakeVm) vm = steered_vm();

    g_assert_cmpuint(vm->told[HALF], ==, VHP_HOST_BASE);
    g_assert_true(vm->flags & VIRTIO_HUGEPAGE_MAP_F_AMPLE);
    vm->host.machine->nodes[0].free_huge = 0;
    fake_fill(&vm->host, 0, 1, false);
    fake_vm_run(vm, 2);
    g_assert_false(vm->flags & VIRTIO_HUGEPAGE_MAP_F_AMPLE);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/ksm/only-cold-frames-are-shown",
                    test_only_cold_frames_are_shown);
    g_test_add_func("/ksm/merged-frames-come-back-when-used",
                    test_merged_frames_come_back_when_used);
    g_test_add_func("/ksm/unmerging-stops-short-of-the-limit",
                    test_unmerging_stops_short_of_the_limit);
    g_test_add_func("/ksm/the-guest-cannot-tell-what-was-merged",
                    test_the_guest_cannot_tell_what_was_merged);
    g_test_add_func("/ksm/ranges-are-capped", test_ranges_are_capped);
    g_test_add_func("/ksm/nothing-changes-during-a-migration",
                    test_nothing_changes_during_a_migration);
    g_test_add_func("/ksm/only-frequent-use-counts",
                    test_only_frequent_use_counts);
    g_test_add_func("/ksm/new-contents",
                    test_new_contents_are_withheld_at_once);
    g_test_add_func("/ksm/capped-only-on-request",
                    test_hot_memory_is_capped_only_on_request);
    g_test_add_func("/ksm/a-full-node",
                    test_a_full_node_stops_only_its_own_backend);
    g_test_add_func("/ksm/a-run", test_a_run_stops_short_of_the_limit);
    g_test_add_func("/ksm/no-demand", test_what_is_left_to_ksm_is_no_demand);
    g_test_add_func("/ksm/no-heat",
                    test_without_heat_only_merged_frames_stay_split);
    g_test_add_func("/ksm/stopped", test_cold_frames_come_back_once_ksm_stops);
    g_test_add_func("/ksm/old-observations",
                    test_old_observations_hold_up_no_repair);
    g_test_add_func("/ksm/wants-heat",
                    test_heat_is_wanted_only_where_ksm_can_merge);
    g_test_add_func("/ksm/no-scarcity", test_ksm_alone_is_no_scarcity);
    return g_test_run();
}
