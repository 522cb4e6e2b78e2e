/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "guest-port.h"

#include <string.h>

static void change_session(VhpGuestPort *guest, VhpRound *round, uint64_t id,
                           VhpSession session)
{
    vhp_port_set_session(&guest->port, id);
    session.epoch = round->inputs.session.epoch + 1;
    round->inputs.session = session;
    vhp_queue_clear(&round->from_driver);
    round->has_news = true;
}

static void end_session(VhpGuestPort *guest, VhpRound *round)
{
    if (guest->port.session) {
        change_session(guest, round, 0, (VhpSession){ 0 });
    }
}

static unsigned room_for_messages(const VhpGuestPort *guest)
{
    size_t unsent = MIN(guest->port.unsent->len, VHP_PORT_ROUND_BYTES);

    return (VHP_PORT_ROUND_BYTES - unsent) / VHP_PORT_MAX_LINE;
}

/* The guest answers with ALIVE, and then seldom sends that unasked. */
static void ping(VhpGuestPort *guest)
{
    vhp_port_send(&guest->port, VH_PORT_PING, NULL, 0);
}

void vhp_guest_port_greet(VhpGuestPort *guest)
{
    /*
     * After a migration, the guest is still in a session that we do not know.
     */
    vhp_port_set_session(&guest->port, UINT64_MAX);
    ping(guest);
    vhp_port_set_session(&guest->port, 0);
}

static void begin_session(VhpGuestPort *guest, VhpRound *round,
                          const VhpPacket *packet)
{
    struct vh_port_hello hello;
    uint64_t features;

    memcpy(&hello, packet->body, sizeof(hello));
    features = GUINT64_FROM_LE(hello.features);
    change_session(
        guest, round, packet->session,
        (VhpSession){
            .frame_shift = GUINT32_FROM_LE(hello.frame_shift),
            .active = GUINT32_FROM_LE(hello.frame_shift) == guest->frame_shift,
            .heat = features >> VIRTIO_HUGEPAGE_F_HEAT & 1,
            .heat_on_demand = features >> VIRTIO_HUGEPAGE_F_HEAT_ON_DEMAND & 1,
            .level = features >> VIRTIO_HUGEPAGE_F_LEVEL & 1,
        });
    if (room_for_messages(guest)) {
        ping(guest);
    }
}

/* The guest starts a new session when it receives END. */
static void refuse(VhpGuestPort *guest, VhpRound *round,
                   const VhpPacket *packet)
{
    round->inputs.bad_buffers += packet->session == guest->port.session;
    end_session(guest, round);
    if (room_for_messages(guest)) {
        vhp_port_send_end(&guest->port, packet->session);
    }
}

static void take_packet(VhpGuestPort *guest, VhpRound *round,
                        const VhpPacket *packet)
{
    if (packet->type == VH_PORT_HELLO &&
        packet->size >= sizeof(struct vh_port_hello)) {
        begin_session(guest, round, packet);
    }
    if (packet->type == VH_PORT_END) {
        end_session(guest, round);
    } else if (!vhp_port_accept(&guest->port, packet)) {
        refuse(guest, round, packet);
    } else if (packet->type == VH_PORT_MESSAGE &&
               round->inputs.session.active) {
        g_queue_push_tail(&round->from_driver,
                          g_bytes_new(packet->body, packet->size));
        round->has_news = true;
    }
}

/* Even a short message can cost a pass over all frames, so count them. */
static bool is_full(const VhpRound *round)
{
    return round->from_driver.length >= VHP_PORT_DEPTH;
}

static void take_packets(VhpGuestPort *guest, VhpRound *round, int64_t now_ms)
{
    VhpPacket packet;

    while (!is_full(round) && vhp_port_next(&guest->port, &packet)) {
        take_packet(guest, round, &packet);
        guest->heard_at_ms = now_ms;
    }
}

size_t vhp_guest_port_room(const VhpGuestPort *guest, const VhpRound *round)
{
    return is_full(round) ? 0 : VHP_PORT_ROUND_BYTES - guest->taken_bytes;
}

void vhp_guest_port_receive(VhpGuestPort *guest, VhpRound *round,
                            const void *bytes, size_t size, int64_t now_ms)
{
    /* After a long round, there may be time to read only part of a packet. */
    guest->heard_at_ms = now_ms;
    guest->taken_bytes += size;
    /* Only a round makes room again. */
    round->has_news |= guest->taken_bytes == VHP_PORT_ROUND_BYTES;
    g_byte_array_append(guest->port.received, bytes, size);
    take_packets(guest, round, now_ms);
}

void vhp_guest_port_forget_connection(VhpGuestPort *guest, VhpRound *round)
{
    end_session(guest, round);
    g_byte_array_set_size(guest->port.received, 0);
    g_byte_array_set_size(guest->port.unsent, 0);
}

static bool awaits_answer(const VhpGuestPort *guest)
{
    return guest->port.session && guest->pinged_at_ms > guest->heard_at_ms;
}

int64_t vhp_guest_port_due_ms(const VhpGuestPort *guest)
{
    return awaits_answer(guest) ? guest->pinged_at_ms + VH_PORT_SILENCE_MS :
                                  INT64_MAX;
}

void vhp_guest_port_before_round(VhpGuestPort *guest, VhpRound *round,
                                 int64_t now_ms)
{
    /* The guest is not silent while we leave its bytes unread. */
    if (!vhp_guest_port_room(guest, round)) {
        guest->heard_at_ms = now_ms;
    }
    if (now_ms >= vhp_guest_port_due_ms(guest)) {
        end_session(guest, round);
    } else if (guest->port.session && !awaits_answer(guest) &&
               now_ms - guest->heard_at_ms > VH_PORT_SILENCE_MS) {
        guest->pinged_at_ms = now_ms;
        if (room_for_messages(guest)) {
            ping(guest);
        }
    }
    round->driver_room = room_for_messages(guest);
}

void vhp_guest_port_after_round(VhpGuestPort *guest, VhpRound *round,
                                int64_t now_ms)
{
    for (GList *item = round->to_driver.head; item; item = item->next) {
        size_t size;
        const void *message = g_bytes_get_data(item->data, &size);

        vhp_port_send(&guest->port, VH_PORT_MESSAGE, message, size);
    }
    vhp_queue_clear(&round->to_driver);
    guest->taken_bytes = 0;
    take_packets(guest, round, now_ms);
}
