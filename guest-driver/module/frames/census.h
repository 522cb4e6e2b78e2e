/* SPDX-License-Identifier: GPL-2.0-only */
/* What a scan counts, and whether that calls for the driver. Unit tests run this too. */
#ifndef VIRTIO_HUGEPAGE_CENSUS_H
#define VIRTIO_HUGEPAGE_CENSUS_H

#include <linux/types.h>

/* Host huge pages are scarce if this many frames, and one in so many, lack one. */
#define VH_SCARCE_MIN_FRAMES	4
#define VH_SCARCE_RATIO		32
/* A guest is fragmented if fewer than one frame in so many is whole, or above this FMFI. */
#define VH_FRAGMENTED_RATIO	16
#define VH_FRAGMENTED_FMFI	50

/* How much the host wants memory back */
enum vh_level {
	VH_AMPLE,
	VH_SAVING,
	VH_SHORT,
};

/* In frames */
struct vh_census {
	unsigned long frames;
	unsigned long free;
	/* Free, and without host memory */
	unsigned long free_unbacked;
	/* Free, and given back to the host by free page reporting */
	unsigned long reported_free;
	unsigned long host_huge;
	unsigned long guest_huge;
	unsigned long aligned;
	/* Free, booked or guest-huge, and on host base pages */
	unsigned long on_base_pages;
	/* On host base pages, whatever the guest has there */
	unsigned long host_base;
	/* Lately used */
	unsigned long in_use;
	unsigned long aligned_in_use;
	/* Movable huge pages on host base pages */
	unsigned long misaligned;
	/* Base pages that are warm, and base pages beside a balloon's */
	unsigned long warm_base;
	unsigned long ballooned_base;
};

/* The free memory fragmentation index: the percentage that is not in whole frames */
static inline unsigned int vh_fmfi_percent(__u64 free_pages, __u64 pages_in_frames)
{
	if (!free_pages)
		return 100;
	return pages_in_frames < free_pages ? (free_pages - pages_in_frames) * 100 / free_pages : 0;
}

/*
 * The whole frames tell where the next huge page would land. A fragmented guest
 * has too few to judge by, or only the host-huge ones that we have compacted.
 */
static inline _Bool vh_is_scarce(const struct vh_census *census, unsigned int fmfi,
				 _Bool was_scarce)
{
	unsigned long lacking = census->on_base_pages, among = census->free + census->guest_huge;

	if (among * VH_FRAGMENTED_RATIO < census->frames ||
	    (was_scarce && fmfi > VH_FRAGMENTED_FMFI)) {
		lacking = census->host_base;
		among = census->frames;
	}
	if (was_scarce)
		lacking *= 2;
	return lacking >= VH_SCARCE_MIN_FRAMES && lacking * VH_SCARCE_RATIO >= among;
}

#endif
