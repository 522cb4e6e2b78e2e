/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * When, and how far, KSM's view of a VM may change. classify.h says what each
 * frame is due, and merge-ranges.h which runs of frames are chosen.
 */
#ifndef VHP_MERGE_RULES_H
#define VHP_MERGE_RULES_H

#include <stddef.h>

#include "engine/policy/classify.h"
#include "engine/policy/inputs.h"

/* What bears on one memory backend */
typedef struct VhpMergeScope {
    bool allowed; /* by the VMM's own settings */
    bool written; /* a scan has seen a page of its own */
    size_t ranges; /* how many mergeable ranges it has */
    unsigned unmerged_percent; /* that its memory level allows */
} VhpMergeScope;

/* How a frame's advice is to change */
typedef enum VhpMergeChange {
    VHP_MERGE_KEEP,
    VHP_MERGE_SHOW, /* to KSM */
    VHP_MERGE_WITHHOLD, /* from KSM, which copies nothing */
    VHP_MERGE_UNMERGE, /* the same, but it takes time and memory */
} VhpMergeChange;

bool vhp_merge_may_steer(const VhpMergeScope *scope,
                         const VhpConditions *conditions,
                         const VhpContext *context);

/* The caps on one backend */
typedef struct VhpMergeCaps {
    size_t ranges;
    unsigned unmerged_percent;
} VhpMergeCaps;

/* The backend has @frames of the VM's @all_frames. */
VhpMergeCaps vhp_merge_caps(const VhpMergeScope *scope, size_t frames,
                            size_t all_frames, const VhpGrant *grant,
                            const VhpHostState *host,
                            const VhpContext *context);

/* Sets @shown, by their findings, for the frames that KSM is to see. */
void vhp_merge_select(bool *shown, const VhpFrame *frames, size_t count,
                      const VhpMergeScope *scope, VhpMergeCaps caps);

/* For a frame whose advice is not yet as @shown says */
VhpMergeChange vhp_merge_change(const VhpFrame *frame, bool shown,
                                const VhpContext *context);

/* Whether advice that adds @delta ranges stays within the cap */
bool vhp_merge_fits(const VhpMergeScope *scope, size_t max_ranges, int delta,
                    bool mergeable);

/* The facts about the whole VM that vhp_merge_reason() needs */
typedef struct VhpMergeFacts {
    bool has_private_memory;
    bool allowed;
    bool has_mergeable_frames;
    bool lacks_room; /* on the host, or on some backend's nodes */
    const char *ksm_off;
    unsigned unmerged_percent; /* the least that any backend is allowed */
} VhpMergeFacts;

/* Says what KSM sees of the VM, and why. */
const char *vhp_merge_reason(const VhpMergeFacts *facts,
                             const VhpContext *context);

#endif
