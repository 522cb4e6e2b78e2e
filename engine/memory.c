/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/memory.h"

#include <string.h>

#include "lib/arith.h"
#include "engine/policy/context.h"

#define NS_PER_MS 1000000

void vhp_memory_init(VhpMemory *memory, VhpKernel *kernel,
                     const VhpHooks *hooks)
{
    *memory = (VhpMemory){
        .kernel = kernel,
        .hooks = *hooks,
        .table = { .kernel = kernel, .tracer = hooks->tracer },
        .cannot_scan = kernel->cannot_scan,
    };
    vhp_context_init(&memory->context, vhp_kernel_frame_size(kernel),
                     kernel->page_size);
    memory->surveyed_under = memory->context;
    vhp_plan_init(&memory->plan);
}

void vhp_memory_begin_round(VhpMemory *memory, int64_t now_ms)
{
    vhp_context_advance(&memory->context, now_ms);
    memory->round_began_ms = now_ms;
    memory->round_began_ns = memory->kernel->ops->elapsed_ns(memory->kernel);
    memory->paced_ns = memory->pretended_ns = 0;
}

int64_t vhp_memory_now_ms(const VhpMemory *memory)
{
    int64_t now_ns = memory->kernel->ops->elapsed_ns(memory->kernel);

    return memory->round_began_ms +
           (now_ns + memory->pretended_ns - memory->round_began_ns) / NS_PER_MS;
}

int64_t vhp_memory_cpu_ns(const VhpMemory *memory)
{
    return memory->kernel->ops->cpu_ns(memory->kernel) + memory->pretended_ns;
}

bool vhp_memory_must_yield(const VhpMemory *memory, int64_t deadline_ms)
{
    return memory->hooks.should_stop(memory->hooks.opaque) ||
           vhp_memory_now_ms(memory) >= deadline_ms;
}

void vhp_memory_pretend(VhpMemory *memory, int64_t took_ns)
{
    memory->pretended_ns += took_ns;
}

static void count_finding(VhpMemory *memory, VhpFinding finding, int sign)
{
    vhp_plan_count(&memory->plan, finding, sign);
    vhp_tally_count(&memory->tally, finding, sign,
                    memory->context.pages_per_frame);
}

static void count_all(VhpMemory *memory, int sign)
{
    VHP_FOREACH_BLOCK(block, &memory->table) {
        VHP_FOREACH_FRAME(frame, block) {
            count_finding(memory, frame->finding, sign);
        }
        vhp_block_review_all(block);
    }
}

VhpLayout *vhp_memory_switch(VhpMemory *memory, VhpLayout *layout,
                             uint8_t guest_state)
{
    VhpLayout *old;

    count_all(memory, -1);
    old = vhp_table_switch(&memory->table, layout, guest_state);
    count_all(memory, 1);
    memory->host_fresh_until_ms = 0;
    return old;
}

static unsigned backend_flags(const VhpBlock *block, const VhpFrame *frame)
{
    bool stray = block->has_strays && frame->guest == VHP_GUEST_ABSENT;

    return (block->backend.hugetlb ? VHP_FOUND_STATIC : 0) |
           (block->obstacle || stray ? VHP_FOUND_UNMANAGED : 0) |
           (vhp_block_lacks_room(block) ? VHP_FOUND_NO_ROOM : 0);
}

static void classify_frame(VhpMemory *memory, VhpBlock *block, VhpFrame *frame)
{
    VhpFinding before = frame->finding;

    vhp_frame_classify(frame, backend_flags(block, frame), &memory->context);
    if (memcmp(&before, &frame->finding, sizeof(before)) == 0) {
        return;
    }
    count_finding(memory, before, -1);
    count_finding(memory, frame->finding, 1);
    /* Under a cap on what is kept from KSM, any change can shift the choice. */
    if ((before.flags ^ frame->finding.flags) &
        (block->caps.unmerged_percent < 100 ? UINT32_MAX :
                                              VHP_FOUND_SHOULD_MERGE)) {
        block->choice_stale = true;
    }
}

static void classify_chunk(VhpMemory *memory, VhpBlock *block, size_t index)
{
    VhpChunk *chunk = &block->chunks[index];
    size_t count;
    VhpFrame *frame = vhp_block_chunk_frames(block, index, &count);

    chunk->review_at_s = UINT32_MAX;
    chunk->best_ranks = (VhpBestRanks){ 0 };
    for (; count--; frame++) {
        classify_frame(memory, block, frame);
        vhp_best_ranks_add(&chunk->best_ranks, frame->finding);
        chunk->untold |= vhp_frame_apparent_host(frame) != frame->told;
        chunk->review_at_s = vhp_min(
            chunk->review_at_s, vhp_frame_review_at_s(frame, &memory->context));
    }
}

static void offer_chunk(VhpPlan *plan, const VhpBlock *block, size_t index)
{
    size_t count;
    VhpFrame *frame = vhp_block_chunk_frames(block, index, &count);

    for (; count--; frame++) {
        vhp_plan_offer(plan, frame);
    }
}

void vhp_memory_survey(VhpMemory *memory)
{
    bool classify_all =
        !vhp_contexts_agree(&memory->context, &memory->surveyed_under);

    memory->surveyed_under = memory->context;
    vhp_plan_begin(&memory->plan);
    VHP_FOREACH_BLOCK(block, &memory->table) {
        block->nodes = 0;
        for (size_t i = 0; i < vhp_block_nr_chunks(block); i++) {
            const VhpChunk *chunk = &block->chunks[i];

            if (classify_all || chunk->review_at_s <= memory->context.now_s) {
                classify_chunk(memory, block, i);
            }
            if (vhp_plan_has_use_for(&memory->plan, &chunk->best_ranks)) {
                offer_chunk(&memory->plan, block, i);
            }
            block->nodes |= chunk->best_ranks.nodes;
        }
    }
}

int64_t vhp_memory_survey_due_ms(const VhpMemory *memory)
{
    uint32_t due_s = UINT32_MAX;

    VHP_FOREACH_BLOCK(block, &memory->table) {
        for (size_t i = 0; i < vhp_block_nr_chunks(block); i++) {
            due_s = MIN(due_s, block->chunks[i].review_at_s);
        }
    }
    return due_s == UINT32_MAX ? INT64_MAX : due_s * INT64_C(1000);
}

void vhp_memory_recount(VhpMemory *memory, VhpFrame *frame)
{
    VhpBlock *block = vhp_table_block_of(&memory->table, frame);

    classify_frame(memory, block, frame);
    vhp_block_chunk_of(block, frame)->review_at_s = 0;
}

/* A split unmaps shared memory, so the page tables miss some of its pages. */
static void count_shared_pages(VhpMemory *memory, VhpFrame *frame,
                               uint8_t *address)
{
    frame->mapped_pages =
        memory->kernel->ops->count_resident(memory->kernel, address);
    /*
     * The page tables do not show shared memory in swap either. But without a
     * discard, all missing pages must be there.
     */
    frame->swapped_pages =
        frame->history == VHP_HISTORY_WHOLE &&
                !memory->context.discards_unseen ?
            memory->context.pages_per_frame - frame->mapped_pages :
            0;
    frame->host = frame->mapped_pages || frame->swapped_pages ?
                      VHP_HOST_BASE :
                      VHP_HOST_UNBACKED;
}

bool vhp_memory_read(VhpMemory *memory, const VhpBlock *block, VhpFrame *frames,
                     size_t count)
{
    VhpKernel *kernel = memory->kernel;
    uint8_t *address = vhp_table_address_of(&memory->table, frames);
    bool shared = block->backend.shared && !block->backend.obstacle;
    /* An unknown amount of merged memory is not zero. */
    bool may_be_merged = memory->context.ksm_runs || memory->host.merged_bytes;
    bool had_memory[VHP_SCAN_BATCH];

    for (size_t i = 0; shared && i < count; i++) {
        had_memory[i] = frames[i].host != VHP_HOST_UNBACKED;
    }
    if (kernel->ops->scan(kernel, address, frames, count)) {
        return false;
    }
    for (size_t i = 0; i < count && (shared || block->merge_ranges); i++) {
        uint8_t *start = address + (i << kernel->frame_shift);
        VhpFrame *frame = &frames[i];
        bool is_base = frame->host == VHP_HOST_BASE;

        if (vhp_frame_is_mergeable(frame)) {
            bool merged = is_base && may_be_merged &&
                          kernel->ops->holds_merged(kernel, start, frame);

            frame->ksm = merged ? VHP_KSM_MERGED : VHP_KSM_SHOWN;
        }
        if (shared && (is_base || had_memory[i]) &&
            frame->mapped_pages < memory->context.pages_per_frame) {
            count_shared_pages(memory, frame, start);
        }
    }
    return true;
}

bool vhp_memory_rescan(VhpMemory *memory, VhpFrame *frames, size_t count)
{
    bool ok = vhp_memory_read(
        memory, vhp_table_block_of(&memory->table, frames), frames, count);

    for (size_t i = 0; i < count; i++) {
        vhp_memory_recount(memory, &frames[i]);
    }
    return ok;
}

static void note_discard(void *data, VhpFrameRange range, bool whole)
{
    VhpMemory *memory = data;

    VHP_FOREACH_BLOCK(block, &memory->table) {
        uint64_t base = (uintptr_t)block->start >> memory->kernel->frame_shift;
        uint64_t first = vhp_excess(range.first, base);
        uint64_t end = vhp_min(vhp_excess(range.end, base), block->nr_frames);
        VhpFrameHistory history =
            whole ? VHP_HISTORY_RETURNED : VHP_HISTORY_DISCARDED;

        /* Only the VMM drops all of a backend, as when postcopy prepares. */
        if (whole && !first && end == block->nr_frames) {
            history = VHP_HISTORY_NONE;
        }
        for (uint64_t at = first; at < end; at++) {
            VhpChunk *chunk = vhp_block_chunk_of(block, &block->frames[at]);

            vhp_frame_note_discard(&block->frames[at], &memory->context,
                                   history);
            chunk->review_at_s = 0;
            chunk->sweep = (VhpSweep){ 0 };
        }
    }
}

void vhp_memory_note_discards(VhpMemory *memory)
{
    memory->hooks.drain_discards(memory->hooks.opaque, note_discard, memory);
}
