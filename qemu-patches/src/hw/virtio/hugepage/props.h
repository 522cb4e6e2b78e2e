/* SPDX-License-Identifier: GPL-2.0-or-later */
/* virtio-hugepage: properties, most of which can change while the VM runs */
#ifndef HW_VIRTIO_HUGEPAGE_PROPS_H
#define HW_VIRTIO_HUGEPAGE_PROPS_H

#include "compat.h"

void virtio_hugepage_set_props(DeviceClass *dc);

#endif
