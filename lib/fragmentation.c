/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "lib/fragmentation.h"

#include "lib/arith.h"

/* Zone reserves can keep some free frames from every VM. */
#define AMPLE_FRAMES 64
#define AMPLE_FMFI_PERMILLE 500
#define MAX_DOUBLINGS 6

void vhp_free_memory_add(VhpFreeMemory *memory, unsigned order, uint64_t blocks)
{
    memory->pages += blocks << order;
    if (order >= memory->frame_order) {
        memory->pages_in_frames += blocks << order;
    }
}

uint64_t vhp_free_frames(const VhpFreeMemory *memory)
{
    return memory->pages_in_frames >> memory->frame_order;
}

unsigned vhp_fmfi_permille(const VhpFreeMemory *memory)
{
    if (!memory->pages) {
        return 1000;
    }
    return (memory->pages - memory->pages_in_frames) * 1000 / memory->pages;
}

bool vhp_free_memory_is_ample(const VhpFreeMemory *memory)
{
    return vhp_free_frames(memory) >= AMPLE_FRAMES &&
           vhp_fmfi_permille(memory) < AMPLE_FMFI_PERMILLE;
}

uint64_t vhp_compaction_batch(const VhpCompaction *compaction,
                              const VhpCompactionRules *rules,
                              const VhpFreeMemory *memory, uint64_t wanted,
                              int64_t now_ms)
{
    if (now_ms < compaction->not_before_ms ||
        vhp_fmfi_permille(memory) <= rules->fmfi_percent * 10) {
        return 0;
    }

    /* Beyond half of the free memory, the kernel would start to reclaim. */
    uint64_t room = (memory->pages >> memory->frame_order) / 2;
    uint64_t batch = vhp_min(vhp_min(wanted, rules->batch_frames), room);

    return batch > vhp_free_frames(memory) ? batch : 0;
}

void vhp_compaction_done(VhpCompaction *compaction,
                         const VhpCompactionRules *rules, bool gained,
                         int64_t now_ms)
{
    compaction->failures =
        gained ? 0 : vhp_min(compaction->failures + 1, MAX_DOUBLINGS);
    compaction->not_before_ms =
        now_ms + (rules->interval_seconds * 1000LL << compaction->failures);
}
