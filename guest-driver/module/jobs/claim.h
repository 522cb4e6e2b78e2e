/* SPDX-License-Identifier: GPL-2.0-only */
/* Takes frames from the kernel, one at a time. */
#ifndef VIRTIO_HUGEPAGE_CLAIM_H
#define VIRTIO_HUGEPAGE_CLAIM_H

#include "frames/frames.h"

int vh_claim_init(void);
/* If this is false, the driver has logged the reason, and only reports to the host. */
bool vh_can_claim(void);

/*
 * Both take the frame from whoever has it, and what was in it moves elsewhere. They drop
 * vh_lock() meanwhile, so any frame may have changed when they return.
 */
int vh_claim(struct vh_frame *frame);
int vh_book_frame(struct vh_frame *frame);

#endif
