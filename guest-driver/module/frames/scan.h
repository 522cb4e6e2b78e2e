/* SPDX-License-Identifier: GPL-2.0-only */
/* Goes over all frames, and works out what each node needs. Call under vh_lock(). */
#ifndef VIRTIO_HUGEPAGE_SCAN_H
#define VIRTIO_HUGEPAGE_SCAN_H

#include "frames/census.h"
#include "frames/frames.h"

/* In frames, as of the last scan */
struct vh_node_needs {
	/* Lately taken for huge pages */
	unsigned long demand;
	/* Misaligned huge pages that are due to move */
	unsigned long to_realign;
	/* Host-huge, and free or booked */
	unsigned long ready;
	/* A balloon has held pages there, which may still lack host memory. */
	unsigned long ballooned;
};

int vh_scan_init(void);
void vh_scan_exit(void);
void vh_scan(void);
/*
 * Keeps the demand from fading while a slow guest is still booking frames for it, but for no
 * more than @limit jiffies after the demand last rose.
 */
void vh_hold_demand(unsigned long limit);

/* Without the lock, read these with READ_ONCE(). */
const struct vh_census *vh_census(void);
const struct vh_node_needs *vh_needs(int nid);

/* Whether the host is short of huge pages. Otherwise it is "healthy". */
bool vh_scarce(void);

/* Whether any huge page would move if it were warm */
bool vh_has_misaligned_pages(void);
bool vh_should_realign(const struct vh_frame *frame);

/*
 * The free memory fragmentation index, in percent: of one node, or with
 * NUMA_NO_NODE of all. Booked frames count as free.
 */
unsigned int vh_fmfi(int only_nid);
/* The free pages that are not in whole frames, likewise */
unsigned long vh_scattered_pages(int only_nid);

#endif
