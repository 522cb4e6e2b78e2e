/* SPDX-License-Identifier: GPL-2.0-only */
/* Answers a huge allocation from the pool. It runs inside the page allocator. */
#ifndef VIRTIO_HUGEPAGE_HUGE_H
#define VIRTIO_HUGEPAGE_HUGE_H

#include <linux/gfp.h>

/* The node that the allocator would try first. A remote huge page is no gain. */
int vh_first_allowed_node(gfp_t gfp, int nid, const nodemask_t *nodemask);

/* A booked frame, or NULL */
struct page *vh_place_huge(int nid);

#endif
