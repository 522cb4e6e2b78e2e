/* SPDX-License-Identifier: GPL-2.0-only */
/* The link to a virtio device: its two virtqueues */
#ifndef VIRTIO_HUGEPAGE_QUEUES_H
#define VIRTIO_HUGEPAGE_QUEUES_H

#include <linux/virtio.h>

/* These two also go around a sleep. */
int vh_queues_start(struct virtio_device *vdev);
void vh_queues_stop(struct virtio_device *vdev);
void vh_config_changed(struct virtio_device *vdev);

#endif
