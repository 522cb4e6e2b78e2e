/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A model of the host's kernel and of a VMM's balloon, in simulated time. No
 * memory lies at its addresses. It asserts what the engine must never do. The
 * unit tests, the fuzzers and the simulator all run the engine on it.
 */
#ifndef FAKE_KERNEL_H
#define FAKE_KERNEL_H

#include <glib.h>

#include "engine/hooks.h"
#include "engine/kernel.h"

#define FAKE_FRAME_SHIFT 21
#define FAKE_FRAME_SIZE (UINT64_C(1) << FAKE_FRAME_SHIFT)
#define FAKE_PAGES 512
#define FAKE_NODES 4
/* The host has 2 GiB, and so lends above twice this. */
#define FAKE_RESERVE_BYTES (INT64_C(64) << 20)

typedef enum FakeOp {
    FAKE_SCAN,
    FAKE_COLLAPSE,
    FAKE_TRIAL_COLLAPSE,
    FAKE_SPLIT,
    FAKE_VACATE,
    FAKE_ADVISE,
    FAKE_CLAIM,
    FAKE_PAGE_OUT,
    FAKE_OPS,
} FakeOp;

/* Nanoseconds of CPU time for one frame, or for one call if the name says so */
typedef struct FakeCosts {
    int64_t scan_call;
    int64_t scan_huge;
    int64_t scan_base;
    int64_t locate;
    int64_t collapse;
    int64_t failed_collapse;
    int64_t split;
    int64_t vacate;
    int64_t withhold;
    int64_t unmerge;
    int64_t read_host_call;
} FakeCosts;

typedef struct FakeNode {
    VhpSupply supply; /* all zero for a node whose memory never runs out */
    uint64_t least_available;
    uint64_t free_huge; /* compaction adds none */
} FakeNode;

/* What the processes of one host have in common */
typedef struct FakeMachine {
    FakeCosts costs;
    FakeNode nodes[FAKE_NODES];
    uint64_t splits;
    /* How often a vacated huge page is broken up before anybody gets it */
    double loss;
    GRand *rand; /* needed only with a loss */
} FakeMachine;

typedef struct FakeFrame {
    uint16_t pages;
    uint16_t zero_pages;
    uint16_t swapped_pages;
    uint8_t node;
    bool huge:1;
    bool was_huge:1; /* when the signs were last read */
    bool shared:1;
    bool unmapped:1; /* shared memory, between a split and a remap */
    bool pinned:1; /* it will not split */
    bool mergeable:1;
    bool merged:1;
    bool thp_blocked:1;
    bool ballooned:1; /* its holes must stay */
    bool discard_waits:1; /* for a claim to end */
} FakeFrame;

typedef struct FakeKernel FakeKernel;

struct FakeKernel {
    VhpKernel kernel;
    FakeMachine
        *machine; /* its own, unless several processes are to share one */
    FakeMachine own_machine;
    /* Each backend is bound to its first frame's node. */
    FakeFrame *frames;
    size_t nr_frames;
    VhpHostState host; /* but for its memory, which the next field gives */
    /* What is available above the line for lending, which may be negative */
    int64_t spare_bytes;
    bool swap_is_slow; /* what is paged out stays in the swap cache */
    int64_t now_ns;
    int64_t slept_ns;
    uint64_t reserved_huge; /* free on each node, but not for a collapse */
    /* The process's mappings, of which advice makes more */
    int64_t mappings;
    int64_t most_mappings;
    uint64_t collapse_calls;
    uint64_t thp_blocks;
    uint64_t host_readings;
    unsigned scratch_pages; /* that the engine holds */

    /* Each operation fails this often. GLib's test seed decides when. */
    unsigned failure_percent[FAKE_OPS];
    int collapse_error; /* unless 0, how collapses fail */
    unsigned calls[FAKE_OPS]; /* for a collapse, frames */
    unsigned failures[FAKE_OPS];
    /* Runs as each operation begins, as another thread might. */
    void (*interfere)(FakeKernel *fake, FakeOp op, size_t frame);

    FakeFrame *claimed;
    size_t nr_claimed;
    uint64_t discards;
    VhpDiscards log;
    bool stopping;
};

/* Its frames start empty, and it has a huge page for each on every node. */
void fake_kernel_init(FakeKernel *fake, size_t nr_frames);
void fake_kernel_clear(FakeKernel *fake);
VhpHooks fake_kernel_hooks(FakeKernel *fake);

/* For a daemon that watches the process */
VhpSigns fake_read_signs(VhpKernel *kernel);

/* 2 GiB, of which so much is above the line for lending */
VhpSupply fake_supply(int64_t spare_bytes);

static inline uint8_t *fake_address(size_t frame)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return (uint8_t *)((UINT64_C(0x1000) + frame) << FAKE_FRAME_SHIFT);
}

/* A first write takes the node's memory, and a huge page if THP can. */
void fake_fault_in(FakeKernel *fake, size_t frame);

/* Sets frames up without taking from the node. */
void fake_fill(FakeKernel *fake, size_t first, size_t count, bool huge);
size_t fake_count_huge(const FakeKernel *fake, size_t first, size_t count);
size_t fake_count_mergeable(const FakeKernel *fake, size_t first, size_t count);

/* The balloon takes a page of the frame, at once or when its claim ends. */
void fake_discard(FakeKernel *fake, size_t frame);

/* Free page reporting takes all of it. */
void fake_return(FakeKernel *fake, size_t frame);

/* Linux splits a huge page, and frees so many pages that were all zeros. */
void fake_split_off_zeros(FakeKernel *fake, size_t frame, unsigned zeros);
void fake_swap_out(FakeKernel *fake, size_t frame, unsigned pages);
/* The guest touches up to @pages of those that are in swap. */
void fake_touch_swapped(FakeKernel *fake, size_t frame, unsigned pages);

/* KSM finds duplicates in those of the frames that it may see. */
void fake_merge(FakeKernel *fake, size_t first, size_t count);

#endif
