// SPDX-License-Identifier: GPL-2.0-only
#include "base/advice.h"
#include "base/cost.h"
#include "base/instance.h"
#include "base/worker.h"
#include "booking/book.h"
#include "booking/claim.h"
#include "booking/timeout.h"
#include "compact/compact.h"
#include "compact/realign.h"
#include "compact/recycle.h"
#include "heat/heat.h"
#include "place/hooks.h"
#include "place/offsets.h"
#include "place/redirect.h"
#include "pool/hotplug.h"
#include "pool/yield.h"
#include "round.h"
#include "scan/scan.h"
#include "transport/maps.h"

#define ROUND_INTERVAL		HZ
#define MIN_REST		(HZ / 50)
/* Rounds rest this many times as long as their scan and their messages take. */
#define REST_FACTOR		20

static u64 peak_round_ns;

static bool is_placing(void)
{
	return vh_can_claim() && (vh_scarce() || vh_recycling());
}

static bool huge_pages_wait(void)
{
	struct vh_agent_advice advice;
	int nid;

	for_each_node_state(nid, N_MEMORY) {
		if (vh_needs(nid)->to_realign)
			return true;
	}
	return vh_get_advice(&advice) && advice.wanted;
}

/* Returns whether work is left. */
static bool tend_frames(void)
{
	bool more;

	vh_update_recycling();
	if (!is_placing()) {
		vh_yield_all();
		return false;
	}

	vh_keep_floor(huge_pages_wait());
	vh_expire_bookings();
	more = vh_book(vh_recycling());
	if (vh_recycling())
		more |= vh_recycle();
	if (vh_scarce()) {
		/* Before the first sample of heat, every frame looks cold. */
		if (!more && vh_heat_sampled())
			more = vh_compact();
		if (vh_redirect_is_on() || !vh_can_redirect())
			more |= vh_realign();
		vh_list_runs();
	}
	return more;
}

void vh_end_jobs(void)
{
	vh_timeout_pause();
	vh_stop_sampling_heat();
	vh_yield_all();
}

/*
 * Takes the host's map, and sends ours. Unless @more is NULL, it tends the frames in
 * between, and says whether work is left. Returns how long to rest, in jiffies.
 */
static unsigned long exchange_maps(bool *more)
{
	struct vh_stopwatch start = vh_start_stopwatch();
	u64 took_ns;

	vh_receive_host_map();
	took_ns = vh_read_stopwatch(start);
	if (vh_host_known() && !vh_broken()) {
		vh_lock_memory();
		if (!vh_memory_is_changing()) {
			vh_scan();
			took_ns = vh_read_stopwatch(start);
			if (more)
				*more = tend_frames();
		}
		vh_unlock_memory();
		vh_sample_heat();
		start = vh_start_stopwatch();
		vh_send_guest_map(vh_frame_heat);
		took_ns += vh_read_stopwatch(start);
	}
	vh_count(VH_ROUNDS);
	took_ns = vh_typical_cost(&peak_round_ns, took_ns);
	return max_t(unsigned long, MIN_REST, nsecs_to_jiffies(took_ns * REST_FACTOR));
}

unsigned long vh_stand_in(void)
{
	return max_t(unsigned long, exchange_maps(NULL), ROUND_INTERVAL);
}

void vh_run_round(void)
{
	unsigned long rest;
	bool more = false;

	vh_tune_timeout();
	rest = exchange_maps(&more);
	if (vh_broken()) {
		vh_end_jobs();
		vh_update_hooks(false);
		vh_worker_retire();
		return;
	}
	vh_update_hooks(is_placing());
	vh_worker_schedule(rest, more ? rest : max_t(unsigned long, rest, ROUND_INTERVAL));
}
