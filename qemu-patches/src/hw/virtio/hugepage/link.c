/* SPDX-License-Identifier: GPL-2.0-or-later */
/* virtio-hugepage: carries engine/uplink.h over a chardev */
#include "qemu/osdep.h"
#include "chardev/char-socket.h"
#include "qapi/error.h"
#include "qemu/main-loop.h"
#include "qemu/timer.h"
#include "system/system.h"
#include "engine/uplink.h"
#include "link.h"
#include "trace.h"

#define READ_SIZE 4096

struct VhpLink {
    CharFrontend *chr;
    VhpCarrier *carrier;
    QEMUTimer *timer;
    QEMUBH *hang_up;
    VhpUplink uplink;

    /* Of the present connection */
    bool open;
    guint write_watch;
};

static int64_t now_ms(void)
{
    return qemu_clock_get_ms(QEMU_CLOCK_REALTIME);
}

/* Disconnects later, because the chardev may be calling us right now. */
static void link_hang_up(VhpLink *link, const char *why)
{
    trace_virtio_hugepage_link_drop(why);
    link->open = false;
    vhp_uplink_hang_up(&link->uplink, now_ms());
    qemu_bh_schedule(link->hang_up);
}

static void on_hang_up(void *opaque)
{
    VhpLink *link = opaque;

    /* A socket that is in the middle of connecting must be left to finish. */
    if (qemu_chr_fe_backend_open(link->chr)) {
        qemu_chr_fe_disconnect(link->chr);
    }
}

static void link_flush(VhpLink *link);

static gboolean on_writable(void *unused, GIOCondition condition, void *opaque)
{
    VhpLink *link = opaque;

    link->write_watch = 0;
    link_flush(link);
    return G_SOURCE_REMOVE;
}

static void link_flush(VhpLink *link)
{
    GByteArray *unsent = link->uplink.unsent;
    int sent;

    if (link->open && link->uplink.fault) {
        link_hang_up(link, link->uplink.fault);
    }
    if (!link->open || link->write_watch || !unsent->len) {
        return;
    }
    sent = qemu_chr_fe_write(link->chr, unsent->data, unsent->len);
    /* A write that fails can close the connection under us. */
    if (!link->open) {
        return;
    }
    if (sent < 0 && errno != EAGAIN) {
        link_hang_up(link, "cannot write");
        return;
    }
    g_byte_array_remove_range(unsent, 0, MAX(sent, 0));
    if (unsent->len) {
        link->write_watch = qemu_chr_fe_add_watch(
            link->chr, G_IO_OUT | G_IO_HUP, on_writable, link);
    }
}

static void pass_news_to_engine(VhpLink *link)
{
    const VhpGrant *grant = &link->uplink.grant;
    GBytes *message;
    VhpNews news;

    while ((news = vhp_uplink_next(&link->uplink, now_ms(), &message))) {
        if (news == VHP_NEWS_GRANT) {
            trace_virtio_hugepage_grant(grant->terms.flags, grant->budgets[0]);
            vhp_carrier_set_grant(link->carrier, grant);
        } else {
            vhp_carrier_post(link->carrier, VHP_PEER_DAEMON, message);
        }
    }
}

void vhp_link_update(VhpLink *link)
{
    VhpStatus status;
    GBytes *answer;
    int64_t due_ms;

    pass_news_to_engine(link);
    while ((answer = vhp_carrier_take(link->carrier, VHP_PEER_DAEMON))) {
        vhp_uplink_answer(&link->uplink, answer);
    }
    if (link->uplink.welcomed && vhp_carrier_status(link->carrier, &status)) {
        vhp_uplink_report(&link->uplink, vhp_carrier_layout(link->carrier),
                          &status, now_ms());
    }
    qemu_chr_fe_accept_input(link->chr);
    link_flush(link);

    due_ms = vhp_uplink_due_ms(&link->uplink);
    if (due_ms == INT64_MAX) {
        timer_del(link->timer);
    } else {
        timer_mod(link->timer, due_ms);
    }
}

static void on_timer(void *opaque)
{
    vhp_link_update(opaque);
}

static int can_read(void *opaque)
{
    VhpLink *link = opaque;

    return vhp_carrier_has_room(link->carrier, VHP_PEER_DAEMON) ? READ_SIZE : 0;
}

static void on_read(void *opaque, const uint8_t *data, int length)
{
    VhpLink *link = opaque;

    if (link->open) {
        g_byte_array_append(link->uplink.received, data, length);
        vhp_link_update(link);
    }
}

static void stop_writing(VhpLink *link)
{
    link->open = false;
    qemu_bh_cancel(link->hang_up);
    g_clear_handle_id(&link->write_watch, g_source_remove);
}

static void on_event(void *opaque, QEMUChrEvent event)
{
    VhpLink *link = opaque;

    if (event == CHR_EVENT_OPENED) {
        stop_writing(link);
        link->open = true;
        vhp_uplink_greet(&link->uplink, vhp_carrier_frame_shift(link->carrier),
                         qemu_uuid.data, qemu_name, 0);
        link_flush(link);
    } else if (event == CHR_EVENT_CLOSED) {
        stop_writing(link);
        vhp_uplink_hang_up(&link->uplink, now_ms());
        /*
         * Not at once: the chardev may be in the middle of one of our writes.
         */
        timer_mod(link->timer, now_ms());
    }
}

static SocketChardev *client_socket(CharFrontend *chr)
{
    SocketChardev *socket = (SocketChardev *)object_dynamic_cast(
        OBJECT(qemu_chr_fe_get_driver(chr)), TYPE_CHARDEV_SOCKET);

    return socket && !socket->is_listen ? socket : NULL;
}

bool vhp_link_check(CharFrontend *chr, Error **errp)
{
    if (!client_socket(chr)) {
        error_setg(errp, "'chardev' must be a client socket");
        return false;
    }
    return true;
}

VhpLink *vhp_link_new(CharFrontend *chr, VhpCarrier *carrier)
{
    VhpLink *link = g_new0(VhpLink, 1);
    SocketChardev *socket = client_socket(chr);

    link->chr = chr;
    link->carrier = carrier;
    link->timer = timer_new_ms(QEMU_CLOCK_REALTIME, on_timer, link);
    link->hang_up = qemu_bh_new(on_hang_up, link);
    vhp_uplink_init(&link->uplink);

    /* A VM outlives many daemons. A socket passed as a descriptor cannot. */
    if (!socket->reconnect_time_ms && socket->addr &&
        socket->addr->type != SOCKET_ADDRESS_TYPE_FD) {
        socket->reconnect_time_ms = VHP_RECONNECT_MS;
    }
    qemu_chr_fe_set_handlers(chr, can_read, on_read, on_event, NULL, link, NULL,
                             true);
    return link;
}

void vhp_link_free(VhpLink *link)
{
    qemu_chr_fe_set_handlers(link->chr, NULL, NULL, NULL, NULL, NULL, NULL,
                             true);
    stop_writing(link);
    on_hang_up(link);
    vhp_uplink_hang_up(&link->uplink, now_ms());
    pass_news_to_engine(link);
    timer_free(link->timer);
    qemu_bh_delete(link->hang_up);
    vhp_uplink_clear(&link->uplink);
    g_free(link);
}

bool vhp_link_is_up(const VhpLink *link)
{
    return link->uplink.welcomed;
}
