/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A frame's history has a bit for each of the last eight sample periods, the newest
 * highest. This calls nothing in the kernel, so unit tests can run it.
 */
#ifndef VIRTIO_HUGEPAGE_HISTORY_H
#define VIRTIO_HUGEPAGE_HISTORY_H

#include <linux/types.h>

#include "virtio_hugepage_heat.h"

#define VH_JUST_USED		0x80

/* The time between samples, in half periods: at first, as a rule, and at most */
#define VH_FIRST_GAP		1U
#define VH_USUAL_GAP		2U
#define VH_LONGEST_GAP		8U
/* So many samples make a frame warm, and they come at the first gap. */
#define VH_FIRST_SAMPLES	3U

/* In a sorted frame, fewer pages than this in one sample are stray accesses. */
#define VH_STRAY_PAGES		32U

static inline _Bool vh_counts_as_use(unsigned int touched_pages, _Bool sorted)
{
	return touched_pages >= (sorted ? VH_STRAY_PAGES : 1);
}

/* Whether the frame was used in either of the last two periods */
static inline _Bool vh_lately_used(__u8 history)
{
	return history >= VH_JUST_USED >> 1;
}

/*
 * Adds a sample that covers @periods, from 1 to 8. If two samples in a row find a frame
 * used, it counts as used in all periods between them.
 */
static inline __u8 vh_history_add(__u8 history, _Bool used, unsigned int periods)
{
	__u8 gap = history & VH_JUST_USED ? ~(0xff >> periods) : VH_JUST_USED;

	return history >> periods | (used ? gap : 0);
}

/* Whether few enough frames have begun or ceased to be used. A few always do. */
static inline _Bool vh_sample_is_stable(unsigned long flipped, unsigned long used)
{
	return flipped <= 4 + used / 16;
}

/* The gap doubles after each whole history of stable samples. */
static inline unsigned int vh_sample_gap(unsigned long samples, unsigned long stable)
{
	if (samples < VH_FIRST_SAMPLES)
		return VH_FIRST_GAP;
	if (stable < VHP_HEAT_SAMPLES)
		return VH_USUAL_GAP;
	return stable < 2 * VHP_HEAT_SAMPLES ? 2 * VH_USUAL_GAP : VH_LONGEST_GAP;
}

#endif
