/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "lib/port.h"

#include <string.h>

typedef struct vh_port_header Header;

void vhp_port_init(VhpPort *port)
{
    *port = (VhpPort){ .received = g_byte_array_new(),
                       .unsent = g_byte_array_new() };
}

void vhp_port_clear(VhpPort *port)
{
    g_byte_array_unref(port->received);
    g_byte_array_unref(port->unsent);
}

void vhp_port_set_session(VhpPort *port, uint64_t session)
{
    port->session = session;
    port->next_in = port->next_out = 0;
}

static void write_packet(VhpPort *port, Header header, const void *body,
                         size_t size)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    g_autofree char *text = NULL, *line = NULL;

    header.version = GUINT16_TO_LE(VH_PORT_VERSION);
    g_byte_array_append(bytes, (const uint8_t *)&header, sizeof(header));
    if (size) {
        g_byte_array_append(bytes, body, size);
    }
    text = g_base64_encode(bytes->data, bytes->len);
    line = g_strdup_printf("%c%s\n", VH_PORT_START, text);
    g_byte_array_append(port->unsent, (const uint8_t *)line, strlen(line));
}

void vhp_port_send(VhpPort *port, uint16_t type, const void *body, size_t size)
{
    Header header = { .type = GUINT16_TO_LE(type),
                      .sequence = GUINT32_TO_LE(port->next_out),
                      .session = GUINT64_TO_LE(port->session) };

    port->next_out++;
    write_packet(port, header, body, size);
}

void vhp_port_send_end(VhpPort *port, uint64_t session)
{
    Header header = { .type = GUINT16_TO_LE(VH_PORT_END),
                      .session = GUINT64_TO_LE(session) };

    write_packet(port, header, NULL, 0);
}

static bool decode(const uint8_t *text, size_t length, VhpPacket *packet)
{
    uint8_t bytes[VHP_PORT_MAX_LINE];
    unsigned saved = 0;
    Header header;
    int state = 0;
    size_t size =
        g_base64_decode_step((const char *)text, length, bytes, &state, &saved);

    if (size < sizeof(header) || size > sizeof(header) + VHP_PORT_MAX_BODY) {
        return false;
    }
    memcpy(&header, bytes, sizeof(header));
    packet->type = GUINT16_FROM_LE(header.type);
    packet->sequence = GUINT32_FROM_LE(header.sequence);
    packet->session = GUINT64_FROM_LE(header.session);
    packet->size = size - sizeof(header);
    memcpy(packet->body, bytes + sizeof(header), packet->size);
    return GUINT16_FROM_LE(header.version) == VH_PORT_VERSION &&
           packet->session;
}

bool vhp_port_next(VhpPort *port, VhpPacket *packet)
{
    GByteArray *received = port->received;
    /* Where the line that is being read starts, unless we are between lines */
    const uint8_t *line = NULL;
    bool found = false;
    size_t used = 0;

    for (; used < received->len && !found; used++) {
        const uint8_t *at = received->data + used;

        if (*at == VH_PORT_START) {
            line = at;
        } else if (line && (size_t)(at - line) >= VHP_PORT_MAX_LINE) {
            line = NULL;
        } else if (line && *at == '\n') {
            found = decode(line + 1, at - line - 1, packet);
            line = NULL;
        }
    }
    g_byte_array_remove_range(received, 0,
                              line ? (size_t)(line - received->data) : used);
    return found;
}

bool vhp_port_accept(VhpPort *port, const VhpPacket *packet)
{
    bool expected =
        packet->session == port->session && packet->sequence == port->next_in;

    port->next_in += expected;
    return expected;
}
