// SPDX-License-Identifier: GPL-2.0-only
/* Books free frames, lets bookings time out, and moves misaligned huge pages. */
#include <linux/gfp.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/vmstat.h>

#include "driver.h"
#include "trace.h"

static unsigned int pool_percent = 50;
module_param(pool_percent, uint, 0644);
MODULE_PARM_DESC(pool_percent, "Most of a node's memory to book, in percent (default 50)");

static bool realign = true;
module_param(realign, bool, 0644);
MODULE_PARM_DESC(realign, "Move misaligned huge pages onto host huge pages (default Y)");

/* Each alloc_contig_range() interrupts every CPU to drain its lists. */
#define CLAIMS_PER_SECOND	512
#define SLICE			(HZ / 10)
/* Most of a claim is a wait for RCU, which claims that run side by side share. */
#define PARALLEL_CLAIMS		16
/* The most frames that wait for the host to back them, on each node */
#define MAX_UNBACKED		64UL
/* How much longer a misaligned huge page waits for a host that keeps up */
#define PROMOTE_GRACE		(6 * HZ)
/* A zone keeps this share of itself free, beyond its watermark. */
#define ZONE_SLACK_DIVISOR	32

struct booking {
	struct work_struct work;
	struct virtio_hugepage *vh;
	struct vh_frame *frame;
};

struct batch {
	unsigned int count;
	struct booking bookings[PARALLEL_CLAIMS];
};

static bool take_quota(struct virtio_hugepage *vh, unsigned long deadline)
{
	if (time_after_eq(jiffies, vh->quota_due)) {
		vh->quota = CLAIMS_PER_SECOND;
		vh->quota_due = jiffies + HZ;
	}
	if (!vh->quota || time_after(jiffies, deadline))
		return false;
	vh->quota--;
	return true;
}

/*
 * Free page reporting borrows free blocks of two frames. If it returns one whose
 * first frame we have isolated, the kernel takes both for us, warns and leaks them.
 * No such block can form while we hold a page of the second frame.
 */
static int alloc_guarded(struct vh_frame *frame)
{
	unsigned long guard = frame->pfn + VH_FRAME_PAGES;
	int ret;

	if (frame->pfn & VH_FRAME_PAGES || !vh_reports_free_pages() ||
	    !vh_frame_pair_is_free(frame))
		return vh_alloc_frame_at(frame->pfn);

	ret = vh_alloc_page_at(guard);
	if (ret)
		return ret;
	ret = vh_alloc_frame_at(frame->pfn);
	free_contig_range(guard, 1);
	return ret;
}

/* Takes the frame from whoever has it. What was in it moves elsewhere. */
static int claim(struct vh_frame *frame)
{
	int ret = alloc_guarded(frame);

	if (ret)
		vh_frame_postpone(frame);
	return ret;
}

/* Leaves out what the allocator keeps for CMA, and for those who need a low zone. */
unsigned long vh_zone_free_pages(struct zone *zone)
{
	unsigned long free = zone_page_state(zone, NR_FREE_PAGES);
	unsigned long kept = zone_page_state(zone, NR_FREE_CMA_PAGES) +
			     zone->lowmem_reserve[ZONE_MOVABLE];

	return free - min(free, kept);
}

bool vh_zone_can_spare(struct zone *zone, unsigned long frames)
{
	unsigned long keep = high_wmark_pages(zone) + zone_managed_pages(zone) / ZONE_SLACK_DIVISOR;

	return vh_zone_free_pages(zone) > keep + frames * VH_FRAME_PAGES;
}

static unsigned long frames_held(struct vh_node_pool *node)
{
	return READ_ONCE(node->count) + node->claiming;
}

bool vh_pool_is_full(struct virtio_hugepage *vh, int nid)
{
	struct vh_node_pool *node = &vh->pool.nodes[nid];

	return (frames_held(node) + READ_ONCE(node->nr_parcels)) * VH_FRAME_PAGES * 100 >=
	       node_present_pages(nid) * READ_ONCE(pool_percent);
}

/* Whether to book frames on host base pages, for the host to promote */
bool vh_wants_unbacked(struct virtio_hugepage *vh, int nid)
{
	struct vh_node_pool *node = &vh->pool.nodes[nid];
	struct vh_agent_advice advice;
	unsigned long wanted = vh_agent_advice(&advice) ? advice.preback : node->demand;

	if (vh->recycling)
		wanted += advice.wanted;
	return frames_held(node) < min(wanted, MAX_UNBACKED);
}

static bool should_book(struct virtio_hugepage *vh, struct vh_frame *frame, u8 host)
{
	struct vh_node_pool *node;
	struct vh_agent_advice advice;
	unsigned long count, needed;
	int nid;

	if (frame->state != VIRTIO_HUGEPAGE_GUEST_FREE || frame->host != host ||
	    frame->reported_free || time_before(jiffies, frame->wait_until))
		return false;

	nid = vh_frame_nid(frame);
	node = &vh->pool.nodes[nid];
	count = frames_held(node);
	if (vh_pool_is_full(vh, nid) ||
	    !vh_zone_can_spare(page_zone(pfn_to_page(frame->pfn)), node->claiming + 1))
		return false;

	if (host != VIRTIO_HUGEPAGE_HOST_HUGE)
		return vh_wants_unbacked(vh, nid);
	/* Without the redirect, a booking only keeps huge faults off the frame. */
	if (!vh->can_redirect)
		return count < node->to_realign;
	vh_agent_advice(&advice);
	/* On a healthy host, only the agent's promotions need frames. */
	if (!vh->scarce)
		return count < advice.wanted;
	needed = max_t(unsigned long, 2 * node->demand, advice.prezero) + advice.wanted +
		 node->to_realign;
	return !frame->expired || count < needed ||
	       (node->to_realign && !node->claiming && !vh_pool_has_backed(vh, nid));
}

int vh_book_frame(struct virtio_hugepage *vh, struct vh_frame *frame)
{
	int ret = claim(frame);

	trace_virtio_hugepage_book(frame->pfn, ret);
	if (ret)
		return ret;

	frame->state = VIRTIO_HUGEPAGE_GUEST_BOOKED;
	frame->booked_at = jiffies;
	vh_pool_add(vh, frame);
	vh_count(vh, VH_BOOKINGS);
	return 0;
}

static void run_booking(struct work_struct *work)
{
	struct booking *booking = container_of(work, struct booking, work);

	vh_book_frame(booking->vh, booking->frame);
}

/* Books the frames of the batch side by side, and empties it. */
static void book_batch(struct virtio_hugepage *vh, struct batch *batch)
{
	struct booking *booking, *end = batch->bookings + batch->count;

	for (booking = batch->bookings; booking < end; booking++) {
		booking->vh = vh;
		INIT_WORK_ONSTACK(&booking->work, run_booking);
		queue_work(vh->booking_wq, &booking->work);
	}
	for (booking = batch->bookings; booking < end; booking++) {
		flush_work(&booking->work);
		destroy_work_on_stack(&booking->work);
		vh->pool.nodes[vh_frame_nid(booking->frame)].claiming--;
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
static bool book_frames(struct virtio_hugepage *vh, u8 host, unsigned long deadline)
{
	struct batch batch = {};
	struct vh_frame *frame;
	bool more = false;

	vh_for_each_frame(vh, frame) {
		if (!should_book(vh, frame, host) || !vh_frame_is_free(frame))
			continue;
		if (time_before(jiffies, READ_ONCE(vh->pool.quiet_until)))
			break;
		more = true;
		if (!fits_batch(&batch, frame))
			continue;
		if (!take_quota(vh, deadline))
			break;
		batch.bookings[batch.count++].frame = frame;
		vh->pool.nodes[vh_frame_nid(frame)].claiming++;
		if (batch.count == PARALLEL_CLAIMS)
			book_batch(vh, &batch);
	}
	book_batch(vh, &batch);
	return more;
}

static bool book_all(struct virtio_hugepage *vh, u8 host, unsigned long deadline)
{
	while (book_frames(vh, host, deadline)) {
		if (!vh->quota || time_after(jiffies, deadline))
			return true;
	}
	return false;
}

/* Returns whether it ran out of time or quota. */
bool vh_book(struct virtio_hugepage *vh)
{
	unsigned long deadline = jiffies + SLICE;

	if (book_all(vh, VIRTIO_HUGEPAGE_HOST_HUGE, deadline))
		return true;
	/* Only frames that have host memory already: booking touches them. */
	return vh->can_redirect && vh->host_promoting &&
	       book_all(vh, VIRTIO_HUGEPAGE_HOST_BASE, deadline);
}

void vh_expire_bookings(struct virtio_hugepage *vh)
{
	unsigned long timeout = vh->timeout.ms * HZ / MSEC_PER_SEC;
	struct vh_frame *frame;

	vh_for_each_frame(vh, frame) {
		if (vh_frame_is_parcel(frame))
			vh_parcel_expire(vh, frame, timeout);
		if (frame->state != VIRTIO_HUGEPAGE_GUEST_BOOKED ||
		    time_before(jiffies, frame->booked_at + timeout) ||
		    !vh_pool_release(vh, frame))
			continue;
		frame->state = VIRTIO_HUGEPAGE_GUEST_FREE;
		frame->expired = true;
		vh_count(vh, VH_EXPIRIES);
	}
}

/* The host does not say when it has run out of huge pages, so go by what it gets done. */
static bool host_keeps_up(struct virtio_hugepage *vh)
{
	return vh->host_promoting &&
	       2 * vh->lately_promoted > vh->census.guest_huge - vh->census.aligned;
}

/* A cold page gains nothing, and may be one that the host has merged. */
bool vh_should_realign(struct virtio_hugepage *vh, const struct vh_frame *frame)
{
	return READ_ONCE(realign) && frame->misaligned &&
	       frame->history > VIRTIO_HUGEPAGE_HEAT_COLD &&
	       time_after_eq(jiffies, frame->wait_until + (host_keeps_up(vh) ? PROMOTE_GRACE : 0));
}

/* Clean page cache would be dropped rather than moved. */
static bool can_move(struct vh_frame *frame)
{
	struct folio *folio = pfn_folio(frame->pfn);
	bool movable;

	if (!folio_try_get(folio))
		return false;
	movable = pfn_folio(frame->pfn) == folio && folio_test_pmd_mappable(folio) &&
		  folio_test_swapbacked(folio) && !folio_maybe_dma_pinned(folio);
	folio_put(folio);
	return movable;
}

/*
 * The kernel migrates the huge page, and the redirect hands it a booked frame
 * to migrate to. Without the redirect, a frame that was freed a moment ago is
 * the likeliest to be handed out; if it is not, a later round tries again.
 */
static void realign_frame(struct virtio_hugepage *vh, struct vh_frame *frame,
			  struct list_head *emptied)
{
	struct page *page = vh->can_redirect ? NULL : vh_pool_take(vh, vh_frame_nid(frame));
	int ret;

	if (page)
		__free_pages(page, VH_FRAME_ORDER);
	ret = claim(frame);
	trace_virtio_hugepage_realign(frame->pfn, ret);
	if (ret)
		return;
	list_add(&pfn_to_page(frame->pfn)->lru, emptied);
	frame->misaligned = false;
	vh_count(vh, VH_REALIGNMENTS);
}

/* Returns whether it moved something, and so wants a new scan soon. */
bool vh_realign(struct virtio_hugepage *vh)
{
	unsigned long deadline = jiffies + SLICE;
	struct vh_frame *frame;
	struct page *page, *next;
	LIST_HEAD(emptied);
	bool moved;

	vh_for_each_frame(vh, frame) {
		if (!vh_should_realign(vh, frame) || !vh_pool_has_backed(vh, vh_frame_nid(frame)))
			continue;
		if (!can_move(frame))
			continue;
		if (!take_quota(vh, deadline))
			break;
		realign_frame(vh, frame, &emptied);
	}

	/* Only now, or the next huge page might have moved into one of these. */
	moved = !list_empty(&emptied);
	list_for_each_entry_safe(page, next, &emptied, lru)
		__free_pages(page, VH_FRAME_ORDER);
	return moved;
}
