/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/uplink.h"

#include <string.h>

#include "lib/version.h"

/* Until a daemon says otherwise: the engine may have a grant already. */
#define DEFAULT_LEASE_SECONDS 60
#define MAX_LEASE_SECONDS 86400
/* A daemon that reads nothing is dropped before it costs much memory. */
#define MAX_UNSENT (1 << 20)

void vhp_uplink_init(VhpUplink *uplink)
{
    *uplink = (VhpUplink){
        .lease_seconds = DEFAULT_LEASE_SECONDS,
        .lease_ends_ms = INT64_MAX,
        .received = g_byte_array_new(),
        .unsent = g_byte_array_new(),
    };
}

void vhp_uplink_clear(VhpUplink *uplink)
{
    vhp_uplink_forget_connection(uplink);
    g_byte_array_unref(uplink->received);
    g_byte_array_unref(uplink->unsent);
}

void vhp_uplink_forget_connection(VhpUplink *uplink)
{
    uplink->welcomed = false;
    uplink->fault = NULL;
    g_byte_array_set_size(uplink->received, 0);
    g_byte_array_set_size(uplink->unsent, 0);
    g_clear_pointer(&uplink->last_layout, g_bytes_unref);
    g_clear_pointer(&uplink->last_report, g_bytes_unref);
}

void vhp_uplink_note_grant(VhpUplink *uplink, const VhpGrant *grant,
                           int64_t now_ms)
{
    int64_t valid_ms = grant->terms.valid_seconds * INT64_C(1000);

    uplink->lease_ends_ms = valid_ms ? now_ms + valid_ms : INT64_MAX;
    uplink->granted = true;
}

void vhp_uplink_note_hang_up(VhpUplink *uplink, int64_t now_ms)
{
    /* Only a new grant renews the lease, not a new connection. */
    if (uplink->granted || uplink->lease_ends_ms == INT64_MAX) {
        uplink->lease_ends_ms = now_ms + uplink->lease_seconds * INT64_C(1000);
    }
    uplink->granted = false;
}

static void queue_message(VhpUplink *uplink, GBytes *message)
{
    size_t size;
    const void *data = g_bytes_get_data(message, &size);

    if (uplink->unsent->len + size > MAX_UNSENT) {
        uplink->fault = "the daemon does not read";
    } else {
        g_byte_array_append(uplink->unsent, data, size);
    }
}

void vhp_uplink_greet(VhpUplink *uplink, unsigned frame_shift,
                      const uint8_t uuid[16], const char *name)
{
    g_autoptr(GBytes) message = NULL;
    VhpLinkHello hello = {
        .magic = VHP_LINK_MAGIC,
        .version = VHP_LINK_VERSION,
        .frame_shift = frame_shift,
        .release = VHP_VERSION,
    };

    memcpy(hello.uuid, uuid, sizeof(hello.uuid));
    g_strlcpy(hello.name, name ?: "", sizeof(hello.name));
    message = vhp_message_build(VHP_LINK_HELLO, &hello, NULL, 0);
    vhp_uplink_forget_connection(uplink);
    queue_message(uplink, message);
}

void vhp_uplink_answer(VhpUplink *uplink, GBytes *message)
{
    if (uplink->welcomed) {
        queue_message(uplink, message);
    }
    g_bytes_unref(message);
}

/* Takes @message, and returns whether it differed from *@last. */
static bool queue_if_new(VhpUplink *uplink, GBytes **last, GBytes *message)
{
    g_autoptr(GBytes) before = *last;

    *last = message;
    if (before && g_bytes_equal(before, message)) {
        return false;
    }
    queue_message(uplink, message);
    return true;
}

bool vhp_uplink_report(VhpUplink *uplink, const VhpLayout *layout,
                       const VhpStatus *status)
{
    if (!uplink->welcomed) {
        return false;
    }
    queue_if_new(uplink, &uplink->last_layout, vhp_layout_message(layout));
    return queue_if_new(uplink, &uplink->last_report,
                        vhp_report_message(status));
}

static void receive_welcome(VhpUplink *uplink, const VhpMessage *message)
{
    VhpLinkWelcome welcome = { 0 };

    if (message->header.type == VHP_LINK_WELCOME) {
        vhp_message_fixed(message, &welcome);
    }
    if (welcome.magic != VHP_LINK_MAGIC || !welcome.version) {
        uplink->fault = "not virtio-hugepaged";
        return;
    }
    uplink->lease_seconds = MIN(welcome.lease_seconds, MAX_LEASE_SECONDS);
    uplink->welcomed = true;
}

/* Returns the next whole message, or NULL. */
static GBytes *take_message(VhpUplink *uplink)
{
    VhpMessage view;
    uint64_t size =
        vhp_message_parse(&view, uplink->received->data, uplink->received->len);
    GBytes *message;

    if (size > VHP_LINK_MAX_MESSAGE) {
        uplink->fault = "message too long";
    }
    if (uplink->fault || size > uplink->received->len) {
        return NULL;
    }
    message = g_bytes_new(uplink->received->data, size);
    g_byte_array_remove_range(uplink->received, 0, size);
    return message;
}

VhpNews vhp_uplink_next(VhpUplink *uplink, VhpGrant *grant, GBytes **message)
{
    for (;;) {
        g_autoptr(GBytes) next = take_message(uplink);
        VhpMessage view;

        if (!next) {
            return VHP_NEWS_NONE;
        }
        view = vhp_message_view(next);
        if (!uplink->welcomed) {
            receive_welcome(uplink, &view);
        } else if (vhp_message_is_too_old(&view)) {
            g_warning_once("virtio-hugepaged is older than 0.2.0, so its "
                           "budgets are ignored: upgrade and restart it");
        } else if (view.header.type == VHP_LINK_GRANT) {
            vhp_grant_from_message(grant, &view);
            return VHP_NEWS_GRANT;
        } else if (view.header.type == VHP_LINK_HEAT ||
                   view.header.type == VHP_LINK_MAP_QUERY ||
                   view.header.type == VHP_LINK_EXPLAIN_QUERY) {
            *message = g_steal_pointer(&next);
            return VHP_NEWS_FOR_ENGINE;
        }
    }
}
