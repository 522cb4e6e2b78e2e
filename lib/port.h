/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * What both ends of the serial port do alike: cut its bytes into packets, and
 * count them. No byte is trusted, and any may be lost.
 */
#ifndef VHP_PORT_H
#define VHP_PORT_H

#include <stdbool.h>
#include <stdint.h>

#include <glib.h>

#include "virtio_hugepage.h"
#include "virtio_hugepage_port.h"

#define VHP_PORT_MAX_BODY sizeof(struct virtio_hugepage_msg)
/* A packet of that size, as it is sent */
#define VHP_PORT_MAX_LINE                                                      \
    ((sizeof(struct vh_port_header) + VHP_PORT_MAX_BODY + 2) / 3 * 4 + 2)

typedef struct VhpPort {
    /* The owner fills the one and empties the other. */
    GByteArray *received;
    GByteArray *unsent;

    uint64_t session; /* 0 while there is none */
    uint32_t next_in;
    uint32_t next_out;
} VhpPort;

typedef struct VhpPacket {
    uint16_t type;
    uint32_t sequence;
    uint64_t session;
    size_t size;
    _Alignas(uint64_t) uint8_t body[VHP_PORT_MAX_BODY];
} VhpPacket;

void vhp_port_init(VhpPort *port);
void vhp_port_clear(VhpPort *port);

/* Both directions count from zero again. */
void vhp_port_set_session(VhpPort *port, uint64_t session);

void vhp_port_send(VhpPort *port, uint16_t type, const void *body, size_t size);
/* Says that @session is over, whether or not it is the port's. */
void vhp_port_send_end(VhpPort *port, uint64_t session);

/* Skips what is no packet. False means that more must be received first. */
bool vhp_port_next(VhpPort *port, VhpPacket *packet);

/* Whether it is the one that the session expects. If so, it is counted. */
bool vhp_port_accept(VhpPort *port, const VhpPacket *packet);

#endif
