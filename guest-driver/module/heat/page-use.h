/* SPDX-License-Identifier: GPL-2.0-only */
/* The use of each page of a frame that is observed. pages.h starts and stops that. */
#ifndef VIRTIO_HUGEPAGE_PAGE_USE_H
#define VIRTIO_HUGEPAGE_PAGE_USE_H

#include "frames/frames.h"

struct vh_page_use {
	/* The sample under way is in bit 0, and each older one a bit higher. */
	u8 history[VH_FRAME_PAGES];
	/* As in struct vh_frame */
	u8 probes[VH_FRAME_PAGES];
	/* Where it was last used, or PID 0 if that was not through a mapping */
	pid_t pid[VH_FRAME_PAGES];
	unsigned long address[VH_FRAME_PAGES];
	u8 samples;
};

static inline void vh_note_page_use(struct vh_frame *frame, unsigned long pfn, pid_t pid,
				    unsigned long address)
{
	unsigned int index = pfn - frame->pfn;

	frame->pages->history[index] |= 1;
	if (pid) {
		frame->pages->pid[index] = pid;
		frame->pages->address[index] = address;
	}
}

#endif
