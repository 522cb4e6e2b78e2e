/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Moves the few hot pages of mixed frames together. The frames that they leave are then
 * wholly cold, and the host can merge them or page them out. The same repacks hot pages
 * that share their frames with a balloon, and so can have no host huge page.
 *
 * A pass goes over the frames in batches. It observes a batch's pages for some samples,
 * and then moves those that stayed hot. Call all of these under vh_lock(), with the memory
 * locked.
 */
#ifndef VIRTIO_HUGEPAGE_GATHER_H
#define VIRTIO_HUGEPAGE_GATHER_H

#include <linux/types.h>

int vh_gather_init(void);

/* Call after each scan. Returns whether vh_gather() has work. */
bool vh_plan_gathering(void);
/* Goes on for one turn. */
void vh_gather(void);
void vh_stop_gathering(void);

bool vh_gathering_needs_heat(void);
bool vh_is_observing_pages(void);

#endif
