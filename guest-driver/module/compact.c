// SPDX-License-Identifier: GPL-2.0-only
/*
 * Empties frames that hold a few cold base pages, and books them. The kernel's
 * own compaction cannot do this job: it does not know which frames are host-huge.
 */
#include <linux/module.h>
#include <linux/sched.h>

#include "driver.h"
#include "trace.h"

static unsigned int compact_percent = 10;
module_param(compact_percent, uint, 0644);
MODULE_PARM_DESC(compact_percent, "Most of one CPU to compact with; 0 turns it off (default 10)");

static unsigned int compact_fmfi = 80;
module_param(compact_fmfi, uint, 0644);
MODULE_PARM_DESC(compact_fmfi, "Compact ahead of demand above this FMFI, in percent (default 80)");

#define SLICE			(HZ / 10)
/* How long a frame's score is good for, and how many a batch may renew */
#define SCORE_LIFE		(5 * HZ)
#define RATINGS_PER_BATCH	1024

static_assert(VH_VICTIM_PAGES == VH_FRAME_PAGES);

/* What one node lacks */
struct need {
	unsigned long frames;
	/* A huge page is waiting for them. That is worth some page cache. */
	bool urgent;
	/* Frames on host base pages will do, since the host will promote them. */
	bool unbacked;
};

/* Of one node, or with NUMA_NO_NODE of all. Booked frames count as free. */
unsigned int vh_fmfi(struct virtio_hugepage *vh, int only_nid)
{
	unsigned long whole = 0, pieces = 0;
	int nid, zone, order;

	for_each_node_state(nid, N_MEMORY) {
		if (only_nid != NUMA_NO_NODE && nid != only_nid)
			continue;
		whole += READ_ONCE(vh->pool.nodes[nid].count) * VH_FRAME_PAGES;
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

static struct need need_of(struct virtio_hugepage *vh, int nid)
{
	struct vh_node_pool *node = &vh->pool.nodes[nid];
	struct vh_agent_advice advice = {};
	unsigned long waiting, wanted;

	if (vh->can_redirect)
		vh_agent_advice(&advice);
	waiting = node->to_realign + advice.wanted;
	if (waiting && !vh_pool_has_backed(vh, nid))
		return (struct need){ .frames = waiting, .urgent = true };
	if (!vh->can_redirect || time_before(jiffies, READ_ONCE(vh->pool.quiet_until)))
		return (struct need){};

	wanted = waiting + node->demand;
	if (vh_fmfi(vh, nid) > READ_ONCE(compact_fmfi))
		wanted = max(wanted, node->ready + VH_BATCH_FRAMES);
	return (struct need){
		.frames = wanted - min(wanted, node->ready),
		.unbacked = vh->host_promoting && vh_wants_unbacked(vh, nid),
	};
}

/* The caller has a reference. Returns false if migration would fail, wait or gain nothing. */
static bool count_folio(struct folio *folio, struct vh_contents *contents)
{
	bool cache = !folio_test_swapbacked(folio) && !folio_test_anon(folio);
	bool clean = cache && !folio_test_dirty(folio);
	unsigned long pages = folio_nr_pages(folio);

	if (!folio_test_lru(folio) || folio_test_writeback(folio) || folio_maybe_dma_pinned(folio))
		return false;
	/* Whoever locked it wants no page faults. */
	if (folio_test_unevictable(folio))
		return false;
	/* It would move into a booked frame. */
	if (pages >= VH_FRAME_PAGES && !clean)
		return false;
	/* A pipe or a socket holds it, beside its mappings and us. */
	if (pages == 1 && folio_test_anon(folio) && !folio_test_swapcache(folio) &&
	    folio_ref_count(folio) > atomic_read(&folio->_mapcount) + 2)
		return false;

	contents->used += pages;
	if (clean)
		contents->clean += pages;
	if (folio_mapped(folio))
		contents->mapped += pages;
	else if (cache && (folio_test_active(folio) || folio_test_workingset(folio)))
		contents->active += pages;
	return true;
}

/*
 * Returns false if something in the frame should not move. That includes a
 * balloon's pages, for which the host would have to find memory again.
 */
bool vh_read_contents(struct vh_frame *frame, struct vh_contents *contents)
{
	unsigned long pfn = frame->pfn;

	while (pfn < frame->pfn + VH_FRAME_PAGES) {
		struct page *page = pfn_to_page(pfn);
		struct folio *folio = page_folio(page);
		bool movable;

		if (!PageCompound(page) && !page_ref_count(page) && !PageSlab(page) &&
		    !PageOffline(page)) {
			pfn++;
			continue;
		}
		if (!PageLRU(page) || !folio_try_get(folio))
			return false;
		movable = page_folio(page) == folio && count_folio(folio, contents);
		pfn = folio_pfn(folio) + folio_nr_pages(folio);
		folio_put(folio);
		if (!movable)
			return false;
	}
	return true;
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
		frame->filled_at = jiffies;
	frame->used = contents->used;
	frame->clean = contents->clean;
	frame->score = vh_victim_score(contents, frame->history, (jiffies - frame->filled_at) / HZ);
}

static bool is_candidate(struct vh_frame *frame, int nid, const struct need *need)
{
	/* A free frame is left over only if vh_book() thought that memory was too short. */
	if (frame->state != VIRTIO_HUGEPAGE_GUEST_BASE &&
	    (frame->state != VIRTIO_HUGEPAGE_GUEST_FREE || !need->urgent))
		return false;
	if (frame->host != VIRTIO_HUGEPAGE_HOST_HUGE &&
	    (frame->host != VIRTIO_HUGEPAGE_HOST_BASE || !need->unbacked))
		return false;
	return frame->usable && !frame->reported_free && !vh_frame_is_parcel(frame) &&
	       vh_frame_nid(frame) == nid && !(frame->history & VH_VICTIM_HOT_HISTORY) &&
	       time_after_eq(jiffies, frame->wait_until);
}

/* An urgent frame may come closer to the watermark: the huge page's old frame repays it. */
static bool can_afford(struct vh_frame *frame, const struct need *need)
{
	struct zone *zone = page_zone(pfn_to_page(frame->pfn));

	if (!need->urgent)
		return vh_zone_can_spare(zone, 1);
	return vh_zone_free_pages(zone) + frame->clean >= low_wmark_pages(zone) + VH_FRAME_PAGES;
}

static void choose_victims(struct virtio_hugepage *vh, int nid, const struct need *need,
			   struct vh_shortlist *victims)
{
	struct vh_node_pool *node = &vh->pool.nodes[nid];
	unsigned int ratings = 0;
	struct vh_frame *frame;

	vh_for_each_frame(vh, frame) {
		bool host_huge = frame->host == VIRTIO_HUGEPAGE_HOST_HUGE;
		struct vh_contents contents;

		if (!is_candidate(frame, nid, need))
			continue;
		if (ratings < RATINGS_PER_BATCH && frame->pfn >= node->rate_from &&
		    time_after(jiffies, frame->rated_at + SCORE_LIFE)) {
			rate(frame, &contents);
			node->rate_from = frame->pfn;
			ratings++;
			cond_resched();
		}
		if (can_afford(frame, need))
			vh_shortlist_offer(victims, frame, vh_victim_rank(frame->score, host_huge));
	}
	if (ratings < RATINGS_PER_BATCH)
		node->rate_from = 0;
}

static bool evacuate(struct virtio_hugepage *vh, struct vh_frame *frame, const struct need *need)
{
	struct vh_contents contents;
	int ret;

	/* Its score may be seconds old, and the last victim's pages may have moved here. */
	rate(frame, &contents);
	if (!frame->score || !can_afford(frame, need))
		return false;
	ret = vh_book_frame(vh, frame);
	trace_virtio_hugepage_compact(frame->pfn, contents.used, frame->score, ret);
	if (!ret)
		vh_count(vh, VH_COMPACTIONS);
	return !ret;
}

/* The scheduler's figure leaves out the waits for other CPUs, which cost nothing. */
static void charge(struct vh_compaction *compaction)
{
	u64 runtime_ns = READ_ONCE(current->se.sum_exec_runtime);
	u64 spent_ns = runtime_ns - compaction->runtime_ns;

	compaction->runtime_ns = runtime_ns;
	compaction->credit_ns -= spent_ns;
	WRITE_ONCE(compaction->spent_ns, compaction->spent_ns + spent_ns);
}

static bool compact_node(struct virtio_hugepage *vh, int nid)
{
	struct vh_node_pool *node = &vh->pool.nodes[nid];
	struct vh_shortlist victims = {};
	unsigned long deadline, gained = 0;
	struct need need;
	unsigned int i;

	if (time_before64(get_jiffies_64(), node->compact_after) || vh_pool_is_full(vh, nid))
		return false;
	need = need_of(vh, nid);
	if (!need.frames)
		return false;

	vh->compaction.runtime_ns = READ_ONCE(current->se.sum_exec_runtime);
	choose_victims(vh, nid, &need, &victims);
	deadline = jiffies + SLICE;
	for (i = 0; i < victims.count && gained < need.frames && !vh_pool_is_full(vh, nid); i++) {
		gained += evacuate(vh, victims.frames[i], &need);
		charge(&vh->compaction);
		if (vh->compaction.credit_ns <= 0 || time_after(jiffies, deadline))
			break;
	}
	charge(&vh->compaction);
	node->compact_after = get_jiffies_64() + vh_back_off(&node->compact_failures, gained) * HZ;
	return gained;
}

/* One batch for each node that needs it. Returns whether it booked something. */
bool vh_compact(struct virtio_hugepage *vh)
{
	struct vh_compaction *compaction = &vh->compaction;
	u64 now_ns = ktime_get_ns();
	bool gained = false;
	int nid;

	compaction->credit_ns = vh_credit_after(compaction->credit_ns,
						now_ns - compaction->credited_ns,
						READ_ONCE(compact_percent));
	compaction->credited_ns = now_ns;

	/* Before the first sample of heat, every frame looks cold. */
	if (!vh->sample_ns)
		return false;
	for_each_node_state(nid, N_MEMORY) {
		if (compaction->credit_ns > 0)
			gained |= compact_node(vh, nid);
	}
	return gained;
}
