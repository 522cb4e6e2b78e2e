// SPDX-License-Identifier: GPL-2.0-only
#include <linux/module.h>

#include "allocator/hooks.h"
#include "allocator/watermark.h"
#include "allocator/yield.h"
#include "frames/advice.h"
#include "frames/instance.h"
#include "frames/maps.h"
#include "frames/pool.h"
#include "frames/scan.h"
#include "frames/worker.h"
#include "jobs/book.h"
#include "jobs/claim.h"
#include "jobs/contents.h"
#include "jobs/recycle.h"
#include "options/reservation.h"

static bool recycle = true;
module_param_cb(recycle, &vh_bool_ops, &recycle, 0644);
MODULE_PARM_DESC(recycle, "Promote into the frames that promotions have vacated (default Y)");

#define RECOUNTS_PER_BATCH	256

/* It lingers to finish off the last frames, and to bridge the agent's pauses. */
static struct vh_switch recycling;
static unsigned long recount_from;

int vh_recycle_init(void)
{
	recycling = (struct vh_switch){};
	return 0;
}

bool vh_recycling(void)
{
	return recycling.is_on;
}

/* With no free frame that lacks host memory, the VM cannot grow. */
bool vh_can_recycle(void)
{
	return READ_ONCE(recycle) && vh_can_claim() && vh_can_redirect() && !vh_broken() &&
	       READ_ONCE(vh_census()->free_unbacked);
}

void vh_update_recycling(void)
{
	bool was_on = recycling.is_on;
	struct vh_frame *frame;

	if (vh_can_recycle())
		vh_linger(&recycling, vh_promotions_waiting());
	else
		recycling.is_on = false;
	if (recycling.is_on || !was_on)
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
	if (frame->content != VH_BASE_PAGES)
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
			vh_round_at(jiffies);
			return;
		}
		frame->used = count_used(frame);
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
		holes += VH_FRAME_PAGES - frame->used;
		if ((frame->host == VIRTIO_HUGEPAGE_HOST_HUGE ||
		     (frame->host == VIRTIO_HUGEPAGE_HOST_BASE && vh_host_promoting())) &&
		    vh_is_due(frame->wait_until))
			vh_shortlist_offer(best, frame, VH_FRAME_PAGES - frame->used + 1);
	}
	return holes;
}

static bool finish_off(struct vh_frame *frame, int nid)
{
	bool starving = vh_promotions_waiting() && !vh_pool_count_on(nid);
	struct vh_contents contents = {};

	if (vh_pool_is_full(nid) || !vh_zone_can_spare(page_zone(pfn_to_page(frame->pfn))))
		return false;
	if (!vh_read_contents(frame, &contents) || !vh_may_drop_cache(&contents)) {
		vh_frame_postpone(frame);
		vh_round_at(frame->wait_until);
		return false;
	}
	if (!vh_worth_finishing(&contents, starving) || vh_book_frame(frame))
		return false;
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
	unsigned long deadline = jiffies + VH_TURN;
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
