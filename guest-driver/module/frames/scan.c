// SPDX-License-Identifier: GPL-2.0-only
#include <linux/memory_hotplug.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "frames/maps.h"
#include "frames/pool.h"
#include "frames/scan.h"
#include "frames/state.h"
#include "frames/worker.h"

static bool realign = true;
module_param_cb(realign, &vh_bool_ops, &realign, 0644);
MODULE_PARM_DESC(realign, "Move misaligned huge pages onto host huge pages (default Y)");

/* How long the host gets to notice a new huge page */
#define NOTICE_GRACE		(2 * HZ)
/* How much longer a misaligned huge page waits for a host that keeps up */
#define PROMOTE_GRACE		(6 * HZ)
#define DEMAND_HALF_LIFE	(4 * HZ)

static struct {
	struct vh_census census;
	struct vh_node_needs *nodes;
	/* Misaligned huge pages that the host has promoted. The count halves like demand. */
	unsigned long lately_promoted;
	unsigned long demand_faded_at;
	unsigned long demand_rose_at;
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

static unsigned long free_pages_of_orders(int nid, int first, int last)
{
	unsigned long pages = 0;
	int zone, order;

	for (zone = 0; zone < MAX_NR_ZONES; zone++) {
		struct free_area *areas = NODE_DATA(nid)->node_zones[zone].free_area;

		for (order = first; order <= last; order++)
			pages += READ_ONCE(areas[order].nr_free) << order;
	}
	return pages;
}

unsigned long vh_scattered_pages(int only_nid)
{
	unsigned long pages = 0;
	int nid;

	for_each_node_state(nid, N_MEMORY) {
		if (only_nid == NUMA_NO_NODE || nid == only_nid)
			pages += free_pages_of_orders(nid, 0, VH_FRAME_ORDER - 1);
	}
	return pages;
}

unsigned int vh_fmfi(int only_nid)
{
	unsigned long whole = 0;
	int nid;

	for_each_node_state(nid, N_MEMORY) {
		if (only_nid == NUMA_NO_NODE || nid == only_nid)
			whole += vh_pool_count_on(nid) * VH_FRAME_PAGES +
				 free_pages_of_orders(nid, VH_FRAME_ORDER, MAX_PAGE_ORDER);
	}
	return vh_fmfi_percent(whole + vh_scattered_pages(only_nid), whole);
}

/* The host does not say when it has run out of huge pages, so judge by its promotions. */
static bool host_keeps_up(void)
{
	return vh_host_promoting() &&
	       2 * scan.lately_promoted > scan.census.guest_huge - scan.census.aligned;
}

bool vh_has_misaligned_pages(void)
{
	return READ_ONCE(realign) && scan.census.misaligned;
}

/* Moving a page that is cold or was read once gains nothing, and may undo a KSM merge. */
bool vh_should_realign(const struct vh_frame *frame)
{
	if (!READ_ONCE(realign) || !frame->misaligned || frame->content != VH_HUGE ||
	    frame->user_is_isolated || vh_frame_temperature(frame) < VHP_HEAT_WARM)
		return false;
	if (!host_keeps_up())
		return vh_is_due(frame->wait_until);
	/* The host may no longer count as keeping up once its promotions have faded. */
	vh_round_at(scan.demand_faded_at + DEMAND_HALF_LIFE);
	return vh_is_due(frame->wait_until + PROMOTE_GRACE);
}

static void note_content(struct vh_frame *frame, enum vh_content content)
{
	bool huge = content >= VH_HUGE;
	bool misaligned = huge && content != VH_HUGETLB && frame->host == VIRTIO_HUGEPAGE_HOST_BASE;

	if (content >= VH_FREE && !huge) {
		frame->history = 0;
		frame->sorted = false;
		frame->gathered = false;
		frame->hot_samples_left = 0;
		frame->unseen_samples_left = 0;
	} else if (vh_state_of(content) != vh_state_of(frame->content) && scan.scanned) {
		/* An allocation counts as a use. */
		frame->history |= VH_JUST_USED;
		if (huge || vh_frame_reserved(frame)) {
			scan.nodes[vh_frame_nid(frame)].demand++;
			scan.demand_rose_at = jiffies;
		}
	}

	vh_frame_set_content(frame, content);
	if (misaligned && !frame->misaligned && vh_host_promoting())
		frame->wait_until = jiffies + NOTICE_GRACE;
	scan.lately_promoted += frame->misaligned && huge && !misaligned;
	frame->misaligned = misaligned;
}

static void count_frame(struct vh_census *census, struct vh_frame *frame)
{
	bool host_huge = frame->host == VIRTIO_HUGEPAGE_HOST_HUGE;
	bool guest_huge = frame->content >= VH_HUGE;

	census->frames++;
	census->host_huge += host_huge;
	census->guest_huge += guest_huge;
	census->aligned += host_huge && guest_huge;
	census->misaligned += frame->misaligned && frame->content == VH_HUGE;
	census->host_base += frame->host == VIRTIO_HUGEPAGE_HOST_BASE;
	if (vh_frame_temperature(frame) >= VHP_HEAT_USED) {
		census->in_use++;
		census->aligned_in_use += host_huge && guest_huge;
	}
	if (frame->content == VH_BASE_PAGES) {
		census->warm_base += vh_frame_temperature(frame) >= VHP_HEAT_WARM;
		census->ballooned_base += frame->was_ballooned;
		return;
	}
	census->free += !guest_huge;
	census->reported_free += frame->content == VH_REPORTED_FREE;
	if (vh_state_of(frame->content) == VIRTIO_HUGEPAGE_GUEST_FREE)
		census->free_unbacked += frame->host == VIRTIO_HUGEPAGE_HOST_UNBACKED ||
					 !vh_frame_bookable(frame);
	census->on_base_pages += frame->host == VIRTIO_HUGEPAGE_HOST_BASE;
}

static void count_on_node(const struct vh_frame *frame)
{
	struct vh_node_needs *node = &scan.nodes[vh_frame_nid(frame)];

	node->to_realign += vh_should_realign(frame);
	node->ballooned += frame->was_ballooned;
	if (frame->content >= VH_FREE && frame->content <= VH_BOOKED)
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
		vh_pace();
	}
}

void vh_hold_demand(unsigned long limit)
{
	if (jiffies - scan.demand_rose_at < limit)
		scan.demand_faded_at = jiffies;
}

static void start_node_counts(void)
{
	unsigned long halvings = (jiffies - scan.demand_faded_at) / DEMAND_HALF_LIFE;
	unsigned int shift = min_t(unsigned long, halvings, BITS_PER_LONG - 1);
	int nid;

	for_each_node(nid)
		scan.nodes[nid] = (struct vh_node_needs){ .demand = scan.nodes[nid].demand >> shift };
	scan.lately_promoted >>= shift;
	scan.demand_faded_at += halvings * DEMAND_HALF_LIFE;
}

void vh_scan(void)
{
	struct vh_census census = {};
	struct vh_frame *frame;

	add_online_memory();
	start_node_counts();
	vh_for_each_frame(frame) {
		note_content(frame, vh_frame_read_content(frame));
		if (!vh_frame_usable(frame))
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
	scan.demand_faded_at = jiffies;
	scan.nodes = kcalloc(nr_node_ids, sizeof(*scan.nodes), GFP_KERNEL);
	return scan.nodes ? 0 : -ENOMEM;
}

void vh_scan_exit(void)
{
	kfree(scan.nodes);
}
