/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Keeps the agent's promotions from growing the VM on the host.
 *
 * A promotion copies base pages into a new frame. The frames that they leave keep
 * their host memory, and a few other pages, so the next promotion would take yet
 * another new one. While promotions go on, we move those pages out, and book the
 * frames for the next promotions. Unlike compaction, this runs on a healthy host too.
 */
#ifndef VIRTIO_HUGEPAGE_RECYCLE_H
#define VIRTIO_HUGEPAGE_RECYCLE_H

#include <linux/types.h>

int vh_recycle_init(void);
bool vh_can_recycle(void);

/* Call after each scan. */
void vh_update_recycling(void);
/* Whether promotions are under way, and should get frames that have host memory */
bool vh_recycling(void);

/* Returns whether it booked something. */
bool vh_recycle(void);

#endif
