/* SPDX-License-Identifier: GPL-2.0-only */
/* Compaction's decisions. They call nothing in the kernel, so unit tests can run them. */
#ifndef VIRTIO_HUGEPAGE_VICTIM_H
#define VIRTIO_HUGEPAGE_VICTIM_H

#include <linux/types.h>

#include "frames/history.h"

#define VH_VICTIM_PAGES		512U
/* Beyond this, age says no more about how long a page will live. */
#define VH_VICTIM_MAX_AGE	600U
/* A frame with more active page cache than this is hot. */
#define VH_VICTIM_MAX_ACTIVE	(VH_VICTIM_PAGES / 8)
#define VH_BATCH_FRAMES		8U
#define VH_MAX_BACK_OFF		4U

/* What a frame holds, in base pages */
struct vh_contents {
	__u32 used;
	/* Mapped pages. The frame's history says how much they are in use. */
	__u32 mapped;
	/* Page cache that has been read more than once */
	__u32 active;
	/* Clean page cache, which is dropped and not copied */
	__u32 clean;
	/* The part of that which is in large folios */
	__u32 clean_large;
	/* These are not counted as used. */
	__u32 ballooned;
};

static inline __u32 vh_at_most(__u64 value, __u32 most)
{
	return value < most ? value : most;
}

static inline __u32 vh_accessed_pages(const struct vh_contents *contents, __u8 history)
{
	return vh_at_most(contents->active + contents->mapped * history / 255, contents->used);
}

/*
 * MEGA's benefit over cost, age * (1 - used) * (1 - accessed) / (2 * used), with
 * one added to each term, so that full frames and empty ones have a rank too.
 * @age is the seconds since the frame last filled up. Zero means: leave it alone.
 */
static inline __u32 vh_victim_score(const struct vh_contents *contents, __u8 history, __u64 age)
{
	__u32 used = vh_at_most(contents->used, VH_VICTIM_PAGES);
	__u32 accessed = vh_at_most(vh_accessed_pages(contents, history), used);
	__u64 benefit = (vh_at_most(age, VH_VICTIM_MAX_AGE) + 1ULL) *
			(VH_VICTIM_PAGES - used + 1) * (VH_VICTIM_PAGES - accessed + 1);

	if (vh_lately_used(history) || contents->active > VH_VICTIM_MAX_ACTIVE)
		return 0;
	/* The factor keeps full frames apart, and the result within 32 bits. */
	return 1 + 16 * benefit / (2 * used + 1);
}

/* Emptying a frame drops its clean page cache. Where memory is not short, little may go. */
static inline _Bool vh_may_drop_cache(const struct vh_contents *contents)
{
	return contents->clean <= VH_VICTIM_MAX_ACTIVE;
}

/*
 * Whether to empty a frame that promotions are vacating. The next ones take most of
 * a full frame's pages anyway, so it is copied only if they would otherwise stop.
 */
static inline _Bool vh_worth_finishing(const struct vh_contents *contents, _Bool starving)
{
	return starving || contents->used <= VH_VICTIM_PAGES / 4;
}

/* Any host-huge frame comes before any other. */
static inline __u64 vh_victim_rank(__u32 score, _Bool host_huge)
{
	return score ? (__u64)host_huge << 32 | score : 0;
}

/* The best victims so far, the best first */
struct vh_shortlist {
	unsigned int count;
	__u64 ranks[VH_BATCH_FRAMES];
	void *frames[VH_BATCH_FRAMES];
};

static inline void vh_shortlist_offer(struct vh_shortlist *list, void *frame, __u64 rank)
{
	unsigned int at = list->count;

	if (!rank || (at == VH_BATCH_FRAMES && rank <= list->ranks[at - 1]))
		return;
	if (at == VH_BATCH_FRAMES)
		at--;
	else
		list->count++;
	for (; at && list->ranks[at - 1] < rank; at--) {
		list->ranks[at] = list->ranks[at - 1];
		list->frames[at] = list->frames[at - 1];
	}
	list->ranks[at] = rank;
	list->frames[at] = frame;
}

/* The seconds to wait after a batch. Each that frees nothing doubles them. */
static inline unsigned int vh_back_off(__u8 *failures, _Bool gained)
{
	unsigned int seconds = gained ? 0 : 1U << *failures;

	*failures = gained ? 0 : vh_at_most(*failures + 1, VH_MAX_BACK_OFF);
	return seconds;
}

#endif
