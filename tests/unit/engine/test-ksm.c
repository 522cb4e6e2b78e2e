/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the engine shows KSM, and what a guest can learn from that. */
#include <string.h>

#include "fake-vm.h"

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
    g_assert_cmpstr(vm->round.status.merge_reason, ==,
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

static void test_unmerging_stops_short_of_the_limit(void)
{
    g_autoptr(FakeVm) vm = steered_vm();

    fake_merge(&vm->host, 0, FRAMES);
    vm->host.host.spare_bytes = 7 * FAKE_FRAME_SIZE;
    fake_vm_run(vm, 1);
    vm->round.inputs.settings.merge = VHP_MERGE_OFF;
    fake_vm_run(vm, 10);
    g_assert_cmpuint(fake_count_mergeable(&vm->host, 0, FRAMES), ==, HALF - 7);
    g_assert_cmpstr(vm->round.status.merge_reason, ==,
                    "merge is off, but there is no memory to unmerge into");

    vm->host.host.spare_bytes = FRAMES * FAKE_FRAME_SIZE;
    fake_vm_run(vm, 10);
    g_assert_cmpuint(fake_count_mergeable(&vm->host, 0, FRAMES), ==, 0);
}

/* Seconds until the guest hears that 20 warmed frames are huge */
static unsigned seconds_to_recover(bool has_duplicates)
{
    g_autoptr(FakeVm) vm = steered_vm();
    unsigned seconds = 0;

    fake_merge(&vm->host, HALF, has_duplicates ? HALF : 0);
    vm->round.inputs.settings.rate = 2;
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
    unsigned merged = seconds_to_recover(true);

    g_assert_cmpuint(merged, >=, 9);
    g_assert_cmpuint(merged, <, 60);
    g_assert_cmpuint(seconds_to_recover(false), ==, merged);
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
    return g_test_run();
}
