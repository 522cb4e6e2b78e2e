/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The real table of operations, on this process's own memory. */
#include <errno.h>
#include <ftw.h>
#include <linux/mempolicy.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <glib.h>

#include "engine/linux/linux.h"
#include "engine/linux/numa.h"
#include "engine/linux/pagemap.h"
#include "engine/linux/pages.h"
#include "lib/procfs.h"
#include "engine/policy/level.h"
#include "lib/merge-limits.h"

#define MIB (UINT64_C(1) << 20)
#define GIB_AVAILABLE "MemTotal: 2097152 kB\nMemAvailable: 1048576 kB\n"

static VhpFrame scan(VhpKernel *kernel, uint8_t *start)
{
    VhpFrame frame = { 0 };
    uint8_t node = 0;

    g_assert_cmpint(kernel->ops->scan(kernel, start, &frame, 1), ==, 0);
    kernel->ops->locate(kernel, start, &frame, 1, &node);
    return frame;
}

static void test_the_life_of_a_frame(void)
{
    VhpKernel *kernel = vhp_linux_new(NULL);
    const VhpKernelOps *ops = kernel->ops;
    size_t size = vhp_kernel_frame_size(kernel);
    uint8_t *start = vhp_pages_map_frame(size);
    int64_t began_ns = ops->elapsed_ns(kernel), cpu_ns = ops->cpu_ns(kernel);
    void *scratch = NULL;
    VhpFrame frame;

    g_assert_cmpstr(kernel->cannot_scan, ==, NULL);
    g_assert_cmpuint(kernel->frame_shift, ==, vhp_linux_frame_shift());
    g_assert_cmpint(scan(kernel, start).host, ==, VHP_HOST_UNBACKED);

    g_assert_cmpint(ops->advise(kernel, start, size, VHP_ADVICE_BLOCK_THP), ==,
                    0);
    *start = 1;
    ops->remap(kernel, start);
    frame = scan(kernel, start);
    g_assert_cmpint(frame.host, ==, VHP_HOST_BASE);
    g_assert_cmpuint(frame.mapped_pages, ==, 1);
    g_assert_cmpuint(frame.zero_pages, ==, size / kernel->page_size - 1);
    /* Zero pages are shared too. If they were not counted, they would pass. */
    g_assert_false(ops->holds_merged(kernel, start, &frame));
    g_assert_true(ops->holds_merged(kernel, start, &(VhpFrame){ 0 }));

    memset(start, 7, size);
    g_assert_cmpint(ops->collapse(kernel, start, 1, false), ==, -EINVAL);
    g_assert_cmpint(ops->trial_collapse(kernel, frame.node), ==, 0);
    g_assert_cmpint(ops->collapse(kernel, start, 1, true), ==, 0);
    g_assert_cmpint(scan(kernel, start).host, ==, VHP_HOST_HUGE);

    ops->split(kernel, start);
    g_assert_cmpint(scan(kernel, start).host, ==, VHP_HOST_BASE);
    g_assert_cmpint(ops->vacate(kernel, start, frame.node, true, &scratch), ==,
                    0);
    g_assert_cmpint(scan(kernel, scratch).host, ==, VHP_HOST_HUGE);
    ops->release_scratch(kernel, scratch);
    g_assert_cmpint(*start, ==, 7);
    g_assert_cmpmem(start, size - 1, start + 1, size - 1);

    g_assert_cmpint(ops->elapsed_ns(kernel), >, began_ns);
    g_assert_cmpint(ops->cpu_ns(kernel), >, cpu_ns);
    vhp_pages_unmap_frame(start, size);
    vhp_linux_free(kernel);
}

static void test_the_huge_zero_page_is_no_memory(void)
{
    VhpKernel *kernel = vhp_linux_new(NULL);
    size_t size = vhp_kernel_frame_size(kernel);
    uint8_t *start = vhp_pages_map_frame(size), node = 0;
    VhpFrame frame;

    kernel->ops->advise(kernel, start, size, VHP_ADVICE_ALLOW_THP);
    kernel->ops->remap(kernel, start);
    g_assert_cmpuint(scan(kernel, start).mapped_pages, ==, 0);

    /* What a scan says of it before Linux 6.16 */
    frame = (VhpFrame){ .host = VHP_HOST_HUGE, .mapped_pages = 512 };
    vhp_pagemap_locate(0, start, size, &frame, 1, &node);
    g_assert_cmpint(frame.host, ==, VHP_HOST_UNBACKED);
    vhp_pages_unmap_frame(start, size);
    vhp_linux_free(kernel);
}

static void test_shared_pages_count_though_unmapped(void)
{
    VhpKernel *kernel = vhp_linux_new(NULL);
    size_t size = vhp_kernel_frame_size(kernel);
    uint8_t *start = vhp_pages_map_frame(size);
    int fd = memfd_create("ram", MFD_CLOEXEC);

    g_assert_cmpint(ftruncate(fd, (off_t)size), ==, 0);
    g_assert_true(mmap(start, size, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_FIXED, fd, 0) == start);
    kernel->ops->advise(kernel, start, size, VHP_ADVICE_BLOCK_THP);
    memset(start, 1, 3 * kernel->page_size);
    madvise(start, size, MADV_DONTNEED);
    kernel->ops->swap_in(kernel, start, true);
    g_assert_cmpuint(scan(kernel, start).mapped_pages, ==, 0);
    g_assert_cmpuint(kernel->ops->count_resident(kernel, start), ==, 3);
    vhp_pages_unmap_frame(start, size);
    close(fd);
    vhp_linux_free(kernel);
}

static char *root;

/*
 * Writes a file of a made-up /proc or /sys, and reads the host's state there.
 */
static VhpHostState after_writing(const char *name, const char *text)
{
    VhpHostReader reader = { .root = root };
    g_autofree char *path = g_build_filename(reader.root, name, NULL);
    g_autofree char *folder = g_path_get_dirname(path);
    VhpHostState host;

    g_mkdir_with_parents(folder, 0700);
    g_assert_true(g_file_set_contents(path, text, -1, NULL));
    vhp_host_read_state(&reader, &host);
    return host;
}

static void make_root(void *fixture, const void *data)
{
    root = g_dir_make_tmp("vhp-host-XXXXXX", NULL);
}

static int remove_entry(const char *path, const struct stat *status, int type,
                        struct FTW *position)
{
    return remove(path);
}

static void remove_root(void *fixture, const void *data)
{
    nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    g_free(root);
}

static void test_settings(void *fixture, const void *data)
{
    VhpHostState host = after_writing("proc/self/ksm_merging_pages", "3\n");

    g_assert_cmpuint(host.merged_bytes, ==, 3 * UINT64_C(4096));
    g_assert_true(g_str_has_prefix(host.thp_off, "cannot read"));
    g_assert_true(g_str_has_prefix(host.ksm_off, "cannot read"));
    g_assert_cmpstr(after_writing("sys/kernel/mm/ksm/run", "0\n").ksm_off, ==,
                    "KSM is not running");
    g_assert_null(after_writing("sys/kernel/mm/ksm/run", "1\n").ksm_off);

    g_assert_cmpuint(host.max_ptes_none, ==, 0);
    host = after_writing(VHP_THP_FOLDER "/khugepaged/max_ptes_none", "511\n");
    g_assert_cmpuint(host.max_ptes_none, ==, 511);

    host = after_writing(VHP_THP_FOLDER "/enabled", "always madvise [never]\n");
    g_assert_nonnull(strstr(host.thp_off, "never"));
    host = after_writing(VHP_THP_FOLDER "/hugepages-2048kB/enabled",
                         "always inherit [madvise] never\n");
    g_assert_null(host.thp_off);
}

static void test_spare_memory(void *fixture, const void *data)
{
    static const struct {
        const char *name, *text;
        uint64_t room_mib;
    } steps[] = {
        { "proc/meminfo", GIB_AVAILABLE, 1024 },
        { "proc/self/cgroup", "1:cpu:/x\n0::/a/b\n", 1024 },
        { "sys/fs/cgroup/a/b/memory.max", "max\n", 1024 },
        { "sys/fs/cgroup/a/memory.high", "536870912\n", 64 },
        { "sys/fs/cgroup/a/memory.current", "268435456\n", 256 },
        { "sys/fs/cgroup/a/memory.stat", "inactive_file 134217728\n", 384 },
    };

    for (size_t i = 0; i < G_N_ELEMENTS(steps); i++) {
        VhpHostState host = after_writing(steps[i].name, steps[i].text);

        g_assert_cmpuint(vhp_host_borrowable(&host), ==,
                         (steps[i].room_mib - 64) * MIB);
    }
}

static void test_the_reserve_grows_with_ram(void *fixture, const void *data)
{
    VhpHostState host = after_writing(
        "proc/meminfo", "MemTotal: 67108864 kB\nMemAvailable: 4325376 kB\n");

    g_assert_cmpuint(vhp_host_spare(&host), ==, 128 * MIB);
    g_assert_cmpuint(vhp_host_borrowable(&host), ==, (4224 - 64) * MIB);
}

static void test_the_arc_is_spare(void *fixture, const void *data)
{
    VhpHostState host;

    after_writing("proc/meminfo",
                  "MemTotal: 2097152 kB\nMemAvailable: 131072 kB\n");
    host = after_writing("proc/spl/kstat/zfs/arcstats",
                         "9 1 0x01 147 39984 1 2\n"
                         "name                            type data\n"
                         "c_min                           4    268435456\n"
                         "size                            4    1073741824\n"
                         "data_size                       4    1\n");
    g_assert_cmpuint(vhp_host_spare(&host), ==, 768 * MIB);

    /* It gives a cgroup no room. */
    after_writing("proc/self/cgroup", "0::/a\n");
    after_writing("sys/fs/cgroup/a/memory.current", "0\n");
    host = after_writing("sys/fs/cgroup/a/memory.max", "134217728\n");
    g_assert_cmpuint(vhp_host_spare(&host), ==, 64 * MIB);
}

static void test_spare_memory_on_nodes(void *fixture, const void *data)
{
    VhpHostReader reader = { .root = root };

    after_writing("proc/meminfo", "MemTotal: 16777216 kB\n");
    after_writing("proc/sys/vm/min_free_kbytes", "131072\n");
    after_writing("sys/devices/system/node/node0/meminfo",
                  "Node 0 MemTotal: 8388608 kB\nNode 0 MemFree: 204800 kB\n");
    after_writing(
        "sys/devices/system/node/node1/meminfo",
        "Node 1 MemTotal: 8388608 kB\nNode 1 MemFree: 204800 kB\n"
        "Node 1 Active(file): 0 kB\nNode 1 Inactive(file): 1048576 kB\n");
    /* Each has 96 MiB of watermarks. */
    g_assert_cmpuint(vhp_host_read_nodes(&reader, 1).available, ==,
                     (200 - 96) * MIB);
    g_assert_cmpuint(vhp_host_read_nodes(&reader, 2).available, ==,
                     (200 + 1024 - 2 * 96) * MIB);
    g_assert_cmpuint(vhp_host_read_nodes(&reader, 3).total, ==, 16384 * MIB);
    g_assert_cmpuint(vhp_supply_spare(vhp_host_read_nodes(&reader, 4)), ==, 0);

    after_writing("proc/buddyinfo",
                  "Node 0, zone    DMA 0 0 0 0 0 0 0 0 0 1 1\n"
                  "Node 0, zone Normal 9 9 9 9 9 9 9 9 9 0 0\n"
                  "Node 1, zone Normal 0 0 0 0 0 0 0 0 0 0 1\n");
    g_assert_cmpuint(vhp_host_free_blocks(&reader, 0, 9), ==, 0);
    g_assert_cmpuint(vhp_host_free_blocks(&reader, 1, 9), ==, 2);
}

static void test_isolated_cpus(void *fixture, const void *data)
{
    const char *tickless = "sys/devices/system/cpu/nohz_full";

    after_writing("proc/stat",
                  "cpu  9 0\ncpu0 9 0\ncpu1 0 0\ncpu2 0 0\ncpu3 5 0\n");
    g_assert_false(after_writing(tickless, "(null)\n").has_isolated_cpus);
    g_assert_false(after_writing("sys/devices/system/cpu/isolated", "1-2\n")
                       .has_isolated_cpus);
    g_assert_true(after_writing(tickless, "1\n").has_isolated_cpus);
    after_writing(tickless, "\n");
    g_assert_true(after_writing("sys/fs/cgroup/cpuset.cpus.isolated", "2-3\n")
                      .has_isolated_cpus);
}

/* As root can read any file, a folder stands in for one that is denied. */
static void test_each_file_unreadable(void *fixture, const void *data)
{
    static const char *const files[][2] = {
        { "proc/meminfo", GIB_AVAILABLE },
        { "proc/spl/kstat/zfs/arcstats", "\n.\nc_min 4 1\nsize 4 1048577\n" },
        { "proc/self/cgroup", "0::/a\n" },
        { "sys/fs/cgroup/a/memory.max", "1073741824\n" },
        { "sys/fs/cgroup/a/memory.high", "805306368\n" },
        { "sys/fs/cgroup/a/memory.current", "268435456\n" },
        { "sys/fs/cgroup/a/memory.stat", "inactive_file 1048576\n" },
        { "proc/self/ksm_merging_pages", "3\n" },
        { "proc/sys/vm/max_map_count", "1048576\n" },
        { VHP_THP_FOLDER "/enabled", "always madvise [never]\n" },
        { VHP_THP_FOLDER "/defrag", "always madvise [never]\n" },
        { VHP_THP_FOLDER "/khugepaged/max_ptes_none", "7\n" },
        { "sys/devices/system/cpu/isolated", "1\n" },
        { "proc/stat", "cpu  9 0\ncpu0 0 0\ncpu1 9 0\n" },
    };
    VhpHostReader reader = { .root = root };
    VhpHostState known, host;

    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        known = after_writing(files[i][0], files[i][1]);
    }
    g_assert_cmpuint(vhp_host_spare(&known), ==, (513 - 64) * MIB);
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        g_autofree char *path = g_build_filename(root, files[i][0], NULL);

        g_test_message("without %s", files[i][0]);
        g_assert_cmpint(remove(path) || mkdir(path, 0700), ==, 0);
        vhp_host_read_state(&reader, &host);
        g_assert_cmpuint(vhp_host_spare(&host), <=, vhp_host_spare(&known));
        g_assert_cmpuint(host.max_ptes_none, <=, known.max_ptes_none);
        g_assert_cmpuint(host.merged_bytes, >=, known.merged_bytes);
        g_assert_cmpuint(vhp_merge_ranges_allowed(host.max_mappings), <=,
                         vhp_merge_ranges_allowed(known.max_mappings));
        g_assert_nonnull(host.thp_off);
        g_assert_false(host.may_defrag);
        g_assert_true(host.has_isolated_cpus || strstr(path, "/isolated"));
        remove(path);
        after_writing(files[i][0], files[i][1]);
    }
}

static void test_files_outlast_a_change_of_root(void *fixture, const void *data)
{
    g_autofree char *cgroup = g_build_filename(root, "proc/self/cgroup", NULL);
    g_autofree char *moved = g_strconcat(root, "-moved", NULL);
    VhpHostReader reader = { .root = root };
    VhpHostState host;
    FILE *file;

    after_writing(VHP_THP_FOLDER "/enabled", "always [madvise] never\n");
    after_writing("proc/meminfo", GIB_AVAILABLE);
    after_writing("proc/self/cgroup", "0::/a\n");
    vhp_host_hold_files(&reader);
    file = fopen(cgroup, "r+e");
    g_assert_cmpint(rename(root, moved), ==, 0);
    vhp_host_read_state(&reader, &host);
    g_assert_null(host.thp_off);
    g_assert_cmpuint(vhp_host_spare(&host), ==, (1024 - 128) * MIB);

    /* The limits of another cgroup cannot be seen from there. */
    fputs("0::/b\n", file);
    fclose(file);
    vhp_host_read_state(&reader, &host);
    g_assert_true(host.limits_hidden);
    g_assert_cmpuint(vhp_host_spare(&host), ==, 0);
    rename(moved, root);
    vhp_host_release_files(&reader);
}

static void test_allowed_nodes(void)
{
    VhpMemoryPolicy first = vhp_numa_policy_for_node(MPOL_BIND, 0);
    uint8_t *start = vhp_pages_map_frame(2 * MIB);

    g_assert_cmpint(vhp_numa_set_range_policy(&first, start, 2 * MIB), ==, 0);
    g_assert_cmpuint(vhp_numa_allowed_nodes(start), ==, 1);
    vhp_pages_unmap_frame(start, 2 * MIB);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/linux/the-life-of-a-frame", test_the_life_of_a_frame);
    g_test_add_func("/linux/the-huge-zero-page-is-no-memory",
                    test_the_huge_zero_page_is_no_memory);
    g_test_add_vtable("/linux/settings", 0, NULL, make_root, test_settings,
                      remove_root);
    g_test_add_vtable("/linux/spare-memory", 0, NULL, make_root,
                      test_spare_memory, remove_root);
    g_test_add_vtable("/linux/reserve", 0, NULL, make_root,
                      test_the_reserve_grows_with_ram, remove_root);
    g_test_add_vtable("/linux/arc", 0, NULL, make_root, test_the_arc_is_spare,
                      remove_root);
    g_test_add_vtable("/linux/isolated-cpus", 0, NULL, make_root,
                      test_isolated_cpus, remove_root);
    g_test_add_vtable("/linux/unreadable", 0, NULL, make_root,
                      test_each_file_unreadable, remove_root);
    g_test_add_func("/linux/shared", test_shared_pages_count_though_unmapped);
    g_test_add_vtable("/linux/nodes", 0, NULL, make_root,
                      test_spare_memory_on_nodes, remove_root);
    g_test_add_vtable("/linux/chroot", 0, NULL, make_root,
                      test_files_outlast_a_change_of_root, remove_root);
    g_test_add_func("/linux/allowed-nodes", test_allowed_nodes);
    return g_test_run();
}
