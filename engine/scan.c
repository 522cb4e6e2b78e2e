/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/scan.h"

#include "policy/host/context.h"

/* Scans rest this many times as long as they take. */
#define REST_FACTOR 50

static void scan_block(VhpMemory *memory, VhpBlock *block)
{
    VhpKernel *kernel = memory->kernel;

    for (size_t at = 0; at < block->nr_frames; at += VHP_SCAN_BATCH) {
        size_t count = MIN(block->nr_frames - at, VHP_SCAN_BATCH);
        uint8_t *start = block->start + (at << kernel->frame_shift);
        VhpFrame *frames = block->frames + at;

        if (memory->hooks.should_stop(memory->hooks.opaque)) {
            return;
        }
        if (kernel->ops->scan(kernel, start, frames, count)) {
            memory->cannot_scan = "PAGEMAP_SCAN failed on guest RAM";
            return;
        }
        kernel->ops->locate(kernel, start, frames, count, &block->last_node);
        for (size_t i = 0; i < count && !block->written; i++) {
            block->written = frames[i].mapped_pages;
        }
    }
}

void vhp_scan_if_due(VhpScanner *scanner, VhpMemory *memory)
{
    int64_t start_ns = vhp_memory_cpu_ns(memory), took_ns, rest_ms;
    bool all_blocked = true;

    if (vhp_memory_now_ms(memory) < scanner->due_ms) {
        return;
    }
    vhp_memory_refresh_host(memory);
    memory->plan.counts_stale = false;
    memory->cannot_scan = memory->kernel->cannot_scan;
    VHP_FOREACH_BLOCK(block, &memory->table) {
        if (!memory->cannot_scan && !block->backend.hugetlb) {
            scan_block(memory, block);
            all_blocked &= block->thp_blocked;
        }
    }

    took_ns = vhp_memory_cpu_ns(memory) - start_ns;
    memory->paced_ns += took_ns;
    rest_ms = vhp_rest_ms(&scanner->rest, took_ns, REST_FACTOR);
    scanner->due_ms =
        vhp_memory_now_ms(memory) +
        MAX(rest_ms, vhp_scan_interval_ms(&memory->context, all_blocked));
    VHP_TRACE(memory->hooks.tracer, scan, memory->tally.frames, took_ns);
}
