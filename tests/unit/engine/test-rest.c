/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the engine does when there is nothing to do, and what wakes it */
#include "engine/uplink.h"
#include "fake-vm.h"
#include "virtio_hugepage.h"

#define FRAMES 4096
#define REST_SECONDS 600

static FakeVm *settled_vm(uint32_t grant_flags)
{
    FakeVm *vm = fake_vm_new(FRAMES);

    vm->round.inputs.grant.terms.flags = grant_flags;
    fake_fill(&vm->host, 0, FRAMES, true);
    fake_vm_run(vm, 10);
    vm->nr_wakeups = vm->nr_rounds = 0;
    vm->host.host_readings = 0;
    return vm;
}

static void test_a_watched_engine_sleeps(void)
{
    g_autoptr(FakeVm) vm = settled_vm(VHP_GRANT_F_WATCHING);

    fake_vm_wait(vm, REST_SECONDS);
    g_assert_cmpuint(vm->nr_wakeups, <=, REST_SECONDS / 30);
    g_assert_cmpuint(vm->host.host_readings, <=, REST_SECONDS / 30);

    fake_split_off_zeros(&vm->host, 7, 0);
    g_queue_push_tail(&vm->round.from_daemon,
                      vhp_message_build(VHP_LINK_CHANGE, NULL, NULL, 0));
    fake_vm_run(vm, 1);
    g_assert_true(vm->host.frames[7].huge);
}

static void test_the_safety_scan_needs_no_sign(void)
{
    g_autoptr(FakeVm) vm = settled_vm(VHP_GRANT_F_WATCHING);

    fake_split_off_zeros(&vm->host, 7, 0);
    fake_vm_wait(vm, 32);
    g_assert_true(vm->host.frames[7].huge);
}

static void test_an_engine_alone_only_polls_the_signs(void)
{
    g_autoptr(FakeVm) vm = settled_vm(0);

    fake_vm_wait(vm, REST_SECONDS);
    g_assert_cmpuint(vm->nr_rounds, <=, REST_SECONDS / 30);

    for (size_t frame = 0; frame < 5; frame++) {
        fake_split_off_zeros(&vm->host, frame, 0);
        fake_vm_wait(vm, 2);
        g_assert_true(vm->host.frames[frame].huge);
    }
}

static void test_a_hopeless_frame_keeps_nothing_awake(void)
{
    g_autoptr(FakeVm) vm = settled_vm(VHP_GRANT_F_WATCHING);

    fake_vm_load_driver(vm, FAKE_FRAME_SHIFT);
    vm->round.inputs.session.heat_on_demand = true;
    fake_vm_report(vm, 0, FRAMES, VHP_GUEST_BASE, VHP_HEAT_UNKNOWN);
    fake_discard(&vm->host, 7);
    fake_vm_run(vm, 100);
    g_assert_cmpuint(vm->round.status.report.unbacked_discarded_bytes, >, 0);
    g_assert_true(vm->flags & VIRTIO_HUGEPAGE_MAP_F_NO_HEAT);

    vm->nr_wakeups = 0;
    fake_vm_wait(vm, REST_SECONDS);
    g_assert_cmpuint(vm->nr_wakeups, <=, REST_SECONDS / 30);
}

static VhpNews feed(VhpUplink *uplink, VhpLinkType type, const void *fixed,
                    int64_t now_ms)
{
    g_autoptr(GBytes) bytes = vhp_message_build(type, fixed, NULL, 0);
    g_autoptr(GBytes) message = NULL;

    g_byte_array_append(uplink->received, g_bytes_get_data(bytes, NULL),
                        g_bytes_get_size(bytes));
    return vhp_uplink_next(uplink, now_ms, &message);
}

static void test_only_a_new_grant_is_news(void)
{
    VhpLinkWelcome welcome = { .magic = VHP_LINK_MAGIC,
                               .version = 1,
                               .lease_seconds = 60 };
    VhpLinkGrant grant = { .flags = VHP_GRANT_F_WATCHING,
                           .weight = 7,
                           .valid_seconds = 60 };
    GBytes *message;
    VhpUplink uplink;

    vhp_uplink_init(&uplink);
    g_assert_cmpint(feed(&uplink, VHP_LINK_WELCOME, &welcome, 0), ==,
                    VHP_NEWS_NONE);
    g_assert_cmpint(feed(&uplink, VHP_LINK_GRANT, &grant, 0), ==,
                    VHP_NEWS_GRANT);
    g_assert_cmpint(feed(&uplink, VHP_LINK_GRANT, &grant, 20000), ==,
                    VHP_NEWS_NONE);
    g_assert_cmpint(vhp_uplink_due_ms(&uplink), ==, 80000);

    /* The terms hold for the lease, but nobody watches the VM any more. */
    vhp_uplink_hang_up(&uplink, 30000);
    g_assert_cmpint(vhp_uplink_next(&uplink, 30000, &message), ==,
                    VHP_NEWS_GRANT);
    g_assert_cmpuint(uplink.grant.terms.flags, ==, 0);
    g_assert_cmpuint(uplink.grant.terms.weight, ==, 7);
    g_assert_cmpint(vhp_uplink_next(&uplink, 90000, &message), ==,
                    VHP_NEWS_GRANT);
    g_assert_cmpuint(uplink.grant.terms.weight, ==, 0);
    g_assert_cmpint(vhp_uplink_due_ms(&uplink), ==, INT64_MAX);
    vhp_uplink_clear(&uplink);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/rest/watched", test_a_watched_engine_sleeps);
    g_test_add_func("/rest/safety-scan", test_the_safety_scan_needs_no_sign);
    g_test_add_func("/rest/alone", test_an_engine_alone_only_polls_the_signs);
    g_test_add_func("/rest/hopeless",
                    test_a_hopeless_frame_keeps_nothing_awake);
    g_test_add_func("/rest/grants", test_only_a_new_grant_is_news);
    return g_test_run();
}
