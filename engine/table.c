/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/table.h"

G_STATIC_ASSERT(sizeof(VhpFrame) <= 28);

static int advise_backend(const VhpTable *table, const VhpBlock *block,
                          VhpAdvice advice)
{
    return table->kernel->ops->advise(table->kernel, block->backend.host,
                                      block->backend.size, advice);
}

void vhp_table_block_thp(const VhpTable *table, VhpBlock *block, bool blocked)
{
    if (!advise_backend(table, block,
                        blocked ? VHP_ADVICE_BLOCK_THP :
                                  VHP_ADVICE_ALLOW_THP)) {
        block->thp_blocked = blocked;
        VHP_TRACE(table->tracer, block_thp, block->backend.host, blocked);
    }
}

void vhp_block_review_all(VhpBlock *block)
{
    for (size_t i = 0; i < vhp_block_nr_chunks(block); i++) {
        block->chunks[i].review_at_s = 0;
    }
    block->choice_stale = true;
}

void vhp_table_forget_heat(VhpTable *table)
{
    VHP_FOREACH_BLOCK(block, table) {
        VHP_FOREACH_FRAME(frame, block) {
            frame->heat = VHP_HEAT_UNKNOWN;
        }
        vhp_block_review_all(block);
    }
}

static void block_assume_mergeable(VhpBlock *block, bool mergeable)
{
    VHP_FOREACH_FRAME(frame, block) {
        if (vhp_frame_is_mergeable(frame) != mergeable) {
            frame->ksm = mergeable ? VHP_KSM_SHOWN : VHP_KSM_TAKEN_BACK;
        }
    }
    block->merge_ranges = mergeable && block->nr_frames;
}

static void block_fill(VhpBlock *block, const VhpBackend *backend,
                       const VhpKernel *kernel, uint8_t guest_state)
{
    bool can_merge = !backend->shared && !backend->hugetlb;
    size_t frame_size = vhp_kernel_frame_size(kernel);
    uint8_t *end = backend->host + backend->size;

    block->backend = *backend;
    block->obstacle = backend->obstacle;
    block->start = backend->host + -(uintptr_t)backend->host % frame_size;
    block->nr_frames =
        block->start < end ? (end - block->start) / frame_size : 0;
    block->frames = g_new0(VhpFrame, block->nr_frames);
    block->chunks = g_new0(VhpChunk, vhp_block_nr_chunks(block));
    VHP_FOREACH_FRAME(frame, block) {
        frame->guest = guest_state;
        frame->host = backend->hugetlb ? VHP_HOST_HUGE : VHP_HOST_UNBACKED;
    }
    block_assume_mergeable(block, backend->starts_mergeable ||
                                      (kernel->merges_all && can_merge));
}

static void block_release(const VhpTable *table, VhpBlock *block)
{
    if (block->thp_blocked) {
        vhp_table_block_thp(table, block, false);
    }
    if (block->backend.merge_allowed) {
        advise_backend(table, block, VHP_ADVICE_MERGEABLE);
    }
    g_free(block->frames);
    g_free(block->chunks);
    g_free(block->shown);
}

/* Takes the backend's block out of the old table, if it is there. */
static bool block_inherit(VhpBlock *block, const VhpBackend *backend,
                          VhpTable *old)
{
    VHP_FOREACH_BLOCK(before, old) {
        if (before->backend.owner != backend->owner) {
            continue;
        }
        *block = *before;
        *before = (VhpBlock){ 0 };
        /* Setting the backend's merge property has advised all of it. */
        if (block->backend.merge_allowed != backend->merge_allowed) {
            block_assume_mergeable(block, backend->merge_allowed &&
                                              backend->starts_mergeable);
            /* A round may have shown KSM more frames since then. */
            if (!backend->merge_allowed) {
                advise_backend(old, block, VHP_ADVICE_UNMERGEABLE);
            }
        }
        block->backend = *backend;
        return true;
    }
    return false;
}

static VhpFrame *frame_at(const VhpTable *table, const uint8_t *host)
{
    VHP_FOREACH_BLOCK(block, table) {
        size_t index =
            (size_t)(host - block->start) >> table->kernel->frame_shift;

        if (host >= block->start && index < block->nr_frames) {
            return &block->frames[index];
        }
    }
    g_assert_not_reached();
}

/* What is known of a frame's use counts only while the guest has the frame. */
static void mark_absent_frames(const VhpTable *table, VhpBlock *block,
                               uint8_t guest_state)
{
    bool *present = g_new0(bool, block->nr_frames);

    for (const VhpView *view = table->views;
         view && view < table->views + table->nr_views; view++) {
        for (uint64_t n = 0; view->block == block && n < view->count; n++) {
            present[view->frames - block->frames + n] = true;
        }
    }
    VHP_FOREACH_FRAME(frame, block) {
        if (!present[frame - block->frames]) {
            frame->guest = VHP_GUEST_ABSENT;
            frame->heat = VHP_HEAT_UNKNOWN;
        } else if (frame->guest == VHP_GUEST_ABSENT) {
            frame->guest = guest_state;
        }
    }
    g_free(present);
}

static bool has_strays(const VhpLayout *layout, const VhpBackend *backend)
{
    for (guint i = 0; i < layout->strays->len; i++) {
        const uint8_t *host = g_array_index(layout->strays, VhpStray, i).host;

        if (host &&
            (uintptr_t)host - (uintptr_t)backend->host < backend->size) {
            return true;
        }
    }
    return false;
}

static void table_fill(VhpTable *table, VhpTable *old, uint8_t guest_state)
{
    GArray *backends = table->layout->backends;
    GArray *windows = table->layout->windows;

    table->nr_blocks = backends->len;
    table->blocks = g_new0(VhpBlock, table->nr_blocks);
    for (guint i = 0; i < backends->len; i++) {
        const VhpBackend *backend = &g_array_index(backends, VhpBackend, i);

        if (!block_inherit(&table->blocks[i], backend, old)) {
            block_fill(&table->blocks[i], backend, table->kernel, guest_state);
        }
        table->blocks[i].has_strays = has_strays(table->layout, backend);
    }

    table->nr_views = windows->len;
    table->views = g_new0(VhpView, table->nr_views);
    for (guint i = 0; i < windows->len; i++) {
        const VhpWindow *window = &g_array_index(windows, VhpWindow, i);

        table->views[i].first = window->first;
        table->views[i].count = window->count;
        table->views[i].frames = frame_at(table, window->host);
        table->views[i].block =
            vhp_table_block_of(table, table->views[i].frames);
        VHP_TRACE(table->tracer, window, window->first, window->count,
                  window->host);
    }
    VHP_FOREACH_BLOCK(block, table) {
        mark_absent_frames(table, block, guest_state);
    }
}

VhpLayout *vhp_table_switch(VhpTable *table, VhpLayout *layout,
                            uint8_t guest_state)
{
    VhpTable old = *table;

    *table = (VhpTable){
        .layout = layout,
        .kernel = old.kernel,
        .tracer = old.tracer,
    };
    if (layout) {
        table_fill(table, &old, guest_state);
    }
    VHP_FOREACH_BLOCK(block, &old) {
        block_release(&old, block);
    }
    g_free(old.blocks);
    g_free(old.views);
    return old.layout;
}

const VhpView *vhp_table_view_from(const VhpTable *table, uint64_t number)
{
    size_t low = 0, high = table->nr_views;

    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const VhpView *view = &table->views[middle];

        if (view->first + view->count > number) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low < table->nr_views ? &table->views[low] : NULL;
}

const VhpView *vhp_table_view_after(const VhpTable *table, const VhpView *view)
{
    return view + 1 < table->views + table->nr_views ? view + 1 : NULL;
}

uint64_t vhp_table_visit(const VhpTable *table, uint64_t first, uint64_t count,
                         VhpFrameFunc *func, void *opaque)
{
    uint64_t end = first + MIN(count, UINT64_MAX - first);
    uint64_t visited = 0;

    for (const VhpView *view = vhp_table_view_from(table, first);
         view && view->first < end; view = vhp_table_view_after(table, view)) {
        uint64_t stop = MIN(end, view->first + view->count);

        for (uint64_t n = MAX(first, view->first); n < stop; n++, visited++) {
            VhpFrame *frame = &view->frames[n - view->first];

            if (func(frame, opaque)) {
                vhp_block_chunk_of(view->block, frame)->review_at_s = 0;
            }
        }
    }
    return visited;
}

VhpBlock *vhp_table_block_of(const VhpTable *table, const VhpFrame *frame)
{
    VHP_FOREACH_BLOCK(block, table) {
        if (frame >= block->frames &&
            frame < block->frames + block->nr_frames) {
            return block;
        }
    }
    g_assert_not_reached();
}

uint8_t *vhp_table_address_of(const VhpTable *table, const VhpFrame *frame)
{
    const VhpBlock *block = vhp_table_block_of(table, frame);

    return block->start +
           ((size_t)(frame - block->frames) << table->kernel->frame_shift);
}

VhpObstacle vhp_table_obstacle_at(const VhpTable *table, uint64_t number)
{
    const VhpView *view = vhp_table_view_from(table, number);

    if (view && view->first <= number) {
        return view->block->obstacle;
    }
    for (VhpObstacle obstacle = VHP_OBSTACLE_PARTIAL;
         obstacle <= VHP_OBSTACLE_OUT_OF_STEP; obstacle++) {
        if (vhp_layout_count_strays(table->layout, number, 1, obstacle)) {
            return obstacle;
        }
    }
    return VHP_OBSTACLE_NONE;
}

void vhp_table_count_obstacles(const VhpTable *table,
                               uint64_t frames[VHP_LINK_MAX_OBSTACLES])
{
    for (VhpObstacle obstacle = 0; obstacle < VHP_LINK_MAX_OBSTACLES;
         obstacle++) {
        frames[obstacle] =
            vhp_layout_count_strays(table->layout, 0, UINT64_MAX, obstacle);
    }
    for (size_t i = 0; i < table->nr_views; i++) {
        frames[table->views[i].block->obstacle] += table->views[i].count;
    }
}
