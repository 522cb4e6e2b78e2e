// SPDX-License-Identifier: GPL-2.0-only
#include <linux/memory_hotplug.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "pool/pool.h"
#include "pool/reservation.h"
#include "scan/scan.h"
#include "scan/state.h"
#include "transport/maps.h"

static bool realign = true;
module_param(realign, bool, 0644);
MODULE_PARM_DESC(realign, "Move misaligned huge pages onto host huge pages (default Y)");

/* How long the host gets to notice a new huge page */
#define NOTICE_GRACE		(2 * HZ)
/* How much longer a misaligned huge page waits for a host that keeps up */
#define PROMOTE_GRACE		(6 * HZ)
#define DEMAND_HALF_LIFE	(4 * HZ)

static struct {
	struct vh_census census;
	struct vh_node_needs *nodes;
	/* Misaligned huge pages that the host has mended. It fades with the demand. */
	unsigned long lately_promoted;
	unsigned long demand_fades_at;
	bool scanned;
	bool scarce;
} scan;

const struct vh_census *vh_census(void)
{
	return &scan.census;
}

const struct vh_node_needs *vh_needs(int nid)
{
	return &scan.nodes[nid];
}

bool vh_scarce(void)
{
	return READ_ONCE(scan.scarce);
}

unsigned int vh_fmfi(int only_nid)
{
	unsigned long whole = 0, pieces = 0;
	int nid, zone, order;

	for_each_node_state(nid, N_MEMORY) {
		if (only_nid != NUMA_NO_NODE && nid != only_nid)
			continue;
		whole += vh_pool_count_on(nid) * VH_FRAME_PAGES;
		for (zone = 0; zone < MAX_NR_ZONES; zone++) {
			struct free_area *areas = NODE_DATA(nid)->node_zones[zone].free_area;

			for (order = 0; order < VH_FRAME_ORDER; order++)
				pieces += READ_ONCE(areas[order].nr_free) << order;
			for (; order <= MAX_PAGE_ORDER; order++)
				whole += READ_ONCE(areas[order].nr_free) << order;
		}
	}
	return vh_fmfi_percent(whole + pieces, whole);
}

/* The host does not say when it has run out of huge pages, so go by what it gets done. */
static bool host_keeps_up(void)
{
	return vh_host_promoting() &&
	       2 * scan.lately_promoted > scan.census.guest_huge - scan.census.aligned;
}

/* A page that is cold, or was read once, gains nothing. And the host may have merged it. */
bool vh_should_realign(const struct vh_frame *frame)
{
	if (!READ_ONCE(realign) || !frame->misaligned || !frame->movable || frame->user_is_isolated)
		return false;
	return hweight8(frame->history) > 1 &&
	       time_after_eq(jiffies, frame->wait_until + (host_keeps_up() ? PROMOTE_GRACE : 0));
}

static void note_state(struct vh_frame *frame, u8 state)
{
	bool huge = state == VIRTIO_HUGEPAGE_GUEST_HUGE;
	bool misaligned = huge && !frame->hugetlb && frame->host == VIRTIO_HUGEPAGE_HOST_BASE;

	if (state == VIRTIO_HUGEPAGE_GUEST_FREE || state == VIRTIO_HUGEPAGE_GUEST_BOOKED) {
		frame->history = 0;
		frame->hot_samples_left = 0;
		frame->unseen_samples_left = 0;
	} else if (state != frame->state && scan.scanned) {
		/* Somebody took it. */
		frame->history |= VH_JUST_USED;
		if (huge || vh_frame_reserved(frame))
			scan.nodes[vh_frame_nid(frame)].demand++;
	}

	if (state != frame->state) {
		frame->was_huge = frame->state == VIRTIO_HUGEPAGE_GUEST_HUGE;
		frame->failures = 0;
		frame->wait_until = jiffies;
		frame->filled_at = jiffies;
		frame->score = 0;
		frame->rated_at = 0;
		frame->holes = 0;
	}
	if (misaligned && !frame->misaligned && vh_host_promoting())
		frame->wait_until = jiffies + NOTICE_GRACE;
	scan.lately_promoted += frame->misaligned && huge && !misaligned;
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
	if (vh_frame_reserved(frame)) {
		census->reserved++;
		census->reserved_pages += vh_reservation_unused(frame);
	}
	if (frame->history > VIRTIO_HUGEPAGE_HEAT_COLD) {
		census->in_use++;
		census->aligned_in_use += host_huge && guest_huge;
	}
	if (frame->state == VIRTIO_HUGEPAGE_GUEST_BASE)
		return;
	census->free += !guest_huge;
	census->reported_free += frame->reported_free;
	if (frame->state == VIRTIO_HUGEPAGE_GUEST_FREE)
		census->free_unbacked += frame->host == VIRTIO_HUGEPAGE_HOST_UNBACKED ||
					 frame->reported_free || frame->was_ballooned;
	census->on_base_pages += frame->host == VIRTIO_HUGEPAGE_HOST_BASE;
}

static void count_on_node(const struct vh_frame *frame)
{
	struct vh_node_needs *node = &scan.nodes[vh_frame_nid(frame)];

	node->to_realign += vh_should_realign(frame);
	node->ballooned += frame->was_ballooned;
	if (frame->state == VIRTIO_HUGEPAGE_GUEST_FREE ||
	    frame->state == VIRTIO_HUGEPAGE_GUEST_BOOKED)
		node->ready += frame->host == VIRTIO_HUGEPAGE_HOST_HUGE;
}

static void add_online_memory(void)
{
	const unsigned long step = min_t(unsigned long, PAGES_PER_SECTION,
					 VH_CHUNK_FRAMES * VH_FRAME_PAGES);
	unsigned long pfn;
	int nid;

	for_each_node_state(nid, N_MEMORY) {
		for (pfn = round_down(node_start_pfn(nid), step); pfn < node_end_pfn(nid);
		     pfn += step) {
			if (pfn_to_online_page(pfn))
				vh_frame_get(pfn >> VH_FRAME_ORDER);
		}
		cond_resched();
	}
}

static void start_node_counts(void)
{
	bool fade = time_after_eq(jiffies, scan.demand_fades_at);
	int nid;

	for_each_node(nid) {
		scan.nodes[nid].to_realign = 0;
		scan.nodes[nid].ready = 0;
		scan.nodes[nid].ballooned = 0;
		if (fade)
			scan.nodes[nid].demand /= 2;
	}
	if (fade) {
		scan.lately_promoted /= 2;
		scan.demand_fades_at = jiffies + DEMAND_HALF_LIFE;
	}
}

void vh_scan(void)
{
	struct vh_census census = {};
	struct vh_frame *frame;

	add_online_memory();
	start_node_counts();
	vh_for_each_frame(frame) {
		note_state(frame, vh_frame_read_state(frame));
		if (!frame->usable)
			continue;
		count_frame(&census, frame);
		count_on_node(frame);
	}
	scan.census = census;
	scan.scanned = true;
	WRITE_ONCE(scan.scarce,
		   !vh_host_ample() && vh_is_scarce(&census, vh_fmfi(NUMA_NO_NODE), scan.scarce));
}

int vh_scan_init(void)
{
	memset(&scan, 0, sizeof(scan));
	scan.demand_fades_at = jiffies;
	scan.nodes = kcalloc(nr_node_ids, sizeof(*scan.nodes), GFP_KERNEL);
	return scan.nodes ? 0 : -ENOMEM;
}

void vh_scan_exit(void)
{
	kfree(scan.nodes);
}
