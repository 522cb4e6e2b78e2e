/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Tells from its struct pages whether a frame is free or a huge page. It takes no
 * locks, so the answer is a hint: alloc_contig_range() checks before anything moves.
 */
#ifndef VIRTIO_HUGEPAGE_STATE_H
#define VIRTIO_HUGEPAGE_STATE_H

#include "frames/frames.h"

/* It also keeps the frame's was_ballooned up to date. */
enum vh_content vh_frame_read_content(struct vh_frame *frame);
bool vh_frame_is_in_balloon(const struct vh_frame *frame);
bool vh_frame_is_free(const struct vh_frame *frame);
bool vh_frame_pair_is_free(const struct vh_frame *frame);

#endif
