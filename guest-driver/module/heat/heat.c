// SPDX-License-Identifier: GPL-2.0-only
#include <linux/module.h>
#include <linux/sched.h>

#include "agent/survey.h"
#include "base/credit.h"
#include "heat/cache.h"
#include "heat/heat.h"
#include "heat/walk.h"
#include "scan/scan.h"
#include "transport/maps.h"

static bool sample_heat = true;
module_param(sample_heat, bool, 0644);
MODULE_PARM_DESC(sample_heat, "Sample which memory is in use (default Y)");

#define SAMPLE_PERIOD		(2 * HZ)
/* As in Ingens, memory that has long been hot is checked in one sample of five. */
#define RECHECK_EVERY		5
#define CPU_PERCENT		2
#define CREDIT_WINDOW_NS	(300 * NSEC_PER_SEC)

/* The worker's */
static struct {
	/* Since sampling last began */
	unsigned long count;
	unsigned long sampled_at;
	struct vh_credit credit;
} samples;

int vh_heat_init(void)
{
	samples.count = 0;
	/* Full, once it is topped up */
	samples.credit = (struct vh_credit){ CREDIT_WINDOW_NS, ktime_get_ns() };
	return 0;
}

void vh_stop_sampling_heat(void)
{
	if (!samples.count)
		return;
	samples.count = 0;
	vh_stop_sampling_cache();
	vh_forget_processes();
	vh_survey_publish(NULL);
}

bool vh_heat_sampled(void)
{
	return samples.count;
}

u8 vh_frame_heat(const struct vh_frame *frame)
{
	bool unseen_use = frame->unseen_samples_left ||
			  (frame->state == VIRTIO_HUGEPAGE_GUEST_BASE &&
			   (frame->opaque || frame->partly_reserved || !vh_cache_use_is_known()));

	if (!samples.count || !vh_frame_may_hold_data(frame) || frame->hugetlb ||
	    (unseen_use && !(frame->history & VH_LATELY_USED)))
		return VIRTIO_HUGEPAGE_HEAT_UNKNOWN;
	return max_t(u8, frame->history, VIRTIO_HUGEPAGE_HEAT_COLD);
}

static bool heat_is_needed(void)
{
	return READ_ONCE(sample_heat) && (vh_host_wants_heat() || vh_scarce() || vh_survey_wanted());
}

static bool sample_is_due(void)
{
	vh_top_up(&samples.credit, ktime_get_ns(), CPU_PERCENT, CREDIT_WINDOW_NS);
	return samples.credit.left_ns > 0 &&
	       (!samples.count || time_after_eq(jiffies, samples.sampled_at + SAMPLE_PERIOD));
}

/* A frame cools with time, also when the quota makes samples rare. */
static void update_histories(const struct vh_walk *walk, unsigned long periods)
{
	struct vh_frame *frame;

	vh_for_each_frame(frame) {
		/* Use that two samples in a row have found has gone on between them. */
		u8 gap = frame->history & VH_JUST_USED ? ~(U8_MAX >> periods) : 0;

		/* What could not be looked at stays as hot as it was. */
		if (frame->touched || !test_bit(frame->user, walk->missed))
			frame->history >>= periods;
		if (frame->touched)
			frame->history |= VH_JUST_USED | gap;
		else if (!frame->history)
			frame->user_is_isolated = false;
		frame->touched = false;
	}
}

void vh_sample_heat(void)
{
	struct vh_walk walk = { .recheck = samples.count % RECHECK_EVERY == 0 };
	unsigned long start = jiffies, periods = (start - samples.sampled_at) / SAMPLE_PERIOD;
	u64 runtime_ns = READ_ONCE(current->se.sum_exec_runtime);

	if (!heat_is_needed()) {
		vh_stop_sampling_heat();
		return;
	}
	if (!sample_is_due())
		return;

	vh_walk_processes(&walk);
	update_histories(&walk, samples.count ? clamp(periods, 1UL, 8UL) : 1);
	vh_sample_cache();

	samples.count++;
	samples.sampled_at = start;
	samples.credit.left_ns -= READ_ONCE(current->se.sum_exec_runtime) - runtime_ns;
}
