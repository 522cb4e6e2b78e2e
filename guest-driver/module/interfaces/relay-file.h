/* SPDX-License-Identifier: GPL-2.0-only */
/* The relay's character device. virtio_hugepage_agent.h describes it. */
#ifndef VIRTIO_HUGEPAGE_RELAY_FILE_H
#define VIRTIO_HUGEPAGE_RELAY_FILE_H

#include <linux/device.h>

int vh_relay_register(void);
void vh_relay_unregister(void);

/*
 * vh_parts_init() for a virtio device. It first ends any relay: a launcher stands
 * down for the device, but the relay may not have heard yet.
 */
int vh_take_over_from_relay(struct device *device);

#endif
