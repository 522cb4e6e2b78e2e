/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What the engine knows of one frame, and the context in which it is judged.
 *
 * Several rules serve one end: a guest must not learn whether KSM found a
 * duplicate of its data in another VM. KSM splits a huge page when it does. So
 * a frame that KSM has been shown is "exposed", and until it is promoted again
 * it gets the same treatment, at the same pace, whether it was split or not.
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
    VHP_GUEST_HUGE
};

/* The last thing seen of a frame that explains its gaps */
typedef enum VhpFrameHistory {
    /* Nothing yet. If RAM came from elsewhere, its gaps may be a balloon's. */
    VHP_HISTORY_NONE,
    /* It had all its pages, so only a split or swap can have taken any. */
    VHP_HISTORY_WHOLE,
    /* The guest gave all of it back, as by free page reporting. */
    VHP_HISTORY_RETURNED,
    /* The guest gave a part of it back, as to a balloon. */
    VHP_HISTORY_DISCARDED,
} VhpFrameHistory;

/* What a frame adds to the VM's counts. finding.h has the flags. */
typedef struct VhpFinding {
    uint16_t flags;
    uint16_t rank;
    uint16_t mapped_pages:15;
    uint16_t merged:1;
    uint8_t node;
    uint8_t verdict;
} VhpFinding;

/* The most base pages in a frame, so that three counts of them fit in a word */
#define VHP_MAX_FRAME_PAGES 512

/* A TiB has half a million of these, so the small fields lie together. */
typedef struct VhpFrame {
    VhpFinding finding; /* as it was last counted */
    uint32_t warm_at_s; /* when it last was warm */
    uint32_t tried_at_s;

    /* From the driver and the daemon */
    uint8_t guest;
    uint8_t guest_heat;
    uint8_t host_heat;

    /* From vhp_frame_assess() */
    uint8_t heat; /* from the source that is believed */
    bool mapped:1; /* dense enough to be worth a huge page */
    bool in_use:1;
    unsigned history:2; /* VhpFrameHistory; a discard changes it too */
    bool exposed:1; /* KSM has been shown it since its last promotion */
    /* It has new contents, or its first heat, so its past says nothing. */
    bool fresh:1;
    bool hot:1; /* used often enough to be taken from KSM */
    bool warm:1; /* used often enough not to be given to KSM */

    /* From what the engine has done */
    unsigned tries:4;
    unsigned told:2; /* the host state that the driver has */
    bool mergeable:1;
    /* It came back from KSM unsplit, yet queues as if it needed an unmerge. */
    bool awaits_unmerge_turn:1;
    bool stuck:1; /* it did not split when it was demoted */

    /* From the host's kernel and the VMM */
    bool is_static:1; /* on hugetlbfs */
    bool hidden:1; /* unplugged, or otherwise not in the guest's map */
    bool cramped:1; /* no memory may be lent to its backend */
    bool unmanaged:1; /* a huge page here is impossible, or of no use */
    bool merged:1; /* KSM shares one of its pages with another mapping */
    uint8_t node;
    unsigned host:2;
    unsigned mapped_pages:10; /* in memory, whether or not a PTE says so */
    unsigned swapped_pages:10;
    /* Shared zero pages: Linux leaves them where it splits a huge page. */
    unsigned zero_pages:10;
} VhpFrame;

/* All that bears on a decision beside the frame itself */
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
    /* A budget applies, which page faults must not overshoot. */
    bool budgeted;
    bool rationed; /* the same, or a soft budget applies */
    bool ram_has_history; /* see VhpConditions */
    /* The host or the VMM's cgroup has no memory to spare. */
    bool memory_tight;
    bool memory_exhausted; /* not even for a moment */
    uint32_t heat_needed_until_s;
    bool inhibited; /* nothing may be promoted: see state.h */
} VhpContext;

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

/* Whether it may be in use, as it is unless its heat says otherwise */
static inline bool vhp_frame_may_be_in_use(const VhpFrame *frame)
{
    return frame->in_use || frame->heat == VHP_HEAT_UNKNOWN;
}

#endif
