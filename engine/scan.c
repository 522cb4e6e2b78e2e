/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/scan.h"

#include "engine/loans.h"
#include "lib/arith.h"

/* The most that one scan spends on each kind of sweep */
#define MAX_SWEEP_NS 50000000
#define MAPPED_SHIFT 48

/* One chunk, before and after it is read */
typedef struct Reading {
    VhpMemory *memory;
    VhpBlock *block;
    VhpChunk *chunk;
    VhpFrame *frames;
    size_t count;
    uint8_t *start;
    uint64_t before[VHP_CHUNK_FRAMES];
} Reading;

/* All that a scan can change */
static uint64_t signature(const VhpFrame *frame)
{
    return (uint64_t)frame->mapped_pages << MAPPED_SHIFT |
           (uint64_t)frame->zero_pages << 32 |
           (uint64_t)frame->swapped_pages << 16 | (uint64_t)frame->node << 8 |
           (uint64_t)frame->host << 2 | frame->ksm;
}

static void begin_reading(Reading *reading, VhpMemory *memory, VhpBlock *block,
                          size_t index)
{
    reading->memory = memory;
    reading->block = block;
    reading->chunk = &block->chunks[index];
    reading->frames = vhp_block_chunk_frames(block, index, &reading->count);
    reading->start = block->start +
                     (index * VHP_CHUNK_FRAMES << memory->kernel->frame_shift);
    for (size_t i = 0; i < reading->count; i++) {
        reading->before[i] = signature(&reading->frames[i]);
    }
}

static void read_frames(Reading *reading, size_t at, size_t count)
{
    if (!vhp_memory_read(reading->memory, reading->block, reading->frames + at,
                         count)) {
        reading->memory->cannot_scan = "PAGEMAP_SCAN failed on guest RAM";
    }
}

static bool has_changed(const Reading *reading)
{
    uint64_t differences = 0;

    for (size_t i = 0; i < reading->count; i++) {
        differences |= reading->before[i] ^ signature(&reading->frames[i]);
    }
    return differences;
}

/* Returns whether anything has changed. */
static bool end_reading(Reading *reading)
{
    VhpKernel *kernel = reading->memory->kernel;
    VhpBlock *block = reading->block;

    /* Frames that have no memory are taken to be where their neighbours are. */
    kernel->ops->locate(kernel, reading->start, reading->frames, reading->count,
                        &block->last_node);
    for (size_t i = 0; i < reading->count && !block->written; i++) {
        block->written = reading->frames[i].mapped_pages;
    }
    if (!has_changed(reading)) {
        return false;
    }
    for (size_t i = 0; i < reading->count; i++) {
        VhpFrame *frame = &reading->frames[i];
        uint64_t grown =
            vhp_excess(frame->mapped_pages, reading->before[i] >> MAPPED_SHIFT);

        if (grown) {
            vhp_frame_note_growth(frame, &reading->memory->context);
        }
        if (frame->paged_out) {
            reading->memory->refaulted_bytes += grown * kernel->page_size;
        }
    }
    reading->chunk->review_at_s = 0;
    return true;
}

/* Reads all but the chunk's base frames. */
static void watch_chunk(VhpMemory *memory, VhpBlock *block, size_t index)
{
    Reading reading;

    begin_reading(&reading, memory, block, index);
    for (size_t at = 0, end = 0; at < reading.count; at = ++end) {
        while (end < reading.count &&
               reading.frames[end].host != VHP_HOST_BASE) {
            end++;
        }
        if (end > at) {
            read_frames(&reading, at, end - at);
        }
    }
    if (has_changed(&reading)) {
        end_reading(&reading);
        /* Its base frames, which were not read, may have changed as well. */
        reading.chunk->sweep = (VhpSweep){ 0 };
    }
}

static void sweep_chunk(VhpMemory *memory, VhpBlock *block, size_t index)
{
    bool changed, has_gaps = false;
    Reading reading;

    begin_reading(&reading, memory, block, index);
    read_frames(&reading, 0, reading.count);
    changed = end_reading(&reading);
    for (size_t i = 0; i < reading.count; i++) {
        has_gaps |=
            reading.frames[i].host == VHP_HOST_BASE &&
            reading.frames[i].mapped_pages < memory->context.pages_per_frame;
    }
    vhp_sweep_done(&reading.chunk->sweep, changed, has_gaps,
                   memory->round_began_ms);
}

static bool may_scan(const VhpMemory *memory)
{
    return !memory->cannot_scan &&
           !memory->hooks.should_stop(memory->hooks.opaque);
}

static size_t chunks_to_scan(const VhpBlock *block)
{
    return block->backend.hugetlb ? 0 : vhp_block_nr_chunks(block);
}

static void watch_all(VhpMemory *memory)
{
    memory->plan.counts_stale = false;
    memory->cannot_scan = memory->kernel->cannot_scan;
    VHP_FOREACH_BLOCK(block, &memory->table) {
        for (size_t i = 0; i < chunks_to_scan(block) && may_scan(memory); i++) {
            watch_chunk(memory, block, i);
        }
    }
}

/* Finds a chunk by its number among those of all blocks. */
static VhpBlock *find_chunk(const VhpTable *table, size_t *index)
{
    VhpBlock *block = table->blocks;

    for (; *index >= chunks_to_scan(block); block++) {
        *index -= chunks_to_scan(block);
    }
    return block;
}

static void sweep_some(VhpScanner *scanner, VhpMemory *memory,
                       VhpUrgency urgency)
{
    bool early = urgency == VHP_URGENCY_EARLY;
    VhpCpuQuota *quota = early ? &scanner->early_sweeps : &scanner->due_sweeps;
    VhpCpuShare share = early ? VHP_EARLY_SWEEP_SHARE : VHP_DUE_SWEEP_SHARE;
    int64_t now_ms = memory->round_began_ms,
            start_ns = vhp_memory_cpu_ns(memory);
    uint64_t most_ns =
        MIN(vhp_sweep_allowance_ns(urgency,
                                   vhp_quota_left_ns(quota, share, now_ms)),
            MAX_SWEEP_NS);
    size_t *next = &scanner->next_chunk[urgency], first = *next, count = 0;
    uint64_t took_ns = 0;

    VHP_FOREACH_BLOCK(block, &memory->table) {
        count += chunks_to_scan(block);
    }
    for (size_t i = 0; i < count && took_ns < most_ns && may_scan(memory);
         i++) {
        size_t index = (first + i) % count;
        VhpBlock *block = find_chunk(&memory->table, &index);

        if (vhp_sweep_urgency(&block->chunks[index].sweep, now_ms) == urgency) {
            sweep_chunk(memory, block, index);
            took_ns = vhp_memory_cpu_ns(memory) - start_ns;
            *next = (first + i + 1) % count;
        }
    }
    vhp_quota_charge(quota, share, took_ns, now_ms);
}

static bool may_overshoot_budget(const VhpMemory *memory)
{
    bool all_blocked = true;

    VHP_FOREACH_BLOCK(block, &memory->table) {
        all_blocked &= block->thp_blocked || block->backend.hugetlb;
    }
    return !all_blocked && vhp_plan_budgeted(&memory->plan, false);
}

int64_t vhp_scan_poll_due_ms(const VhpScanner *scanner, const VhpMemory *memory,
                             const VhpGrant *grant)
{
    bool may_overshoot = may_overshoot_budget(memory);

    /* The daemon does not look often enough to protect a budget. */
    if (grant->terms.flags & VHP_GRANT_F_WATCHING && !may_overshoot) {
        return INT64_MAX;
    }
    return scanner->polled_ms + vhp_poll_interval_ms(may_overshoot);
}

void vhp_scan_poll(VhpScanner *scanner, VhpKernel *kernel, int64_t now_ms)
{
    scanner->polled_ms = now_ms;
    if (vhp_signs_have_changed(&scanner->signs,
                               kernel->ops->read_signs(kernel))) {
        scanner->quiet = false;
    }
}

int64_t vhp_scan_due_ms(const VhpScanner *scanner, const VhpMemory *memory)
{
    int64_t due_ms =
        scanner->quiet ? scanner->allowed_ms + VHP_SAFETY_SCAN_MS : 0;

    VHP_FOREACH_BLOCK(block, &memory->table) {
        for (size_t i = 0; i < chunks_to_scan(block) && !memory->cannot_scan;
             i++) {
            int64_t sweep_ms = vhp_sweep_due_ms(&block->chunks[i].sweep);

            due_ms = MIN(due_ms, sweep_ms);
        }
    }
    return MAX(due_ms, scanner->allowed_ms);
}

void vhp_scan_if_due(VhpScanner *scanner, VhpMemory *memory)
{
    int64_t start_ns = vhp_memory_cpu_ns(memory), watch_ns, took_ns;
    int64_t now_ms = memory->round_began_ms;

    if (now_ms < vhp_scan_due_ms(scanner, memory)) {
        return;
    }
    vhp_loans_refresh(memory);
    vhp_memory_note_discards(memory);
    watch_all(memory);
    watch_ns = vhp_memory_cpu_ns(memory) - start_ns;

    sweep_some(scanner, memory, VHP_URGENCY_CHANGED);
    sweep_some(scanner, memory, VHP_URGENCY_DUE);
    if (!scanner->quiet) {
        sweep_some(scanner, memory, VHP_URGENCY_EARLY);
    }

    /* A scan that failed or was cut short must be repeated. */
    scanner->quiet = may_scan(memory) || memory->kernel->cannot_scan;
    scanner->allowed_ms =
        now_ms + vhp_scan_interval_ms(&scanner->rest, watch_ns,
                                      may_overshoot_budget(memory));
    took_ns = vhp_memory_cpu_ns(memory) - start_ns;
    memory->paced_ns += took_ns;
    VHP_TRACE(memory->hooks.tracer, scan, memory->tally.frames, took_ns);
}

void vhp_scan_if_stale(VhpMemory *memory)
{
    if (memory->plan.counts_stale) {
        watch_all(memory);
    }
}
