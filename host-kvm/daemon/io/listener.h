/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A listening socket: the one that systemd passed, or else our own. */
#ifndef VHP_LISTENER_H
#define VHP_LISTENER_H

#include "endpoint.h"
#include "io/peer.h"

typedef struct VhpListener VhpListener;

/* Takes @fd over. */
typedef void VhpAcceptFunc(void *opaque, int fd, const struct ucred *peer);

/* The caller must hold the runtime directory's lock. */
VhpListener *vhp_listener_new(const char *runtime_dir, const char *name,
                              VhpAcceptFunc *accept, void *opaque,
                              GError **error);
void vhp_listener_free(VhpListener *listener);

#endif
