/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * How much free memory the pool leaves. Booking stops well above the kernel's high
 * watermark, and the pool yields halfway down to it: before reclaim begins, and before
 * an allocation goes to another node.
 */
#ifndef VIRTIO_HUGEPAGE_WATERMARK_H
#define VIRTIO_HUGEPAGE_WATERMARK_H

#include <linux/mmzone.h>

unsigned long vh_zone_free_pages(struct zone *zone);
/* Whether one more frame may be booked there */
bool vh_zone_can_spare(struct zone *zone);
bool vh_node_runs_short(int nid);

#endif
