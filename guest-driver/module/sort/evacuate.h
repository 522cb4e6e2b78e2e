/* SPDX-License-Identifier: GPL-2.0-only */
/* Empties a frame into the free pages of other frames, without losing its page cache. */
#ifndef VIRTIO_HUGEPAGE_EVACUATE_H
#define VIRTIO_HUGEPAGE_EVACUATE_H

#include "jobs/contents.h"

/* Whether sorting may run at all */
bool vh_may_sort(void);

/* Whether the frame has base pages, none of which a device or a reservation holds */
bool vh_frame_may_be_sorted(const struct vh_frame *frame);

/*
 * Moves the frame's clean page cache, which a claim would drop. Returns whether the frame
 * can now be claimed at no loss.
 */
bool vh_prepare_claim(struct vh_frame *frame, const struct vh_contents *contents);

#endif
