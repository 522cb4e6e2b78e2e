/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What the engine knows about one frame, and the context in which it decides.
 *
 * A frame records facts: what the host maps, what the guest holds, its heat,
 * and what the engine has done to it. classify.h derives everything else.
 */
#ifndef VHP_FRAME_H
#define VHP_FRAME_H

#include "lib/estimator.h"
#include "lib/threshold.h"
#include "virtio_hugepage_heat.h"
#include "virtio_hugepage_link.h"

/* The values of the virtio protocol, whose header needs a kernel's types */
enum {
    VHP_HOST_UNBACKED,
    VHP_HOST_BASE,
    VHP_HOST_HUGE
};
enum {
    VHP_GUEST_BASE,
    VHP_GUEST_FREE,
    VHP_GUEST_BOOKED,
    VHP_GUEST_HUGE,
    /* Not in the protocol: the frame is unplugged, or not mapped as a whole. */
    VHP_GUEST_ABSENT
};

/* The latest event that explains a frame's gaps */
typedef enum VhpFrameHistory {
    /* None yet. If RAM came from elsewhere, its gaps may be a balloon's. */
    VHP_HISTORY_NONE,
    /* It had all its pages, so only a split or swap can have taken any. */
    VHP_HISTORY_WHOLE,
    /* The guest gave all of it back, as by free page reporting. */
    VHP_HISTORY_RETURNED,
    /* The guest gave a part of it back, as to a balloon. */
    VHP_HISTORY_DISCARDED,
} VhpFrameHistory;

typedef enum VhpFrameKsm {
    VHP_KSM_WITHHELD,
    /* It was taken back from KSM, and has not been promoted since. */
    VHP_KSM_TAKEN_BACK,
    /* The same, but it is still huge, and waits as if for an unmerge. */
    VHP_KSM_LEAVING,
    VHP_KSM_SHOWN,
    /* It is shown, and KSM shares one of its pages with another mapping. */
    VHP_KSM_MERGED,
} VhpFrameKsm;

/* The flags of a finding. A zeroed finding counts for nothing. */
enum {
    VHP_FOUND_FRAME = 1 << 0,

    /* These are true of the frame's backend. */
    VHP_FOUND_STATIC = 1 << 1, /* on hugetlbfs */
    VHP_FOUND_UNMANAGED = 1 << 2, /* a huge page is impossible, or useless */
    VHP_FOUND_NO_ROOM = 1 << 3, /* no memory may be lent to it */

    /* These copy the frame's facts, so that counts can be taken back later. */
    VHP_FOUND_HUGE = 1 << 4,
    VHP_FOUND_BASE = 1 << 5,
    VHP_FOUND_SWAPPED = 1 << 6,
    VHP_FOUND_GUEST_HUGE = 1 << 7,
    VHP_FOUND_BOOKED = 1 << 8,
    VHP_FOUND_MERGEABLE = 1 << 9,
    VHP_FOUND_MERGED = 1 << 10,
    VHP_FOUND_STUCK = 1 << 11,

    /* These are thresholds, and depend on the finding before. */
    VHP_FOUND_DENSE = 1 << 12, /* enough of it is mapped for a huge page */
    VHP_FOUND_ACCESSED = 1 << 13, /* its heat shows use */
    VHP_FOUND_WARM = 1 << 14, /* it is used too often to be shown to KSM */

    /* It holds guest data, and was accessed or has unknown heat. */
    VHP_FOUND_IN_USE = 1 << 15,
    VHP_FOUND_WANTED = 1 << 16, /* it counts as demand for a huge page */
    VHP_FOUND_EXPOSED = 1 << 17, /* see vhp_frame_apparent_host() */
    VHP_FOUND_DEMOTABLE = 1 << 18,
    VHP_FOUND_SHOULD_MERGE = 1 << 19,
    VHP_FOUND_EMPTY = 1 << 20, /* free or booked in the guest */
    VHP_FOUND_RETURNED = 1 << 21, /* its gaps are what the guest gave back */
};

/*
 * All that is derived from a frame's facts. The VM's counts are sums of
 * findings, so a frame that has not changed costs nothing.
 */
typedef struct VhpFinding {
    uint32_t flags:22;
    uint32_t mapped_pages:10;
    /* Frames get huge pages from the highest rank down. */
    uint32_t rank:11;
    uint32_t node:6;
    uint32_t verdict:5; /* VhpVerdict, before budgets are considered */
    uint32_t swapped_pages:10;
} VhpFinding;

#define VHP_RANK_MAX 0x7ff
#define VHP_RANK_CLASS(rank) ((rank) >> 8)
/* The share of the full gain that a host huge page brings, of 255 */
#define VHP_RANK_WORTH(rank) ((uint8_t)(rank))

/* The most base pages in a frame, so that three counts of them fit in a word */
#define VHP_MAX_FRAME_PAGES 512

/* A TiB has half a million of these, so the small fields lie together. */
typedef struct VhpFrame {
    VhpFinding finding;

    /* What the host maps. Scans set these. */
    unsigned host:2;
    unsigned mapped_pages:10; /* in memory, whether or not a PTE says so */
    unsigned swapped_pages:10;
    /* Shared zero pages: Linux leaves them where it splits a huge page. */
    unsigned zero_pages:10;
    uint8_t node;

    /* What the guest holds, from its driver */
    uint8_t guest;
    /* From the context's heat source, on the scale of virtio_hugepage_heat.h */
    uint8_t heat;

    /* What has happened to it */
    uint8_t history:2; /* VhpFrameHistory */
    uint8_t ksm:3; /* VhpFrameKsm */
    uint8_t told:2; /* the host state that the driver last received */
    bool stuck:1; /* it did not split when it was demoted */
    bool paged_out; /* by the engine, and not huge since */
    uint8_t tries; /* recent promotions, which lengthen its back-off */
    uint32_t tried_at_s;
    uint32_t warm_at_s; /* when it was last warm */
} VhpFrame;

/* All that bears on a decision beside the frame and its backend */
typedef struct VhpContext {
    VhpEstimator estimator;
    VhpThreshold mapped;
    VhpThreshold used;
    uint32_t cold_seconds;
    uint32_t page_size;
    uint32_t pages_per_frame;
    uint32_t now_s;
    /* How many booked frames may be backed ahead of their use */
    uint32_t credit;
    /* How many gaps khugepaged would fill in one frame */
    uint32_t max_ptes_none;
    /* The VM's pages, and how many were filled in frames of unknown history */
    uint64_t ram_pages;
    uint64_t filled_unknown_pages;
    /* Nodes where no budget is near, and that lately had huge pages to give */
    uint64_t ample_nodes;
    VhpHeatSource heat_source;
    VhpMerge merge;
    /* KSM runs, or some of this VM's pages are still merged. */
    bool ksm_active;
    bool ksm_runs;
    /* What was paged out has left room for a hot frame, despite a limit. */
    bool may_trade;
    bool rationed; /* a budget or a soft budget applies */
    bool ram_has_history; /* see VhpConditions */
    bool discards_unseen;
    uint32_t heat_needed_until_s;
    bool inhibited; /* nothing may be promoted: see state.h */
} VhpContext;

/* Whether the finding has all of @flags */
static inline bool vhp_found(VhpFinding finding, unsigned flags)
{
    return (finding.flags & flags) == flags;
}

/* Adds @amount to a count, or takes it back. @sign is 1 or -1. */
static inline void vhp_count(uint64_t *count, int sign, uint64_t amount)
{
    *count = sign > 0 ? *count + amount : *count - amount;
}

static inline uint64_t vhp_frame_bytes(const VhpContext *context)
{
    return (uint64_t)context->pages_per_frame * context->page_size;
}

/* The pages that are neither in memory nor in swap: holes and zero pages */
static inline uint32_t vhp_frame_gaps(const VhpFrame *frame,
                                      const VhpContext *context)
{
    return context->pages_per_frame - frame->mapped_pages -
           frame->swapped_pages;
}

static inline bool vhp_guest_state_is_empty(uint8_t guest)
{
    return guest == VHP_GUEST_FREE || guest == VHP_GUEST_BOOKED;
}

static inline bool vhp_frame_is_mergeable(const VhpFrame *frame)
{
    return frame->ksm >= VHP_KSM_SHOWN;
}

static inline bool vhp_frame_is_back_from_ksm(const VhpFrame *frame)
{
    return frame->ksm == VHP_KSM_TAKEN_BACK || frame->ksm == VHP_KSM_LEAVING;
}

/*
 * A guest must not learn whether KSM found a duplicate of its data in another
 * VM, and KSM splits a huge page when it does. So there is one rule: a frame
 * that KSM has seen is "exposed", and counts as split until it is promoted
 * again. The guest is told so, and the frame waits and pays like a split one.
 */
static inline uint8_t vhp_frame_apparent_host(const VhpFrame *frame)
{
    return frame->host == VHP_HOST_HUGE &&
                   vhp_found(frame->finding, VHP_FOUND_EXPOSED) ?
               VHP_HOST_BASE :
               frame->host;
}

/* These record an event. The frame must be classified again afterwards. */

void vhp_frame_set_heat(VhpFrame *frame, const VhpContext *context,
                        uint8_t heat);

/* A booked frame that turns huge earns credit. */
void vhp_frame_set_guest(VhpFrame *frame, VhpContext *context, uint8_t state);

/* A scan has found more pages in it, so the guest has used it. */
void vhp_frame_note_growth(VhpFrame *frame, const VhpContext *context);

/* The VMM has discarded some or all of it. */
void vhp_frame_note_discard(VhpFrame *frame, const VhpContext *context,
                            VhpFrameHistory history);

/* The kernel has taken the advice that KSM may, or may not, see it. */
void vhp_frame_note_advice(VhpFrame *frame, bool mergeable);

/* A promotion was tried. A frame that needs many waits ever longer. */
void vhp_frame_note_try(VhpFrame *frame, const VhpContext *context);

/* When its back-off ends */
uint32_t vhp_frame_retry_at_s(const VhpFrame *frame);

#endif
