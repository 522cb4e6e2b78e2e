// SPDX-License-Identifier: GPL-2.0-only
#include "frames/instance.h"

static struct device *the_device;
static atomic_long_t events[VH_NR_EVENTS];

int vh_instance_claim(struct device *device)
{
	if (cmpxchg(&the_device, NULL, device))
		return -EBUSY;
	memset(events, 0, sizeof(events));
	return 0;
}

void vh_instance_release(void)
{
	xchg(&the_device, NULL);
}

struct device *vh_device(void)
{
	return the_device;
}

void vh_count_many(enum vh_event event, unsigned long count)
{
	atomic_long_add(count, &events[event]);
}

unsigned long vh_events(enum vh_event event)
{
	return atomic_long_read(&events[event]);
}
