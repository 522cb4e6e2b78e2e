// SPDX-License-Identifier: GPL-2.0-only
#include <linux/module.h>
#include <linux/sched.h>
#include <linux/slab.h>

#include "allocator/hooks.h"
#include "allocator/watermark.h"
#include "allocator/yield.h"
#include "frames/advice.h"
#include "frames/instance.h"
#include "frames/maps.h"
#include "frames/pool.h"
#include "frames/scan.h"
#include "frames/trace.h"
#include "frames/worker.h"
#include "jobs/book.h"
#include "jobs/claim.h"
#include "jobs/compact.h"
#include "jobs/contents.h"
#include "options/reservation.h"

static unsigned int compact_percent = 10;
module_param_cb(compact_percent, &vh_uint_ops, &compact_percent, 0644);
MODULE_PARM_DESC(compact_percent, "Most of one CPU to compact with; 0 turns it off (default 10)");

static unsigned int compact_fmfi = 80;
module_param_cb(compact_fmfi, &vh_uint_ops, &compact_fmfi, 0644);
MODULE_PARM_DESC(compact_fmfi, "Compact ahead of demand above this FMFI, in percent (default 80)");

/* How long a frame's score is good for, and how many a batch may renew */
#define SCORE_LIFE		(5 * HZ)
#define RATINGS_PER_BATCH	1024
#define CREDIT_WINDOW_NS	(10 * NSEC_PER_SEC)

/* What one node lacks */
struct need {
	unsigned long frames;
	/* A huge page is waiting for them. That is worth some page cache. */
	bool urgent;
	/* Frames on host base pages will do, since the host will promote them. */
	bool unbacked;
};

struct node_compaction {
	/* The back-off */
	unsigned long compact_after;
	u8 compact_failures;
	/* The PFN at which rating frames goes on */
	unsigned long rate_from;
};

/* Under vh_lock() */
static struct {
	struct node_compaction *nodes;
	struct vh_credit credit;
	/* The task's CPU time when it was last charged */
	u64 runtime_ns;
	u64 spent_ns;
} compaction;

static struct need need_of(int nid)
{
	const struct vh_node_needs *node = vh_needs(nid);
	unsigned long waiting = node->to_realign, wanted;

	if (vh_pool_is_full(nid))
		return (struct need){};
	if (vh_can_redirect())
		waiting += vh_promotions_waiting();
	if (waiting && !vh_pool_has_backed(nid))
		return (struct need){ .frames = waiting, .urgent = true };
	/* Pages that moved into a balloon's holes or the host's swap would make the VM larger. */
	if (!vh_can_redirect() || vh_under_pressure() || node->ballooned ||
	    vh_host_level() == VH_SHORT)
		return (struct need){};

	wanted = waiting + node->demand;
	if (vh_fmfi(nid) > READ_ONCE(compact_fmfi))
		wanted = max(wanted, node->ready + VH_BATCH_FRAMES);
	return (struct need){
		.frames = wanted - min(wanted, node->ready),
		.unbacked = vh_host_promoting() && vh_wants_unbacked(nid),
	};
}

static void rate(struct vh_frame *frame, struct vh_contents *contents)
{
	*contents = (struct vh_contents){};
	frame->rated_at = jiffies;
	frame->score = 0;
	if (!vh_read_contents(frame, contents)) {
		vh_frame_postpone(frame);
		return;
	}
	if (contents->used > frame->used)
		frame->changed_at = jiffies;
	frame->used = contents->used;
	frame->clean = contents->clean;
	frame->score = vh_victim_score(contents, frame->history, (jiffies - frame->changed_at) / HZ);
}

static bool is_candidate(struct vh_frame *frame, int nid, const struct need *need)
{
	/* A free frame is left over only if vh_book() thought that memory was too short. */
	if (frame->content != VH_BASE_PAGES && !(need->urgent && vh_frame_bookable(frame)))
		return false;
	if (frame->host != VIRTIO_HUGEPAGE_HOST_HUGE &&
	    (frame->host != VIRTIO_HUGEPAGE_HOST_BASE || !need->unbacked))
		return false;
	if (frame->was_ballooned || frame->unseen_samples_left)
		return false;
	return !vh_frame_reserved(frame) && vh_frame_nid(frame) == nid &&
	       !vh_lately_used(frame->history) && time_after_eq(jiffies, frame->wait_until);
}

/*
 * Only an urgent frame may cost clean page cache, which is dropped rather than moved.
 * It may also come closer to the watermark: the huge page's old frame repays it.
 */
static bool can_afford(struct vh_frame *frame, const struct need *need)
{
	struct zone *zone = page_zone(pfn_to_page(frame->pfn));

	if (!need->urgent)
		return !frame->clean && vh_zone_can_spare(zone);
	return vh_zone_free_pages(zone) + frame->clean >= low_wmark_pages(zone) + VH_FRAME_PAGES;
}

static void choose_victims(int nid, const struct need *need, struct vh_shortlist *victims)
{
	struct node_compaction *node = &compaction.nodes[nid];
	unsigned int ratings = 0;
	struct vh_frame *frame;

	vh_for_each_frame(frame) {
		bool host_huge = frame->host == VIRTIO_HUGEPAGE_HOST_HUGE;
		struct vh_contents contents;

		if (!is_candidate(frame, nid, need))
			continue;
		if (ratings < RATINGS_PER_BATCH && frame->pfn >= node->rate_from &&
		    time_after(jiffies, frame->rated_at + SCORE_LIFE)) {
			rate(frame, &contents);
			node->rate_from = frame->pfn;
			ratings++;
			vh_pace();
		}
		if (can_afford(frame, need))
			vh_shortlist_offer(victims, frame, vh_victim_rank(frame->score, host_huge));
	}
	if (ratings < RATINGS_PER_BATCH)
		node->rate_from = 0;
}

static bool evacuate(struct vh_frame *frame, const struct need *need)
{
	struct vh_contents contents;
	int ret;

	/* Its score may be seconds old, and the last victim's pages may have moved here. */
	rate(frame, &contents);
	if (!frame->score || !can_afford(frame, need))
		return false;
	ret = vh_book_frame(frame);
	trace_virtio_hugepage_compact(frame->pfn, contents.used, frame->score, ret);
	if (!ret)
		vh_count(VH_COMPACTIONS);
	return !ret;
}

/* The scheduler's figure leaves out the waits for other CPUs, which cost nothing. */
static void charge(void)
{
	u64 runtime_ns = READ_ONCE(current->se.sum_exec_runtime);
	u64 spent_ns = runtime_ns - compaction.runtime_ns;

	compaction.runtime_ns = runtime_ns;
	compaction.credit.left_ns -= spent_ns;
	WRITE_ONCE(compaction.spent_ns, compaction.spent_ns + spent_ns);
}

static bool compact_node(int nid)
{
	struct node_compaction *node = &compaction.nodes[nid];
	struct vh_shortlist victims = {};
	unsigned long deadline, gained = 0;
	struct need need = need_of(nid);
	unsigned int i;

	if (!need.frames || !vh_is_due(node->compact_after) ||
	    !vh_has_credit(&compaction.credit, READ_ONCE(compact_percent), CREDIT_WINDOW_NS))
		return false;

	compaction.runtime_ns = READ_ONCE(current->se.sum_exec_runtime);
	choose_victims(nid, &need, &victims);
	deadline = jiffies + VH_TURN;
	for (i = 0; i < victims.count && gained < need.frames && !vh_pool_is_full(nid); i++) {
		gained += evacuate(victims.frames[i], &need);
		charge();
		if (compaction.credit.left_ns <= 0 || time_after(jiffies, deadline))
			break;
	}
	charge();
	node->compact_after = jiffies + vh_back_off(&node->compact_failures, gained) * HZ;
	vh_round_at(node->compact_after);
	return gained;
}

bool vh_compaction_is_needed(void)
{
	int nid;

	for_each_node_state(nid, N_MEMORY) {
		if (READ_ONCE(compact_percent) && need_of(nid).frames)
			return true;
	}
	return false;
}

bool vh_compact(void)
{
	bool gained = false;
	int nid;

	for_each_node_state(nid, N_MEMORY)
		gained |= compact_node(nid);
	return gained;
}

u64 vh_compact_ms(void)
{
	return READ_ONCE(compaction.spent_ns) / NSEC_PER_MSEC;
}

int vh_compact_init(void)
{
	int nid;

	memset(&compaction, 0, sizeof(compaction));
	compaction.credit.topped_up_ns = ktime_get_ns();
	compaction.nodes = kcalloc(nr_node_ids, sizeof(*compaction.nodes), GFP_KERNEL);
	if (!compaction.nodes)
		return -ENOMEM;
	for_each_node(nid)
		compaction.nodes[nid].compact_after = jiffies;
	return 0;
}

void vh_compact_exit(void)
{
	kfree(compaction.nodes);
}
