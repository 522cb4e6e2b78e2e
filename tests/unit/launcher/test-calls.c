/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The real library and engine, in a process that makes QEMU's calls on real
 * memory
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/mman.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <glib.h>

#include "lib/procfs.h"

#define FRAME ((size_t)2 << 20)
#define PAGE ((size_t)4096)
#define FRAMES 64
#define SIZE (FRAMES * FRAME)
#define PATIENCE_US 20000000

/* With @fd -1, it is private. It is full, and in base pages. */
static uint8_t *new_block(int fd)
{
    uint8_t *host =
        mmap(NULL, SIZE + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int flags = MAP_FIXED | (fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED);

    g_assert_cmpuint((uintptr_t)host % FRAME, ==, 0);
    g_assert_true(mmap(host, SIZE, PROT_READ | PROT_WRITE, flags, fd, 0) ==
                  host);
    madvise(host, SIZE, MADV_NOHUGEPAGE);
    memset(host, 1, SIZE);
    madvise(host, SIZE, MADV_HUGEPAGE);
    return host;
}

/* Not by PAGEMAP_SCAN, which the library would take for the device's */
static uint64_t huge_frames(void)
{
    g_autofree char *text =
        vhp_procfs_read("/", NULL, "proc/self/smaps_rollup");
    uint64_t private_kib, shared_kib;

    g_assert_true(vhp_procfs_field(text, "AnonHugePages", &private_kib));
    g_assert_true(vhp_procfs_field(text, "ShmemPmdMapped", &shared_kib));
    return (private_kib + shared_kib) * 1024 / FRAME;
}

static void await_huge_frames(uint64_t frames)
{
    int64_t deadline_us = g_get_monotonic_time() + PATIENCE_US;

    while (huge_frames() < frames) {
        g_assert_cmpint(g_get_monotonic_time(), <, deadline_us);
        g_usleep(200);
    }
}

static void test_descriptors_and_errno_stay(void)
{
    int first_free = dup(0);
    uint8_t *host;

    close(first_free);
    errno = EDOM;
    host = new_block(-1);
    g_assert_cmpint(errno, ==, EDOM);
    await_huge_frames(FRAMES);
    g_assert_cmpint(fcntl(first_free, F_GETFD), ==, -1);
    g_assert_cmpint(madvise(host + 1, PAGE, MADV_DONTNEED), ==, -1);
    g_assert_cmpint(errno, ==, EINVAL);
    munmap(host, SIZE + PAGE);
}

static uint64_t collapses_by_khugepaged(void)
{
    g_autofree char *text = vhp_procfs_read(
        "/", NULL,
        "sys/kernel/mm/transparent_hugepage/khugepaged/pages_collapsed");

    g_assert_nonnull(text);
    return g_ascii_strtoull(text, NULL, 10);
}

/* The balloon follows on the heels of the engine, and so meets its claims. */
static void race(int fd)
{
    uint8_t *host = new_block(fd);
    uint64_t before = collapses_by_khugepaged(), refilled = 0;

    await_huge_frames(4);
    for (size_t at = 7 * PAGE; at < SIZE; at += FRAME) {
        if (fd < 0) {
            madvise(host + at, PAGE, MADV_DONTNEED);
        } else {
            fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)at,
                      PAGE);
        }
    }
    g_usleep(G_USEC_PER_SEC / 4);
    for (size_t at = 7 * PAGE; at < SIZE; at += FRAME) {
        unsigned char resident;

        g_assert_cmpint(mincore(host + at, PAGE, &resident), ==, 0);
        refilled += resident;
    }
    /* With or without us, it fills holes when it wakes, which is seldom. */
    g_assert_cmpuint(refilled, <=, collapses_by_khugepaged() - before);
    munmap(host, SIZE + PAGE);
}

static void test_a_racing_balloon_is_never_refilled(void)
{
    for (int turn = 0; turn < 3; turn++) {
        int fd = memfd_create("ram", 0);

        race(-1);
        g_assert_cmpint(ftruncate(fd, SIZE), ==, 0);
        race(fd);
        close(fd);
    }
}

static void test_postcopy_stops_it(void)
{
    uint8_t *host = new_block(-1);
    uint64_t before;

    /* The second block stands for the rest of the VM. */
    madvise(host, SIZE, MADV_NOHUGEPAGE);
    before = huge_frames();
    new_block(-1);
    g_usleep(2 * G_USEC_PER_SEC);
    g_assert_cmpuint(huge_frames(), <, before + FRAMES / 2);
    madvise(host, SIZE, MADV_HUGEPAGE);
    await_huge_frames(2 * FRAMES);
}

/* Nobody serves the faults, so a promotion that met one would never end. */
static void test_write_protection_meets_no_promotion(void)
{
    for (int turn = 0; turn < 3; turn++) {
        int fd =
            (int)syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY * !!getuid());
        uint8_t *host = new_block(-1);
        struct uffdio_range range = { (uintptr_t)host, SIZE };
        struct uffdio_api api = { UFFD_API, UFFD_FEATURE_PAGEFAULT_FLAG_WP, 0 };
        struct uffdio_register watch = { range, UFFDIO_REGISTER_MODE_WP, 0 };
        struct uffdio_writeprotect protect = { range,
                                               UFFDIO_WRITEPROTECT_MODE_WP };
        struct pollfd faults = { fd, POLLIN, 0 };

        g_assert_cmpint(ioctl(fd, UFFDIO_API, &api), ==, 0);
        g_assert_cmpint(ioctl(fd, UFFDIO_REGISTER, &watch), ==, 0);
        await_huge_frames(1 + turn);
        g_assert_cmpint(ioctl(fd, UFFDIO_WRITEPROTECT, &protect), ==, 0);
        g_assert_cmpint(fcntl(fd, F_SETFL, O_NONBLOCK), ==, 0);
        g_assert_cmpint(poll(&faults, 1, 50), ==, 0);
        g_assert_cmpint(ioctl(fd, UFFDIO_UNREGISTER, &range), ==, 0);
        munmap(host, SIZE + PAGE);
        close(fd);
    }
}

int main(int argc, char **argv)
{
    /* The library knows a QEMU by this text. */
    g_debug("QEMU emulator version 0");
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/calls/descriptors-and-errno",
                    test_descriptors_and_errno_stay);
    g_test_add_func("/calls/racing-balloon",
                    test_a_racing_balloon_is_never_refilled);
    g_test_add_func("/calls/write-protection",
                    test_write_protection_meets_no_promotion);
    g_test_add_func("/calls/postcopy", test_postcopy_stops_it);
    return g_test_run();
}
