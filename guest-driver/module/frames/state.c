// SPDX-License-Identifier: GPL-2.0-only
#include <linux/memory_hotplug.h>
#include <linux/mmzone.h>

#include "frames/pool.h"
#include "frames/state.h"

/* It divides 511, so that both ends of a frame are looked at. */
#define BALLOON_STRIDE		73

/* virtio-mem unplugs parts of a block that stays online, and a balloon may hold a frame. */
static bool is_given_up(struct page *first)
{
	unsigned long i;

	for (i = 0; i < VH_FRAME_PAGES; i++) {
		if (!PageOffline(first + i))
			return false;
	}
	return true;
}

static bool is_usable(unsigned long pfn)
{
	struct page *first = pfn_to_online_page(pfn);
	struct page *last = pfn_to_online_page(pfn + VH_FRAME_PAGES - 1);

	return first && last && !PageReserved(first) && !PageReserved(last) &&
	       page_zone(first) == page_zone(last) && !is_given_up(first);
}

/* Pages that virtio-mem has not plugged may be reserved too, and hold nothing. */
static bool is_partly_reserved(unsigned long pfn)
{
	struct page *first = pfn_to_online_page(pfn);

	return first && !PageOffline(first) &&
	       (PageReserved(first) || PageReserved(first + VH_FRAME_PAGES - 1));
}

/* The free block that holds all of the frame at @pfn, or NULL */
static struct page *free_block_of(unsigned long pfn)
{
	unsigned int order;

	for (order = VH_FRAME_ORDER; order <= MAX_PAGE_ORDER; order++) {
		struct page *head = pfn_to_page(round_down(pfn, 1UL << order));

		if (PageBuddy(head) && READ_ONCE(page_private(head)) >= order)
			return head;
	}
	return NULL;
}

/* A page that was just freed sits on a per-CPU list, with no flag to say so. */
static bool has_no_user(struct page *first)
{
	unsigned long i;

	for (i = 0; i < VH_FRAME_PAGES; i++) {
		struct page *page = first + i;

		if (vh_page_has_user(page) || PageSlab(page) || PageOffline(page))
			return false;
	}
	return true;
}

/* Whether the frame is in a larger free block, or in one that is away being reported */
bool vh_frame_pair_is_free(const struct vh_frame *frame)
{
	unsigned long other = frame->pfn ^ VH_FRAME_PAGES;

	return is_usable(other) && has_no_user(pfn_to_page(other)) &&
	       has_no_user(pfn_to_page(frame->pfn));
}

/* Whether it is free now, which may be long after the scan */
bool vh_frame_is_free(const struct vh_frame *frame)
{
	struct page *block = free_block_of(frame->pfn);

	if (block)
		return !PageReported(block);
	/* A block that is being reported looks the same, and is the host's by then. */
	if (vh_reports_free_pages() && vh_frame_pair_is_free(frame) &&
	    !free_block_of(frame->pfn ^ VH_FRAME_PAGES))
		return false;
	return has_no_user(pfn_to_page(frame->pfn));
}

/* The caller has a reference. Clean page cache would be dropped rather than moved. */
static bool can_move(struct folio *folio)
{
	long expected = folio_entire_mapcount(folio) + 1;

	if (!folio_test_anon(folio) || folio_test_swapcache(folio))
		expected += folio_nr_pages(folio);
	/* Whoever locked it wants no page faults. Any further reference is a pin. */
	return folio_test_swapbacked(folio) && !folio_test_unevictable(folio) &&
	       !folio_test_mlocked(folio) && folio_ref_count(folio) <= expected;
}

/* Returns VH_BASE_PAGES unless a PMD maps the page. */
static enum vh_content kind_of_huge_page(struct page *page)
{
	struct folio *folio = page_folio(page);
	enum vh_content content;

	/* Without a reference, a folio may turn into a tail page, so test only pages. */
	if (!PageCompound(page) || !folio_try_get(folio))
		return VH_BASE_PAGES;
	if (page_folio(page) != folio || !folio_test_pmd_mappable(folio) ||
	    folio_entire_mapcount(folio) <= 0)
		content = VH_BASE_PAGES;
	else if (folio_test_hugetlb(folio))
		content = VH_HUGETLB;
	else
		content = can_move(folio) ? VH_HUGE : VH_UNMOVABLE_HUGE;
	folio_put(folio);
	return content;
}

/*
 * A balloon takes whatever is free, so a few pages tell. A frame that the host has split
 * gets a closer look, at a stride that no regular pattern of frees shares.
 */
bool vh_frame_is_in_balloon(const struct vh_frame *frame)
{
	unsigned int stride =
		frame->host == VIRTIO_HUGEPAGE_HOST_BASE ? BALLOON_STRIDE : VH_FRAME_PAGES - 1;
	struct page *first = pfn_to_online_page(frame->pfn);
	unsigned int i;

	for (i = 0; first && i < VH_FRAME_PAGES; i += stride) {
		if (PageOffline(first + i))
			return true;
	}
	return false;
}

enum vh_content vh_frame_read_content(struct vh_frame *frame)
{
	bool was_huge = frame->content >= VH_HUGE || frame->content == VH_FREED_HUGE;
	struct page *page, *block;

	if (vh_frame_is_in_balloon(frame))
		frame->was_ballooned = true;
	else if (frame->host == VIRTIO_HUGEPAGE_HOST_HUGE || READ_ONCE(frame->vacating))
		frame->was_ballooned = false;
	if (!is_usable(frame->pfn))
		return is_partly_reserved(frame->pfn) ? VH_PARTLY_RESERVED : VH_ABSENT;
	if (vh_frame_booked(frame))
		return VH_BOOKED;

	page = pfn_to_page(frame->pfn);
	block = free_block_of(frame->pfn);
	if (block && PageReported(block))
		return VH_REPORTED_FREE;
	if (block || has_no_user(page))
		return was_huge ? VH_FREED_HUGE : VH_FREE;
	return kind_of_huge_page(page);
}
