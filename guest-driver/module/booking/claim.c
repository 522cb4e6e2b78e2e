// SPDX-License-Identifier: GPL-2.0-only
#include <linux/mm.h>

#include "booking/claim.h"
#include "scan/state.h"

/* Each alloc_contig_range() interrupts every CPU to drain its lists. */
#define CLAIMS_PER_SECOND	512
/* A zone keeps this share of itself free, beyond its watermark. */
#define ZONE_SLACK_DIVISOR	32

static unsigned long quota;
static unsigned long quota_due;

int vh_claim_init(void)
{
	quota_due = jiffies;
	return 0;
}

bool vh_claim_quota_spent(void)
{
	return !quota;
}

bool vh_take_claim_quota(unsigned long deadline)
{
	if (time_after_eq(jiffies, quota_due)) {
		quota = CLAIMS_PER_SECOND;
		quota_due = jiffies + HZ;
	}
	if (!quota || time_after(jiffies, deadline))
		return false;
	quota--;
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

int vh_claim(struct vh_frame *frame)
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
