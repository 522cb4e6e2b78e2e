// SPDX-License-Identifier: GPL-2.0-only
#include <linux/gfp.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "base/advice.h"
#include "base/instance.h"
#include "base/trace.h"
#include "booking/book.h"
#include "booking/claim.h"
#include "booking/timeout.h"
#include "place/hooks.h"
#include "pool/pool.h"
#include "pool/reservation.h"
#include "pool/yield.h"
#include "scan/scan.h"
#include "scan/state.h"
#include "transport/queues.h"

static unsigned int pool_percent = 50;
module_param(pool_percent, uint, 0644);
MODULE_PARM_DESC(pool_percent, "Most of a node's memory to book, in percent (default 50)");

#define SLICE			(HZ / 10)
/* Most of a claim is a wait for RCU, which claims that run side by side share. */
#define PARALLEL_CLAIMS		16
/* The most frames that wait for the host to back them, on each node */
#define MAX_UNBACKED		64UL

struct booking {
	struct work_struct work;
	struct vh_frame *frame;
};

struct batch {
	unsigned int count;
	struct booking bookings[PARALLEL_CLAIMS];
};

/* The worker's helpers. It waits for them, so they may touch what is its own. */
static struct workqueue_struct *booking_wq;
/* For each node, the frames that are on their way into the pool */
static unsigned long *claiming;
static bool for_recycling;

static unsigned long frames_held(int nid)
{
	return vh_pool_count_on(nid) + claiming[nid];
}

bool vh_pool_is_full(int nid)
{
	return (frames_held(nid) + vh_reservations_on(nid)) * VH_FRAME_PAGES * 100 >=
	       node_present_pages(nid) * READ_ONCE(pool_percent);
}

bool vh_wants_unbacked(int nid)
{
	struct vh_agent_advice advice;
	unsigned long wanted = vh_get_advice(&advice) ? advice.preback : vh_needs(nid)->demand;

	if (for_recycling)
		wanted += advice.wanted;
	return frames_held(nid) < min(wanted, MAX_UNBACKED);
}

static bool should_book(struct vh_frame *frame, u8 host)
{
	const struct vh_node_needs *node;
	struct vh_agent_advice advice;
	unsigned long count, needed;
	int nid;

	if (frame->state != VIRTIO_HUGEPAGE_GUEST_FREE || frame->host != host ||
	    frame->reported_free || time_before(jiffies, frame->wait_until))
		return false;

	nid = vh_frame_nid(frame);
	node = vh_needs(nid);
	count = frames_held(nid);
	if (vh_pool_is_full(nid) ||
	    !vh_zone_can_spare(page_zone(pfn_to_page(frame->pfn)), claiming[nid] + 1))
		return false;

	if (host != VIRTIO_HUGEPAGE_HOST_HUGE)
		return vh_wants_unbacked(nid);
	/* Without the redirect, a booking only keeps huge faults off the frame. */
	if (!vh_can_redirect())
		return count < node->to_realign;
	vh_get_advice(&advice);
	/* On a healthy host, only the agent's promotions need frames. */
	if (!vh_scarce())
		return count < advice.wanted;
	needed = max_t(unsigned long, 2 * node->demand, advice.prezero) + advice.wanted +
		 node->to_realign;
	return !frame->expired || count < needed ||
	       (node->to_realign && !claiming[nid] && !vh_pool_has_backed(nid));
}

int vh_book_frame(struct vh_frame *frame)
{
	int ret = vh_claim(frame);

	trace_virtio_hugepage_book(frame->pfn, ret);
	if (ret)
		return ret;

	frame->state = VIRTIO_HUGEPAGE_GUEST_BOOKED;
	frame->booked_at = jiffies;
	vh_pool_add(frame);
	vh_count(VH_BOOKINGS);
	return 0;
}

static void run_booking(struct work_struct *work)
{
	struct booking *booking = container_of(work, struct booking, work);

	vh_book_frame(booking->frame);
}

/* Books the frames of the batch side by side, and empties it. */
static void book_batch(struct batch *batch)
{
	struct booking *booking, *end = batch->bookings + batch->count;

	for (booking = batch->bookings; booking < end; booking++) {
		INIT_WORK_ONSTACK(&booking->work, run_booking);
		queue_work(booking_wq, &booking->work);
	}
	for (booking = batch->bookings; booking < end; booking++) {
		flush_work(&booking->work);
		destroy_work_on_stack(&booking->work);
		claiming[vh_frame_nid(booking->frame)]--;
	}
	batch->count = 0;
}

/* The kernel cannot isolate both halves of its largest free block at the same time. */
static bool fits_batch(const struct batch *batch, const struct vh_frame *frame)
{
	return !batch->count || batch->bookings[batch->count - 1].frame->pfn >> MAX_PAGE_ORDER !=
				frame->pfn >> MAX_PAGE_ORDER;
}

/* Returns whether work is left. */
static bool book_frames(u8 host, unsigned long deadline)
{
	struct batch batch = {};
	struct vh_frame *frame;
	bool more = false;

	vh_for_each_frame(frame) {
		if (!should_book(frame, host) || !vh_frame_is_free(frame))
			continue;
		if (vh_under_pressure())
			break;
		more = true;
		if (!fits_batch(&batch, frame))
			continue;
		if (!vh_take_claim_quota(deadline))
			break;
		batch.bookings[batch.count++].frame = frame;
		claiming[vh_frame_nid(frame)]++;
		if (batch.count == PARALLEL_CLAIMS)
			book_batch(&batch);
	}
	book_batch(&batch);
	return more;
}

static bool book_all(u8 host, unsigned long deadline)
{
	while (book_frames(host, deadline)) {
		if (vh_claim_quota_spent() || time_after(jiffies, deadline))
			return true;
	}
	return false;
}

/* Bookings that the host has split would keep host-huge frames out of a full pool. */
static void release_split_frames(void)
{
	unsigned long kept = vh_host_promoting() ? MAX_UNBACKED * num_node_state(N_MEMORY) : 0;
	struct vh_frame *frame;

	vh_for_each_frame(frame) {
		if (frame->state != VIRTIO_HUGEPAGE_GUEST_BOOKED ||
		    frame->host != VIRTIO_HUGEPAGE_HOST_BASE)
			continue;
		if (kept)
			kept--;
		else if (vh_pool_release(frame))
			frame->state = VIRTIO_HUGEPAGE_GUEST_FREE;
	}
}

bool vh_book(bool recycling)
{
	unsigned long deadline = jiffies + SLICE;

	for_recycling = recycling;
	if (!recycling)
		release_split_frames();
	if (book_all(VIRTIO_HUGEPAGE_HOST_HUGE, deadline))
		return true;
	/* Only frames that have host memory already: booking touches them. */
	return vh_can_redirect() && vh_host_promoting() &&
	       book_all(VIRTIO_HUGEPAGE_HOST_BASE, deadline);
}

void vh_expire_bookings(void)
{
	unsigned long timeout = vh_timeout_ms() * HZ / MSEC_PER_SEC;
	struct vh_frame *frame;

	vh_for_each_frame(frame) {
		if (vh_frame_reserved(frame))
			vh_reservation_expire(frame, timeout);
		if (frame->state != VIRTIO_HUGEPAGE_GUEST_BOOKED ||
		    time_before(jiffies, frame->booked_at + timeout) ||
		    !vh_pool_release(frame))
			continue;
		frame->state = VIRTIO_HUGEPAGE_GUEST_FREE;
		frame->expired = true;
		vh_count(VH_EXPIRIES);
	}
}

int vh_booking_init(void)
{
	claiming = kcalloc(nr_node_ids, sizeof(*claiming), GFP_KERNEL);
	if (!claiming)
		return -ENOMEM;
	/* They race with whoever would break up a freed huge page. */
	booking_wq = alloc_workqueue("virtio-hugepage-book", WQ_UNBOUND | WQ_HIGHPRI, 0);
	if (booking_wq)
		return 0;
	kfree(claiming);
	return -ENOMEM;
}

void vh_booking_exit(void)
{
	destroy_workqueue(booking_wq);
	kfree(claiming);
}
