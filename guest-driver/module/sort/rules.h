/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Sorting makes each frame hot, cold or free, so that the host can keep the hot ones huge
 * and take the others back. pack.c empties sparse frames, and gather.c moves hot pages
 * together. These are their decisions, which unit tests can run.
 */
#ifndef VIRTIO_HUGEPAGE_SORT_RULES_H
#define VIRTIO_HUGEPAGE_SORT_RULES_H

#include "frames/census.h"
#include "jobs/victim.h"

/* A page is judged by six samples. The one before them only clears its accessed bit. */
#define VH_JUDGED_SAMPLES	6U
#define VH_MOST_HOT_PAGES	(VH_VICTIM_PAGES / 4)

/* The pause between two passes of gathering */
#define VH_SHORTEST_PAUSE_S	30U
#define VH_USUAL_PAUSE_S	240U
#define VH_LONGEST_PAUSE_S	3840U

/* Bit 0 of a page's history is the sample under way, which does not count yet. */
static inline unsigned int vh_page_uses(__u8 history)
{
	unsigned int bits = history >> 1 & ((1U << VH_JUDGED_SAMPLES) - 1), uses = 0;

	for (; bits; bits &= bits - 1)
		uses++;
	return uses;
}

/* It must be used in both halves of the time, which a passing hot set is not. */
static inline _Bool vh_page_is_hot(__u8 history)
{
	return vh_page_uses(history & 0x0e) >= 2 && vh_page_uses(history & 0x70) >= 2;
}

enum vh_sorting {
	VH_LEAVE,
	/* The hot pages get a host huge page, but the frame stays in use. */
	VH_RESCUE,
	/* Without its hot pages, the frame is cold. */
	VH_SORT,
};

/*
 * A frame that is partly in a balloon can never be huge on the host, so any hot page should
 * leave it. A host that is short of memory keeps a frame split, and swaps its pages one by one.
 */
static inline enum vh_sorting vh_judge_frame(const __u8 history[VH_VICTIM_PAGES], _Bool ballooned,
					     _Bool stays_split)
{
	unsigned int hot = 0, strays = 0, i;

	for (i = 0; i < VH_VICTIM_PAGES; i++) {
		if (vh_page_is_hot(history[i]))
			hot++;
		else
			strays += vh_page_uses(history[i]);
	}
	if (ballooned)
		return hot ? VH_RESCUE : VH_LEAVE;
	if (hot > VH_MOST_HOT_PAGES)
		return VH_LEAVE;
	if (strays < VH_JUDGED_SAMPLES * VH_STRAY_PAGES / 2)
		return VH_SORT;
	return hot && stays_split ? VH_RESCUE : VH_LEAVE;
}

/*
 * If a pass finds as many hot pages in frames that were gathered before as the last one moved, the
 * hot set moves, and is not chased. Frames that the last pass did not reach prove nothing.
 */
static inline unsigned int vh_next_pause(unsigned int seconds, unsigned long moved_again,
					 unsigned long moved_before)
{
	unsigned int base = seconds > VH_USUAL_PAUSE_S / 2 ? seconds : VH_USUAL_PAUSE_S / 2;

	if (moved_before >= VH_VICTIM_PAGES && 2 * moved_again >= moved_before)
		return vh_at_most(4 * base, VH_LONGEST_PAUSE_S);
	return seconds ? vh_at_most(2 * seconds, VH_USUAL_PAUSE_S) : VH_SHORTEST_PAUSE_S;
}

/* Whether enough frames have become candidates to cut a pause short */
static inline _Bool vh_has_new_candidates(unsigned long now, unsigned long before)
{
	return now >= before + before / 8 + VH_BATCH_FRAMES;
}

/*
 * The most pages to copy in order to free one frame. While the host saves memory, a frame
 * that it has split may be merged or in swap, and a copy brings its pages back.
 */
static inline unsigned int vh_pack_limit(enum vh_level level, _Bool host_huge)
{
	if (host_huge || level == VH_AMPLE)
		return VH_VICTIM_PAGES * 7 / 8;
	return VH_VICTIM_PAGES / (level == VH_SAVING ? 4 : 16);
}

#endif
