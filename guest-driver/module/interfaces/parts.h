/* SPDX-License-Identifier: GPL-2.0-only */
/* Sets up all parts of the driver for one device, and takes them down again. */
#ifndef VIRTIO_HUGEPAGE_PARTS_H
#define VIRTIO_HUGEPAGE_PARTS_H

#include <linux/device.h>

/* Fails with -EBUSY for a second device. It does not start the worker. */
int vh_parts_init(struct device *device);
void vh_parts_exit(void);

#endif
