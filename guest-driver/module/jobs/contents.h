/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds out what is in a frame, and whether all of it could move. */
#ifndef VIRTIO_HUGEPAGE_CONTENTS_H
#define VIRTIO_HUGEPAGE_CONTENTS_H

#include "frames/frames.h"
#include "jobs/victim.h"

/* Returns false if something in the frame should not move. */
bool vh_read_all_contents(struct vh_frame *frame, struct vh_contents *contents);
/* The same, but a balloon's pages must stay too: the host would have to back them again. */
bool vh_read_contents(struct vh_frame *frame, struct vh_contents *contents);

#endif
