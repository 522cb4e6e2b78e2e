/* SPDX-License-Identifier: GPL-2.0-only */
/* What private and shared ranges have in common: the frames that their pages lie in */
#ifndef VIRTIO_HUGEPAGE_COUNT_H
#define VIRTIO_HUGEPAGE_COUNT_H

#include "place/redirect.h"
#include "pool/pool.h"
#include "virtio_hugepage_agent.h"

/* Counts pages of a range that lie in @frame, which is NULL if the table lacks it. */
static inline void vh_range_count(struct vh_agent_range *range, struct vh_frame *frame,
				  unsigned int pages, bool to_promote)
{
	range->mapped += pages;
	if (frame && READ_ONCE(frame->host) == VIRTIO_HUGEPAGE_HOST_HUGE)
		range->on_host_huge += pages;
	if (frame && to_promote && pages < VH_FRAME_PAGES)
		WRITE_ONCE(frame->vacating, true);
}

/* The flags that say what the pool has for a range on that node */
static inline u16 vh_range_frame_flags(int nid)
{
	if (nid == NUMA_NO_NODE || !vh_redirect_is_on())
		return 0;
	return (vh_pool_has_backed(nid) ? VH_RANGE_FRAME_READY : 0) |
	       (vh_pool_count_on(nid) ? VH_RANGE_FRAME_BOOKED : 0);
}

#endif
