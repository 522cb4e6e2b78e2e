// SPDX-License-Identifier: GPL-2.0-only
#include <linux/gfp.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/sizes.h>

#include "allocator/hooks.h"
#include "allocator/watermark.h"
#include "allocator/yield.h"
#include "frames/advice.h"
#include "frames/instance.h"
#include "frames/maps.h"
#include "frames/pool.h"
#include "frames/scan.h"
#include "frames/state.h"
#include "frames/worker.h"
#include "jobs/book.h"
#include "jobs/claim.h"
#include "options/reservation.h"
#include "options/timeout.h"

static unsigned int pool_percent = 50;
module_param_cb(pool_percent, &vh_uint_ops, &pool_percent, 0644);
MODULE_PARM_DESC(pool_percent, "Most of a node's memory to book, in percent (default 50)");

static unsigned int reserve_mib = 512;
module_param_cb(reserve_mib, &vh_uint_ops, &reserve_mib, 0644);
MODULE_PARM_DESC(reserve_mib, "MiB to keep booked on each node without demand (default 512)");

/* The most frames that wait for the host to back them, on each node */
#define MAX_UNBACKED		64UL
/* Packing keeps this many host-huge frames even without demand. */
#define SPARE_FRAMES		16

static bool for_recycling;
/* By node: the frames that have waited for the host in vain since its last demand */
static u8 never_backed[MAX_NUMNODES];

bool vh_pool_is_full(int nid)
{
	return (vh_pool_count_on(nid) + vh_reservations_on(nid)) * VH_FRAME_PAGES * 100 >=
	       node_present_pages(nid) * READ_ONCE(pool_percent);
}

bool vh_wants_unbacked(int nid)
{
	struct vh_agent_advice advice;
	unsigned long wanted = vh_get_advice(&advice) ? advice.preback : vh_needs(nid)->demand;

	/* A host that wants memory has merged or swapped such frames, and booking would undo it. */
	if (vh_host_level() != VH_AMPLE)
		wanted = 0;
	/* The host backs bookings only as others are taken, so a second try would fail too. */
	wanted = min(wanted, MAX_UNBACKED);
	wanted -= min_t(unsigned long, wanted, never_backed[nid]);
	if (for_recycling && vh_host_level() != VH_SHORT)
		wanted += advice.wanted;
	return vh_pool_count_on(nid) < min(wanted, MAX_UNBACKED);
}

/* A reserve would hold memory that the host gets by free page reporting, or needs to page out. */
static unsigned long standing_reserve(void)
{
	if (!vh_scarce() || !vh_can_redirect() || vh_census()->reported_free ||
	    vh_host_level() == VH_SHORT)
		return 0;
	return READ_ONCE(reserve_mib) / (HPAGE_PMD_SIZE / SZ_1M);
}

static unsigned long frames_needed(int nid)
{
	const struct vh_node_needs *node = vh_needs(nid);
	struct vh_agent_advice advice;

	vh_get_advice(&advice);
	return max3(standing_reserve(), 2 * node->demand, (unsigned long)advice.prezero) +
	       advice.wanted + node->to_realign;
}

bool vh_wants_spare_frame(int nid)
{
	return !vh_pool_is_full(nid) &&
	       vh_pool_count_on(nid) < max_t(unsigned long, frames_needed(nid), SPARE_FRAMES);
}

static bool should_book(struct vh_frame *frame, u8 host)
{
	const struct vh_node_needs *node;
	unsigned long count;
	int nid;

	if (!vh_frame_bookable(frame) || frame->host != host)
		return false;

	nid = vh_frame_nid(frame);
	node = vh_needs(nid);
	count = vh_pool_count_on(nid);
	if (vh_pool_is_full(nid) || !vh_zone_can_spare(page_zone(pfn_to_page(frame->pfn))))
		return false;

	if (host != VIRTIO_HUGEPAGE_HOST_HUGE)
		return vh_wants_unbacked(nid);
	/* Without the redirect, a booking only keeps huge faults off the frame. */
	if (!vh_can_redirect())
		return count < node->to_realign;
	/* On a healthy host, only the agent's promotions need frames. */
	if (!vh_scarce())
		return count < vh_promotions_waiting();
	return frame->content == VH_FREED_HUGE || count < frames_needed(nid) ||
	       (node->to_realign && !vh_pool_has_backed(nid));
}

static bool book_frames(u8 host, unsigned long deadline)
{
	struct vh_frame *frame;

	vh_for_each_frame(frame) {
		if (!should_book(frame, host) || !vh_is_due(frame->wait_until) ||
		    !vh_frame_is_free(frame))
			continue;
		if (vh_under_pressure())
			break;
		if (time_after(jiffies, deadline))
			return true;
		vh_book_frame(frame);
	}
	return false;
}

/* Bookings that the host has split would keep host-huge frames out of a full pool. */
static void release_split_frames(void)
{
	unsigned long kept = vh_host_promoting() ? MAX_UNBACKED * num_node_state(N_MEMORY) : 0;
	struct vh_frame *frame;

	vh_for_each_frame(frame) {
		if (frame->content != VH_BOOKED || frame->host != VIRTIO_HUGEPAGE_HOST_BASE)
			continue;
		if (kept)
			kept--;
		else if (vh_pool_release(frame))
			vh_frame_set_content(frame, VH_FREE);
	}
}

bool vh_book(bool recycling)
{
	unsigned long deadline = jiffies + VH_TURN;

	for_recycling = recycling;
	if (!recycling)
		release_split_frames();
	if (book_frames(VIRTIO_HUGEPAGE_HOST_HUGE, deadline))
		return true;
	/* Frames without host memory are left out, because booking may write to them. */
	return vh_can_redirect() && vh_host_promoting() &&
	       book_frames(VIRTIO_HUGEPAGE_HOST_BASE, deadline);
}

static unsigned long reserve_for(const struct vh_frame *frame)
{
	return frame->host == VIRTIO_HUGEPAGE_HOST_HUGE ? standing_reserve() : 0;
}

bool vh_expire_bookings(void)
{
	unsigned long timeout = vh_timeout_ms() * HZ / MSEC_PER_SEC;
	struct vh_frame *frame;
	bool expired = false;
	int nid;

	vh_expire_reservations(timeout);
	vh_for_each_frame(frame) {
		if (frame->content != VH_BOOKED ||
		    vh_pool_count_on(vh_frame_nid(frame)) <= reserve_for(frame) ||
		    !vh_is_due(frame->changed_at + timeout) || !vh_pool_release(frame))
			continue;
		vh_frame_set_content(frame, VH_FREE);
		expired = true;
		vh_count(VH_EXPIRIES);
		nid = vh_frame_nid(frame);
		if (frame->host != VIRTIO_HUGEPAGE_HOST_HUGE && never_backed[nid] < MAX_UNBACKED)
			never_backed[nid]++;
	}
	for_each_node_state(nid, N_MEMORY) {
		if (vh_needs(nid)->demand)
			never_backed[nid] = 0;
	}
	return expired;
}
