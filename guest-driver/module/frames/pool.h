/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The pool of booked frames: compound pages, each as the page allocator would return
 * it. They count as available memory.
 *
 * A frame enters by a booking. It leaves as a huge page, as a reservation, or back
 * to the allocator. One raw spinlock guards the lists. It is taken inside the page
 * allocator, but never from an interrupt.
 */
#ifndef VIRTIO_HUGEPAGE_POOL_H
#define VIRTIO_HUGEPAGE_POOL_H

#include "frames/frames.h"

int vh_pool_init(void);
void vh_pool_exit(void);

/*
 * Frames are zeroed only where their next user relies on it, because a huge page fault
 * otherwise clears its page itself. Call vh_pool_zero_frames() before the first booking.
 */
void vh_pool_zero_frames(void);
bool vh_pool_is_zeroed(void);

void vh_pool_add(struct vh_frame *frame);
/* Call when the host state of a frame, booked or not, has changed. */
void vh_pool_refile(struct vh_frame *frame);

unsigned long vh_pool_count(void);
unsigned long vh_pool_count_on(int nid);
/* Whether the node has a booked frame that is host-huge */
bool vh_pool_has_backed(int nid);

/* The best frame of a node, or NULL */
struct page *vh_pool_take(int nid);
/* This very frame, if it is booked and on that node */
struct page *vh_pool_take_frame(struct vh_frame *frame, int nid);

/* The redirect outlasts the device, so it must check this first, under RCU. */
bool vh_pool_is_open(void);
void vh_open_pool(void);
/* Waits for the allocations that have found the pool open. */
void vh_close_pool(void);

/* The node that the allocator would try first. A remote huge page is no gain. */
int vh_first_allowed_node(gfp_t gfp, int nid, const nodemask_t *nodemask);
/* Answers a huge allocation with a booked frame, or NULL. It runs inside the allocator. */
struct page *vh_place_huge(int nid);
/* Call after booking. The next round then comes once a quarter of a node's pool is gone. */
void vh_pool_set_watermarks(void);

/* Returns false if the frame has been taken meanwhile. */
bool vh_pool_release(struct vh_frame *frame);
/* Gives back the least useful frames of a node, and returns their number. It may sleep. */
unsigned long vh_pool_release_some(int nid, unsigned long most);
/* Whether any frame has been given back since the last call */
bool vh_pool_has_released(void);

static inline bool vh_frame_booked(const struct vh_frame *frame)
{
	return !list_empty_careful(&frame->link);
}

#endif
