/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Walks the page tables of all processes that have run since the last walk. It sets
 * each used frame's "touched", and makes the agent's survey on the way.
 */
#ifndef VIRTIO_HUGEPAGE_WALK_H
#define VIRTIO_HUGEPAGE_WALK_H

#include <linux/bitmap.h>

#define VH_USER_TAGS 256

struct vh_walk {
	/* From the caller: see struct vh_table_sample */
	bool recheck;
	/* The tags of the processes that could not be walked to their end */
	DECLARE_BITMAP(missed, VH_USER_TAGS);
};

void vh_walk_processes(struct vh_walk *walk);
void vh_forget_processes(void);

#endif
