// SPDX-License-Identifier: GPL-2.0-only
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "frames/advice.h"
#include "frames/worker.h"
#include "heat/survey.h"
#include "kernel/compat.h"
#include "kernel/isolation.h"

#define SURVEY_SLACK		1024
#define SURVEY_MAX_RANGES	(INT_MAX / sizeof(struct vh_agent_range) - 1)

/* A round takes this lock, so nothing waits for user space under it. */
static DEFINE_SPINLOCK(survey_lock);
static struct vh_survey *newest;
static u64 last_sequence;
static u64 began_at;
/* Zero without a request */
static u64 due_at;

static void free_survey(struct kref *ref)
{
	kvfree(container_of(ref, struct vh_survey, ref));
}

void vh_survey_put(struct vh_survey *survey)
{
	if (survey)
		kref_put(&survey->ref, free_survey);
}

static void set_newest(struct vh_survey *survey)
{
	spin_lock(&survey_lock);
	if (survey)
		survey->sequence = ++last_sequence;
	swap(newest, survey);
	spin_unlock(&survey_lock);
	vh_survey_put(survey);
}

void vh_survey_publish(struct vh_survey *survey)
{
	set_newest(survey);
	vh_notify_agent();
}

void vh_survey_drop(void)
{
	set_newest(NULL);
}

void vh_survey_request(unsigned long interval)
{
	/* A collapse interrupts every CPU, so the agent is given nothing to act on. */
	if (vh_has_isolated_cpus())
		return;
	spin_lock(&survey_lock);
	due_at = min_not_zero(due_at, began_at + interval);
	spin_unlock(&survey_lock);
	if (vh_survey_is_due())
		vh_kick();
}

bool vh_survey_is_due(void)
{
	u64 when = READ_ONCE(due_at);

	return when && vh_is_due(when);
}

struct vh_survey *vh_survey_begin(unsigned long now)
{
	struct vh_survey *survey;
	size_t room;

	if (!vh_survey_is_due())
		return NULL;
	spin_lock(&survey_lock);
	room = newest ? (size_t)newest->count + newest->missed : 0;
	began_at = now;
	due_at = 0;
	spin_unlock(&survey_lock);

	room = min(room + room / 4 + SURVEY_SLACK, SURVEY_MAX_RANGES);
	survey = kvzalloc(struct_size(survey, ranges, room),
			  GFP_KERNEL | __GFP_NOWARN | __GFP_RETRY_MAYFAIL);
	if (survey) {
		kref_init(&survey->ref);
		survey->room = room;
		xa_init(&survey->segments);
	}
	return survey;
}

bool vh_worth_listing(const struct vh_agent_range *range)
{
	return range->flags & VH_RANGE_STRANDED ||
	       range->mapped >= range->foreign + VH_FRAME_PAGES / 4;
}

bool vh_survey_add(struct vh_survey *survey, const struct vh_agent_range *range)
{
	if (!vh_worth_listing(range))
		return false;
	if (survey->count == survey->room) {
		survey->missed++;
		return false;
	}
	survey->ranges[survey->count++] = *range;
	return true;
}

u64 vh_survey_sequence(void)
{
	u64 sequence;

	spin_lock(&survey_lock);
	sequence = newest ? newest->sequence : 0;
	spin_unlock(&survey_lock);
	return sequence;
}

int vh_survey_read(struct vh_agent_survey *request)
{
	struct vh_survey *survey;
	int ret = 0;

	spin_lock(&survey_lock);
	survey = newest;
	if (survey)
		kref_get(&survey->ref);
	spin_unlock(&survey_lock);

	request->count = survey ? survey->count : 0;
	request->sequence = survey ? survey->sequence : 0;
	if (request->count && request->count <= request->room &&
	    copy_to_user(u64_to_user_ptr(request->ranges), survey->ranges,
			 flex_array_size(survey, ranges, survey->count)))
		ret = -EFAULT;
	vh_survey_put(survey);
	return ret;
}
