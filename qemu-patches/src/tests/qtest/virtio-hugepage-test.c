/* SPDX-License-Identifier: GPL-2.0-or-later */
/* QTest cases for virtio-hugepage that need no driver */
#include "qemu/osdep.h"
#include "libqos/pci-pc.h"
#include "qobject/qdict.h"
#include "virtio-hugepage-guest.h"

#define ACPI_EJECT_PORT 0xae08

static void test_other_id(void)
{
    g_autoptr(Guest) guest = guest_new(SMALL_VM, "virtio-id=58");

    g_assert_cmphex(qpci_config_readl(guest->dev->pdev, 0), ==, 0x107a1af4);
    qtest_qmp_assert_success(guest->qts,
                             "{'execute': 'x-query-virtio-status', 'arguments':"
                             " {'path': '/machine/peripheral/hp/"
                             "virtio-backend'}}");
}

static void expect_refusal(QTestState *qts, const char *properties,
                           const char *cause)
{
    g_autofree char *output =
        qtest_hmp(qts, "device_add virtio-hugepage-pci,%s", properties);

    if (!strstr(output, cause)) {
        g_error("%s: expected \"%s\", got \"%s\"", properties, cause, output);
    }
}

static void test_bad_properties(void)
{
    QTestState *qts = qtest_init("-nodefaults -machine pc -chardev null,id=c");

    expect_refusal(qts, "weight=0", "'weight'");
    expect_refusal(qts, "weight=10001", "'weight'");
    expect_refusal(qts, "weight=heavy", "'weight'");
    expect_refusal(qts, "budget=lots", "'budget'");
    expect_refusal(qts, "budget=-2M", "'budget'");
    expect_refusal(qts, "budget=256", "'budget'");
    expect_refusal(qts, "promote=maybe", "'promote'");
    expect_refusal(qts, "merge=hot", "'merge'");
    expect_refusal(qts, "virtio-id=5", "'virtio-id'");
    /* series: link */
    expect_refusal(qts, "chardev=c", "'chardev'");
    /* series: end */
    qtest_qmp_device_add(qts, "virtio-hugepage-pci", "first", "{}");
    expect_refusal(qts, "id=second", "only one");
    qtest_quit(qts);
}

static void test_budget_without_driver(void)
{
    g_autoptr(Guest) guest = guest_new(SMALL_VM, "budget=16M");

    WAIT_FOR(guest, host_has_advice(guest, 10, " nh"));
    guest_touch(guest, 10, 32);
    WAIT_FOR(guest, guest_in_state(guest, "capped", "wants more"));
    g_assert_cmpint(host_huge_frames(guest, 0, 128), ==, 8);
}

static void test_unplug(void)
{
    g_autoptr(Guest) guest = guest_new(SMALL_VM, "budget=16M,merge=off");

    WAIT_FOR(guest, host_has_advice(guest, 10, " nh") &&
                        !host_has_advice(guest, 10, " mg"));
    qpci_unplug_acpi_device_test(guest->qts, "hp", DEVICE_SLOT);
    g_assert_true(host_has_advice(guest, 10, " hg"));
    g_assert_true(host_has_advice(guest, 10, " mg"));
}

static void test_eject(void)
{
    g_autoptr(Guest) guest = guest_new(SMALL_VM, "budget=16M,merge=off");

    qtest_outl(guest->qts, ACPI_EJECT_PORT, BIT(DEVICE_SLOT));
    qtest_qmp_eventwait(guest->qts, "DEVICE_DELETED");
    guest_touch(guest, 10, 32);
    guest_linger(guest);
    WAIT_FOR(guest, host_huge_frames(guest, 0, 128) == 8);
    g_assert_true(host_has_advice(guest, 50, " nh"));
    g_assert_false(host_has_advice(guest, 50, " mg"));

    /* A new device takes over, with its own settings. */
    qtest_qmp_device_add(guest->qts, "virtio-hugepage-pci", "again", "{}");
    WAIT_FOR(guest, host_has_advice(guest, 50, " hg") &&
                        host_has_advice(guest, 50, " mg"));
}

static void test_failed_plug(void)
{
    g_autoptr(Guest) guest = guest_new(SMALL_VM, "");

    qpci_unplug_acpi_device_test(guest->qts, "hp", DEVICE_SLOT);
    expect_refusal(guest->qts, "budget=0,romfile=/missing", "romfile");
    guest_linger(guest);
    g_assert_true(host_has_advice(guest, 10, " hg"));
}

static void test_merge_off_while_incoming(void)
{
    g_autoptr(Guest) guest =
        guest_new(SMALL_VM " -incoming defer", "merge=off");

    WAIT_FOR(guest, !host_has_advice(guest, 10, " mg"));
    g_assert_true(guest_in_state(guest, "paused", "migration"));
}

static void test_unfit_host(void)
{
    g_test_skip("needs Linux 6.7 and transparent huge pages");
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);

    qtest_add_func("virtio-hugepage/bad-properties", test_bad_properties);
    if (!host_can_run_tests()) {
        qtest_add_func("virtio-hugepage/all-others", test_unfit_host);
        return g_test_run();
    }
    qtest_add_func("virtio-hugepage/other-id", test_other_id);
    qtest_add_func("virtio-hugepage/no-driver", test_budget_without_driver);
    qtest_add_func("virtio-hugepage/unplug", test_unplug);
    qtest_add_func("virtio-hugepage/eject", test_eject);
    qtest_add_func("virtio-hugepage/failed-plug", test_failed_plug);
    qtest_add_func("virtio-hugepage/incoming", test_merge_off_while_incoming);
    /* series: maps */
    add_map_tests();
    /* series: end */
    return g_test_run();
}
