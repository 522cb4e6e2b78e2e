/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The frames that a VMM has discarded since the engine last asked. A carrier
 * keeps one such log under a lock of its own. Nothing here allocates, so a
 * function that stands in for madvise() can use it.
 */
#ifndef VHP_DISCARDS_H
#define VHP_DISCARDS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VHP_MAX_DISCARD_RANGES 1024

/* Frames are numbered by their addresses in this process. */
typedef struct VhpFrameRange {
    uint64_t first;
    uint64_t end;
} VhpFrameRange;

/* Its ranges ascend, and no two of them touch. */
typedef struct VhpFrameSet {
    size_t count;
    VhpFrameRange ranges[VHP_MAX_DISCARD_RANGES];
} VhpFrameSet;

/* Start it zeroed. */
typedef struct VhpDiscards {
    VhpFrameSet whole;
    VhpFrameSet partial;
} VhpDiscards;

/*
 * Call it once the discard has ended, and before a claim can succeed again. A
 * log that is full errs on the safe side: it takes whole discards for partial
 * ones, and includes frames that lie between two discards.
 */
void vhp_discards_note(VhpDiscards *log, const void *host, size_t size,
                       unsigned frame_shift);

typedef void VhpDiscardFunc(void *data, VhpFrameRange range, bool whole);

/* Empties the log. A frame that is in both sets is last given as partial. */
void vhp_discards_drain(VhpDiscards *log, VhpDiscardFunc *func, void *data);

#endif
