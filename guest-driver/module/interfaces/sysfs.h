/* SPDX-License-Identifier: GPL-2.0-only */
/* The driver's state, in the device's "hugepage" directory. Counts are of frames. */
#ifndef VIRTIO_HUGEPAGE_SYSFS_H
#define VIRTIO_HUGEPAGE_SYSFS_H

#include <linux/sysfs.h>

extern const struct attribute_group *vh_sysfs_groups[];

#endif
