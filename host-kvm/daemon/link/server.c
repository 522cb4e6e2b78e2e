/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "link/server.h"

#include <unistd.h>

#include "core/watcher.h"
#include "io/clock.h"
#include "io/listener.h"
#include "io/log.h"
#include "link/query.h"
#include "link/receive.h"

#define HELLO_SECONDS 10
#define MAX_UNSENT (2 << 20)

struct VhpLinkServer {
    VhpRounds *rounds;
    VhpPoller *poller;
    VhpListener *listener;
    GPtrArray *links;
    VhpArrivals arrivals;
    uint64_t last_id;
    uint64_t dropped;
};

typedef struct Link {
    VhpLinkServer *server;
    VhpVm *vm;
} Link;

static void link_free(void *data)
{
    Link *link = data;

    vhp_query_fail_all(link->vm);
    vhp_vm_free(link->vm);
    g_free(link);
}

static size_t on_link_data(void *owner, const uint8_t *data, size_t size)
{
    Link *link = owner;
    VhpMessage message;
    uint64_t length = vhp_message_parse(&message, data, size);
    const char *fault = NULL;

    if (length > VHP_LINK_MAX_MESSAGE) {
        fault = "it sent a message of more than 64 KiB";
    } else if (length <= size) {
        fault = vhp_receive(link->server->rounds, link->vm, &message);
    }
    if (fault) {
        vhp_channel_close(link->vm->channel, fault);
    }
    return length <= size ? length : 0;
}

static void end_link(void *owner, const char *fault)
{
    Link *link = owner;
    VhpLinkServer *server = link->server;
    VhpVm *vm = link->vm;

    if (fault) {
        server->dropped++;
        vhp_log_peer("dropped the link of pid %d: %s", vm->peer.pid, fault);
    } else if (vm->entry) {
        vhp_log_peer("VM '%s' (pid %d) has left", vm->domain, vm->peer.pid);
    }
    if (vm->entry) {
        vhp_fleet_remove(server->rounds->fleet, vm);
        vhp_watcher_close_files(server->rounds->fleet);
        vhp_round_request(server->rounds);
    }
    g_ptr_array_remove_fast(server->links, link);
}

static const VhpChannelOps channel_ops = { on_link_data, end_link, MAX_UNSENT };

/* More links would give a process more shares, so its newest alone stays. */
static void drop_older_link(VhpLinkServer *server, const struct ucred *peer)
{
    for (guint i = 0; i < server->links->len; i++) {
        Link *other = server->links->pdata[i];

        if (other->vm->peer.pid == peer->pid) {
            end_link(other, "its process opened another");
            return;
        }
    }
}

/* Returns why the peer may not have a new link, or NULL. */
static const char *make_room(VhpLinkServer *server, const struct ucred *peer)
{
    uint64_t max_vms = server->rounds->fleet->config->max_vms;

    if (vhp_peer_is_one_vm(peer)) {
        /* Each new link comes with a fresh allowance of messages. */
        if (!vhp_arrivals_admit(&server->arrivals, peer->pid,
                                vhp_monotonic_ms())) {
            return "it connects too often";
        }
        drop_older_link(server, peer);
    }
    return server->links->len < max_vms ? NULL : "max-vms is reached";
}

void vhp_link_server_accept(void *opaque, int fd, const struct ucred *peer)
{
    VhpLinkServer *server = opaque;
    const char *refusal = make_room(server, peer);

    if (refusal) {
        server->dropped++;
        vhp_log_peer("refused pid %d: %s", peer->pid, refusal);
        close(fd);
        return;
    }

    Link *link = g_new(Link, 1);

    *link = (Link){ server, vhp_vm_new(++server->last_id, peer) };
    link->vm->channel = vhp_channel_new(server->poller, fd, &channel_ops, link);
    vhp_channel_set_deadline(link->vm->channel, HELLO_SECONDS);
    g_ptr_array_add(server->links, link);
}

uint64_t vhp_link_server_dropped(const VhpLinkServer *server)
{
    return server->dropped;
}

VhpLinkServer *vhp_link_server_new(VhpRounds *rounds, VhpPoller *poller,
                                   GError **error)
{
    VhpLinkServer *server = g_new0(VhpLinkServer, 1);

    server->rounds = rounds;
    server->poller = poller;
    server->listener =
        vhp_listener_new(rounds->fleet->options.runtime_dir, VHP_VM_SOCKET,
                         vhp_link_server_accept, server, error);
    if (!server->listener) {
        g_free(server);
        return NULL;
    }
    server->links = g_ptr_array_new_with_free_func(link_free);
    return server;
}

void vhp_link_server_free(VhpLinkServer *server)
{
    vhp_listener_free(server->listener);
    g_ptr_array_unref(server->links);
    vhp_arrivals_clear(&server->arrivals);
    g_free(server);
}
