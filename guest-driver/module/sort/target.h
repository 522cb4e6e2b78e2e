/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The frame that hot pages are being moved to.
 *
 * Each hot page leaves a hole in a frame that is now cold, and the allocator would hand
 * those out first. So the next target is one of those very frames: emptying it fills the
 * holes with cold pages, or with a balloon's. The VM therefore does not grow on the host.
 */
#ifndef VIRTIO_HUGEPAGE_TARGET_H
#define VIRTIO_HUGEPAGE_TARGET_H

#include "frames/frames.h"
#include "jobs/victim.h"

/* Zeroed, it has no frame. */
struct vh_target {
	struct vh_frame *frame;
	/* How many of its pages have been used up. We hold the others. */
	unsigned int filled;
	/* The last frames that have lost their hot pages */
	struct vh_frame *sorted[VH_BATCH_FRAMES];
	unsigned int nr_sorted;
	bool opened;
	/* The free pages outside whole frames at the last opening, and how many of them we made */
	unsigned long scattered;
	long holes;
};

/* Takes a frame on @source's node. It drops vh_lock() meanwhile. */
bool vh_open_target(struct vh_target *target, struct vh_frame *source);
/* Frees the pages that are left. */
void vh_close_target(struct vh_target *target);

void vh_offer_as_target(struct vh_target *target, struct vh_frame *sorted);

#endif
