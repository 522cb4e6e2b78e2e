// SPDX-License-Identifier: GPL-2.0-only
#include "base/instance.h"

static struct virtio_device *the_vdev;
static atomic_long_t events[VH_NR_EVENTS];

int vh_instance_claim(struct virtio_device *vdev)
{
	if (cmpxchg(&the_vdev, NULL, vdev))
		return -EBUSY;
	memset(events, 0, sizeof(events));
	return 0;
}

void vh_instance_release(void)
{
	xchg(&the_vdev, NULL);
}

struct virtio_device *vh_vdev(void)
{
	return the_vdev;
}

void vh_count_many(enum vh_event event, unsigned long count)
{
	atomic_long_add(count, &events[event]);
}

unsigned long vh_events(enum vh_event event)
{
	return atomic_long_read(&events[event]);
}
