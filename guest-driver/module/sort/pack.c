// SPDX-License-Identifier: GPL-2.0-only
#include <linux/module.h>

#include "allocator/hooks.h"
#include "frames/instance.h"
#include "frames/maps.h"
#include "frames/scan.h"
#include "frames/worker.h"
#include "heat/heat.h"
#include "jobs/book.h"
#include "jobs/claim.h"
#include "jobs/recycle.h"
#include "sort/evacuate.h"
#include "sort/pack.h"
#include "sort/rules.h"

static bool pack = true;
module_param_cb(pack, &vh_bool_ops, &pack, 0644);
MODULE_PARM_DESC(pack, "Pack scattered free memory, so that it can be reported (default Y)");

static bool drop_cache = true;
module_param_cb(drop_cache, &vh_bool_ops, &drop_cache, 0644);
MODULE_PARM_DESC(drop_cache, "Drop cold page cache while the host is short of memory (default Y)");

/* A pass is worth its search once this part of RAM is newly scattered. */
#define SCATTERED_RAM_DIVISOR	64
/* After a pass, the next waits this many times its CPU time. */
#define REST_FACTOR		20
/* Each sweep takes fuller frames than the last. Host-split frames have the first half. */
#define SWEEP_STEP_PAGES	(VH_FRAME_PAGES / 4)
#define SWEEPS			8
#define MOST_FUTILE_BATCHES	3
/* The host's level lingers, so this bounds how much cache is dropped after the need ends. */
#define DROPS_PER_PASS		64

/* Under vh_lock() */
static struct {
	bool under_way;
	/* Free memory must stay scattered until then, since the guest may use it again. */
	unsigned long settled_at;
	unsigned long not_before;
	/* The scattered pages that packing could not get */
	unsigned long least_scattered;

	/* The pass under way */
	unsigned int sweep;
	unsigned long pfn;
	unsigned int emptied;
	unsigned long scattered_at_batch;
	unsigned int futile_batches;
	unsigned int drops;
	u64 spent_ns;
} packing;

int vh_pack_init(void)
{
	memset(&packing, 0, sizeof(packing));
	packing.not_before = jiffies;
	return 0;
}

static bool host_gets_free_frames(void)
{
	return vh_may_sort() && (vh_reports_free_pages() || vh_census()->reported_free);
}

bool vh_packing_needs_heat(void)
{
	return READ_ONCE(drop_cache) && vh_host_level() == VH_SHORT && host_gets_free_frames();
}

static bool has_settled_work(void)
{
	unsigned long scattered = vh_scattered_pages(NUMA_NO_NODE);
	unsigned long enough =
		max(VH_BATCH_FRAMES * VH_FRAME_PAGES, totalram_pages() / SCATTERED_RAM_DIVISOR);

	packing.least_scattered = min(packing.least_scattered, scattered);
	if (!vh_packing_needs_heat() &&
	    (!READ_ONCE(pack) || scattered < packing.least_scattered + enough)) {
		packing.settled_at = 0;
		return false;
	}
	packing.settled_at = packing.settled_at ?: jiffies + VH_LINGER;
	return vh_is_due(packing.settled_at) && vh_is_due(packing.not_before);
}

bool vh_plan_packing(void)
{
	/* Recycling needs the frames that promotions vacate. */
	if (!host_gets_free_frames() || vh_recycling())
		return false;
	if (!packing.under_way && has_settled_work()) {
		packing = (typeof(packing)){
			.under_way = true,
			.scattered_at_batch = vh_scattered_pages(NUMA_NO_NODE),
		};
	}
	return packing.under_way;
}

static bool may_drop_cache(const struct vh_frame *frame, const struct vh_contents *contents)
{
	return contents->clean && vh_packing_needs_heat() && packing.drops < DROPS_PER_PASS &&
	       vh_heat_samples() >= VHP_HEAT_SAMPLES && vh_frame_heat(frame) == VHP_HEAT_COLD &&
	       contents->active <= VH_VICTIM_MAX_ACTIVE;
}

/* Whether the allocator has scattered pages for the copies, and need not break up a frame */
static bool has_room_for(const struct vh_frame *frame, unsigned int copies)
{
	return !copies || (READ_ONCE(pack) && packing.futile_batches < MOST_FUTILE_BATCHES &&
			   vh_scattered_pages(vh_frame_nid(frame)) >= 2 * VH_FRAME_PAGES);
}

static void release_frame(struct vh_frame *frame)
{
	/* Once it is reported, the host may give its huge page to another VM. */
	bool keep = vh_scarce() && vh_can_redirect() && frame->host == VIRTIO_HUGEPAGE_HOST_HUGE &&
		    vh_wants_spare_frame(vh_frame_nid(frame));

	if (keep ? vh_book_frame(frame) : vh_claim(frame))
		return;
	if (!keep)
		__free_pages(pfn_to_page(frame->pfn), VH_FRAME_ORDER);
	vh_count(VH_PACKINGS);
}

/*
 * The scattered pages that are left may all be of a kind that movable pages cannot have. One
 * batch proves little, since the guest may free pages meanwhile, and claims drain per-CPU lists.
 */
static void note_progress(void)
{
	unsigned long scattered;

	if (++packing.emptied % VH_BATCH_FRAMES)
		return;
	scattered = vh_scattered_pages(NUMA_NO_NODE);
	if (scattered + VH_BATCH_FRAMES * VH_FRAME_PAGES / 4 <= packing.scattered_at_batch)
		packing.futile_batches = 0;
	else
		packing.futile_batches++;
	packing.scattered_at_batch = scattered;
}

static void pack_frame(struct vh_frame *frame, unsigned int most_copies)
{
	struct vh_contents contents = {};
	unsigned int copies;
	bool drop;

	if (!vh_read_contents(frame, &contents)) {
		frame->used = VH_FRAME_PAGES;
		return;
	}
	drop = may_drop_cache(frame, &contents);
	copies = contents.used - (drop ? contents.clean : 0);
	frame->used = copies;
	if (copies > most_copies || !has_room_for(frame, copies) ||
	    !(drop || vh_prepare_claim(frame, &contents)))
		return;
	release_frame(frame);
	if (drop)
		packing.drops++;
	else
		note_progress();
}

static void sweep_frame(struct vh_frame *frame)
{
	unsigned int step = packing.sweep % (SWEEPS / 2) + 1;
	bool host_huge = frame->host == VIRTIO_HUGEPAGE_HOST_HUGE;
	unsigned int most_copies = min_t(unsigned int, step * SWEEP_STEP_PAGES,
					 vh_pack_limit(vh_host_level(), host_huge));

	if (!vh_frame_may_be_sorted(frame) || host_huge != (packing.sweep >= SWEEPS / 2) ||
	    frame->pages || (step > 1 && frame->used > most_copies))
		return;
	/* Hot pages would make the cold frames hot that they move to. */
	if (vh_host_level() != VH_AMPLE && vh_frame_temperature(frame) >= VHP_HEAT_WARM)
		frame->used = VH_FRAME_PAGES;
	else
		pack_frame(frame, most_copies);
	vh_pace();
}

/* Returns whether it got to the last frame. */
static bool continue_sweep(unsigned long deadline)
{
	struct vh_frame *frame;

	vh_for_each_frame_from(frame, packing.pfn) {
		packing.pfn = frame->pfn;
		if (time_after(jiffies, deadline))
			return false;
		sweep_frame(frame);
	}
	packing.pfn = 0;
	return true;
}

void vh_pack(void)
{
	struct vh_stopwatch start = vh_start_stopwatch();
	unsigned long deadline = jiffies + VH_TURN;

	while (packing.sweep < SWEEPS && continue_sweep(deadline))
		packing.sweep++;
	packing.spent_ns += vh_read_stopwatch(start);
	if (packing.sweep < SWEEPS)
		return;
	packing.under_way = false;
	packing.least_scattered = vh_scattered_pages(NUMA_NO_NODE);
	packing.not_before = jiffies + nsecs_to_jiffies(packing.spent_ns * REST_FACTOR);
}
