/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Carries engine/uplink.h over a socket. It is for the engine's thread. */
#ifndef VHP_DAEMON_SOCKET_H
#define VHP_DAEMON_SOCKET_H

#include "endpoint.h"
#include "engine/engine.h"
#include "engine/uplink.h"

typedef struct VhpDaemonSocket {
    /* Set these before vhp_daemon_socket_init(). */
    struct sockaddr_un address;
    uint8_t uuid[16];
    char *name;
    unsigned frame_shift;

    VhpUplink uplink;
    int fd; /* -1 while there is no connection */
    int64_t connect_at_ms;
    int64_t report_at_ms;
    /* INT64_MAX unless a grant has outlived its connection */
    int64_t lease_ends_ms;
} VhpDaemonSocket;

void vhp_daemon_socket_init(VhpDaemonSocket *daemon);
void vhp_daemon_socket_clear(VhpDaemonSocket *daemon);

/*
 * Sends what @round has for the daemon, and gives it what comes, until the next
 * round is due or @at_most_ms have passed. Returns whether it is due.
 */
bool vhp_daemon_socket_serve(VhpDaemonSocket *daemon, VhpRound *round,
                             const VhpLayout *layout, int at_most_ms);

static inline int64_t vhp_now_ms(void)
{
    return g_get_monotonic_time() / 1000;
}

#endif
