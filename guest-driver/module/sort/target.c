// SPDX-License-Identifier: GPL-2.0-only
#include "allocator/watermark.h"
#include "frames/maps.h"
#include "frames/scan.h"
#include "frames/state.h"
#include "jobs/claim.h"
#include "sort/evacuate.h"
#include "sort/target.h"

/* Gathering stops if holes of this part of RAM stay unfilled. */
#define GROWTH_RAM_DIVISOR	128

void vh_offer_as_target(struct vh_target *target, struct vh_frame *sorted)
{
	if (target->nr_sorted == ARRAY_SIZE(target->sorted))
		memmove(target->sorted, target->sorted + 1, --target->nr_sorted * sizeof(sorted));
	target->sorted[target->nr_sorted++] = sorted;
}

static bool take(struct vh_target *target, struct vh_frame *frame)
{
	struct page *head = pfn_to_page(frame->pfn);

	if (vh_claim(frame))
		return false;
	if (!vh_take_frame_apart(head)) {
		__free_pages(head, VH_FRAME_ORDER);
		return false;
	}
	vh_frame_set_content(frame, VH_BASE_PAGES);
	frame->sorted = false;
	frame->gathered = false;
	frame->was_ballooned = false;
	/* The host should not wait for samples to learn that it is hot. */
	frame->history = U8_MAX;
	target->frame = frame;
	target->filled = 0;
	return true;
}

static bool empty_and_take(struct vh_target *target, struct vh_frame *frame, int nid)
{
	struct vh_contents contents = {};

	return vh_frame_may_be_sorted(frame) && vh_frame_nid(frame) == nid &&
	       vh_read_all_contents(frame, &contents) && vh_prepare_claim(frame, &contents) &&
	       take(target, frame);
}

/* A host-huge frame is best. One that the host has split may be in its swap. */
static unsigned int rank_of_free(const struct vh_frame *frame)
{
	if (frame->content < VH_FREE || frame->content > VH_REPORTED_FREE ||
	    !pfn_to_online_page(frame->pfn))
		return 0;
	if (!vh_frame_bookable(frame) || frame->host == VIRTIO_HUGEPAGE_HOST_UNBACKED)
		return 2;
	if (frame->host == VIRTIO_HUGEPAGE_HOST_HUGE)
		return 4;
	return vh_host_level() == VH_SHORT ? 1 : 3;
}

static bool take_free_frame(struct vh_target *target, int nid)
{
	struct vh_shortlist best = {};
	struct vh_frame *frame;
	unsigned int i;

	vh_for_each_frame(frame) {
		if (rank_of_free(frame) && vh_frame_nid(frame) == nid &&
		    vh_zone_can_spare(page_zone(pfn_to_page(frame->pfn))))
			vh_shortlist_offer(&best, frame, rank_of_free(frame));
	}
	for (i = 0; i < best.count; i++) {
		frame = best.frames[i];
		if (vh_frame_read_content(frame) == frame->content && take(target, frame))
			return true;
	}
	return false;
}

/*
 * Holes that stay unfilled mean that as many fresh pages were used, which the host must back.
 * One target makes at most a frame of holes. Any more come from frees or drained per-CPU lists.
 */
static bool guest_has_grown(struct vh_target *target)
{
	long slack = max(VH_BATCH_FRAMES * VH_FRAME_PAGES, totalram_pages() / GROWTH_RAM_DIVISOR);
	unsigned long scattered = vh_scattered_pages(NUMA_NO_NODE);

	if (target->opened)
		target->holes += min_t(long, scattered - target->scattered, VH_FRAME_PAGES);
	target->holes = max(target->holes, -slack);
	target->scattered = scattered;
	return target->holes > slack;
}

bool vh_open_target(struct vh_target *target, struct vh_frame *source)
{
	bool is_first = !target->opened;
	int nid = vh_frame_nid(source);

	if (guest_has_grown(target))
		return false;
	target->opened = true;
	while (target->nr_sorted) {
		if (empty_and_take(target, target->sorted[--target->nr_sorted], nid))
			return true;
	}
	/* A guest whose page cache fills its memory has no free frame to begin with. */
	return take_free_frame(target, nid) || (is_first && empty_and_take(target, source, nid));
}

void vh_close_target(struct vh_target *target)
{
	if (target->frame && target->filled < VH_FRAME_PAGES)
		free_contig_range(target->frame->pfn + target->filled,
				  VH_FRAME_PAGES - target->filled);
	target->frame = NULL;
}
