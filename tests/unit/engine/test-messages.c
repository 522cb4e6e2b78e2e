/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the engine says to the driver and the daemon, and takes from them. */
#include "engine/messages.h"
#include "fake-vm.h"
#include "virtio_hugepage.h"

#define FRAMES 5000

static FakeVm *striped_vm(void)
{
    FakeVm *vm = fake_vm_new(FRAMES);

    for (size_t i = 0; i < FRAMES; i++) {
        fake_fill(&vm->host, i, 1, i % 2);
    }
    vm->host.machine->nodes[0].free_huge = 0;
    vm->round.inputs.conditions.locked = true;
    return vm;
}

static void test_a_long_host_map_waits_for_room(void)
{
    g_autoptr(FakeVm) vm = striped_vm();

    fake_vm_load_driver(vm, FAKE_FRAME_SHIFT);
    vm->round.driver_room = 0;
    fake_vm_run(vm, 1);
    g_assert_cmpuint(vm->nr_host_maps, ==, 0);

    vm->round.driver_room = 2;
    fake_vm_run(vm, 3);
    g_assert_cmpuint(vm->nr_host_maps, ==, FRAMES / 255 + 1);
    for (size_t i = 0; i < FRAMES; i++) {
        g_assert_cmpuint(vm->told[i], ==,
                         i % 2 ? VHP_HOST_HUGE : VHP_HOST_BASE);
    }
}

static void test_bad_guest_maps_are_counted(void)
{
    g_autoptr(FakeVm) vm = striped_vm();

    fake_vm_report(vm, 0, 0, VHP_GUEST_HUGE, HOT);
    fake_vm_report(vm, UINT64_MAX, 2, VHP_GUEST_HUGE, HOT);
    fake_vm_report(vm, 0, 1, VHP_GUEST_HUGE + 1, HOT);
    g_queue_push_tail(&vm->round.from_driver, g_bytes_new("short", 5));
    fake_vm_run(vm, 0);
    g_assert_cmpuint(vm->round.status.report.rejected_requests, ==, 4);
    g_assert_false(vm->round.status.report.flags & VHP_REPORT_F_DRIVER);

    fake_vm_report(vm, FRAMES, 1, VHP_GUEST_FREE, COLD);
    fake_vm_report(vm, FRAMES - 1, 2, VHP_GUEST_HUGE, HOT);
    fake_vm_run(vm, 0);
    g_assert_cmpuint(vm->round.status.report.rejected_requests, ==, 5);
    g_assert_cmpuint(vm->round.status.report.guest_huge, ==, 1);
}

static void test_a_driver_with_other_frames(void)
{
    g_autoptr(FakeVm) vm = fake_vm_new(FRAMES);

    fake_vm_report(vm, 0, 10, VHP_GUEST_HUGE, HOT);
    fake_vm_run(vm, 0);
    fake_vm_load_driver(vm, 25);
    fake_vm_run(vm, 0);
    g_assert_cmpuint(vm->round.status.report.guest_huge, ==, VHP_LINK_NONE);
    g_assert_cmpstr(vm->round.status.report.reason, ==,
                    "the guest's huge pages are 2^25 bytes, the host's 2^21");
}

static GBytes *ask(FakeVm *vm, VhpLinkType type, uint64_t frame)
{
    VhpLinkQuery query = { .id = 7, .frame = frame };

    g_queue_push_tail(&vm->round.from_daemon,
                      vhp_message_build(type, &query, NULL, 0));
    fake_vm_run(vm, 0);
    g_assert_cmpuint(vm->round.to_daemon.length, ==, 1);
    return g_queue_pop_head(&vm->round.to_daemon);
}

static void test_the_map_comes_in_parts(void)
{
    g_autoptr(FakeVm) vm = striped_vm();
    VhpLinkQuery next = { 0 };
    uint64_t seen = 0;

    fake_fill(&vm->host, 0, 100, true);
    while (next.frame != VHP_LINK_NONE) {
        g_autoptr(GBytes) answer = ask(vm, VHP_LINK_MAP_QUERY, next.frame);
        VhpMessage map = vhp_message_view(answer);

        vhp_message_fixed(&map, &next);
        for (size_t i = 0; i < map.header.nr_items; i++) {
            VhpLinkRun run;

            vhp_message_item(&map, i, &run);
            g_assert_cmpuint(run.first, ==, seen);
            g_assert_cmpuint(run.count, ==, seen ? 1 : 100);
            g_assert_cmpint(run.host == VHP_HOST_HUGE, ==,
                            vm->host.frames[seen].huge);
            seen += run.count;
        }
    }
    g_assert_cmpuint(seen, ==, FRAMES);
}

static bool asks_for_heat(FakeVm *vm, unsigned seconds)
{
    fake_vm_run(vm, seconds);
    return !(vm->flags & VIRTIO_HUGEPAGE_MAP_F_NO_HEAT);
}

static void test_heat_is_asked_for_when_it_decides(void)
{
    g_autoptr(FakeVm) vm = fake_vm_new(64);

    fake_fill(&vm->host, 0, 64, true);
    fake_vm_load_driver(vm, FAKE_FRAME_SHIFT);
    g_assert_true(asks_for_heat(vm, 70));
    fake_vm_load_driver(vm, FAKE_FRAME_SHIFT);
    vm->round.inputs.session.heat_on_demand = true;
    g_assert_false(asks_for_heat(vm, 2));

    vm->host.host.ksm_off = NULL;
    g_assert_true(asks_for_heat(vm, 2));
    vm->host.host.ksm_off = "off";
    g_assert_false(asks_for_heat(vm, 70));

    vm->round.inputs.settings.budget = 63 * FAKE_FRAME_SIZE;
    g_assert_true(asks_for_heat(vm, 70));
    vm->round.inputs.settings.budget = VHP_LINK_NONE;
    g_assert_false(asks_for_heat(vm, 70));

    g_bytes_unref(ask(vm, VHP_LINK_MAP_QUERY, 0));
    g_assert_true(asks_for_heat(vm, 2));
    g_assert_false(asks_for_heat(vm, 70));

    vm->host.machine->nodes[0].free_huge = 0;
    fake_fill(&vm->host, 0, 1, false);
    g_assert_true(asks_for_heat(vm, 70));
}

static VhpLinkExplanation explain(FakeVm *vm, uint64_t frame)
{
    g_autoptr(GBytes) answer = ask(vm, VHP_LINK_EXPLAIN_QUERY, frame);
    VhpMessage message = vhp_message_view(answer);
    VhpLinkExplanation explanation;

    vhp_message_fixed(&message, &explanation);
    g_assert_cmpuint(explanation.id, ==, 7);
    return explanation;
}

static void test_an_explanation_is_fresh(void)
{
    g_autoptr(FakeVm) vm = fake_vm_new(8);

    vm->round.inputs.settings.promote = false;
    fake_vm_run(vm, 30);
    for (size_t frame = 0; frame < 8; frame++) {
        fake_fill(&vm->host, frame, 1, false);
        g_assert_cmpuint(explain(vm, frame).mapped_percent, ==, 100);
    }
}

static void test_heat_and_explanations(void)
{
    g_autoptr(FakeVm) vm = striped_vm();
    VhpLinkRun heat[] = {
        { .first = 42, .count = 1, .heat = HOT },
        { .first = 40, .count = 1, .heat = HOT }, /* out of order */
    };

    vm->round.inputs.grant.terms.flags = VHP_GRANT_F_HOST_HEAT;
    g_queue_push_tail(&vm->round.from_daemon,
                      vhp_message_build(VHP_LINK_HEAT, NULL, heat, 2));
    g_assert_cmpuint(explain(vm, VHP_LINK_NONE).frame.first, ==, 42);
    g_assert_cmpint(explain(vm, 40).verdict, ==, VHP_VERDICT_BACKING_OFF);
    g_assert_cmpint(explain(vm, 41).verdict, ==, VHP_VERDICT_HUGE);
    g_assert_cmpint(explain(vm, FRAMES).verdict, ==, VHP_VERDICT_NO_FRAME);
    vm->round.inputs.settings.budget = 0;
    g_assert_cmpint(explain(vm, 40).verdict, ==, VHP_VERDICT_OVER_BUDGET);
}

static void test_grant_layout_and_report(void)
{
    g_autoptr(FakeVm) vm = striped_vm();
    VhpLinkNodeGrant nodes[] = {
        { .node = 0, .soft_budget = VHP_LINK_NONE, .budget = 9 },
        { .node = VHP_LINK_MAX_NODES, .budget = 1 }
    };
    g_autoptr(GBytes) grant =
        vhp_message_build(VHP_LINK_GRANT, &(VhpLinkGrant){ 0 }, nodes, 2);
    g_autoptr(GBytes) layout = vhp_layout_message(vm->round.layout);
    g_autoptr(GBytes) report = NULL;
    VhpMessage message = vhp_message_view(grant);
    VhpLinkNodeReport node;
    VhpLinkWindow window;

    vhp_grant_from_message(&vm->round.inputs.grant, &message);
    fake_vm_run(vm, 0);
    g_assert_cmpuint(vm->round.status.budget, ==, 9);

    message = vhp_message_view(layout);
    vhp_message_item(&message, 0, &window);
    g_assert_cmpuint(window.count, ==, FRAMES);
    g_assert_cmpuint(window.address, ==, (uintptr_t)fake_address(0));

    report = vhp_report_message(&vm->round.status);
    message = vhp_message_view(report);
    vhp_message_item(&message, 0, &node);
    g_assert_cmpuint(node.held, ==, FRAMES / 2);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/messages/a-long-host-map-waits-for-room",
                    test_a_long_host_map_waits_for_room);
    g_test_add_func("/messages/bad-guest-maps-are-counted",
                    test_bad_guest_maps_are_counted);
    g_test_add_func("/messages/a-driver-with-other-frames",
                    test_a_driver_with_other_frames);
    g_test_add_func("/messages/the-map-comes-in-parts",
                    test_the_map_comes_in_parts);
    g_test_add_func("/messages/heat-and-explanations",
                    test_heat_and_explanations);
    g_test_add_func("/messages/grant-layout-and-report",
                    test_grant_layout_and_report);
    g_test_add_func("/messages/heat-on-demand",
                    test_heat_is_asked_for_when_it_decides);
    g_test_add_func("/messages/fresh-explanation",
                    test_an_explanation_is_fresh);
    return g_test_run();
}
