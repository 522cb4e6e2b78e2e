// SPDX-License-Identifier: GPL-2.0-only
#include <linux/module.h>

#include "base/advice.h"
#include "base/instance.h"
#include "booking/batch.h"
#include "booking/book.h"
#include "booking/claim.h"
#include "compact/contents.h"
#include "compact/recycle.h"
#include "place/hooks.h"
#include "pool/pool.h"
#include "pool/reservation.h"
#include "pool/watermark.h"
#include "pool/yield.h"
#include "scan/scan.h"
#include "transport/maps.h"

static bool recycle = true;
module_param(recycle, bool, 0644);
MODULE_PARM_DESC(recycle, "Promote into the frames that promotions have vacated (default Y)");

/* Long enough to finish off the last frames, and to bridge the agent's pauses */
#define LINGER			(10 * HZ)
#define SLICE			(HZ / 2)
#define RECOUNTS_PER_BATCH	256

/* The worker's */
static bool recycling;
static unsigned long recycle_until;
static unsigned long recount_from;

int vh_recycle_init(void)
{
	recycling = false;
	return 0;
}

bool vh_recycling(void)
{
	return recycling;
}

/* With no free frame that lacks host memory, the VM cannot grow. */
bool vh_can_recycle(void)
{
	return READ_ONCE(recycle) && vh_can_claim() && vh_can_redirect() && !vh_broken() &&
	       READ_ONCE(vh_census()->free_unbacked);
}

static unsigned int promotions_waiting(void)
{
	struct vh_agent_advice advice;

	vh_get_advice(&advice);
	return advice.wanted;
}

void vh_update_recycling(void)
{
	bool was_recycling = recycling, wanted = promotions_waiting();
	struct vh_frame *frame;

	if (wanted)
		recycle_until = jiffies + LINGER;
	recycling = vh_can_recycle() &&
		    (wanted || (was_recycling && time_before(jiffies, recycle_until)));
	if (recycling || !was_recycling)
		return;
	vh_for_each_frame(frame)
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
	return READ_ONCE(frame->vacating) && !vh_frame_reserved(frame);
}

static void recount(void)
{
	unsigned int counted = 0;
	struct vh_frame *frame;

	vh_for_each_frame(frame) {
		if (frame->pfn < recount_from || !is_vacating(frame))
			continue;
		if (counted++ == RECOUNTS_PER_BATCH) {
			recount_from = frame->pfn;
			return;
		}
		frame->holes = VH_FRAME_PAGES - count_used(frame);
	}
	recount_from = 0;
}

/* Finds a node's emptiest frames. Returns the free pages in all that are being vacated. */
static unsigned long choose_frames(int nid, struct vh_shortlist *best)
{
	unsigned long holes = 0;
	struct vh_frame *frame;

	vh_for_each_frame(frame) {
		if (!is_vacating(frame) || vh_frame_nid(frame) != nid)
			continue;
		holes += frame->holes;
		if (time_after_eq(jiffies, frame->wait_until) &&
		    (frame->host == VIRTIO_HUGEPAGE_HOST_HUGE ||
		     (frame->host == VIRTIO_HUGEPAGE_HOST_BASE && vh_host_promoting())))
			vh_shortlist_offer(best, frame, frame->holes + 1);
	}
	return holes;
}

static bool finish_off(struct vh_frame *frame, int nid)
{
	bool starving = promotions_waiting() && !vh_pool_count_on(nid);
	struct vh_contents contents = {};

	if (vh_pool_is_full(nid) || !vh_zone_can_spare(page_zone(pfn_to_page(frame->pfn)), 1))
		return false;
	if (!vh_read_contents(frame, &contents) || !vh_may_drop_cache(&contents)) {
		vh_frame_postpone(frame);
		return false;
	}
	if (!vh_worth_finishing(&contents, starving) || vh_book_frame(frame))
		return false;
	frame->holes = 0;
	vh_count(VH_RECYCLINGS);
	return true;
}

static bool recycle_batch(int nid)
{
	struct vh_shortlist best = {};
	unsigned long holes = choose_frames(nid, &best);
	bool gained = false;
	unsigned int i;

	/* Without holes to move into, the pages would break up a fresh frame. */
	for (i = 0; i < best.count && holes >= VH_FRAME_PAGES; i++) {
		if (finish_off(best.frames[i], nid)) {
			holes -= VH_FRAME_PAGES;
			gained = true;
		}
	}
	return gained;
}

bool vh_recycle(void)
{
	unsigned long deadline = jiffies + SLICE;
	bool gained = false;
	int nid;

	if (vh_under_pressure())
		return false;
	for_each_node_state(nid, N_MEMORY) {
		/* The pages that a batch has moved fill holes, so count again. */
		do {
			recount();
			if (!recycle_batch(nid))
				break;
			gained = true;
		} while (time_before(jiffies, deadline));
	}
	return gained;
}
