// SPDX-License-Identifier: GPL-2.0-only
#include <linux/module.h>
#include <linux/sched.h>

#include "frames/maps.h"
#include "frames/worker.h"
#include "heat/cache.h"
#include "heat/heat.h"
#include "heat/pages.h"
#include "heat/survey.h"
#include "heat/walk.h"

static bool sample_heat = true;
module_param_cb(sample_heat, &vh_bool_ops, &sample_heat, 0644);
MODULE_PARM_DESC(sample_heat, "Sample which memory is in use (default Y)");

#define SAMPLE_PERIOD		(2 * HZ)
/* As in Ingens, memory that has long been hot is checked in one period of five. */
#define RECHECK_AFTER		(5 * SAMPLE_PERIOD)
#define CPU_PERCENT		2
#define CREDIT_WINDOW_NS	(300 * NSEC_PER_SEC)

/* Under vh_lock() */
static struct {
	struct vh_switch continuous;
	/* The samples since sampling became continuous, and the stable ones in a row */
	unsigned long count;
	unsigned long stable;
	/* When the last sample began, and how many periods it covers */
	unsigned long sampled_at;
	unsigned long periods;
	unsigned long rechecked_at;
	struct vh_credit credit;
	struct vh_walk walk;
} samples;

int vh_heat_init(void)
{
	memset(&samples, 0, sizeof(samples));
	samples.sampled_at = jiffies - SAMPLE_PERIOD;
	samples.rechecked_at = jiffies - RECHECK_AFTER;
	/* The first top-up cuts this down to a full credit. */
	samples.credit = (struct vh_credit){ CREDIT_WINDOW_NS, ktime_get_ns() };
	return 0;
}

static void end_continuous_sampling(void)
{
	struct vh_frame *frame;

	if (samples.count) {
		vh_stop_sampling_cache();
		vh_for_each_frame(frame)
			frame->sorted = false;
	}
	samples.continuous.is_on = false;
	samples.count = 0;
	samples.stable = 0;
}

void vh_stop_sampling_heat(void)
{
	end_continuous_sampling();
	vh_abandon_walk(&samples.walk);
	vh_survey_drop();
}

unsigned long vh_heat_samples(void)
{
	return samples.count;
}

bool vh_may_sample_heat(void)
{
	return READ_ONCE(sample_heat);
}

u8 vh_frame_heat(const struct vh_frame *frame)
{
	/* The first samples come too quickly to have seen much use of page cache. */
	bool unseen_use = frame->unseen_samples_left || frame->content == VH_PARTLY_RESERVED ||
			  (frame->content == VH_BASE_PAGES &&
			   (frame->opaque || samples.count < VH_FIRST_SAMPLES));

	if (!samples.count || frame->content == VH_ABSENT || frame->content == VH_HUGETLB ||
	    (unseen_use && !vh_lately_used(frame->history)))
		return VHP_HEAT_UNKNOWN;
	return max_t(u8, frame->history, VHP_HEAT_COLD);
}

static bool sample_is_due(void)
{
	unsigned int gap = VH_FIRST_GAP;

	if (!vh_survey_is_due()) {
		if (!samples.continuous.is_on)
			return false;
		gap = vh_sample_gap(samples.count, samples.stable);
	}
	return vh_is_due(samples.sampled_at + gap * SAMPLE_PERIOD / VH_USUAL_GAP);
}

static void begin_sample(void)
{
	bool recheck = time_after_eq(jiffies, samples.rechecked_at + RECHECK_AFTER);
	unsigned long now = jiffies;
	struct vh_survey *survey = vh_survey_begin(now);

	/* The agent then splits hot huge pages on trial, and each page inherits the bit. */
	recheck |= survey && vh_host_level() == VH_SHORT;
	samples.periods = clamp_t(unsigned long, (now - samples.sampled_at) / SAMPLE_PERIOD, 1,
				  VHP_HEAT_SAMPLES);
	samples.sampled_at = now;
	if (recheck)
		samples.rechecked_at = now;
	vh_begin_walk(&samples.walk, recheck, survey);
}

/* Returns whether the sample is much like the last one. */
static bool update_histories(void)
{
	unsigned long since = samples.sampled_at - samples.periods * SAMPLE_PERIOD;
	unsigned long flipped = 0, used = 0;
	struct vh_frame *frame;

	vh_for_each_frame(frame) {
		/* What a frame holds may be younger than the time that the sample covers. */
		unsigned int periods = time_after(frame->changed_at, since) ? 1 : samples.periods;
		bool was_warm = vh_frame_temperature(frame) >= VHP_HEAT_WARM;
		bool is_used = vh_counts_as_use(frame->touched, frame->sorted);

		/* A frame keeps its heat if its process could not be walked. */
		if (frame->touched || !test_bit(frame->user, samples.walk.missed)) {
			flipped += is_used != !!(frame->history & VH_JUST_USED);
			frame->history = vh_history_add(frame->history, is_used, periods);
		}
		if (frame->hot_samples_left)
			frame->history = max_t(u8, frame->history, VH_JUST_USED >> 1);
		if (!frame->history)
			frame->user_is_isolated = false;
		/* Only a scan counts the huge pages that need a frame to move to. */
		if (frame->misaligned && !was_warm && vh_frame_temperature(frame) >= VHP_HEAT_WARM)
			vh_kick();
		if (frame->pages)
			vh_end_page_sample(frame);
		used += is_used;
		frame->touched = 0;
	}
	return vh_sample_is_stable(flipped, used);
}

static void end_sample(void)
{
	if (!samples.continuous.is_on) {
		update_histories();
		return;
	}
	vh_sample_cache();
	samples.stable = update_histories() ? samples.stable + 1 : 0;
	samples.count++;
}

void vh_sample_heat(bool needed, bool unsettled, bool urgent)
{
	struct vh_stopwatch start = vh_start_stopwatch();

	if (!vh_may_sample_heat()) {
		vh_stop_sampling_heat();
		return;
	}
	if (!vh_linger(&samples.continuous, needed))
		end_continuous_sampling();
	if (unsettled)
		samples.stable = 0;
	if (!samples.walk.under_way && !sample_is_due())
		return;
	if (!vh_has_credit(urgent ? NULL : &samples.credit, CPU_PERCENT, CREDIT_WINDOW_NS))
		return;

	if (!samples.walk.under_way)
		begin_sample();
	vh_walk_processes(&samples.walk);
	if (!samples.walk.under_way)
		end_sample();
	if (!urgent)
		samples.credit.left_ns -= vh_read_stopwatch(start);
	/* Asking whether the next sample is due also sets its deadline. */
	if (samples.walk.under_way || sample_is_due())
		vh_kick();
}
