// SPDX-License-Identifier: GPL-2.0-only
/*
 * Finds out which frames are huge pages and which are free. It takes no locks,
 * so the answer is a hint: alloc_contig_range() checks before anything moves.
 */
#include <linux/memory_hotplug.h>
#include <linux/mmzone.h>

#include "driver.h"

/* How long the host gets to notice a new huge page */
#define NOTICE_GRACE		(2 * HZ)
#define DEMAND_HALF_LIFE	(4 * HZ)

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

static bool is_huge_mapped(struct vh_frame *frame, struct page *page)
{
	struct folio *folio = page_folio(page);
	bool huge;

	/* Without a reference, a folio may turn into a tail page, so test only pages. */
	if (!PageCompound(page) || !folio_try_get(folio))
		return false;
	huge = page_folio(page) == folio && folio_test_pmd_mappable(folio) &&
	       folio_entire_mapcount(folio) > 0;
	frame->hugetlb = huge && folio_test_hugetlb(folio);
	folio_put(folio);
	return huge;
}

static u8 read_state(struct vh_frame *frame)
{
	struct page *page, *block;

	frame->hugetlb = false;
	frame->reported_free = false;
	frame->usable = is_usable(frame->pfn);
	if (!frame->usable)
		return VIRTIO_HUGEPAGE_GUEST_BASE;
	if (vh_frame_booked(frame))
		return VIRTIO_HUGEPAGE_GUEST_BOOKED;

	block = free_block_of(frame->pfn);
	if (block) {
		frame->reported_free = PageReported(block);
		return VIRTIO_HUGEPAGE_GUEST_FREE;
	}
	page = pfn_to_page(frame->pfn);
	if (is_huge_mapped(frame, page))
		return VIRTIO_HUGEPAGE_GUEST_HUGE;
	return has_no_user(page) ? VIRTIO_HUGEPAGE_GUEST_FREE : VIRTIO_HUGEPAGE_GUEST_BASE;
}

static void note_state(struct virtio_hugepage *vh, struct vh_frame *frame, u8 state)
{
	bool huge = state == VIRTIO_HUGEPAGE_GUEST_HUGE;
	bool misaligned = huge && !frame->hugetlb && frame->host == VIRTIO_HUGEPAGE_HOST_BASE;

	if (state == VIRTIO_HUGEPAGE_GUEST_FREE || state == VIRTIO_HUGEPAGE_GUEST_BOOKED) {
		frame->history = 0;
		frame->find_lasts = 0;
	} else if (state != frame->state && vh->scanned) {
		/* Somebody took it. Once it is freed, it goes back in the bucket. */
		frame->history |= VH_JUST_USED;
		frame->expired = false;
		if (huge || vh_frame_is_parcel(frame))
			vh->pool.nodes[vh_frame_nid(frame)].demand++;
	}

	if (state != frame->state) {
		frame->failures = 0;
		frame->wait_until = jiffies;
		frame->filled_at = jiffies;
		frame->score = 0;
		frame->rated_at = 0;
		frame->holes = 0;
	}
	if (misaligned && !frame->misaligned)
		frame->wait_until = jiffies + NOTICE_GRACE;
	vh->lately_promoted += frame->misaligned && huge && !misaligned;
	frame->misaligned = misaligned;
	frame->state = state;
}

static void count_frame(struct vh_census *census, struct vh_frame *frame)
{
	bool host_huge = frame->host == VIRTIO_HUGEPAGE_HOST_HUGE;
	bool guest_huge = frame->state == VIRTIO_HUGEPAGE_GUEST_HUGE;

	census->frames++;
	census->host_huge += host_huge;
	census->guest_huge += guest_huge;
	census->aligned += host_huge && guest_huge;
	census->host_base += frame->host == VIRTIO_HUGEPAGE_HOST_BASE;
	if (vh_frame_is_parcel(frame)) {
		census->parcels++;
		census->parcel_pages += vh_parcel_unused(frame);
	}
	if (frame->history > VIRTIO_HUGEPAGE_HEAT_COLD) {
		census->in_use++;
		census->aligned_in_use += host_huge && guest_huge;
	}
	if (frame->state == VIRTIO_HUGEPAGE_GUEST_BASE)
		return;
	census->free += !guest_huge;
	if (frame->state == VIRTIO_HUGEPAGE_GUEST_FREE)
		census->free_unbacked +=
			frame->host == VIRTIO_HUGEPAGE_HOST_UNBACKED || frame->reported_free;
	census->on_base_pages += frame->host == VIRTIO_HUGEPAGE_HOST_BASE;
}

static void count_on_node(struct virtio_hugepage *vh, const struct vh_frame *frame)
{
	struct vh_node_pool *node = &vh->pool.nodes[vh_frame_nid(frame)];

	node->to_realign += vh_should_realign(vh, frame);
	if (frame->state == VIRTIO_HUGEPAGE_GUEST_FREE ||
	    frame->state == VIRTIO_HUGEPAGE_GUEST_BOOKED)
		node->ready += frame->host == VIRTIO_HUGEPAGE_HOST_HUGE;
}

static void add_online_memory(struct virtio_hugepage *vh)
{
	const unsigned long step = min_t(unsigned long, PAGES_PER_SECTION,
					 VH_CHUNK_FRAMES * VH_FRAME_PAGES);
	unsigned long pfn;
	int nid;

	for_each_node_state(nid, N_MEMORY) {
		for (pfn = round_down(node_start_pfn(nid), step); pfn < node_end_pfn(nid);
		     pfn += step) {
			if (pfn_to_online_page(pfn))
				vh_frame_get(vh, pfn >> VH_FRAME_ORDER);
		}
		cond_resched();
	}
}

static void start_node_counts(struct virtio_hugepage *vh)
{
	bool fade = time_after_eq(jiffies, vh->demand_fades_at);
	int nid;

	for_each_node(nid) {
		vh->pool.nodes[nid].to_realign = 0;
		vh->pool.nodes[nid].ready = 0;
		if (fade)
			vh->pool.nodes[nid].demand /= 2;
	}
	if (fade) {
		vh->lately_promoted /= 2;
		vh->demand_fades_at = jiffies + DEMAND_HALF_LIFE;
	}
}

void vh_scan(struct virtio_hugepage *vh)
{
	struct vh_census census = {};
	struct vh_frame *frame;

	add_online_memory(vh);
	start_node_counts(vh);
	vh_for_each_frame(vh, frame) {
		note_state(vh, frame, read_state(frame));
		if (!frame->usable)
			continue;
		count_frame(&census, frame);
		count_on_node(vh, frame);
	}
	vh->census = census;
	vh->scanned = true;
	WRITE_ONCE(vh->scarce, vh_is_scarce(&census, vh_fmfi(vh, NUMA_NO_NODE), vh->scarce));
}
