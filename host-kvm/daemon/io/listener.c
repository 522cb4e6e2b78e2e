/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "io/listener.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include <glib-unix.h>
#include <systemd/sd-daemon.h>

#include "io/clock.h"
#include "io/log.h"
#include "lib/pace.h"

#ifndef SO_PASSRIGHTS
#define SO_PASSRIGHTS 83 /* Linux 6.16 */
#endif

/* Bounds what a flood costs, yet clears a full backlog in about two seconds. */
#define ACCEPTS_PER_SECOND 2000
#define THROTTLE_MS 20
#define ACCEPTS_PER_WAKE 64
#define RETRY_MS 500

struct VhpListener {
    int fd;
    char *own_path; /* NULL if the socket is systemd's */
    guint source;
    VhpBucket accepts;
    VhpAcceptFunc *accept;
    void *opaque;
};

static gboolean start_accepting(void *data);

static gboolean pause_accepting(VhpListener *listener, unsigned ms)
{
    listener->source = g_timeout_add(ms, start_accepting, listener);
    return G_SOURCE_REMOVE;
}

static gboolean accept_peers(int listening, GIOCondition condition, void *data)
{
    VhpListener *listener = data;

    for (int i = 0; i < ACCEPTS_PER_WAKE; i++) {
        if (!vhp_bucket_take(&listener->accepts, ACCEPTS_PER_SECOND,
                             vhp_monotonic_ms())) {
            return pause_accepting(listener, THROTTLE_MS);
        }

        int fd = accept4(listening, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        struct ucred peer;
        socklen_t size = sizeof(peer);

        if (fd < 0 && errno == EAGAIN) {
            break;
        }
        if (fd < 0) {
            /* Out of descriptors, say: the socket would stay ready. */
            vhp_log_peer("cannot accept a connection: %s", g_strerror(errno));
            return pause_accepting(listener, RETRY_MS);
        }
        if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0) {
            close(fd);
        } else {
            listener->accept(listener->opaque, fd, &peer);
        }
    }
    return G_SOURCE_CONTINUE;
}

static gboolean start_accepting(void *data)
{
    VhpListener *listener = data;

    listener->source = g_unix_fd_add(listener->fd, G_IO_IN, accept_peers, data);
    return G_SOURCE_REMOVE;
}

static int inherited_socket(const char *path)
{
    int end = SD_LISTEN_FDS_START + sd_listen_fds(false);

    for (int fd = SD_LISTEN_FDS_START; fd < end; fd++) {
        if (sd_is_socket_unix(fd, SOCK_STREAM, true, path, 0) > 0 &&
            g_unix_set_fd_nonblocking(fd, true, NULL)) {
            return fd;
        }
    }
    return -1;
}

static int own_socket(const struct sockaddr_un *address, GError **error)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    const char *path = address->sun_path;

    unlink(path);
    /* Nobody can connect before listen(), so the mode is never too wide. */
    if (fd >= 0 &&
        bind(fd, (const struct sockaddr *)address, sizeof(*address)) == 0 &&
        chmod(path, 0660) == 0 && listen(fd, SOMAXCONN) == 0) {
        return fd;
    }
    g_set_error(error, VHP_ERROR, 0, "cannot listen on %s: %s", path,
                g_strerror(errno));
    if (fd >= 0) {
        close(fd);
    }
    return -1;
}

VhpListener *vhp_listener_new(const char *runtime_dir, const char *name,
                              VhpAcceptFunc *accept, void *opaque,
                              GError **error)
{
    struct sockaddr_un address;

    if (!vhp_endpoint(runtime_dir, name, &address, error)) {
        return NULL;
    }

    int inherited = inherited_socket(address.sun_path);
    int fd = inherited >= 0 ? inherited : own_socket(&address, error);

    if (fd < 0) {
        return NULL;
    }

    /*
     * The kernel closes descriptors that we do not ask for, but in our thread,
     * and a last close can block. Older kernels cannot refuse them.
     */
    setsockopt(fd, SOL_SOCKET, SO_PASSRIGHTS, &(int){ 0 }, sizeof(int));

    VhpListener *listener = g_new(VhpListener, 1);

    *listener = (VhpListener){
        .fd = fd,
        .own_path = inherited >= 0 ? NULL : g_strdup(address.sun_path),
        .accept = accept,
        .opaque = opaque,
    };
    start_accepting(listener);
    return listener;
}

void vhp_listener_free(VhpListener *listener)
{
    if (listener->own_path) {
        unlink(listener->own_path);
    }
    g_source_remove(listener->source);
    close(listener->fd);
    g_free(listener->own_path);
    g_free(listener);
}
