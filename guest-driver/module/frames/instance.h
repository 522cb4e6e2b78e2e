/* SPDX-License-Identifier: GPL-2.0-only */
/* The one device that the driver serves, virtio's or the relay's, and what it has counted for it */
#ifndef VIRTIO_HUGEPAGE_INSTANCE_H
#define VIRTIO_HUGEPAGE_INSTANCE_H

#include <linux/device.h>

enum vh_event {
	VH_ROUNDS,
	VH_BOOKINGS,
	VH_PLACEMENTS,
	VH_EXPIRIES,
	VH_YIELDS,
	VH_REALIGNMENTS,
	VH_COMPACTIONS,
	VH_RECYCLINGS,
	VH_RESERVATIONS,
	VH_PACKINGS,
	VH_GATHERED_PAGES,
	VH_NR_EVENTS,
};

/* Fails with -EBUSY for a second device. */
int vh_instance_claim(struct device *device);
void vh_instance_release(void);
struct device *vh_device(void);

/* Any context may call these. */
void vh_count_many(enum vh_event event, unsigned long count);
unsigned long vh_events(enum vh_event event);

static inline void vh_count(enum vh_event event)
{
	vh_count_many(event, 1);
}

#endif
