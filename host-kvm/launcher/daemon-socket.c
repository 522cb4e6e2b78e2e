/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "daemon-socket.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#define READ_SIZE 4096
/* Messages for the engine. The rest wait in the socket. */
#define MAX_WAITING 32

void vhp_daemon_socket_init(VhpDaemonSocket *daemon)
{
    vhp_uplink_init(&daemon->uplink);
    daemon->fd = -1;
    daemon->lease_ends_ms = INT64_MAX;
}

static void hang_up(VhpDaemonSocket *daemon)
{
    close(daemon->fd);
    daemon->fd = -1;
    daemon->connect_at_ms = vhp_now_ms() + VHP_RECONNECT_MS;
    vhp_uplink_forget_connection(&daemon->uplink);
    /* Only a new grant renews the lease, not a new connection. */
    if (daemon->lease_ends_ms == INT64_MAX) {
        daemon->lease_ends_ms =
            vhp_now_ms() + daemon->uplink.lease_seconds * INT64_C(1000);
    }
}

void vhp_daemon_socket_clear(VhpDaemonSocket *daemon)
{
    if (daemon->fd >= 0) {
        hang_up(daemon);
    }
    vhp_uplink_clear(&daemon->uplink);
}

static void connect_if_due(VhpDaemonSocket *daemon)
{
    if (daemon->fd >= 0 || vhp_now_ms() < daemon->connect_at_ms) {
        return;
    }
    daemon->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connect(daemon->fd, (struct sockaddr *)&daemon->address,
                sizeof(daemon->address))) {
        hang_up(daemon);
    } else {
        vhp_uplink_greet(&daemon->uplink, daemon->frame_shift, daemon->uuid,
                         daemon->name);
    }
}

/* These two return whether the connection is still good. */
static bool send_some(VhpDaemonSocket *daemon)
{
    GByteArray *unsent = daemon->uplink.unsent;
    ssize_t sent = unsent->len ? send(daemon->fd, unsent->data, unsent->len,
                                      MSG_NOSIGNAL) :
                                 0;

    g_byte_array_remove_range(unsent, 0, MAX(sent, 0));
    return sent >= 0 || errno == EAGAIN;
}

static bool receive_some(VhpDaemonSocket *daemon, VhpRound *round)
{
    uint8_t data[READ_SIZE];
    ssize_t size = recv(daemon->fd, data, sizeof(data), 0);
    GBytes *message;
    VhpNews news;

    if (size <= 0) {
        return size && errno == EAGAIN;
    }
    g_byte_array_append(daemon->uplink.received, data, size);
    while ((news = vhp_uplink_next(&daemon->uplink, &round->inputs.grant,
                                   &message))) {
        if (news == VHP_NEWS_GRANT) {
            daemon->lease_ends_ms = INT64_MAX;
        } else {
            g_queue_push_tail(&round->from_daemon, message);
        }
        round->latest_ms = round->earliest_ms;
    }
    return true;
}

/* Returns when to call it again, if that is before the next round. */
static int64_t queue_messages(VhpDaemonSocket *daemon, VhpRound *round,
                              const VhpLayout *layout)
{
    while (round->to_daemon.length) {
        vhp_uplink_answer(&daemon->uplink, g_queue_pop_head(&round->to_daemon));
    }
    if (vhp_now_ms() < daemon->report_at_ms) {
        return daemon->report_at_ms;
    }
    if (vhp_uplink_report(&daemon->uplink, layout, &round->status)) {
        daemon->report_at_ms = vhp_now_ms() + VHP_REPORT_INTERVAL_MS;
    }
    return INT64_MAX;
}

bool vhp_daemon_socket_serve(VhpDaemonSocket *daemon, VhpRound *round,
                             const VhpLayout *layout, int at_most_ms)
{
    struct pollfd watch;
    int64_t until_ms;

    connect_if_due(daemon);
    if (vhp_now_ms() >= daemon->lease_ends_ms) {
        vhp_grant_init(&round->inputs.grant);
        daemon->lease_ends_ms = INT64_MAX;
    }
    until_ms = queue_messages(daemon, round, layout);
    until_ms = MIN(until_ms, round->latest_ms) - vhp_now_ms();

    watch = (struct pollfd){
        .fd = daemon->fd,
        .events =
            (short)((round->from_daemon.length < MAX_WAITING ? POLLIN : 0) |
                    (daemon->uplink.unsent->len ? POLLOUT : 0)),
    };
    poll(&watch, 1, (int)CLAMP(until_ms, 0, at_most_ms));
    if (daemon->fd >= 0 &&
        (!send_some(daemon) ||
         (watch.revents & ~POLLOUT && !receive_some(daemon, round)) ||
         daemon->uplink.fault)) {
        hang_up(daemon);
    }
    return vhp_now_ms() >= round->latest_ms;
}
