/* SPDX-License-Identifier: GPL-2.0-only */
/* Answers a huge allocation from the pool. It runs inside the page allocator. */
#ifndef VIRTIO_HUGEPAGE_HUGE_H
#define VIRTIO_HUGEPAGE_HUGE_H

#include <linux/gfp.h>

/* The node that the allocator would try first. A remote huge page is no gain. */
int vh_first_allowed_node(gfp_t gfp, int nid, const nodemask_t *nodemask);

/* The redirect outlasts the device, so it must ask this first, under RCU. */
bool vh_pool_is_open(void);
void vh_open_pool(void);
/* Waits for those who have found it open. */
void vh_close_pool(void);

/* A booked frame, or NULL */
struct page *vh_place_huge(int nid);

#endif
