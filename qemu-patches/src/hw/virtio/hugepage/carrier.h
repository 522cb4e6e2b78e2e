/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * virtio-hugepage: carries the engine inside QEMU
 *
 * The carrier starts the worker thread, tells it of RAM, migration and pinning,
 * and is the main loop's side of the mailbox. Everything here needs the BQL.
 *
 * There is at most one. It is apart from the device because it outlives one
 * that the guest ejects: a guest must not lift its budget that way.
 */
#ifndef HW_VIRTIO_HUGEPAGE_CARRIER_H
#define HW_VIRTIO_HUGEPAGE_CARRIER_H

#include "mailbox.h"

typedef struct VhpCarrier VhpCarrier;

typedef enum VhpPeer {
    VHP_PEER_DRIVER,
    VHP_PEER_DAEMON,
} VhpPeer;

typedef void VhpRoundFunc(void *opaque);

/* Starts a carrier, or adopts the last one. */
VhpCarrier *vhp_carrier_attach(const VhpSettings *settings);

/* @func follows each round, until the carrier is detached. */
void vhp_carrier_on_round(VhpCarrier *carrier, VhpRoundFunc *func,
                          void *opaque);

/* With @stop, QEMU's own advice comes back. Without, all limits stay. */
void vhp_carrier_detach(VhpCarrier *carrier, bool stop);

void vhp_carrier_set_settings(VhpCarrier *carrier, const VhpSettings *settings);

/* NULL lifts the daemon's limits. */
void vhp_carrier_set_grant(VhpCarrier *carrier, const VhpGrant *grant);

/* Forgets the guest's map and all messages to and from the driver. */
void vhp_carrier_new_session(VhpCarrier *carrier, VhpSession session);

/* Whether the worker can take another message from @peer */
bool vhp_carrier_has_room(VhpCarrier *carrier, VhpPeer peer);
void vhp_carrier_post(VhpCarrier *carrier, VhpPeer peer, GBytes *message);

void vhp_carrier_count_bad_buffer(VhpCarrier *carrier);

/* Whether the worker has a message for @peer, and the first of them */
bool vhp_carrier_has_mail(VhpCarrier *carrier, VhpPeer peer);
GBytes *vhp_carrier_take(VhpCarrier *carrier, VhpPeer peer);

/* Returns false if the first round has not ended yet. */
bool vhp_carrier_status(VhpCarrier *carrier, VhpStatus *status);

/* Call if RAM was loaded, or was in use before the device came. */
void vhp_carrier_note_ram_history(VhpCarrier *carrier);

/* Looks at all that QEMU has no notifier for. */
void vhp_carrier_poll(VhpCarrier *carrier);

/* virtio-mem plugs and unplugs blocks without a memory transaction. */
void vhp_carrier_refresh_layout(VhpCarrier *carrier);

VhpLayout *vhp_carrier_layout(VhpCarrier *carrier);
unsigned vhp_carrier_frame_shift(const VhpCarrier *carrier);

#endif
