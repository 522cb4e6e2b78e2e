/* SPDX-License-Identifier: GPL-2.0-or-later */
/* QTest cases for virtio-hugepage that exchange maps with it */
#include "qemu/osdep.h"
#include "libqos/pci-pc.h"
#include "qemu/bswap.h"
#include "qobject/qdict.h"
#include "virtio-hugepage-guest.h"

#define FRAME_AT_4G 2048
#define HOT VIRTIO_HUGEPAGE_HEAT_MAX
#define COLD VIRTIO_HUGEPAGE_HEAT_COLD
#define HUGE_PAGE VIRTIO_HUGEPAGE_GUEST_HUGE

/*
 * Fills frames with base pages. The budget that is left keeps khugepaged away,
 * so any huge page that follows is the device's.
 */
static void fill_with_base_pages(Guest *guest, uint64_t first, uint64_t count)
{
    guest_set(guest, "budget", "0");
    WAIT_FOR(guest, host_has_advice(guest, first, " nh"));
    guest_touch(guest, first, count);
    g_assert_cmpint(host_huge_frames(guest, first, count), ==, 0);
    WAIT_FOR(guest,
             guest->host_map[first + count - 1] == VIRTIO_HUGEPAGE_HOST_BASE);
}

static Guest *driven_guest(const char *machine_args, const char *properties)
{
    Guest *guest = guest_new(machine_args, properties);

    guest_start(guest);
    guest_report(guest, 1, 127, VIRTIO_HUGEPAGE_GUEST_BASE, COLD);
    return guest;
}

static void test_config(void)
{
    g_autoptr(Guest) guest = guest_new(SMALL_VM, "");
    QVirtioDevice *vdev = &guest->dev->vdev;
    g_autofree char *info = qtest_hmp(guest->qts, "info virtio-hugepage");

    guest_negotiate(guest, FRAME_SHIFT);
    g_assert_cmphex(qpci_config_readl(guest->dev->pdev, 0), ==, 0x10791af4);
    g_assert_cmphex(qvirtio_config_readl(vdev, 0), ==, VIRTIO_HUGEPAGE_MAGIC);
    g_assert_cmpint(qvirtio_config_readl(vdev, 4), ==, 1);
    g_assert_cmphex(qvirtio_config_readl(vdev, 8), ==, FRAME_SIZE);
    g_assert_nonnull(strstr(info, "promote: on, weight: 100"));

    WAIT_FOR(guest, guest_in_state(guest, "settled", "no guest driver"));
    g_assert_cmpint(guest_figure(guest, "frames"), ==, 128);
    g_assert_cmpint(guest_figure(guest, "aligned"), ==, -1);
    g_assert_cmpint(guest_figure(guest, "budget"), ==, -1);
    g_assert_cmpint(guest_figure(guest, "kvm-huge"), ==, -1);
}

static void test_frame_size_mismatch(void)
{
    g_autoptr(Guest) guest = guest_new(SMALL_VM, "");

    guest_negotiate(guest, 25);
    guest_add_buffer(guest, VIRTIO_HUGEPAGE_VQ_HOST, sizeof(Message), true);
    WAIT_FOR(guest, guest_in_state(guest, "unsupported", "2^25"));
    g_assert_cmpint(guest->messages, ==, 0);
}

static void test_host_map(void)
{
    g_autoptr(Guest) guest = guest_new(SMALL_VM, "");
    unsigned messages;
    uint64_t told;

    guest_touch(guest, 10, 4);
    guest_start(guest);
    WAIT_FOR(guest, guest->host_map[13] == VIRTIO_HUGEPAGE_HOST_HUGE);
    g_assert_cmpint(host_huge_frames(guest, 10, 4), ==, 4);
    g_assert_cmpint(guest->host_map[14], ==, VIRTIO_HUGEPAGE_HOST_UNBACKED);

    /* A read maps the huge zero page, which is not a change. */
    messages = guest->messages;
    qtest_readb(guest->qts, 20 * FRAME_SIZE);
    guest_linger(guest);
    g_assert_cmpint(guest->messages, ==, messages);

    told = guest->frames_told;
    guest_touch(guest, 30, 1);
    WAIT_FOR(guest, guest->host_map[30] == VIRTIO_HUGEPAGE_HOST_HUGE);
    g_assert_cmpint(guest->frames_told, ==, told + 1);
}

/* More runs than fit in one message */
static void test_long_host_map(void)
{
    g_autoptr(Guest) guest = guest_new("-m 2G", "budget=0");

    WAIT_FOR(guest, host_has_advice(guest, 1, " nh"));
    for (uint64_t frame = 1; frame < 1024; frame += 2) {
        qtest_writeb(guest->qts, frame * FRAME_SIZE, 1);
    }
    guest_start(guest);
    WAIT_FOR(guest, guest->host_map[1023]);
    for (uint64_t frame = 1; frame < 1024; frame++) {
        g_assert_cmpint(guest->host_map[frame], ==, frame % 2);
    }
}

static void test_hottest_first(void)
{
    g_autoptr(Guest) guest = driven_guest(SMALL_VM, "");

    fill_with_base_pages(guest, 10, 32);
    guest_report(guest, 10, 8, HUGE_PAGE, COLD);
    guest_report(guest, 18, 8, HUGE_PAGE, 100);
    guest_report(guest, 26, 8, HUGE_PAGE, HOT);
    guest_report(guest, 34, 8, VIRTIO_HUGEPAGE_GUEST_BASE, HOT);
    WAIT_FOR(guest, guest_figure(guest, "guest-huge") == 24);

    guest_set(guest, "budget", "16M");
    WAIT_FOR(guest, host_huge_frames(guest, 26, 8) == 8);
    WAIT_FOR(guest, guest_in_state(guest, "capped", "wants more"));
    g_assert_cmpint(host_huge_frames(guest, 10, 32), ==, 8);

    /* Hot base pages come after all huge pages in use, and before idle ones. */
    guest_set(guest, "budget", "48M");
    WAIT_FOR(guest, host_huge_frames(guest, 18, 24) == 24);

    guest_set(guest, "budget", "128M");
    WAIT_FOR(guest, host_huge_frames(guest, 10, 32) == 32);
    WAIT_FOR(guest, guest_in_state(guest, "settled", ""));
    g_assert_cmpint(guest_figure(guest, "aligned"), ==, 24);
    g_assert_cmphex(qtest_readb(guest->qts, 26 * FRAME_SIZE + 12345), ==, 27);
}

static void test_promote_off(void)
{
    g_autoptr(Guest) guest = driven_guest(SMALL_VM, "promote=off");

    fill_with_base_pages(guest, 10, 8);
    guest_report(guest, 10, 8, HUGE_PAGE, HOT);
    guest_set(guest, "budget", "128M");
    guest_linger(guest);
    g_assert_true(guest_in_state(guest, "disabled", "promote is off"));
    g_assert_cmpint(host_huge_frames(guest, 10, 8), ==, 0);
    g_assert_false(guest->last_flags & VIRTIO_HUGEPAGE_MAP_F_PROMOTING);

    guest_set(guest, "promote", "on");
    WAIT_FOR(guest, host_huge_frames(guest, 10, 8) == 8);
    WAIT_FOR(guest, guest->last_flags & VIRTIO_HUGEPAGE_MAP_F_PROMOTING);
}

static void test_rate_limit(void)
{
    g_autoptr(Guest) guest = driven_guest(SMALL_VM, "x-rate=8");
    gint64 start;

    fill_with_base_pages(guest, 10, 24);
    guest_report(guest, 10, 24, HUGE_PAGE, HOT);
    start = g_get_monotonic_time();
    guest_set(guest, "budget", "128M");
    WAIT_FOR(guest, host_huge_frames(guest, 10, 24) == 24);
    /* Eight at once, then eight a second */
    g_assert_cmpint(g_get_monotonic_time() - start, >=, 1900 * 1000);
}

static void test_holes(void)
{
    g_autoptr(Guest) guest = driven_guest(SMALL_VM, "");

    fill_with_base_pages(guest, 10, 1);
    qtest_memset(guest->qts, 11 * FRAME_SIZE, 1, 500 * 4096);
    qtest_memset(guest->qts, 12 * FRAME_SIZE, 1, 400 * 4096);
    guest_report(guest, 10, 4, HUGE_PAGE, HOT);
    guest_set(guest, "budget", "128M");
    WAIT_FOR(guest, host_huge_frames(guest, 10, 2) == 2);
    guest_linger(guest);
    g_assert_cmpint(host_resident_pages(guest, 12), ==, 400);
    g_assert_cmpint(host_resident_pages(guest, 13), ==, 0);
}

/* Discarded frames stay empty, and do not hold up the repair of others. */
static void test_holes_after_discard(void)
{
    /* virtio-mem discards all of its memory when it starts. */
    g_autoptr(Guest) guest =
        driven_guest("-m 256M,maxmem=1G "
                     "-object memory-backend-ram,id=more,size=128M "
                     "-device virtio-mem-pci,memdev=more,dynamic-memslots=off",
                     "");

    fill_with_base_pages(guest, 10, 1);
    qtest_memset(guest->qts, 11 * FRAME_SIZE, 1, 500 * 4096);
    guest_report(guest, 10, 2, HUGE_PAGE, HOT);
    guest_report(guest, FRAME_AT_4G, 64, HUGE_PAGE, HOT);
    guest_set(guest, "budget", "128M");
    WAIT_FOR(guest, host_huge_frames(guest, 10, 2) == 2);
    guest_linger(guest);
    g_assert_cmpint(host_resident_pages(guest, FRAME_AT_4G), ==, 0);
}

/* Since Linux 6.12, a split drops the pages that hold only zeros. */
static void test_zero_filled(void)
{
    g_autoptr(Guest) guest = driven_guest(SMALL_VM, "");

    qtest_writeb(guest->qts, 10 * FRAME_SIZE, 1);
    guest_report(guest, 10, 1, HUGE_PAGE, HOT);
    WAIT_FOR(guest, guest_figure(guest, "aligned") == 1);
    guest_set(guest, "budget", "0");
    WAIT_FOR(guest, guest->host_map[10] == VIRTIO_HUGEPAGE_HOST_BASE);
    guest_set(guest, "budget", "128M");
    WAIT_FOR(guest, host_huge_frames(guest, 10, 1) == 1);
}

static void test_booking_credit(void)
{
    g_autoptr(Guest) guest = driven_guest(SMALL_VM, "");
    unsigned backed;

    fill_with_base_pages(guest, 10, 32);
    guest_report(guest, 10, 32, VIRTIO_HUGEPAGE_GUEST_BOOKED, COLD);
    guest_set(guest, "budget", "128M");
    guest_linger(guest);
    g_assert_cmpint(host_huge_frames(guest, 10, 32), ==, 0);

    guest_report(guest, 10, 8, HUGE_PAGE, HOT);
    WAIT_FOR(guest, host_huge_frames(guest, 10, 8) == 8);
    guest_linger(guest);
    /* Credit halves now and then. */
    backed = host_huge_frames(guest, 18, 24);
    g_assert_cmpint(backed, >=, 4);
    g_assert_cmpint(backed, <=, 8);
}

static void test_budget(void)
{
    g_autoptr(Guest) guest = driven_guest(SMALL_VM, "");

    guest_touch(guest, 10, 32);
    guest_report(guest, 10, 8, HUGE_PAGE, HOT);
    guest_report(guest, 18, 8, HUGE_PAGE, COLD);
    guest_report(guest, 26, 8, VIRTIO_HUGEPAGE_GUEST_BASE, HOT);
    guest_report(guest, 34, 8, VIRTIO_HUGEPAGE_GUEST_FREE, COLD);
    WAIT_FOR(guest, guest_figure(guest, "aligned") == 16 &&
                        guest->host_map[41] == VIRTIO_HUGEPAGE_HOST_HUGE);
    g_assert_false(host_has_advice(guest, 10, " nh"));

    /* Free and idle frames go first, then those with guest base pages. */
    guest_set(guest, "budget", "32M");
    WAIT_FOR(guest, host_huge_frames(guest, 18, 24) == 8);
    g_assert_cmpint(host_huge_frames(guest, 26, 8), ==, 8);
    guest_set(guest, "budget", "16M");
    WAIT_FOR(guest, host_huge_frames(guest, 26, 8) == 0);
    g_assert_cmpint(host_huge_frames(guest, 10, 8), ==, 8);

    /* The budget follows the heat. */
    guest_report(guest, 10, 8, HUGE_PAGE, COLD);
    guest_report(guest, 18, 8, HUGE_PAGE, HOT);
    WAIT_FOR(guest, host_huge_frames(guest, 18, 8) == 8);
    g_assert_cmpint(host_huge_frames(guest, 10, 8), ==, 0);
    g_assert_cmphex(qtest_readb(guest->qts, 10 * FRAME_SIZE + 12345), ==, 11);

    qtest_qmp_assert_success(guest->qts,
                             "{'execute': 'qom-set', 'arguments': {'path': "
                             "'hp', 'property': 'budget', 'value': -1}}");
    WAIT_FOR(guest, guest_figure(guest, "budget") == -1);
    WAIT_FOR(guest, host_has_advice(guest, 10, " hg"));
}

static void test_memory_map(void)
{
    g_autoptr(Guest) guest =
        driven_guest("-m 4G,slots=1,maxmem=8G "
                     "-object memory-backend-ram,id=a,size=1G "
                     "-object memory-backend-memfd,id=b,size=3G "
                     "-object memory-backend-ram,id=c,size=128M "
                     "-numa node,memdev=a -numa node,memdev=b",
                     "");
    /* One in each backend, the second on both sides of the PCI hole */
    const uint64_t frames[] = { 100, 600, FRAME_AT_4G + 1, FRAME_AT_4G + 513 };

    qtest_qmp_device_add(guest->qts, "pc-dimm", "dimm", "{'memdev': 'c'}");
    WAIT_FOR(guest, guest->resets == 2);
    g_assert_cmpint(guest_figure(guest, "frames"), ==, 2048 + 64);

    for (size_t i = 0; i < ARRAY_SIZE(frames); i++) {
        fill_with_base_pages(guest, frames[i], 2);
        guest_report(guest, frames[i] + 1, 1, VIRTIO_HUGEPAGE_GUEST_FREE, COLD);
        guest_report(guest, frames[i], 1, HUGE_PAGE, HOT);
    }
    guest_set(guest, "budget", "128M");
    for (size_t i = 0; i < ARRAY_SIZE(frames); i++) {
        WAIT_FOR(guest,
                 guest->host_map[frames[i]] == VIRTIO_HUGEPAGE_HOST_HUGE);
        g_assert_cmpint(host_huge_frames(guest, frames[i], 1), ==, 1);
        g_assert_cmpint(host_huge_frames(guest, frames[i] + 1, 1), ==, 0);
    }
    g_assert_cmpint(guest_figure(guest, "rejected-requests"), ==, 0);
}

static void test_terabytes(void)
{
    g_autoptr(Guest) guest =
        driven_guest("-cpu qemu64,phys-bits=46,vendor=GenuineIntel -m 4T "
                     "-machine memory-backend=ram "
                     "-object memory-backend-ram,id=ram,size=4T,reserve=off",
                     "");
    const uint64_t frames = BIT_ULL(42 - FRAME_SHIFT);

    guest_touch(guest, frames, 1);
    guest_report(guest, frames, 1, HUGE_PAGE, HOT);
    WAIT_FOR(guest, guest_figure(guest, "aligned") == 1);
    g_assert_cmpint(guest_figure(guest, "frames"), ==, frames);
}

static void test_malformed(void)
{
    g_autoptr(Guest) guest = driven_guest(SMALL_VM, "");
    Message msg = { .header.type = cpu_to_le16(VIRTIO_HUGEPAGE_MSG_MAP) };
    int64_t sent = 0;

    guest_report(guest, UINT64_MAX, 2, HUGE_PAGE, HOT);
    guest_report(guest, 10, 0, HUGE_PAGE, HOT);
    guest_report(guest, 10, 1, 200, HOT);
    guest_report(guest, 0, 1, HUGE_PAGE, HOT); /* has the VGA hole */
    guest_report(guest, FRAME_AT_4G - 1, 1, HUGE_PAGE, HOT); /* ROM */
    guest_report(guest, 128, UINT32_MAX, HUGE_PAGE, HOT);
    sent += 6;

    guest_send(guest, &msg, sizeof(msg.header) - 1);
    msg.header.nr_runs = cpu_to_le32(UINT32_MAX);
    guest_send(guest, &msg, sizeof(msg));
    msg.header.nr_runs = cpu_to_le32(2);
    msg.runs[0] = msg.runs[1] =
        (struct virtio_hugepage_run){ cpu_to_le64(10), cpu_to_le32(1),
                                      HUGE_PAGE, HOT };
    guest_send(guest, &msg, sizeof(msg.header) + sizeof(*msg.runs));
    guest_send(guest, &msg, sizeof(msg)); /* the runs overlap */
    msg.header.nr_runs = cpu_to_le32(1);
    msg.header.type = cpu_to_le16(99);
    guest_send(guest, &msg, sizeof(msg));
    sent += 5;

    WAIT_FOR(guest, guest_figure(guest, "rejected-requests") == sent);
    g_assert_cmpint(guest_figure(guest, "guest-huge"), ==, 0);
}

static void test_random_requests(void)
{
    g_autoptr(Guest) guest = driven_guest(SMALL_VM, "");
    g_autoptr(GRand) rand = g_rand_new_with_seed(1);

    for (int i = 0; i < 200; i++) {
        Message msg = { .header.type = cpu_to_le16(VIRTIO_HUGEPAGE_MSG_MAP),
                        .header.nr_runs = cpu_to_le32(4) };
        size_t size = sizeof(msg.header) + 4 * sizeof(*msg.runs);

        for (int run = 0; run < 4; run++) {
            msg.runs[run] =
                (struct virtio_hugepage_run){ cpu_to_le64(1 + 30 * run),
                                              cpu_to_le32(30), run, HOT };
        }
        for (int flips = i % 4; flips >= 0; flips--) {
            ((uint8_t *)&msg)[g_rand_int_range(rand, 0, size)] =
                g_rand_int(rand);
        }
        guest_send(guest, &msg, size);
    }
    guest_report(guest, 1, 127, HUGE_PAGE, HOT);
    WAIT_FOR(guest, guest_figure(guest, "guest-huge") == 127);
    /* No claim of the guest's brings memory in. */
    guest_linger(guest);
    g_assert_cmpint(host_resident_pages(guest, 64), ==, 0);
}

static void test_bad_buffers(void)
{
    g_autoptr(Guest) guest = guest_new(SMALL_VM, "");
    const struct {
        unsigned queue;
        size_t size;
        bool writable;
    } buffers[] = {
        { VIRTIO_HUGEPAGE_VQ_HOST, sizeof(Message) - 1, true },
        { VIRTIO_HUGEPAGE_VQ_HOST, sizeof(Message), false },
        { VIRTIO_HUGEPAGE_VQ_GUEST, sizeof(Message), true },
    };

    for (size_t i = 0; i < ARRAY_SIZE(buffers); i++) {
        guest_negotiate(guest, FRAME_SHIFT);
        guest_add_buffer(guest, buffers[i].queue, buffers[i].size,
                         buffers[i].writable);
        /* Not WAIT_FOR(), which would take the buffer for a message */
        while (guest_figure(guest, "rejected-requests") <= (int64_t)i) {
            g_usleep(G_USEC_PER_SEC / 100);
        }
    }
    guest_start(guest);
}

static void test_reset(void)
{
    g_autoptr(Guest) guest = driven_guest(SMALL_VM, "budget=16M");

    guest_touch(guest, 10, 4);
    guest_report(guest, 10, 4, HUGE_PAGE, HOT);
    WAIT_FOR(guest, guest_figure(guest, "aligned") == 4);

    guest_stop(guest);
    WAIT_FOR(guest, guest_figure(guest, "guest-huge") == -1);
    g_assert_true(host_has_advice(guest, 10, " nh"));

    guest_start(guest);
    WAIT_FOR(guest, guest->host_map[13] == VIRTIO_HUGEPAGE_HOST_HUGE);
}

static void test_migration(void)
{
    g_autoptr(Guest) guest = driven_guest(SMALL_VM, "");
    g_autofree char *dir = g_dir_make_tmp("virtio-hugepage-XXXXXX", NULL);
    g_autofree char *uri = g_strdup_printf("unix:%s/socket", dir);
    g_autofree char *args = g_strdup_printf(SMALL_VM " -incoming %s", uri);
    QTestState *destination = guest_launch(args, "");

    guest_touch(guest, 10, 4);
    guest_report(guest, 10, 4, HUGE_PAGE, HOT);
    WAIT_FOR(guest, guest->host_map[13] == VIRTIO_HUGEPAGE_HOST_HUGE);

    qtest_qmp_assert_success(
        guest->qts, "{'execute': 'migrate', 'arguments': {'uri': %s}}", uri);
    qtest_qmp_eventwait(destination, "RESUME");
    guest_move(guest, destination);

    WAIT_FOR(guest, guest->resets == 2 &&
                        guest->host_map[13] == VIRTIO_HUGEPAGE_HOST_HUGE);
    g_assert_cmpint(guest_figure(guest, "guest-huge"), ==, -1);
    guest_report(guest, 10, 4, HUGE_PAGE, HOT);
    WAIT_FOR(guest, guest_figure(guest, "aligned") == 4);
    unlink(uri + strlen("unix:"));
    rmdir(dir);
}

static void test_mem_merge_off(void)
{
    g_autoptr(Guest) guest =
        driven_guest(SMALL_VM " -machine mem-merge=off", "merge=off");

    guest_set(guest, "merge", "all");
    guest_linger(guest);
    g_assert_false(host_has_advice(guest, 10, " mg"));
    qpci_unplug_acpi_device_test(guest->qts, "hp", DEVICE_SLOT);
    g_assert_false(host_has_advice(guest, 10, " mg"));
}

void add_map_tests(void)
{
    qtest_add_func("virtio-hugepage/config", test_config);
    qtest_add_func("virtio-hugepage/size-mismatch", test_frame_size_mismatch);
    qtest_add_func("virtio-hugepage/host-map", test_host_map);
    qtest_add_func("virtio-hugepage/long-host-map", test_long_host_map);
    qtest_add_func("virtio-hugepage/hottest-first", test_hottest_first);
    qtest_add_func("virtio-hugepage/promote-off", test_promote_off);
    qtest_add_func("virtio-hugepage/rate-limit", test_rate_limit);
    qtest_add_func("virtio-hugepage/holes", test_holes);
    qtest_add_func("virtio-hugepage/discard", test_holes_after_discard);
    qtest_add_func("virtio-hugepage/zero-filled", test_zero_filled);
    qtest_add_func("virtio-hugepage/booking-credit", test_booking_credit);
    qtest_add_func("virtio-hugepage/budget", test_budget);
    qtest_add_func("virtio-hugepage/memory-map", test_memory_map);
    qtest_add_func("virtio-hugepage/terabytes", test_terabytes);
    qtest_add_func("virtio-hugepage/malformed", test_malformed);
    qtest_add_func("virtio-hugepage/random-requests", test_random_requests);
    qtest_add_func("virtio-hugepage/bad-buffers", test_bad_buffers);
    qtest_add_func("virtio-hugepage/reset", test_reset);
    qtest_add_func("virtio-hugepage/migration", test_migration);
    qtest_add_func("virtio-hugepage/mem-merge-off", test_mem_merge_off);
}
