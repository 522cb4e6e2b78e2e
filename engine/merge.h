/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Steers KSM: shows it the cold frames, and withholds the others.
 *
 * Advice that copies nothing is given to whole runs of frames. Taking a merged
 * frame back copies its pages, so that goes one by one, within a quota.
 */
#ifndef VHP_MERGE_H
#define VHP_MERGE_H

#include "engine/memory.h"

/* Start it zeroed. */
typedef struct VhpMerger {
    VhpBucket quota;
    uint64_t unmerges;
} VhpMerger;

/*
 * Works for about @slice_ms at most. Returns when it next has work: 0 if the
 * slice was too short, and INT64_MAX for never.
 */
int64_t vhp_merger_run(VhpMerger *merger, VhpMemory *memory,
                       const VhpInputs *inputs, int64_t slice_ms);

/* Says what KSM sees of the VM, and why. The text is static. */
const char *vhp_merger_reason(const VhpMemory *memory);

#endif
