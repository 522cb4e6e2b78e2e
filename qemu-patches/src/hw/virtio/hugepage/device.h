/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Virtio huge page device */
#ifndef HW_VIRTIO_HUGEPAGE_DEVICE_H
#define HW_VIRTIO_HUGEPAGE_DEVICE_H

#include "state.h"

/* The VM's one device, or NULL */
VirtIOHugepage *virtio_hugepage_find(void);

#endif
