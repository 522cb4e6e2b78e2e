/* SPDX-License-Identifier: GPL-2.0-only */
/* What private and shared ranges have in common: where their pages lie, and who pays for them */
#ifndef VIRTIO_HUGEPAGE_COUNT_H
#define VIRTIO_HUGEPAGE_COUNT_H

#include <linux/memcontrol.h>

#include "allocator/redirect.h"
#include "frames/pool.h"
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

/* A collapse puts all of a range on one node, and charges it to the process's cgroup. */
struct vh_range_owner {
	/* The node of the last page, or NUMA_NO_NODE */
	int nid;
	/* Only for comparing: it holds no reference. */
	const struct mem_cgroup *memcg;
};

static inline struct vh_range_owner vh_range_owner_of(struct mm_struct *mm)
{
	struct mem_cgroup *memcg = get_mem_cgroup_from_mm(mm);

	mem_cgroup_put(memcg);
	return (struct vh_range_owner){ NUMA_NO_NODE, memcg };
}

/* The flags that @page gives its range. Call under RCU. It needs no reference. */
static inline u16 vh_range_owner_flags(struct vh_range_owner *owner, struct page *page)
{
	u16 flags = 0;

	if (owner->nid != NUMA_NO_NODE && owner->nid != page_to_nid(page))
		flags |= VH_RANGE_SPREAD;
	if (page_memcg_check(compound_head(page)) != owner->memcg)
		flags |= VH_RANGE_OTHER_CGROUP;
	owner->nid = page_to_nid(page);
	return flags;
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
