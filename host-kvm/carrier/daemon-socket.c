/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon-socket.h"

/* Messages for the engine. The rest wait in the socket. */
#define MAX_WAITING 32

void vhp_daemon_socket_init(VhpDaemonSocket *daemon)
{
    vhp_uplink_init(&daemon->uplink);
}

static void hang_up(VhpDaemonSocket *daemon)
{
    vhp_stream_hang_up(&daemon->stream);
    vhp_uplink_hang_up(&daemon->uplink, vhp_now_ms());
}

void vhp_daemon_socket_clear(VhpDaemonSocket *daemon)
{
    hang_up(daemon);
    vhp_uplink_clear(&daemon->uplink);
}

/* They outlast the lease: a daemon's crash must not undo merge=off. */
static void take_settings(const VhpDaemonSocket *daemon, VhpInputs *inputs)
{
    const VhpLinkGrant *terms = &inputs->grant.terms;

    inputs->settings = daemon->own_settings;
    if (terms->merge) {
        inputs->settings.merge = MIN(terms->merge - 1, VHP_MERGE_OFF);
    }
    if (terms->page_out) {
        inputs->settings.page_out = MIN(terms->page_out - 1, VHP_PAGE_OUT_OFF);
    }
    if (terms->promote) {
        inputs->settings.promote = terms->promote - 1;
    }
}

static void take_news(VhpDaemonSocket *daemon, VhpRound *round)
{
    GBytes *message;
    VhpNews news;

    while ((news = vhp_uplink_next(&daemon->uplink, vhp_now_ms(), &message))) {
        round->has_news = true;
        if (news == VHP_NEWS_FOR_ENGINE) {
            g_queue_push_tail(&round->from_daemon, message);
            continue;
        }
        round->inputs.grant = daemon->uplink.grant;
        if (vhp_uplink_is_granted(&daemon->uplink)) {
            take_settings(daemon, &round->inputs);
        }
    }
}

struct pollfd vhp_daemon_socket_prepare(VhpDaemonSocket *daemon,
                                        VhpRound *round,
                                        const VhpLayout *layout,
                                        int64_t *until_ms)
{
    int64_t uplink_ms, stream_ms;

    if (vhp_stream_connect_if_due(&daemon->stream)) {
        vhp_uplink_greet(&daemon->uplink, daemon->frame_shift, daemon->uuid,
                         daemon->name, daemon->pid);
    }
    while (round->to_daemon.length) {
        vhp_uplink_answer(&daemon->uplink, g_queue_pop_head(&round->to_daemon));
    }
    vhp_uplink_report(&daemon->uplink, layout, &round->status, vhp_now_ms());

    uplink_ms = vhp_uplink_due_ms(&daemon->uplink);
    stream_ms = vhp_stream_due_ms(&daemon->stream);
    *until_ms = MIN(*until_ms, MIN(uplink_ms, stream_ms));
    return vhp_stream_watch(&daemon->stream,
                            round->from_daemon.length < MAX_WAITING,
                            daemon->uplink.unsent);
}

void vhp_daemon_socket_serve(VhpDaemonSocket *daemon, VhpRound *round,
                             const struct pollfd *watch)
{
    uint8_t data[VHP_STREAM_READ_SIZE];
    ssize_t size = vhp_stream_exchange(
        &daemon->stream, watch, daemon->uplink.unsent, data, sizeof(data));

    if (size > 0) {
        g_byte_array_append(daemon->uplink.received, data, size);
    }
    take_news(daemon, round);
    if (size < 0 || daemon->uplink.fault) {
        hang_up(daemon);
        take_news(daemon, round);
    }
}
