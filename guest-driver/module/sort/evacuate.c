// SPDX-License-Identifier: GPL-2.0-only
#include "allocator/watermark.h"
#include "allocator/yield.h"
#include "frames/maps.h"
#include "frames/worker.h"
#include "jobs/claim.h"
#include "kernel/isolation.h"
#include "kernel/move.h"
#include "sort/evacuate.h"

#define COPY_GFP	(GFP_NOWAIT | __GFP_MOVABLE | __GFP_THISNODE | __GFP_NOMEMALLOC | \
			 __GFP_NOWARN)

bool vh_may_sort(void)
{
	/* Moving a page interrupts every CPU that its process runs on. */
	return vh_can_claim() && !vh_broken() && !vh_has_isolated_cpus();
}

bool vh_frame_may_be_sorted(const struct vh_frame *frame)
{
	return frame->content == VH_BASE_PAGES && frame->host != VIRTIO_HUGEPAGE_HOST_UNBACKED &&
	       !frame->unseen_samples_left && !vh_frame_reserved(frame) &&
	       pfn_to_online_page(frame->pfn);
}

/* The allocator may offer the frame's own pages. Those go to @held. */
static struct page *alloc_outside(const struct vh_frame *frame, struct list_head *held)
{
	for (;;) {
		struct page *page = vh_alloc_base_page(vh_frame_nid(frame), COPY_GFP);

		if (!page || round_down(page_to_pfn(page), VH_FRAME_PAGES) != frame->pfn)
			return page;
		list_add(&page->lru, held);
	}
}

static void move_cache(const struct vh_frame *frame)
{
	struct page *to = NULL, *page, *next;
	unsigned long pfn;
	LIST_HEAD(held);

	for (pfn = frame->pfn; pfn < frame->pfn + VH_FRAME_PAGES; pfn++) {
		to = to ?: alloc_outside(frame, &held);
		if (!to)
			break;
		vh_move_cached_page(pfn, &to);
		vh_pace();
	}
	if (to)
		__free_page(to);
	list_for_each_entry_safe(page, next, &held, lru)
		__free_page(page);
}

bool vh_prepare_claim(struct vh_frame *frame, const struct vh_contents *contents)
{
	struct zone *zone = page_zone(pfn_to_page(frame->pfn));
	struct vh_contents left = {};

	if (contents->clean_large || vh_under_pressure() ||
	    vh_zone_free_pages(zone) < low_wmark_pages(zone) + 2 * VH_FRAME_PAGES)
		return false;
	if (!contents->clean)
		return true;
	move_cache(frame);
	return vh_read_all_contents(frame, &left) && !left.clean;
}
