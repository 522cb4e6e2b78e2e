// SPDX-License-Identifier: GPL-2.0-only
#include <linux/module.h>
#include <linux/sched/mm.h>

#include "frames/instance.h"
#include "frames/maps.h"
#include "frames/scan.h"
#include "frames/state.h"
#include "frames/worker.h"
#include "heat/heat.h"
#include "heat/pages.h"
#include "kernel/move.h"
#include "sort/evacuate.h"
#include "sort/gather.h"
#include "sort/rules.h"
#include "sort/target.h"

static bool gather = true;
module_param_cb(gather, &vh_bool_ops, &gather, 0644);
MODULE_PARM_DESC(gather, "Move hot pages together for a host that wants memory (default Y)");

/* Observing a frame takes 8 KiB, so a batch is limited to this part of RAM. */
#define BATCH_RAM_DIVISOR	16
#define MIN_BATCH_FRAMES	512UL
/* Candidates that are still growing in number get this long, so that one pass has them all. */
#define SETTLE_TIME		(3 * HZ)
#define OVERRUN_TIME		(2 * HZ)

/* Under vh_lock() */
static struct {
	/* The frames that are observed, and the number of the sample that completes that */
	unsigned long observed;
	unsigned long ready_at_sample;
	/* Where the next batch begins, or zero between passes */
	unsigned long next_pfn;
	struct vh_target target;
	/* A process whose mmap lock has timed out in this turn, and is not waited for again */
	u32 stuck_pid;
	/* The pages that this pass has moved, those from frames gathered before, and the last pass's */
	unsigned long moved;
	unsigned long moved_again;
	unsigned long moved_before;

	unsigned int pause_s;
	unsigned long paused_until;
	/* The fewest candidates since the last pass, and the most, with when they were seen */
	unsigned long least_candidates;
	unsigned long most_candidates;
	unsigned long grew_at;
} gathering;

int vh_gather_init(void)
{
	memset(&gathering, 0, sizeof(gathering));
	gathering.paused_until = jiffies;
	gathering.grew_at = jiffies;
	return 0;
}

static bool is_enabled(void)
{
	return READ_ONCE(gather) && vh_may_sort() && vh_may_sample_heat();
}

bool vh_is_observing_pages(void)
{
	return gathering.observed;
}

bool vh_gathering_needs_heat(void)
{
	return gathering.observed || (is_enabled() && vh_host_level() != VH_AMPLE);
}

static unsigned long count_candidates(void)
{
	return (vh_host_promoting() ? vh_census()->ballooned_base : 0) +
	       (vh_host_level() == VH_AMPLE ? 0 : vh_census()->warm_base);
}

static bool is_candidate(const struct vh_frame *frame)
{
	if (!vh_frame_may_be_sorted(frame))
		return false;
	if (frame->was_ballooned && vh_frame_is_in_balloon(frame))
		return vh_host_promoting();
	/* A sorted frame looks cold even if a few of its pages have become hot since. */
	return vh_host_level() != VH_AMPLE && !frame->opaque &&
	       (frame->sorted || vh_frame_temperature(frame) >= VHP_HEAT_WARM);
}

static void begin_batch(void)
{
	unsigned long most = max(MIN_BATCH_FRAMES, vh_census()->frames / BATCH_RAM_DIVISOR);
	struct vh_frame *frame;

	vh_for_each_frame_from(frame, gathering.next_pfn) {
		if (!is_candidate(frame))
			continue;
		if (gathering.observed == most || !vh_observe_pages(frame))
			break;
		gathering.observed++;
	}
	gathering.next_pfn = frame && gathering.observed ? frame->pfn : 0;
	gathering.ready_at_sample = vh_heat_samples() + 1 + VH_JUDGED_SAMPLES;
	gathering.target = (struct vh_target){};
}

static void end_pass(void)
{
	gathering.pause_s =
		vh_next_pause(gathering.pause_s, gathering.moved_again, gathering.moved_before);
	gathering.paused_until = jiffies + gathering.pause_s * HZ;
	gathering.moved_before = gathering.moved;
	gathering.moved = 0;
	gathering.moved_again = 0;
	gathering.most_candidates = 0;
}

static void forget(struct vh_frame *frame)
{
	gathering.observed -= !!frame->pages;
	vh_stop_observing_pages(frame);
}

static void forget_batch(void)
{
	struct vh_frame *frame;

	for (frame = vh_frame_next(NULL); frame && gathering.observed; frame = vh_frame_next(frame))
		forget(frame);
}

void vh_stop_gathering(void)
{
	forget_batch();
	gathering.next_pfn = 0;
}

static bool pass_is_due(void)
{
	unsigned long candidates = count_candidates();

	gathering.least_candidates = min(gathering.least_candidates, candidates);
	if (vh_has_new_candidates(candidates, gathering.most_candidates)) {
		gathering.most_candidates = candidates;
		gathering.grew_at = jiffies;
	}
	if (!candidates || !vh_is_due(gathering.grew_at + SETTLE_TIME))
		return false;
	return time_after_eq(jiffies, gathering.paused_until) ||
	       (gathering.pause_s <= VH_USUAL_PAUSE_S &&
		vh_has_new_candidates(candidates, gathering.least_candidates));
}

bool vh_plan_gathering(void)
{
	if (!is_enabled()) {
		vh_stop_gathering();
		return false;
	}
	if (!gathering.observed && (gathering.next_pfn || pass_is_due())) {
		if (!gathering.next_pfn)
			gathering.least_candidates = count_candidates();
		begin_batch();
		if (gathering.observed)
			vh_kick();
		else
			end_pass();
	}
	return gathering.observed && vh_heat_samples() >= gathering.ready_at_sample;
}

static bool move_page(const struct vh_frame *frame, unsigned int index, struct page **to)
{
	const struct vh_page_use *use = frame->pages;
	u32 pid = use->pid[index];
	struct mm_struct *mm = pid && pid != gathering.stuck_pid ? vh_find_mm(pid) : NULL;
	bool moved = false;

	if (mm && vh_lock_mm(mm)) {
		moved = vh_move_mapped_page(mm, use->address[index], frame->pfn + index, to);
		mmap_read_unlock(mm);
	} else if (mm) {
		gathering.stuck_pid = pid;
	}
	if (mm)
		mmput_async(mm);
	return moved || (*to && vh_move_cached_page(frame->pfn + index, to));
}

/* Returns false if the page is hot and has to stay. */
static bool gather_page(struct vh_frame *frame, unsigned int index)
{
	struct vh_target *target = &gathering.target;
	struct page *to = pfn_to_page(target->frame->pfn + target->filled);
	bool moved = move_page(frame, index, &to);

	if (!to && ++target->filled == VH_FRAME_PAGES)
		vh_close_target(target);
	if (moved) {
		frame->pages->history[index] = 0;
		gathering.moved++;
		gathering.moved_again += frame->gathered;
		vh_count(VH_GATHERED_PAGES);
	}
	vh_pace();
	return moved || !vh_page_has_user(pfn_to_page(frame->pfn + index));
}

/* Moves hot pages until the target is full. Returns whether the frame has any left to try. */
static bool gather_frame(struct vh_frame *frame)
{
	bool ballooned = vh_frame_is_in_balloon(frame), all_gone = true;
	bool stays_split = vh_host_level() == VH_SHORT && frame->host != VIRTIO_HUGEPAGE_HOST_HUGE;
	enum vh_sorting sorting = vh_judge_frame(frame->pages->history, ballooned, stays_split);
	unsigned int i;

	if (!vh_frame_may_be_sorted(frame) || sorting == VH_LEAVE)
		return false;
	for (i = 0; i < VH_FRAME_PAGES && (all_gone || sorting == VH_RESCUE); i++) {
		if (!vh_page_is_hot(frame->pages->history[i]))
			continue;
		if (!gathering.target.frame)
			return true;
		all_gone &= gather_page(frame, i);
	}
	frame->gathered |= all_gone || sorting == VH_RESCUE;
	if (!all_gone)
		return false;
	if (sorting == VH_SORT) {
		frame->sorted = true;
		frame->history = 0;
		frame->hot_samples_left = 0;
	}
	if (ballooned || !stays_split)
		vh_offer_as_target(&gathering.target, frame);
	return false;
}

/* No target is held from one turn to the next, so a turn may overrun in order to fill it. */
static void gather_batch(unsigned long deadline)
{
	struct vh_target *target = &gathering.target;
	struct vh_frame *frame;

	vh_for_each_frame(frame) {
		if (!frame->pages)
			continue;
		if (target->frame && vh_frame_nid(target->frame) != vh_frame_nid(frame))
			vh_close_target(target);
		while (frame->pages && gather_frame(frame)) {
			if (time_after(jiffies, deadline))
				return;
			if (!vh_open_target(target, frame)) {
				forget_batch();
				return;
			}
			forget(target->frame);
		}
		forget(frame);
		vh_pace();
		if (time_after(jiffies, deadline + OVERRUN_TIME))
			return;
	}
}

void vh_gather(void)
{
	gathering.stuck_pid = 0;
	gather_batch(jiffies + VH_TURN);
	vh_close_target(&gathering.target);
	if (!gathering.observed && !gathering.next_pfn)
		end_pass();
}
