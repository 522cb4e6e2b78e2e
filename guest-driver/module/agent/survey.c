// SPDX-License-Identifier: GPL-2.0-only
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "agent/survey.h"
#include "base/advice.h"
#include "compat/compat.h"

#define SURVEY_SLACK		1024
#define SURVEY_MAX_RANGES	(INT_MAX / sizeof(struct vh_agent_range) - 1)

/* The worker takes this lock, so nothing waits for user space under it. */
static DEFINE_SPINLOCK(survey_lock);
static struct vh_survey *newest;
static u64 last_sequence;
static u64 listening_until;

static void free_survey(struct kref *ref)
{
	kvfree(container_of(ref, struct vh_survey, ref));
}

static void put_survey(struct vh_survey *survey)
{
	if (survey)
		kref_put(&survey->ref, free_survey);
}

void vh_survey_publish(struct vh_survey *survey)
{
	spin_lock(&survey_lock);
	if (survey)
		survey->sequence = ++last_sequence;
	swap(newest, survey);
	spin_unlock(&survey_lock);
	put_survey(survey);
}

struct vh_survey *vh_survey_begin(void)
{
	struct vh_survey *survey;
	size_t room;

	spin_lock(&survey_lock);
	room = newest ? (size_t)newest->count + newest->missed : 0;
	spin_unlock(&survey_lock);
	if (!vh_survey_wanted()) {
		vh_survey_publish(NULL);
		return NULL;
	}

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

bool vh_survey_wanted(void)
{
	return time_before64(get_jiffies_64(), READ_ONCE(listening_until));
}

u64 vh_survey_listen(void)
{
	u64 sequence;

	spin_lock(&survey_lock);
	listening_until = get_jiffies_64() + VH_AGENT_PATIENCE;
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
	put_survey(survey);
	return ret;
}
