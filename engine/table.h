/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The table of frames: one VhpFrame for each 2 MiB of each backend.
 *
 * Frames belong to a backend, as madvise() advice does, and not to a guest
 * address: the guest can move those, and must not shake off a budget that way.
 * Views lead from the guest's frame numbers to the table.
 */
#ifndef VHP_TABLE_H
#define VHP_TABLE_H

#include "engine/hooks.h"
#include "engine/kernel.h"
#include "engine/layout.h"
#include "engine/policy/merge-rules.h"
#include "engine/policy/plan.h"
#include "engine/policy/scan-rules.h"

#define VHP_CHUNK_FRAMES VHP_SCAN_BATCH

/* A summary of consecutive frames, which lets most rounds skip them */
typedef struct VhpChunk {
    /* When to classify them again. Whoever changes one sets this to zero. */
    uint32_t review_at_s;
    VhpBestRanks best_ranks;
    VhpSweep sweep;
    bool untold; /* the driver may be behind on one of them */
} VhpChunk;

/* The frames of one backend */
typedef struct VhpBlock {
    VhpBackend backend;
    uint8_t *start; /* of the first whole frame */
    size_t nr_frames;
    VhpFrame *frames;
    VhpChunk *chunks;
    uint64_t nodes; /* that its frames are on */
    /* loans.h's */
    VhpSupply supply; /* of the nodes that it is bound to */
    VhpLevel node_level; /* theirs, or the host's */
    VhpLevel level; /* the worst of that, the host's and the cgroups' */
    bool nothing_spare; /* on those nodes, on the host or in the cgroups */
    unsigned unmerged_percent;

    VhpObstacle obstacle; /* to all of it: its file's, or the host's */
    bool has_strays; /* the guest sees some of it out of step */

    /* merge.h's: what KSM is to see, and the caps that this was chosen under */
    bool *shown;
    VhpMergeCaps caps;
    bool choice_stale;
    bool advice_pending;
    size_t merge_ranges;

    bool thp_blocked; /* see VHP_ADVICE_BLOCK_THP */
    bool written; /* a scan has seen a page of its own */
    uint8_t last_node; /* the guess for frames that have no memory yet */
} VhpBlock;

/* The frames of one of the layout's windows */
typedef struct VhpView {
    uint64_t first;
    uint64_t count;
    VhpFrame *frames;
    VhpBlock *block;
} VhpView;

/* Start it with kernel and tracer set, and the rest zeroed. */
typedef struct VhpTable {
    VhpKernel *kernel;
    const VhpTracer *tracer;
    VhpLayout *layout;
    VhpBlock *blocks;
    size_t nr_blocks;
    VhpView *views;
    size_t nr_views;
} VhpTable;

#define VHP_FOREACH_BLOCK(block, table)                                        \
    for (VhpBlock *block = (table)->blocks;                                    \
         block && block < (table)->blocks + (table)->nr_blocks; block++)

#define VHP_FOREACH_FRAME(frame, block)                                        \
    for (VhpFrame *frame = (block)->frames;                                    \
         frame && frame < (block)->frames + (block)->nr_frames; frame++)

static inline size_t vhp_block_nr_chunks(const VhpBlock *block)
{
    return (block->nr_frames + VHP_CHUNK_FRAMES - 1) / VHP_CHUNK_FRAMES;
}

static inline VhpChunk *vhp_block_chunk_of(const VhpBlock *block,
                                           const VhpFrame *frame)
{
    return &block->chunks[(frame - block->frames) / VHP_CHUNK_FRAMES];
}

/* Returns the first frame of a chunk, and sets *@count. */
static inline VhpFrame *vhp_block_chunk_frames(const VhpBlock *block,
                                               size_t index, size_t *count)
{
    *count = MIN(block->nr_frames - index * VHP_CHUNK_FRAMES, VHP_CHUNK_FRAMES);
    return &block->frames[index * VHP_CHUNK_FRAMES];
}

static inline bool vhp_block_lacks_room(const VhpBlock *block)
{
    return block->nothing_spare || block->level == VHP_LEVEL_SHORT;
}

/* Has every frame classified again at the next survey. */
void vhp_block_review_all(VhpBlock *block);

void vhp_table_forget_heat(VhpTable *table);

/*
 * Moves to @layout, or to none if it is NULL, and returns the old one. Backends
 * that stay keep their frames; those that go get the VMM's own advice back. New
 * frames start in @guest_state.
 */
VhpLayout *vhp_table_switch(VhpTable *table, VhpLayout *layout,
                            uint8_t guest_state);

/* The first view that ends after frame @number, or NULL */
const VhpView *vhp_table_view_from(const VhpTable *table, uint64_t number);
const VhpView *vhp_table_view_after(const VhpTable *table, const VhpView *view);

/* Returns whether it has changed the frame. */
typedef bool VhpFrameFunc(VhpFrame *frame, void *opaque);

/* Calls @func on those of the frames that are RAM, and returns how many are. */
uint64_t vhp_table_visit(const VhpTable *table, uint64_t first, uint64_t count,
                         VhpFrameFunc *func, void *opaque);

VhpBlock *vhp_table_block_of(const VhpTable *table, const VhpFrame *frame);
uint8_t *vhp_table_address_of(const VhpTable *table, const VhpFrame *frame);

/* For a guest's frame number. What is not RAM has none. */
VhpObstacle vhp_table_obstacle_at(const VhpTable *table, uint64_t number);
/* VHP_OBSTACLE_NONE gets the frames that are managed. */
void vhp_table_count_obstacles(const VhpTable *table,
                               uint64_t frames[VHP_LINK_MAX_OBSTACLES]);

void vhp_table_block_thp(const VhpTable *table, VhpBlock *block, bool blocked);

#endif
