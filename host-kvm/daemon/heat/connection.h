/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The way to virtio-hugepage-observer: systemd's socket, or a child process. */
#ifndef VHP_CONNECTION_H
#define VHP_CONNECTION_H

#include <gio/gio.h>

#include "core/fleet.h"

typedef struct VhpConnection {
    int fd;
    GSubprocess *child; /* or NULL */
} VhpConnection;

/* Without the socket, a daemon that runs as root starts a child. */
VhpConnection *vhp_connection_open(const VhpOptions *options, GError **error);

/* The observer then ends by itself. With @wait, a child has ended on return. */
void vhp_connection_close(VhpConnection *connection, bool wait);

#endif
