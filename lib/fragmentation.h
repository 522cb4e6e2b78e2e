/* SPDX-License-Identifier: GPL-2.0-or-later */
/* How fragmented a node's free memory is, and when to compact it. */
#ifndef VHP_FRAGMENTATION_H
#define VHP_FRAGMENTATION_H

#include <stdbool.h>
#include <stdint.h>

#define VHP_DEFAULT_FMFI_PERCENT 80
#define VHP_DEFAULT_COMPACTION_FRAMES 50 /* Ingens's 100 MB */

/* Both count base pages. */
typedef struct VhpFreeMemory {
    uint64_t pages;
    uint64_t pages_in_frames; /* in free blocks of a frame or more */
    unsigned frame_order;
} VhpFreeMemory;

void vhp_free_memory_add(VhpFreeMemory *memory, unsigned order,
                         uint64_t blocks);
uint64_t vhp_free_frames(const VhpFreeMemory *memory);

/* The free memory fragmentation index: 0 (none) to 1000 (no huge page fits) */
unsigned vhp_fmfi_permille(const VhpFreeMemory *memory);

/* Whether huge pages are so easy to get that no VM can truly be starved */
bool vhp_free_memory_is_ample(const VhpFreeMemory *memory);

/* Zeroed, it is ready. */
typedef struct VhpCompaction {
    int64_t not_before_ms;
    unsigned failures;
} VhpCompaction;

typedef struct VhpCompactionRules {
    uint32_t fmfi_percent;
    uint32_t batch_frames;
    uint32_t interval_seconds;
} VhpCompactionRules;

/* How many free frames to make now, of the @wanted that VMs lack */
uint64_t vhp_compaction_batch(const VhpCompaction *compaction,
                              const VhpCompactionRules *rules,
                              const VhpFreeMemory *memory, uint64_t wanted,
                              int64_t now_ms);

void vhp_compaction_done(VhpCompaction *compaction,
                         const VhpCompactionRules *rules, bool gained,
                         int64_t now_ms);

#endif
