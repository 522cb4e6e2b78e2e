/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * virtio-hugepage: the main loop's handle on the worker
 *
 * There is at most one engine. It is apart from the device because it outlives
 * one that the guest ejects: a guest must not lift its budget that way.
 * Everything here needs the BQL.
 */
#ifndef HW_VIRTIO_HUGEPAGE_ENGINE_H
#define HW_VIRTIO_HUGEPAGE_ENGINE_H

#include "mailbox.h"

typedef struct VhpEngine VhpEngine;

typedef enum VhpPeer {
    VHP_PEER_DRIVER,
    VHP_PEER_DAEMON,
} VhpPeer;

typedef void VhpRoundFunc(void *opaque);

/* Starts an engine, or adopts the last one. */
VhpEngine *vhp_engine_attach(const VhpSettings *settings);

/* @func follows each round, until the engine is detached. */
void vhp_engine_on_round(VhpEngine *engine, VhpRoundFunc *func, void *opaque);

/* With @stop, QEMU's own advice comes back. Without, all limits stay. */
void vhp_engine_detach(VhpEngine *engine, bool stop);

void vhp_engine_set_settings(VhpEngine *engine, const VhpSettings *settings);

/* NULL lifts the daemon's limits. */
void vhp_engine_set_grant(VhpEngine *engine, const VhpGrant *grant);

/* Forgets the guest's map and all messages to and from the driver. */
void vhp_engine_new_session(VhpEngine *engine, uint32_t frame_shift,
                            bool active, bool heat);

/* Whether the worker can take another message from @peer */
bool vhp_engine_has_room(VhpEngine *engine, VhpPeer peer);
void vhp_engine_post(VhpEngine *engine, VhpPeer peer, GBytes *message);

void vhp_engine_count_bad_buffer(VhpEngine *engine);

/* Whether the worker has a message for @peer, and the first of them */
bool vhp_engine_has_mail(VhpEngine *engine, VhpPeer peer);
GBytes *vhp_engine_take(VhpEngine *engine, VhpPeer peer);

/* Returns false, and zeroes, if the first round has not ended yet. */
bool vhp_engine_status(VhpEngine *engine, VhpStatus *status);

/* Call if RAM was loaded, or was in use before the device came. */
void vhp_engine_note_ram_history(VhpEngine *engine);

/* virtio-mem plugs and unplugs blocks without a memory transaction. */
void vhp_engine_refresh_layout(VhpEngine *engine);

VhpLayout *vhp_engine_layout(VhpEngine *engine);
unsigned vhp_engine_frame_shift(const VhpEngine *engine);

#endif
