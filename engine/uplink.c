/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/uplink.h"

#include <string.h>

#include "lib/version.h"

/* The lease until a daemon names one. The engine may have a grant already. */
#define DEFAULT_LEASE_SECONDS 60
#define MAX_LEASE_SECONDS 86400
#define REPORT_INTERVAL_MS 250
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
    vhp_grant_init(&uplink->grant);
}

static void forget_connection(VhpUplink *uplink)
{
    uplink->welcomed = uplink->report_waits = false;
    uplink->fault = NULL;
    g_byte_array_set_size(uplink->received, 0);
    g_byte_array_set_size(uplink->unsent, 0);
    g_clear_pointer(&uplink->last_grant, g_bytes_unref);
    g_clear_pointer(&uplink->for_engine, g_bytes_unref);
    g_clear_pointer(&uplink->last_layout, g_bytes_unref);
    g_clear_pointer(&uplink->last_report, g_bytes_unref);
}

void vhp_uplink_clear(VhpUplink *uplink)
{
    forget_connection(uplink);
    g_byte_array_unref(uplink->received);
    g_byte_array_unref(uplink->unsent);
}

static void set_grant_flags(VhpUplink *uplink, uint32_t flags)
{
    uplink->grant_is_new |= flags != uplink->grant.terms.flags;
    uplink->grant.terms.flags = flags;
}

void vhp_uplink_hang_up(VhpUplink *uplink, int64_t now_ms)
{
    /* Only a new grant renews the lease, not a new connection. */
    if (uplink->last_grant || uplink->lease_ends_ms == INT64_MAX) {
        uplink->lease_ends_ms = now_ms + uplink->lease_seconds * INT64_C(1000);
    }
    set_grant_flags(uplink, uplink->grant.terms.flags & ~VHP_GRANT_F_WATCHING);
    forget_connection(uplink);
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
                      const uint8_t uuid[16], const char *name, uint32_t pid)
{
    g_autoptr(GBytes) message = NULL;
    VhpLinkHello hello = {
        .magic = VHP_LINK_MAGIC,
        .version = VHP_LINK_VERSION,
        .frame_shift = frame_shift,
        .release = VHP_VERSION,
        .pid = pid,
    };

    memcpy(hello.uuid, uuid, sizeof(hello.uuid));
    g_strlcpy(hello.name, name ?: "", sizeof(hello.name));
    message = vhp_message_build(VHP_LINK_HELLO, &hello, NULL, 0);
    forget_connection(uplink);
    queue_message(uplink, message);
}

void vhp_uplink_answer(VhpUplink *uplink, GBytes *message)
{
    if (uplink->welcomed) {
        queue_message(uplink, message);
    }
    g_bytes_unref(message);
}

/* Takes @message, and returns whether it differs from *@last. */
static bool replace(GBytes **last, GBytes *message)
{
    g_autoptr(GBytes) before = *last;

    *last = message;
    return !before || !g_bytes_equal(before, message);
}

void vhp_uplink_report(VhpUplink *uplink, const VhpLayout *layout,
                       const VhpStatus *status, int64_t now_ms)
{
    uplink->report_waits =
        uplink->welcomed && now_ms < uplink->report_allowed_ms;
    if (!uplink->welcomed || uplink->report_waits) {
        return;
    }
    if (replace(&uplink->last_layout, vhp_layout_message(layout))) {
        queue_message(uplink, uplink->last_layout);
    }
    if (replace(&uplink->last_report, vhp_report_message(status))) {
        queue_message(uplink, uplink->last_report);
        uplink->report_allowed_ms = now_ms + REPORT_INTERVAL_MS;
    }
}

int64_t vhp_uplink_due_ms(const VhpUplink *uplink)
{
    return MIN(uplink->lease_ends_ms,
               uplink->report_waits ? uplink->report_allowed_ms : INT64_MAX);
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

/* A grant that is only repeated renews the lease, but is no news. */
static void receive_grant(VhpUplink *uplink, GBytes *message, int64_t now_ms)
{
    VhpMessage view = vhp_message_view(message);
    uint32_t flags_before = uplink->grant.terms.flags;
    int64_t valid_ms;

    vhp_grant_from_message(&uplink->grant, &view);
    uplink->grant_is_new = replace(&uplink->last_grant, g_bytes_ref(message)) ||
                           uplink->grant.terms.flags != flags_before;
    valid_ms = uplink->grant.terms.valid_seconds * INT64_C(1000);
    uplink->lease_ends_ms = valid_ms ? now_ms + valid_ms : INT64_MAX;
}

/* Returns whether the message is for the engine. */
static bool receive(VhpUplink *uplink, GBytes *message, int64_t now_ms)
{
    VhpMessage view = vhp_message_view(message);

    if (!uplink->welcomed) {
        receive_welcome(uplink, &view);
        return false;
    }
    if (vhp_message_is_too_old(&view)) {
        g_warning_once("virtio-hugepaged is older than 0.2.0, so its "
                       "budgets are ignored: upgrade and restart it");
        return false;
    }
    switch (view.header.type) {
    case VHP_LINK_GRANT:
        receive_grant(uplink, message, now_ms);
        return false;
    case VHP_LINK_HEAT:
        /* The first heat arrives before the grant that announces it. */
        set_grant_flags(uplink,
                        uplink->grant.terms.flags | VHP_GRANT_F_HOST_HEAT);
        return true;
    case VHP_LINK_MAP_QUERY:
    case VHP_LINK_EXPLAIN_QUERY:
    case VHP_LINK_CHANGE:
        return true;
    default:
        return false;
    }
}

VhpNews vhp_uplink_next(VhpUplink *uplink, int64_t now_ms, GBytes **message)
{
    if (now_ms >= uplink->lease_ends_ms) {
        vhp_grant_init(&uplink->grant);
        g_clear_pointer(&uplink->last_grant, g_bytes_unref);
        uplink->lease_ends_ms = INT64_MAX;
        uplink->grant_is_new = true;
    }
    while (!uplink->grant_is_new && !uplink->for_engine) {
        g_autoptr(GBytes) next = take_message(uplink);

        if (!next) {
            return VHP_NEWS_NONE;
        }
        if (receive(uplink, next, now_ms)) {
            uplink->for_engine = g_steal_pointer(&next);
        }
    }
    if (uplink->grant_is_new) {
        uplink->grant_is_new = false;
        return VHP_NEWS_GRANT;
    }
    *message = g_steal_pointer(&uplink->for_engine);
    return VHP_NEWS_FOR_ENGINE;
}
