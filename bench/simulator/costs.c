/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "costs.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "engine/linux/linux.h"
#include "engine/linux/pagemap.h"
#include "engine/linux/pages.h"

#define FRAMES 256
#define REPEATS 20

const FakeCosts sim_nominal_costs = {
    .scan_call = 1000,
    .scan_huge = 140,
    .scan_base = 3500,
    .locate = 200,
    .collapse = 1200000,
    .failed_collapse = 5000000,
    .split = 200000,
    .vacate = 1500000,
    .withhold = 30000,
    .unmerge = 1500000,
    .read_host_call = 200000,
};

typedef struct Bench {
    VhpKernel *kernel;
    uint8_t *start;
    size_t frame_size;
    VhpFrame frames[FRAMES];
    int64_t lap_ns;
} Bench;

/* The CPU time since the last call, for each of @count things */
static gint64 lap(Bench *bench, size_t count)
{
    int64_t before_ns = bench->lap_ns;

    bench->lap_ns = bench->kernel->ops->cpu_ns(bench->kernel);
    return (bench->lap_ns - before_ns) / (int64_t)count;
}

static gint64 time_scans(Bench *bench, size_t count)
{
    lap(bench, 1);
    for (int i = 0; i < REPEATS; i++) {
        bench->kernel->ops->scan(bench->kernel, bench->start, bench->frames,
                                 count);
    }
    return lap(bench, REPEATS * count);
}

static void time_base_pages(Bench *bench, FakeCosts *costs)
{
    size_t size = FRAMES * bench->frame_size;
    int error;

    vhp_pages_advise(bench->start, size, VHP_ADVICE_BLOCK_THP);
    vhp_pages_populate(bench->start, size, false);
    lap(bench, 1);
    vhp_pages_populate(bench->start, size, true);
    costs->unmerge = lap(bench, FRAMES);
    memset(bench->start, 1, size);
    costs->scan_base = time_scans(bench, FRAMES);
    error = vhp_pages_collapse(bench->start, bench->frame_size, FRAMES, true);
    /* A page that was busy spoils one frame, which changes the mean little. */
    if (error && error != -EAGAIN) {
        g_error("cannot collapse 512 MiB: %s", g_strerror(-error));
    }
    costs->collapse = lap(bench, FRAMES);
}

static void time_huge_pages(Bench *bench, FakeCosts *costs)
{
    const VhpKernelOps *ops = bench->kernel->ops;
    size_t size = FRAMES * bench->frame_size;
    uint8_t node = 0;

    costs->scan_call = time_scans(bench, 1);
    costs->scan_huge = time_scans(bench, FRAMES);
    vhp_pagemap_locate(0, bench->start, bench->frame_size, bench->frames,
                       FRAMES, &node);
    costs->locate = lap(bench, FRAMES);
    if (!vhp_pages_advise(bench->start, size, VHP_ADVICE_MERGEABLE) &&
        !vhp_pages_advise(bench->start, size, VHP_ADVICE_UNMERGEABLE)) {
        costs->withhold = lap(bench, FRAMES);
    }
    for (size_t at = 0; at < size; at += bench->frame_size) {
        ops->split(bench->kernel, bench->start + at);
    }
    costs->split = lap(bench, FRAMES);
    for (size_t at = 0; at < size; at += bench->frame_size) {
        void *scratch = NULL;

        ops->vacate(bench->kernel, bench->start + at, node, false, &scratch);
        ops->release_scratch(bench->kernel, scratch);
    }
    costs->vacate = lap(bench, FRAMES);
}

FakeCosts sim_measure_costs(void)
{
    g_autofree Bench *bench = g_new0(Bench, 1);
    FakeCosts costs = sim_nominal_costs;
    VhpHostState host;
    uint8_t *room;
    size_t size;

    bench->kernel = vhp_linux_new(NULL);
    bench->frame_size = vhp_kernel_frame_size(bench->kernel);
    size = (FRAMES + 1) * bench->frame_size;
    room = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
                -1, 0);
    if (bench->kernel->cannot_scan || room == MAP_FAILED) {
        g_error("cannot measure: %s",
                bench->kernel->cannot_scan ?: "no memory");
    }
    bench->start = room + -(uintptr_t)room % bench->frame_size;
    time_base_pages(bench, &costs);
    time_huge_pages(bench, &costs);
    for (int i = 0; i < REPEATS; i++) {
        bench->kernel->ops->read_host(bench->kernel, &host);
    }
    costs.read_host_call = lap(bench, REPEATS);
    munmap(room, size);
    vhp_linux_free(bench->kernel);
    return costs;
}
