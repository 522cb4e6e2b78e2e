/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A non-blocking UNIX socket that reconnects, for the engine's thread */
#ifndef VHP_STREAM_H
#define VHP_STREAM_H

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <glib.h>

#define VHP_STREAM_READ_SIZE 4096

/* Set the address, and start the rest zeroed. */
typedef struct VhpStream {
    struct sockaddr_un address;
    bool connected;
    bool connected_early; /* and not yet taken into use */
    int fd;
    int error; /* of the last try that failed */
    int64_t connect_at_ms;
} VhpStream;

/*
 * Connects now, in case the socket is out of reach later. Returns 0 or an
 * errno. A failure does not delay the next try.
 */
int vhp_stream_connect_early(VhpStream *stream);

/* Returns whether the connection is new to the caller. */
bool vhp_stream_connect_if_due(VhpStream *stream);
void vhp_stream_hang_up(VhpStream *stream);

/* When to connect again, or INT64_MAX */
static inline int64_t vhp_stream_due_ms(const VhpStream *stream)
{
    return stream->connected ? INT64_MAX : stream->connect_at_ms;
}

struct pollfd vhp_stream_watch(const VhpStream *stream, bool receiving,
                               const GByteArray *unsent);

/*
 * Sends from @unsent, and receives up to @room bytes if @watch says so. Returns
 * their number, or -1 if the caller must hang up.
 */
ssize_t vhp_stream_exchange(VhpStream *stream, const struct pollfd *watch,
                            GByteArray *unsent, void *received, size_t room);

static inline int64_t vhp_now_ms(void)
{
    return g_get_monotonic_time() / 1000;
}

#endif
