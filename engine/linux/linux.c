/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/linux/linux.h"

#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include <glib.h>

#include "engine/linux/hand-over.h"
#include "engine/linux/numa.h"
#include "engine/linux/pagemap.h"
#include "engine/linux/pages.h"

/* The build host's headers may not have it yet. */
#ifndef PR_GET_MEMORY_MERGE
#define PR_GET_MEMORY_MERGE 68
#endif

typedef struct Linux {
    VhpKernel kernel;
    VhpHostReader reader;
    pid_t pid; /* 0 for our own process */
    int pagemap;
    char *cannot_scan;
    bool has_several_nodes;
    /* Whether a scan alone leaves anything open. The first scan finds out. */
    bool probed;
    bool must_locate;
} Linux;

static int linux_scan(VhpKernel *kernel, uint8_t *start, VhpFrame *frames,
                      size_t count)
{
    return vhp_pagemap_scan(((Linux *)kernel)->pagemap, start,
                            vhp_kernel_frame_size(kernel), frames, count);
}

static void linux_locate(VhpKernel *kernel, uint8_t *start, VhpFrame *frames,
                         size_t count, uint8_t *last_node)
{
    size_t frame_size = vhp_kernel_frame_size(kernel);
    Linux *self = (Linux *)kernel;

    if (!self->probed) {
        self->must_locate =
            self->has_several_nodes || self->pid ||
            vhp_pagemap_misreads_zero_page(self->pagemap, frame_size);
        self->probed = true;
    }
    if (self->must_locate) {
        vhp_pagemap_locate(self->pid, start, frame_size, frames, count,
                           last_node);
    }
}

static unsigned linux_count_resident(VhpKernel *kernel, uint8_t *start)
{
    return vhp_pages_count_resident(start, vhp_kernel_frame_size(kernel));
}

static bool linux_holds_merged(VhpKernel *kernel, uint8_t *start,
                               const VhpFrame *frame)
{
    return vhp_pagemap_holds_merged(((Linux *)kernel)->pagemap, start,
                                    vhp_kernel_frame_size(kernel), frame);
}

static void linux_swap_in(VhpKernel *kernel, uint8_t *start, bool shared)
{
    vhp_pages_swap_in(start, vhp_kernel_frame_size(kernel), shared);
}

static void linux_page_out(VhpKernel *kernel, uint8_t *start)
{
    vhp_pages_page_out(start, vhp_kernel_frame_size(kernel));
}

static int linux_collapse(VhpKernel *kernel, uint8_t *start, size_t count,
                          bool thp_blocked)
{
    return vhp_pages_collapse(start, vhp_kernel_frame_size(kernel), count,
                              thp_blocked);
}

static int linux_trial_collapse(VhpKernel *kernel, unsigned node)
{
    return vhp_trial_collapse(vhp_kernel_frame_size(kernel), node);
}

static void linux_split(VhpKernel *kernel, uint8_t *start)
{
    vhp_pages_split(start);
}

static void linux_remap(VhpKernel *kernel, uint8_t *start)
{
    vhp_pages_populate(start, vhp_kernel_frame_size(kernel), false);
}

static int linux_vacate(VhpKernel *kernel, uint8_t *start, unsigned node,
                        bool has_gaps, void **scratch)
{
    return vhp_vacate(start, vhp_kernel_frame_size(kernel), node, has_gaps,
                      scratch);
}

static void linux_release_scratch(VhpKernel *kernel, void *scratch)
{
    vhp_pages_unmap_frame(scratch, vhp_kernel_frame_size(kernel));
}

static int linux_advise(VhpKernel *kernel, uint8_t *start, size_t size,
                        VhpAdvice advice)
{
    return vhp_pages_advise(start, size, advice);
}

static VhpSigns linux_read_signs(VhpKernel *kernel)
{
    return vhp_host_read_signs(&((Linux *)kernel)->reader);
}

static void linux_read_host(VhpKernel *kernel, VhpHostState *host)
{
    vhp_host_read_state(&((Linux *)kernel)->reader, host);
}

static uint64_t linux_allowed_nodes(VhpKernel *kernel, uint8_t *start)
{
    return ((Linux *)kernel)->has_several_nodes ?
               vhp_numa_allowed_nodes(start) :
               UINT64_MAX;
}

static VhpSupply linux_read_nodes(VhpKernel *kernel, uint64_t nodes)
{
    Linux *self = (Linux *)kernel;

    return self->has_several_nodes && nodes != UINT64_MAX ?
               vhp_host_read_nodes(&self->reader, nodes) :
               (VhpSupply){ 0 };
}

static uint64_t linux_free_huge_pages(VhpKernel *kernel, unsigned node)
{
    return vhp_host_free_blocks(&((Linux *)kernel)->reader, node,
                                kernel->frame_shift -
                                    __builtin_ctzl(kernel->page_size));
}

static int64_t read_clock_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static int64_t linux_elapsed_ns(VhpKernel *kernel)
{
    return read_clock_ns(CLOCK_MONOTONIC);
}

static int64_t linux_cpu_ns(VhpKernel *kernel)
{
    return read_clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

/* If schedstat cannot be read, time on a run queue counts as sleep. */
static int64_t linux_slept_ns(VhpKernel *kernel)
{
    g_autofree char *text =
        vhp_procfs_read("/", NULL, "proc/thread-self/schedstat");
    const char *second = text ? strchr(text, ' ') : NULL;
    int64_t queued_ns = second ? g_ascii_strtoll(second, NULL, 10) : 0;

    return linux_elapsed_ns(kernel) - linux_cpu_ns(kernel) - queued_ns;
}

static const VhpKernelOps linux_ops = {
    .scan = linux_scan,
    .locate = linux_locate,
    .count_resident = linux_count_resident,
    .holds_merged = linux_holds_merged,
    .swap_in = linux_swap_in,
    .page_out = linux_page_out,
    .collapse = linux_collapse,
    .trial_collapse = linux_trial_collapse,
    .split = linux_split,
    .remap = linux_remap,
    .vacate = linux_vacate,
    .release_scratch = linux_release_scratch,
    .advise = linux_advise,
    .read_signs = linux_read_signs,
    .read_host = linux_read_host,
    .allowed_nodes = linux_allowed_nodes,
    .read_nodes = linux_read_nodes,
    .free_huge_pages = linux_free_huge_pages,
    .elapsed_ns = linux_elapsed_ns,
    .cpu_ns = linux_cpu_ns,
    .slept_ns = linux_slept_ns,
};

static VhpKernel *open_kernel(Linux *self)
{
    self->has_several_nodes = vhp_host_has_several_nodes(&self->reader);
    self->pagemap =
        vhp_pagemap_open(vhp_host_process(&self->reader), &self->cannot_scan);
    self->kernel = (VhpKernel){
        .ops = &linux_ops,
        .frame_shift = vhp_host_frame_shift(&self->reader),
        .page_size = vhp_page_size(),
        .merges_all = !self->pid && prctl(PR_GET_MEMORY_MERGE, 0, 0, 0, 0) == 1,
        .cannot_scan = self->cannot_scan,
    };
    if (vhp_kernel_frame_size(&self->kernel) / vhp_page_size() >
        VHP_MAX_FRAME_PAGES) {
        self->kernel.cannot_scan =
            "the host's huge pages consist of over 512 base pages";
    }
    return &self->kernel;
}

VhpKernel *vhp_linux_new(VhpDeniedFunc *on_denied)
{
    Linux *self = g_new0(Linux, 1);

    self->reader = (VhpHostReader){ .root = "/", .on_denied = on_denied };
    vhp_host_hold_files(&self->reader);
    return open_kernel(self);
}

VhpKernel *vhp_linux_new_for(pid_t pid)
{
    Linux *self = g_new0(Linux, 1);

    self->pid = pid;
    self->reader = (VhpHostReader){
        .root = "/",
        .process = g_strdup_printf("proc/%d", pid),
    };
    return open_kernel(self);
}

void vhp_linux_free(VhpKernel *kernel)
{
    Linux *self = (Linux *)kernel;

    if (self->pagemap >= 0) {
        close(self->pagemap);
    }
    vhp_host_release_files(&self->reader);
    g_free(self->reader.process);
    g_free(self->cannot_scan);
    g_free(self);
}

unsigned vhp_linux_frame_shift(void)
{
    return vhp_host_frame_shift(&(VhpHostReader){ .root = "/" });
}
