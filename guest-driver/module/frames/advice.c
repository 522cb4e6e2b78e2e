// SPDX-License-Identifier: GPL-2.0-only
#include <linux/spinlock.h>
#include <linux/sysfs.h>

#include "frames/advice.h"
#include "frames/worker.h"

static DEFINE_SPINLOCK(advice_lock);
static struct vh_agent_advice last_advice;
static u64 advised_until;
static struct kernfs_node *news_file;
static unsigned long news_count;

void vh_set_advice(const struct vh_agent_advice *advice)
{
	bool is_new;

	spin_lock(&advice_lock);
	is_new = memcmp(&last_advice, advice, offsetof(struct vh_agent_advice, interval_ms));
	last_advice = *advice;
	advised_until = get_jiffies_64() + msecs_to_jiffies(advice->interval_ms) + VH_LINGER;
	spin_unlock(&advice_lock);
	if (is_new || advice->wanted)
		vh_kick();
}

bool vh_get_advice(struct vh_agent_advice *advice)
{
	bool fresh;

	spin_lock(&advice_lock);
	fresh = time_before64(get_jiffies_64(), advised_until);
	if (!fresh)
		last_advice = (struct vh_agent_advice){};
	*advice = last_advice;
	/* What is booked for an agent that has died must go when its lease ends. */
	if (advice->wanted || advice->prezero || advice->preback)
		vh_round_at(advised_until);
	spin_unlock(&advice_lock);
	return fresh;
}

unsigned int vh_promotions_waiting(void)
{
	struct vh_agent_advice advice;

	vh_get_advice(&advice);
	return advice.wanted;
}

void vh_set_news_file(struct kernfs_node *file)
{
	spin_lock(&advice_lock);
	swap(news_file, file);
	spin_unlock(&advice_lock);
	sysfs_put(file);
}

void vh_notify_agent(void)
{
	spin_lock(&advice_lock);
	WRITE_ONCE(news_count, news_count + 1);
	if (news_file)
		sysfs_notify_dirent(news_file);
	spin_unlock(&advice_lock);
}

unsigned long vh_news_count(void)
{
	return READ_ONCE(news_count);
}
