/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "stream.h"

#include <errno.h>
#include <unistd.h>

#include "engine/uplink.h"

int vhp_stream_connect_early(VhpStream *stream)
{
    stream->connected_early = vhp_stream_connect_if_due(stream);
    stream->connect_at_ms = 0;
    return stream->connected ? 0 : stream->error;
}

bool vhp_stream_connect_if_due(VhpStream *stream)
{
    if (stream->connected_early) {
        stream->connected_early = false;
        return true;
    }
    if (stream->connected || vhp_now_ms() < stream->connect_at_ms) {
        return false;
    }
    stream->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    stream->connected = true;
    if (connect(stream->fd, (struct sockaddr *)&stream->address,
                sizeof(stream->address))) {
        stream->error = errno;
        vhp_stream_hang_up(stream);
    }
    return stream->connected;
}

void vhp_stream_hang_up(VhpStream *stream)
{
    if (stream->connected) {
        close(stream->fd);
    }
    stream->connected = stream->connected_early = false;
    stream->connect_at_ms = vhp_now_ms() + VHP_RECONNECT_MS;
}

struct pollfd vhp_stream_watch(const VhpStream *stream, bool receiving,
                               const GByteArray *unsent)
{
    return (struct pollfd){
        .fd = stream->connected && !stream->connected_early ? stream->fd : -1,
        .events =
            (short)((receiving ? POLLIN : 0) | (unsent->len ? POLLOUT : 0)),
    };
}

ssize_t vhp_stream_exchange(VhpStream *stream, const struct pollfd *watch,
                            GByteArray *unsent, void *received, size_t room)
{
    ssize_t size = 0;

    if (stream->connected && unsent->len) {
        size = send(stream->fd, unsent->data, unsent->len, MSG_NOSIGNAL);
        g_byte_array_remove_range(unsent, 0, MAX(size, 0));
    }
    if (size < 0 && errno != EAGAIN) {
        return -1;
    }
    if (!(watch->revents & ~POLLOUT)) {
        return 0;
    }
    size = recv(stream->fd, received, room, 0);
    if (size < 0 && errno == EAGAIN) {
        return 0;
    }
    return size > 0 ? size : -1;
}
