/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds out what is in a frame, and whether all of it could move. */
#ifndef VIRTIO_HUGEPAGE_CONTENTS_H
#define VIRTIO_HUGEPAGE_CONTENTS_H

#include "frames/frames.h"
#include "jobs/victim.h"

/*
 * Returns false if something in the frame should not move. That includes a
 * balloon's pages, for which the host would have to find memory again.
 */
bool vh_read_contents(struct vh_frame *frame, struct vh_contents *contents);

#endif
