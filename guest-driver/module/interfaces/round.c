// SPDX-License-Identifier: GPL-2.0-only
#include "allocator/hooks.h"
#include "allocator/hotplug.h"
#include "allocator/redirect.h"
#include "allocator/yield.h"
#include "frames/advice.h"
#include "frames/cost.h"
#include "frames/instance.h"
#include "frames/maps.h"
#include "frames/pool.h"
#include "frames/scan.h"
#include "frames/watch.h"
#include "frames/worker.h"
#include "heat/heat.h"
#include "interfaces/round.h"
#include "jobs/book.h"
#include "jobs/claim.h"
#include "jobs/compact.h"
#include "jobs/realign.h"
#include "jobs/recycle.h"
#include "options/offsets.h"
#include "options/reservation.h"
#include "options/timeout.h"
#include "sort/gather.h"
#include "sort/pack.h"

#define MIN_REST		(HZ / 50)
/* Rounds rest this many times as long as their scan and their messages take. */
#define REST_FACTOR		20

static u64 peak_round_ns;
/* Until then, rounds go without a scan. */
static unsigned long scan_after;
/* What the last round found for tending to do. Under vh_lock(). */
static bool must_gather;
static bool must_pack;

static bool is_placing(void)
{
	return vh_can_claim() && !vh_broken() && (vh_scarce() || vh_recycling());
}

u32 vh_state_flags(void)
{
	u32 flags = 0;

	if (vh_scarce() && vh_can_claim() && vh_can_redirect() && !vh_broken())
		flags |= VH_STATE_PLACING;
	if (vh_host_promoting())
		flags |= VH_STATE_HOST_PROMOTING;
	if (vh_can_recycle())
		flags |= VH_STATE_RECYCLING;
	if (vh_host_level() >= VH_SAVING)
		flags |= VH_STATE_HOST_SAVING;
	if (vh_host_level() == VH_SHORT)
		flags |= VH_STATE_HOST_SHORT;
	return flags;
}

static bool huge_pages_wait(void)
{
	int nid;

	for_each_node_state(nid, N_MEMORY) {
		if (vh_needs(nid)->to_realign)
			return true;
	}
	return vh_promotions_waiting();
}

/* Returns whether it has moved pages or has work left, either of which calls for a scan. */
static bool book_and_move(void)
{
	bool more = vh_book(vh_recycling());

	/* Past the time-out, replacing the expired bookings would hold the demand for ever. */
	if (more)
		vh_hold_demand(msecs_to_jiffies(vh_timeout_ms()));
	if (vh_recycling())
		more |= vh_recycle();
	if (!vh_scarce())
		return more;
	/* Before the first sample of heat, every frame looks cold. */
	if (!more && vh_heat_samples())
		more = vh_compact();
	if (vh_redirect_is_on() || !vh_can_redirect())
		more |= vh_realign();
	vh_list_runs();
	return more;
}

/* Like vh_yield_all(), but nobody is waiting for the memory. Returns whether there was any. */
static bool empty_pool(void)
{
	bool any = false;
	int nid;

	for_each_node(nid) {
		while (vh_pool_release_some(nid, 1) || vh_reservations_release(nid, 1)) {
			any = true;
			vh_pace();
		}
	}
	return any;
}

/* Returns whether it did something, after which a round decides how to go on. */
static bool sort_pages(void)
{
	if (!(must_gather || must_pack) || !vh_has_credit(NULL, 0, 0) || !vh_try_lock_memory())
		return false;
	if (must_gather)
		vh_gather();
	else
		vh_pack();
	must_gather = false;
	must_pack = false;
	vh_unlock_memory();
	return true;
}

static void tend_frames(void)
{
	unsigned long bookings = vh_events(VH_BOOKINGS);
	bool changed = false, booked;

	vh_lock();
	if (is_placing() && vh_try_lock_memory()) {
		vh_keep_floor(huge_pages_wait());
		changed = vh_expire_bookings();
		if (vh_has_credit(NULL, 0, 0))
			changed |= book_and_move();
		vh_pool_set_watermarks();
		vh_unlock_memory();
	}
	changed |= sort_pages();
	/* A round may have ended placing while a claim was under way. */
	if (!is_placing())
		changed |= empty_pool();
	vh_update_hooks(is_placing());
	vh_unlock();

	booked = vh_events(VH_BOOKINGS) != bookings;
	if (booked && vh_promotions_waiting())
		vh_notify_agent();
	if (booked || changed)
		vh_kick();
}

static bool jobs_need_heat(void)
{
	if (vh_gathering_needs_heat() || vh_packing_needs_heat())
		return true;
	return vh_scarce() && vh_can_claim() &&
	       (vh_has_misaligned_pages() || vh_compaction_is_needed() ||
		vh_timeout_signal() != VH_SIGNAL_NONE);
}

/* Returns the CPU time of all but the heat sample, which has its own cap. */
static u64 exchange_maps(bool scan, bool memory_changed)
{
	struct vh_stopwatch start = vh_start_stopwatch();
	u64 took_ns;

	vh_receive_host_map();
	if (!vh_host_known() || vh_broken() || !vh_try_lock_memory())
		return vh_read_stopwatch(start);
	if (scan) {
		vh_scan();
		vh_update_recycling();
	}
	took_ns = vh_read_stopwatch(start);

	vh_sample_heat(vh_host_wants_heat() || jobs_need_heat(),
		       memory_changed || vh_is_observing_pages(),
		       vh_host_level() == VH_SHORT && vh_is_observing_pages());
	must_gather = vh_plan_gathering();
	must_pack = vh_plan_packing();
	vh_unlock_memory();

	start = vh_start_stopwatch();
	vh_send_guest_map(vh_frame_heat);
	return took_ns + vh_read_stopwatch(start);
}

static void end_jobs(void)
{
	vh_timeout_pause();
	vh_lock_memory();
	vh_lock();
	must_gather = false;
	must_pack = false;
	vh_stop_gathering();
	vh_stop_sampling_heat();
	empty_pool();
	vh_unlock();
	vh_unlock_memory();
}

/*
 * A scan is slow if a short host has our struct pages in its swap. Gathering is what ends that,
 * so its samples must not wait for the scan's rest.
 */
static unsigned long rest_after_scan(u64 took_ns)
{
	unsigned long rest = nsecs_to_jiffies(vh_typical_cost(&peak_round_ns, took_ns) * REST_FACTOR);

	if (vh_host_level() != VH_SHORT || rest <= HZ)
		return rest;
	scan_after = jiffies + rest;
	vh_round_at(scan_after);
	return 0;
}

static unsigned long run_round(void)
{
	bool memory_changed = vh_watch_begin_round(), scan = vh_is_due(scan_after);
	u32 flags = vh_state_flags();
	u64 took_ns;

	vh_tune_timeout(vh_scarce() && vh_can_redirect());
	vh_lock();
	took_ns = exchange_maps(scan, memory_changed);
	vh_update_hooks(is_placing());
	if (is_placing() || must_gather || must_pack)
		vh_queue_tending();
	else if (empty_pool())
		vh_kick();
	vh_unlock();

	vh_count(VH_ROUNDS);
	if (memory_changed || flags != vh_state_flags())
		vh_notify_agent();
	if (vh_broken()) {
		vh_worker_retire();
		end_jobs();
	}
	return max_t(unsigned long, MIN_REST, scan ? rest_after_scan(took_ns) : 0);
}

void vh_start_jobs(void)
{
	static const struct vh_works works = { .round = run_round, .tend = tend_frames };

	scan_after = jiffies;
	vh_worker_start(&works);
}

void vh_stop_jobs(void)
{
	vh_worker_stop();
	end_jobs();
}
