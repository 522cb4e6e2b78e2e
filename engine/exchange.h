/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The exchange with the guest's driver: takes in the guest's map, and writes
 * out the host's. docs/reference/virtio-spec.md describes the messages, of
 * which the guest's are not to be trusted. Nothing here asks the kernel.
 */
#ifndef VHP_EXCHANGE_H
#define VHP_EXCHANGE_H

#include "engine/table.h"

/* Start it with table and context set, and the rest zeroed. */
typedef struct VhpExchange {
    VhpTable *table;
    VhpContext *context;

    VhpSession session;
    bool driver_reported; /* in this session */
    bool owes_reset; /* the next message starts both maps anew */
    uint16_t told_flags;
    bool ample; /* see VIRTIO_HUGEPAGE_MAP_F_AMPLE */
    bool wants_heat; /* the engine sets this and the level */
    VhpLevel level;
    char size_mismatch[96]; /* empty, unless the two frame sizes differ */
    uint64_t rejected_messages;
} VhpExchange;

/* Forgets the guest's map, and owes the driver the host's. */
void vhp_exchange_begin_session(VhpExchange *exchange,
                                const VhpSession *session);

/* Owes the driver the whole host map again, as after a change of layout. */
void vhp_exchange_retell(VhpExchange *exchange);

/*
 * Call both for each message. The first may set driver_reported, on which the
 * context's heat source depends, so update that between the two.
 */
void vhp_exchange_note_first_report(VhpExchange *exchange, GBytes *message);
void vhp_exchange_receive(VhpExchange *exchange, GBytes *message);

/*
 * Adds at most @room messages, and returns whether more is left to tell. Call
 * it straight after a survey.
 */
bool vhp_exchange_tell(VhpExchange *exchange, GQueue *messages, unsigned room);

#endif
