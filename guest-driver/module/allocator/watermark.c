// SPDX-License-Identifier: GPL-2.0-only
#include "allocator/watermark.h"
#include "kernel/compat.h"

/* Booking leaves this share of a zone free, beyond its watermark. */
#define ZONE_SLACK_DIVISOR	32

/* Leaves out what the allocator keeps for CMA, and for those who need a low zone. */
unsigned long vh_zone_free_pages(struct zone *zone)
{
	unsigned long free = zone_page_state(zone, NR_FREE_PAGES);
	unsigned long kept = zone_page_state(zone, NR_FREE_CMA_PAGES) +
			     zone->lowmem_reserve[ZONE_MOVABLE];

	return free - min(free, kept);
}

bool vh_zone_can_spare(struct zone *zone)
{
	unsigned long keep = high_wmark_pages(zone) + zone_managed_pages(zone) / ZONE_SLACK_DIVISOR;

	return vh_zone_free_pages(zone) > keep + VH_FRAME_PAGES;
}

bool vh_node_runs_short(int nid)
{
	int index;

	for (index = MAX_NR_ZONES - 1; index >= 0; index--) {
		struct zone *zone = &NODE_DATA(nid)->node_zones[index];
		unsigned long slack = zone_managed_pages(zone) / ZONE_SLACK_DIVISOR;

		/* A tiny zone, such as ZONE_DMA, would run out before the pool could yield. */
		if (slack < VH_FRAME_PAGES)
			continue;
		if (vh_zone_free_pages(zone) > high_wmark_pages(zone) + slack / 2)
			return false;
	}
	return true;
}
