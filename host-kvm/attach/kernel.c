/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "kernel.h"

#include <errno.h>
#include <linux/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "engine/linux/linux.h"
#include "guest-ram.h"
#include "lib/text.h"

/* The build host's headers may not have these yet. */
#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif
#ifndef SYS_cachestat
#define SYS_cachestat 451
#endif

static VhpOutsideKernel *outside_of(VhpKernel *kernel)
{
    return (VhpOutsideKernel *)((const char *)kernel->ops -
                                offsetof(VhpOutsideKernel, ops));
}

static int advise_process(VhpKernel *kernel, uint8_t *start, size_t size,
                          int advice)
{
    struct iovec range = { start, size };

    return syscall(SYS_process_madvise, outside_of(kernel)->pidfd, &range, 1,
                   advice, 0) < 0 ?
               -errno :
               0;
}

/* Where the file cannot be asked, the pages count as holes, and stay so. */
static unsigned count_resident(VhpKernel *kernel, uint8_t *start)
{
    const VhpRamOwner *owner =
        vhp_guest_ram_owner_at(outside_of(kernel)->layout, start);
    uint64_t range[2], counts[5];

    if (!owner) {
        return 0;
    }
    range[0] =
        owner->mapping.offset + ((uintptr_t)start - owner->mapping.start);
    range[1] = vhp_kernel_frame_size(kernel);
    if (syscall(SYS_cachestat, owner->fd, range, counts, 0)) {
        return 0;
    }
    return MIN(counts[0], range[1] / kernel->page_size);
}

static void swap_in(VhpKernel *kernel, uint8_t *start, bool shared)
{
    advise_process(kernel, start, vhp_kernel_frame_size(kernel), MADV_WILLNEED);
}

static void page_out(VhpKernel *kernel, uint8_t *start)
{
    advise_process(kernel, start, vhp_kernel_frame_size(kernel), MADV_PAGEOUT);
}

static int collapse(VhpKernel *kernel, uint8_t *start, size_t count,
                    bool thp_blocked)
{
    return advise_process(kernel, start, count * vhp_kernel_frame_size(kernel),
                          MADV_COLLAPSE);
}

/* To age a part of a huge page, the kernel has to split it. */
static void split(VhpKernel *kernel, uint8_t *start)
{
    advise_process(kernel, start, kernel->page_size, MADV_COLD);
}

static void leave_to_page_faults(VhpKernel *kernel, uint8_t *start)
{
}

static int cannot_vacate(VhpKernel *kernel, uint8_t *start, unsigned node,
                         bool has_gaps, void **scratch)
{
    return -EOPNOTSUPP;
}

static int cannot_advise(VhpKernel *kernel, uint8_t *start, size_t size,
                         VhpAdvice advice)
{
    return -EOPNOTSUPP;
}

/* A collapse stays on its frame's node, which the engine checks each time. */
static uint64_t any_node(VhpKernel *kernel, uint8_t *start)
{
    return UINT64_MAX;
}

bool vhp_outside_kernel_open(VhpOutsideKernel *outside, pid_t pid,
                             GError **error)
{
    VhpKernelOps *ops = &outside->ops;
    int ret;

    outside->pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    if (outside->pidfd < 0) {
        return vhp_fail(error, "%s", g_strerror(errno));
    }
    outside->kernel = vhp_linux_new_for(pid);
    *ops = *outside->kernel->ops;
    ops->count_resident = count_resident;
    ops->swap_in = swap_in;
    ops->page_out = page_out;
    ops->collapse = collapse;
    ops->split = split;
    ops->remap = leave_to_page_faults;
    ops->vacate = cannot_vacate;
    ops->advise = cannot_advise;
    ops->allowed_nodes = any_node;
    outside->kernel->ops = ops;

    /*
     * Advice for an unmapped page tests our permission. It also shows that the
     * process still runs, so the page tables that we have opened are its own.
     */
    ret = advise_process(outside->kernel, NULL, 1, MADV_WILLNEED);
    if (ret == -EPERM || ret == -EACCES) {
        return vhp_fail(error, "not permitted: run as root, or with "
                               "CAP_SYS_NICE, CAP_SYS_PTRACE and "
                               "CAP_DAC_READ_SEARCH");
    }
    if ((ret && ret != -ENOMEM) || outside->kernel->cannot_scan) {
        return vhp_fail(error, "%s",
                        outside->kernel->cannot_scan ?: g_strerror(-ret));
    }
    return outside->kernel->frame_shift == VHP_FRAME_SHIFT ||
           vhp_fail(error, "the host's huge pages are not of 2 MiB");
}

void vhp_outside_kernel_close(VhpOutsideKernel *outside)
{
    g_clear_pointer(&outside->kernel, vhp_linux_free);
    if (outside->pidfd >= 0) {
        close(outside->pidfd);
    }
}
