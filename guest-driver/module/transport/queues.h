/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The two virtqueues: the host map comes in, the guest map goes out. Only the
 * worker uses them.
 *
 * The host's map is first unknown, and known from the first reset message on. A
 * device that breaks the protocol is "broken", and is not listened to again.
 */
#ifndef VIRTIO_HUGEPAGE_QUEUES_H
#define VIRTIO_HUGEPAGE_QUEUES_H

#include "base/frames.h"

/* Once for each device */
int vh_transport_init(void);
/* These two also go around a sleep. */
int vh_queues_start(void);
void vh_queues_stop(void);
void vh_config_changed(struct virtio_device *vdev);

void vh_receive_host_map(void);
void vh_send_guest_map(u8 (*heat_of)(const struct vh_frame *frame));

bool vh_broken(void);
bool vh_host_known(void);
/* Whether the host makes huge pages for the frames that need them */
bool vh_host_promoting(void);
bool vh_host_wants_heat(void);

#endif
