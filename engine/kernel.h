/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * All that the engine asks of the host's kernel. linux/ has the real one, and
 * the unit tests a model. Only the engine's thread calls it.
 *
 * Each address is that of a frame, in the VM's process. Each int is 0 or a
 * negative errno.
 */
#ifndef VHP_KERNEL_H
#define VHP_KERNEL_H

#include <stddef.h>

#include "engine/policy/frame.h"
#include "engine/policy/inputs.h"
#include "lib/signs.h"

/* The most frames that one scan may cover: it holds the mmap lock. */
#define VHP_SCAN_BATCH 512

typedef enum VhpAdvice {
    VHP_ADVICE_ALLOW_THP,
    /* Neither faults nor khugepaged make huge pages. Collapses still may. */
    VHP_ADVICE_BLOCK_THP,
    VHP_ADVICE_MERGEABLE,
    VHP_ADVICE_UNMERGEABLE,
} VhpAdvice;

typedef struct VhpKernel VhpKernel;

typedef struct VhpKernelOps {
    /* Sets each frame's host and its three counts of pages. */
    int (*scan)(VhpKernel *kernel, uint8_t *start, VhpFrame *frames,
                size_t count);
    /*
     * Sets the host node of frames that were just scanned, and may correct the
     * scan. A frame whose first page is missing gets *@last_node.
     */
    void (*locate)(VhpKernel *kernel, uint8_t *start, VhpFrame *frames,
                   size_t count, uint8_t *last_node);
    /* How many pages of a frame of shared memory are resident, mapped or not */
    unsigned (*count_resident)(VhpKernel *kernel, uint8_t *start);
    /* Whether KSM shares a page of a private frame that was just scanned */
    bool (*holds_merged)(VhpKernel *kernel, uint8_t *start,
                         const VhpFrame *frame);

    /* Reads a frame's pages back from swap. It gives no hole any memory. */
    void (*swap_in)(VhpKernel *kernel, uint8_t *start, bool shared);
    /* Writes a frame to swap. It may fail silently: scan to find out. */
    void (*page_out)(VhpKernel *kernel, uint8_t *start);
    /*
     * Makes each frame one huge page, and fills its holes. After an error, scan
     * to find out how far it got.
     */
    int (*collapse)(VhpKernel *kernel, uint8_t *start, size_t count,
                    bool thp_blocked);
    /* Collapses scratch memory. It fails where a real collapse would. */
    int (*trial_collapse)(VhpKernel *kernel, unsigned node);

    /* It may fail silently: scan to find out. */
    void (*split)(VhpKernel *kernel, uint8_t *start);
    /* A split unmaps shared memory. This maps it again, and fills any hole. */
    void (*remap)(VhpKernel *kernel, uint8_t *start);
    /*
     * Moves a split frame's pages, so that the 2 MiB they were in become free.
     * @has_gaps says that the split has freed some of them already.
     *
     * The next allocations would break those 2 MiB up again. So with @scratch,
     * they are at once taken back as a scratch huge page, which
     * release_scratch() frees in one piece. *@scratch may be set on failure
     * too.
     */
    int (*vacate)(VhpKernel *kernel, uint8_t *start, unsigned node,
                  bool has_gaps, void **scratch);
    void (*release_scratch)(VhpKernel *kernel, void *scratch);

    int (*advise)(VhpKernel *kernel, uint8_t *start, size_t size,
                  VhpAdvice advice);
    VhpSigns (*read_signs)(VhpKernel *kernel);
    void (*read_host)(VhpKernel *kernel, VhpHostState *host);
    /*
     * The nodes that new pages at @start may come from, or UINT64_MAX for any
     */
    uint64_t (*allowed_nodes)(VhpKernel *kernel, uint8_t *start);
    /* It sets no bound if those are all the nodes that the host has. */
    VhpSupply (*read_nodes)(VhpKernel *kernel, uint64_t nodes);
    uint64_t (*free_huge_pages)(VhpKernel *kernel, unsigned node);

    /* Stopwatches, for how long work takes. Only differences have a meaning. */
    int64_t (*elapsed_ns)(VhpKernel *kernel);
    int64_t (*cpu_ns)(VhpKernel *kernel); /* of the calling thread */
    int64_t (*slept_ns)(VhpKernel *kernel); /* neither running nor runnable */
} VhpKernelOps;

/* An implementation embeds this as its first member. It never changes. */
struct VhpKernel {
    const VhpKernelOps *ops;
    unsigned frame_shift;
    size_t page_size;
    bool merges_all; /* KSM sees any new mapping, as under MemoryKSM=yes */
    const char *cannot_scan; /* why scan() must not be called, or NULL */
};

static inline size_t vhp_kernel_frame_size(const VhpKernel *kernel)
{
    return (size_t)1 << kernel->frame_shift;
}

#endif
