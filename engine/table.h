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

/* The frames of one backend */
typedef struct VhpBlock {
    VhpBackend backend;
    uint8_t *start; /* of the first whole frame */
    size_t nr_frames;
    VhpFrame *frames;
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

typedef void VhpFrameFunc(VhpFrame *frame, void *opaque);

/* Calls @func on those of the frames that are RAM, and returns how many are. */
uint64_t vhp_table_visit(const VhpTable *table, uint64_t first, uint64_t count,
                         VhpFrameFunc *func, void *opaque);

VhpBlock *vhp_table_block_of(const VhpTable *table, const VhpFrame *frame);
uint8_t *vhp_table_address_of(const VhpTable *table, const VhpFrame *frame);

void vhp_table_block_thp(const VhpTable *table, VhpBlock *block, bool blocked);

#endif
