/* SPDX-License-Identifier: GPL-2.0-or-later */
/* virtio-hugepage: the device's state. The BQL guards all of it. */
#ifndef HW_VIRTIO_HUGEPAGE_STATE_H
#define HW_VIRTIO_HUGEPAGE_STATE_H

#include "hw/virtio/virtio.h"
#include "qom/object.h"
#include "carrier.h"
/* series: link */
#include "link.h"
/* series: end */

#define VIRTIO_HUGEPAGE_DEFAULT_WEIGHT 100

#define TYPE_VIRTIO_HUGEPAGE "virtio-hugepage-device"
OBJECT_DECLARE_SIMPLE_TYPE(VirtIOHugepage, VIRTIO_HUGEPAGE)

struct VirtIOHugepage {
    VirtIODevice parent_obj;

    VhpSettings settings;
    uint16_t virtio_id;

    VhpCarrier *carrier;
    /* series: link */
    CharFrontend chr;
    VhpLink *link; /* NULL without a chardev */
    /* series: end */
    VirtQueue *host_vq;
    VirtQueue *guest_vq;
    QEMUBH *queues_bh;
    bool exchanging;
    bool guest_can_eject; /* not until the first reset: plugging may fail */

    /* Migrated. The maps are not: they describe one host, and are resent. */
    uint32_t frame_shift;
};

#endif
