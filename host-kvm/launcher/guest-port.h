/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The host's end of the port to the guest's driver, without the socket. It
 * cannot see the guest open the port, close it or reset. So a round pings a
 * guest that has been silent, and the session ends if no answer comes.
 */
#ifndef VHP_GUEST_PORT_H
#define VHP_GUEST_PORT_H

#include "engine/engine.h"
#include "lib/port.h"

/* Messages that one round may take, and send */
#define VHP_PORT_DEPTH 32
/* What one round may take from the guest, and leave unsent to it */
#define VHP_PORT_ROUND_BYTES (VHP_PORT_DEPTH * VHP_PORT_MAX_LINE)

typedef struct VhpGuestPort {
    unsigned frame_shift; /* the host's */
    VhpPort port;
    int64_t heard_at_ms;
    int64_t pinged_at_ms;
    size_t taken_bytes; /* since the last round */
} VhpGuestPort;

/* How many bytes it will take before the next round */
size_t vhp_guest_port_room(const VhpGuestPort *guest, const VhpRound *round);

/* Call it for each new connection. */
void vhp_guest_port_greet(VhpGuestPort *guest);

/* When a round must end the session for lack of an answer, or INT64_MAX */
int64_t vhp_guest_port_due_ms(const VhpGuestPort *guest);

/* These two tell the round if there is news for it. */
void vhp_guest_port_receive(VhpGuestPort *guest, VhpRound *round,
                            const void *bytes, size_t size, int64_t now_ms);
void vhp_guest_port_forget_connection(VhpGuestPort *guest, VhpRound *round);

void vhp_guest_port_before_round(VhpGuestPort *guest, VhpRound *round,
                                 int64_t now_ms);
void vhp_guest_port_after_round(VhpGuestPort *guest, VhpRound *round,
                                int64_t now_ms);

#endif
