/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "io/peer.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#ifndef SO_PEERPIDFD
#define SO_PEERPIDFD 77 /* Linux 6.5 */
#endif

bool vhp_peer_is_operator(const struct ucred *peer)
{
    return peer->uid == 0 || peer->uid == geteuid();
}

bool vhp_peer_is_one_vm(const struct ucred *peer)
{
    return peer->pid && !vhp_peer_is_operator(peer);
}

bool vhp_peer_is_alive(const struct ucred *peer, int fd)
{
    struct pollfd exit = { .events = POLLIN };
    socklen_t size = sizeof(exit.fd);

    if (getsockopt(fd, SOL_SOCKET, SO_PEERPIDFD, &exit.fd, &size) < 0) {
        return errno == ENOPROTOOPT &&
               (kill(peer->pid, 0) == 0 || errno == EPERM);
    }

    bool alive = poll(&exit, 1, 0) == 0;

    close(exit.fd);
    return alive;
}

bool vhp_arrivals_admit(VhpArrivals *arrivals, pid_t pid, int64_t now_ms)
{
    if (!arrivals->counts || arrivals->second != now_ms / 1000) {
        vhp_arrivals_clear(arrivals);
        *arrivals =
            (VhpArrivals){ now_ms / 1000, g_hash_table_new(NULL, NULL) };
    }

    void *key = GINT_TO_POINTER(pid);
    int count = GPOINTER_TO_INT(g_hash_table_lookup(arrivals->counts, key)) + 1;

    g_hash_table_insert(arrivals->counts, key, GINT_TO_POINTER(count));
    return count <= VHP_LINKS_PER_SECOND;
}

void vhp_arrivals_clear(VhpArrivals *arrivals)
{
    g_clear_pointer(&arrivals->counts, g_hash_table_unref);
}
