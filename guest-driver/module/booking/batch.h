/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Claims frames for the pool. Most of a claim is a wait for RCU, so claims run side by
 * side and share that, and frames that follow each other share one claim.
 */
#ifndef VIRTIO_HUGEPAGE_BATCH_H
#define VIRTIO_HUGEPAGE_BATCH_H

#include "base/frames.h"

int vh_batch_init(void);
void vh_batch_exit(void);

/*
 * Adds a free frame, unless it would collide with the last. Frames must come in
 * ascending order. Returns false if the quota or the time is used up.
 */
bool vh_batch_add(struct vh_frame *frame, unsigned long deadline);
/* Books those that are left. */
void vh_batch_book(void);
/* The frames of a node that have been added and not booked yet */
unsigned long vh_claiming(int nid);

/* Books one frame at once, free or not. */
int vh_book_frame(struct vh_frame *frame);

#endif
