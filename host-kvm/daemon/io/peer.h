/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the kernel, and not the peer itself, says of a peer. */
#ifndef VHP_PEER_H
#define VHP_PEER_H

#include <sys/socket.h>

#include "lib/text.h"

#define VHP_LINKS_PER_SECOND 5

/* How often each process has connected in this second. Zeroed at first. */
typedef struct VhpArrivals {
    int64_t second;
    GHashTable *counts; /* by pid */
} VhpArrivals;

/* Whether @peer is root or the daemon's own user, who can do anything to it */
bool vhp_peer_is_operator(const struct ucred *peer);

/*
 * Whether all that its process says counts as one VM. Not so for an operator,
 * nor for a process outside our pid namespace, whose pid reads as zero.
 */
bool vhp_peer_is_one_vm(const struct ucred *peer);

/*
 * Whether the process that connected @fd still runs. If so, whatever was read
 * under its pid before this call was about it, and not about a successor.
 */
bool vhp_peer_is_alive(const struct ucred *peer, int fd);

/* Counts a connection, and returns whether it is within the rate. */
bool vhp_arrivals_admit(VhpArrivals *arrivals, pid_t pid, int64_t now_ms);
void vhp_arrivals_clear(VhpArrivals *arrivals);

#endif
