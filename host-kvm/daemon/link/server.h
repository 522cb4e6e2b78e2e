/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The socket for devices: admits their links, and ends them. */
#ifndef VHP_SERVER_H
#define VHP_SERVER_H

#include "core/round.h"

typedef struct VhpLinkServer VhpLinkServer;

/* The server owns every VM, even one that has not reported yet. */
VhpLinkServer *vhp_link_server_new(VhpRounds *rounds, VhpPoller *poller,
                                   GError **error);
void vhp_link_server_free(VhpLinkServer *server);

/* Takes @fd over, as it does each connection to its socket. */
void vhp_link_server_accept(void *server, int fd, const struct ucred *peer);

/* How many links it has dropped or refused */
uint64_t vhp_link_server_dropped(const VhpLinkServer *server);

#endif
