/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The socket on which systemd starts virtio-hugepage-observer */
#ifndef VHP_CONNECTION_H
#define VHP_CONNECTION_H

#include "core/fleet.h"

bool vhp_observer_socket_exists(const VhpOptions *options);

/* Returns a descriptor, or -1. The observer exits once that is closed. */
int vhp_observer_connect(const VhpOptions *options, GError **error);

#endif
