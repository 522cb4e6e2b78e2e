/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Carries engine/uplink.h over a socket. It is for the engine's thread. */
#ifndef VHP_DAEMON_SOCKET_H
#define VHP_DAEMON_SOCKET_H

#include "engine/engine.h"
#include "engine/uplink.h"
#include "stream.h"

typedef struct VhpDaemonSocket {
    /* Set these, and the stream's address, before vhp_daemon_socket_init(). */
    uint8_t uuid[16];
    char *name;
    uint32_t pid; /* of the VM, or 0 if that is our own process */
    unsigned frame_shift;
    VhpSettings own_settings; /* which the daemon may override */

    VhpStream stream;
    VhpUplink uplink;
} VhpDaemonSocket;

void vhp_daemon_socket_init(VhpDaemonSocket *daemon);
void vhp_daemon_socket_clear(VhpDaemonSocket *daemon);

/*
 * Queues what @round has for the daemon. Returns what to poll for, and may
 * bring *@until_ms forward.
 */
struct pollfd vhp_daemon_socket_prepare(VhpDaemonSocket *daemon,
                                        VhpRound *round,
                                        const VhpLayout *layout,
                                        int64_t *until_ms);
/* Gives @round what has come. */
void vhp_daemon_socket_serve(VhpDaemonSocket *daemon, VhpRound *round,
                             const struct pollfd *watch);

#endif
