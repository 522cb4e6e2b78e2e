// SPDX-License-Identifier: GPL-2.0-only
/*
 * Keeps the agent's promotions from growing the VM on the host.
 *
 * A promotion copies base pages into a new frame. The frames that they leave keep
 * their host memory, and a few other pages, so the next promotion would take yet
 * another new one. While promotions go on, we move those pages out, and book the
 * frames for the next promotions. Unlike compaction, this runs on a healthy host too.
 */
#include <linux/module.h>

#include "driver.h"

static bool recycle = true;
module_param(recycle, bool, 0644);
MODULE_PARM_DESC(recycle, "Promote into the frames that promotions have vacated (default Y)");

/* Long enough to finish off the last frames, and to bridge the agent's pauses */
#define LINGER			(10 * HZ)
#define RECOUNTS_PER_ROUND	256

/* With no free frame that lacks host memory, the VM cannot grow. */
bool vh_can_recycle(struct virtio_hugepage *vh)
{
	return READ_ONCE(recycle) && READ_ONCE(vh->can_redirect) && !READ_ONCE(vh->broken) &&
	       READ_ONCE(vh->census.free_unbacked);
}

static unsigned int promotions_waiting(void)
{
	struct vh_agent_advice advice;

	vh_agent_advice(&advice);
	return advice.wanted;
}

/* Call after each scan. */
void vh_update_recycling(struct virtio_hugepage *vh)
{
	bool was_recycling = vh->recycling, wanted = promotions_waiting();
	struct vh_frame *frame;

	if (wanted)
		vh->recycle_until = jiffies + LINGER;
	vh->recycling = vh_can_recycle(vh) &&
			(wanted || (was_recycling && time_before(jiffies, vh->recycle_until)));
	if (vh->recycling || !was_recycling)
		return;
	vh_for_each_frame(vh, frame)
		WRITE_ONCE(frame->vacating, false);
}

/* The free lists would not do: pages that were just freed are on the CPUs' own. */
static unsigned int count_used(const struct vh_frame *frame)
{
	struct page *first = pfn_to_page(frame->pfn);
	unsigned int used = 0, i;

	for (i = 0; i < VH_FRAME_PAGES; i++)
		used += vh_page_has_user(first + i) || PageSlab(first + i);
	return used;
}

static bool is_vacating(struct vh_frame *frame)
{
	if (frame->state != VIRTIO_HUGEPAGE_GUEST_BASE || !frame->usable)
		WRITE_ONCE(frame->vacating, false);
	return READ_ONCE(frame->vacating) && !vh_frame_is_parcel(frame);
}

static void recount(struct virtio_hugepage *vh)
{
	unsigned int counted = 0;
	struct vh_frame *frame;

	vh_for_each_frame(vh, frame) {
		if (frame->pfn < vh->recount_from || !is_vacating(frame))
			continue;
		if (counted++ == RECOUNTS_PER_ROUND) {
			vh->recount_from = frame->pfn;
			return;
		}
		frame->holes = VH_FRAME_PAGES - count_used(frame);
	}
	vh->recount_from = 0;
}

/* Finds a node's emptiest frames. Returns the free pages in all that are being vacated. */
static unsigned long choose_frames(struct virtio_hugepage *vh, int nid, struct vh_shortlist *best)
{
	unsigned long holes = 0;
	struct vh_frame *frame;

	vh_for_each_frame(vh, frame) {
		if (!is_vacating(frame) || vh_frame_nid(frame) != nid)
			continue;
		holes += frame->holes;
		if (time_after_eq(jiffies, frame->wait_until) &&
		    (frame->host == VIRTIO_HUGEPAGE_HOST_HUGE ||
		     (frame->host == VIRTIO_HUGEPAGE_HOST_BASE && vh->host_promoting)))
			vh_shortlist_offer(best, frame, frame->holes + 1);
	}
	return holes;
}

static bool finish_off(struct virtio_hugepage *vh, struct vh_frame *frame, int nid)
{
	bool starving = promotions_waiting() && !READ_ONCE(vh->pool.nodes[nid].count);
	struct vh_contents contents = {};

	if (vh_pool_is_full(vh, nid) || !vh_zone_can_spare(page_zone(pfn_to_page(frame->pfn)), 1))
		return false;
	if (!vh_read_contents(frame, &contents) || !vh_may_drop_cache(&contents)) {
		vh_frame_postpone(frame);
		return false;
	}
	if (!vh_worth_finishing(&contents, starving) || vh_book_frame(vh, frame))
		return false;
	frame->holes = 0;
	vh_count(vh, VH_RECYCLINGS);
	return true;
}

/* One batch for each node. Returns whether it booked something. */
bool vh_recycle(struct virtio_hugepage *vh)
{
	bool gained = false;
	int nid;

	if (time_before(jiffies, READ_ONCE(vh->pool.quiet_until)))
		return false;
	recount(vh);
	for_each_node_state(nid, N_MEMORY) {
		struct vh_shortlist best = {};
		unsigned long holes = choose_frames(vh, nid, &best);
		unsigned int i;

		/* Without holes to move into, the pages would break up a fresh frame. */
		for (i = 0; i < best.count && holes >= VH_FRAME_PAGES; i++) {
			if (finish_off(vh, best.frames[i], nid)) {
				holes -= VH_FRAME_PAGES;
				gained = true;
			}
		}
	}
	return gained;
}
