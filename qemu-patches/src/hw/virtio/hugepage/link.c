/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * virtio-hugepage: the connection to virtio-hugepaged
 *
 * A connection is first open, then welcomed, and only then carries reports and
 * grants. When it ends, the last grant holds until its lease runs out.
 */
#include "qemu/osdep.h"
#include "chardev/char-socket.h"
#include "qapi/error.h"
#include "qemu/cutils.h"
#include "qemu/main-loop.h"
#include "qemu/timer.h"
#include "qemu/units.h"
#include "system/system.h"
#include "engine/messages.h"
#include "link.h"
#include "trace.h"

#define RECONNECT_MS 1000
#define REPORT_INTERVAL_MS 250
/* Until a daemon says otherwise: the engine may have a grant already. */
#define DEFAULT_LEASE_SECONDS 60
#define MAX_LEASE_SECONDS 86400
/* A daemon that reads nothing is dropped before it costs much memory. */
#define MAX_UNSENT (1 * MiB)
#define READ_SIZE 4096

struct VhpLink {
    CharBackend *chr;
    VhpCarrier *carrier;
    QEMUTimer *lease_timer;
    QEMUTimer *report_timer;
    QEMUBH *hang_up;
    uint32_t lease_seconds;

    /* Of the present connection */
    bool open;
    bool welcomed;
    GByteArray *received;
    GByteArray *unsent;
    guint write_watch;
    GBytes *last_layout;
    GBytes *last_report;
};

static int64_t now_ms(void)
{
    return qemu_clock_get_ms(QEMU_CLOCK_REALTIME);
}

/* Later, because the chardev may be calling us at this moment. */
static void link_hang_up(VhpLink *link, const char *why)
{
    trace_virtio_hugepage_link_drop(why);
    link->open = link->welcomed = false;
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
    int sent;

    if (!link->open || link->write_watch) {
        return;
    }
    sent = qemu_chr_fe_write(link->chr, link->unsent->data, link->unsent->len);
    /* A write that fails can close the connection under us. */
    if (!link->open) {
        return;
    }
    if (sent < 0 && errno != EAGAIN) {
        link_hang_up(link, "cannot write");
        return;
    }
    g_byte_array_remove_range(link->unsent, 0, MAX(sent, 0));
    if (link->unsent->len) {
        link->write_watch = qemu_chr_fe_add_watch(
            link->chr, G_IO_OUT | G_IO_HUP, on_writable, link);
    }
}

static void send_message(VhpLink *link, GBytes *message)
{
    size_t size;
    const void *data = g_bytes_get_data(message, &size);

    if (link->unsent->len + size > MAX_UNSENT) {
        link_hang_up(link, "the daemon does not read");
        return;
    }
    g_byte_array_append(link->unsent, data, size);
    link_flush(link);
}

/* Takes @message, and returns whether it differed from *@last. */
static bool send_if_new(VhpLink *link, GBytes **last, GBytes *message)
{
    g_autoptr(GBytes) owned = message;

    if (*last && g_bytes_equal(*last, message)) {
        return false;
    }
    g_clear_pointer(last, g_bytes_unref);
    *last = g_bytes_ref(message);
    send_message(link, message);
    return true;
}

static void send_hello(VhpLink *link)
{
    g_autoptr(GBytes) message = NULL;
    VhpLinkHello hello = {
        .magic = VHP_LINK_MAGIC,
        .version = VHP_LINK_VERSION,
        .frame_shift = vhp_carrier_frame_shift(link->carrier),
    };

    memcpy(hello.uuid, qemu_uuid.data, sizeof(hello.uuid));
    pstrcpy(hello.name, sizeof(hello.name), qemu_name ?: "");
    message = vhp_message_build(VHP_LINK_HELLO, &hello, NULL, 0);
    send_message(link, message);
}

void vhp_link_update(VhpLink *link)
{
    VhpStatus status;
    GBytes *answer;

    while ((answer = vhp_carrier_take(link->carrier, VHP_PEER_DAEMON))) {
        if (link->welcomed) {
            send_message(link, answer);
        }
        g_bytes_unref(answer);
    }
    qemu_chr_fe_accept_input(link->chr);

    if (!link->welcomed || timer_pending(link->report_timer) ||
        !vhp_carrier_status(link->carrier, &status)) {
        return;
    }
    send_if_new(link, &link->last_layout,
                vhp_layout_message(vhp_carrier_layout(link->carrier)));
    if (link->welcomed &&
        send_if_new(link, &link->last_report, vhp_report_message(&status))) {
        timer_mod(link->report_timer, now_ms() + REPORT_INTERVAL_MS);
    }
}

static void on_report_due(void *opaque)
{
    vhp_link_update(opaque);
}

static void on_lease_end(void *opaque)
{
    VhpLink *link = opaque;

    vhp_carrier_set_grant(link->carrier, NULL);
}

static void receive_welcome(VhpLink *link, const VhpMessage *message)
{
    VhpLinkWelcome welcome = { 0 };

    if (message->header.type == VHP_LINK_WELCOME) {
        vhp_message_fixed(message, &welcome);
    }
    if (welcome.magic != VHP_LINK_MAGIC || !welcome.version) {
        link_hang_up(link, "not virtio-hugepaged");
        return;
    }
    link->lease_seconds = MIN(welcome.lease_seconds, MAX_LEASE_SECONDS);
    link->welcomed = true;
    vhp_link_update(link);
}

static void link_receive(VhpLink *link, GBytes *message)
{
    VhpMessage view = vhp_message_view(message);
    VhpGrant grant;

    if (!link->welcomed) {
        receive_welcome(link, &view);
        return;
    }
    switch (view.header.type) {
    case VHP_LINK_GRANT:
        vhp_grant_from_message(&grant, &view);
        trace_virtio_hugepage_grant(grant.terms.flags, grant.budgets[0]);
        timer_del(link->lease_timer);
        vhp_carrier_set_grant(link->carrier, &grant);
        break;
    case VHP_LINK_HEAT:
    case VHP_LINK_MAP_QUERY:
    case VHP_LINK_EXPLAIN_QUERY:
        vhp_carrier_post(link->carrier, VHP_PEER_DAEMON, g_bytes_ref(message));
        break;
    default:
        break;
    }
}

static int can_read(void *opaque)
{
    VhpLink *link = opaque;

    return vhp_carrier_has_room(link->carrier, VHP_PEER_DAEMON) ? READ_SIZE : 0;
}

static void on_read(void *opaque, const uint8_t *data, int length)
{
    VhpLink *link = opaque;

    g_byte_array_append(link->received, data, length);
    while (link->open) {
        VhpMessage view;
        uint64_t size =
            vhp_message_parse(&view, link->received->data, link->received->len);
        g_autoptr(GBytes) message = NULL;

        if (size > VHP_LINK_MAX_MESSAGE) {
            link_hang_up(link, "message too long");
        }
        if (!link->open || size > link->received->len) {
            break;
        }
        message = g_bytes_new(link->received->data, size);
        g_byte_array_remove_range(link->received, 0, size);
        link_receive(link, message);
    }
}

static void forget_connection(VhpLink *link)
{
    link->open = link->welcomed = false;
    qemu_bh_cancel(link->hang_up);
    g_clear_handle_id(&link->write_watch, g_source_remove);
    g_byte_array_set_size(link->received, 0);
    g_byte_array_set_size(link->unsent, 0);
    g_clear_pointer(&link->last_layout, g_bytes_unref);
    g_clear_pointer(&link->last_report, g_bytes_unref);
}

static void on_event(void *opaque, QEMUChrEvent event)
{
    VhpLink *link = opaque;

    if (event == CHR_EVENT_OPENED) {
        forget_connection(link);
        link->open = true;
        send_hello(link);
    } else if (event == CHR_EVENT_CLOSED) {
        forget_connection(link);
        /* Only a new grant renews the lease, not a new connection. */
        if (!timer_pending(link->lease_timer)) {
            timer_mod(link->lease_timer,
                      now_ms() + link->lease_seconds * 1000LL);
        }
    }
}

static SocketChardev *client_socket(CharBackend *chr)
{
    SocketChardev *socket = (SocketChardev *)object_dynamic_cast(
        OBJECT(qemu_chr_fe_get_driver(chr)), TYPE_CHARDEV_SOCKET);

    return socket && !socket->is_listen ? socket : NULL;
}

bool vhp_link_check(CharBackend *chr, Error **errp)
{
    if (!client_socket(chr)) {
        error_setg(errp, "'chardev' must be a client socket");
        return false;
    }
    return true;
}

VhpLink *vhp_link_new(CharBackend *chr, VhpCarrier *carrier)
{
    VhpLink *link = g_new0(VhpLink, 1);
    SocketChardev *socket = client_socket(chr);

    link->chr = chr;
    link->carrier = carrier;
    link->lease_seconds = DEFAULT_LEASE_SECONDS;
    link->lease_timer = timer_new_ms(QEMU_CLOCK_REALTIME, on_lease_end, link);
    link->report_timer = timer_new_ms(QEMU_CLOCK_REALTIME, on_report_due, link);
    link->hang_up = qemu_bh_new(on_hang_up, link);
    link->received = g_byte_array_new();
    link->unsent = g_byte_array_new();

    /* A VM outlives many daemons. A socket passed as a descriptor cannot. */
    if (!socket->reconnect_time_ms && socket->addr &&
        socket->addr->type != SOCKET_ADDRESS_TYPE_FD) {
        socket->reconnect_time_ms = RECONNECT_MS;
    }
    qemu_chr_fe_set_handlers(chr, can_read, on_read, on_event, NULL, link, NULL,
                             true);
    return link;
}

void vhp_link_free(VhpLink *link)
{
    qemu_chr_fe_set_handlers(link->chr, NULL, NULL, NULL, NULL, NULL, NULL,
                             true);
    forget_connection(link);
    on_hang_up(link);
    timer_free(link->lease_timer);
    timer_free(link->report_timer);
    qemu_bh_delete(link->hang_up);
    g_byte_array_unref(link->received);
    g_byte_array_unref(link->unsent);
    g_free(link);
}

bool vhp_link_is_up(const VhpLink *link)
{
    return link->welcomed;
}
