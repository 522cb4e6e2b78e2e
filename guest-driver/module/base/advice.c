// SPDX-License-Identifier: GPL-2.0-only
#include <linux/spinlock.h>

#include "base/advice.h"

static DEFINE_SPINLOCK(advice_lock);
static struct vh_agent_advice last_advice;
static u64 advised_until;

void vh_set_advice(const struct vh_agent_advice *advice)
{
	spin_lock(&advice_lock);
	last_advice = *advice;
	advised_until = get_jiffies_64() + VH_AGENT_PATIENCE;
	spin_unlock(&advice_lock);
}

bool vh_get_advice(struct vh_agent_advice *advice)
{
	bool fresh;

	spin_lock(&advice_lock);
	fresh = time_before64(get_jiffies_64(), advised_until);
	*advice = fresh ? last_advice : (struct vh_agent_advice){};
	spin_unlock(&advice_lock);
	return fresh;
}
