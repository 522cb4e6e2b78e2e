/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "io/channel.h"

#include <errno.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <glib-unix.h>

#include "io/clock.h"
#include "lib/pace.h"

#define READ_BYTES 4096
#define EVENTS_PER_WAKE 128
#define THROTTLE_MS 100

struct VhpPoller {
    int fd;
    guint source;
};

struct VhpChannel {
    VhpPoller *poller;
    int fd;
    const VhpChannelOps *ops;
    void *owner;
    GByteArray *in;
    GByteArray *out;
    size_t sent; /* of out */
    uint32_t events;
    VhpBucket bucket;
    bool reading;
    bool close_when_sent;
    const char *fault;
    guint throttle_source;
    guint deadline_source;
    guint close_source;
};

static gboolean report_closed(void *data)
{
    VhpChannel *channel = data;

    channel->ops->closed(channel->owner, channel->fault);
    return G_SOURCE_REMOVE;
}

bool vhp_channel_is_closed(const VhpChannel *channel)
{
    return channel->fd < 0;
}

void vhp_channel_close(VhpChannel *channel, const char *fault)
{
    if (vhp_channel_is_closed(channel)) {
        return;
    }
    close(channel->fd);
    channel->fd = -1;
    channel->fault = fault;
    /* Before any more input, so that a peer leaves before it comes back */
    channel->close_source =
        g_idle_add_full(G_PRIORITY_HIGH, report_closed, channel, NULL);
}

static bool wants_input(const VhpChannel *channel)
{
    return channel->reading && !channel->throttle_source &&
           !vhp_channel_is_closed(channel);
}

static void watch(VhpChannel *channel, int operation)
{
    struct epoll_event event = {
        .events = (wants_input(channel) ? EPOLLIN : 0) |
                  (channel->out->len ? EPOLLOUT : 0),
        .data.ptr = channel,
    };

    if (vhp_channel_is_closed(channel) ||
        (operation == EPOLL_CTL_MOD && event.events == channel->events)) {
        return;
    }
    channel->events = event.events;
    if (epoll_ctl(channel->poller->fd, operation, channel->fd, &event) < 0) {
        vhp_channel_close(channel, "its socket cannot be watched");
    }
}

static void flush(VhpChannel *channel)
{
    GByteArray *out = channel->out;

    if (out->len && !vhp_channel_is_closed(channel)) {
        ssize_t sent = send(channel->fd, out->data + channel->sent,
                            out->len - channel->sent, MSG_NOSIGNAL);

        if (sent >= 0) {
            channel->sent += sent;
        } else if (errno != EAGAIN && errno != EINTR) {
            vhp_channel_close(channel, NULL);
        }
    }
    if (channel->sent == out->len) {
        /* One large message must not leave a large buffer behind. */
        g_free(g_byte_array_steal(out, NULL));
        channel->sent = 0;
        if (channel->close_when_sent) {
            vhp_channel_close(channel, NULL);
        }
    }
    watch(channel, EPOLL_CTL_MOD);
}

static gboolean resume(void *data);

static void consume(VhpChannel *channel)
{
    GByteArray *in = channel->in;
    size_t done = 0;

    while (done < in->len && wants_input(channel)) {
        if (!vhp_bucket_take(&channel->bucket, VHP_MESSAGES_PER_SECOND,
                             vhp_monotonic_ms())) {
            channel->throttle_source =
                g_timeout_add(THROTTLE_MS, resume, channel);
            break;
        }

        size_t size = channel->ops->consume(channel->owner, in->data + done,
                                            in->len - done);

        if (!size) {
            break;
        }
        done += size;
    }
    if (done == in->len) {
        g_free(g_byte_array_steal(in, NULL));
    } else {
        g_byte_array_remove_range(in, 0, done);
    }
    watch(channel, EPOLL_CTL_MOD);
}

static gboolean resume(void *data)
{
    VhpChannel *channel = data;

    channel->throttle_source = 0;
    consume(channel);
    return G_SOURCE_REMOVE;
}

static void receive(VhpChannel *channel)
{
    uint8_t bytes[READ_BYTES];
    ssize_t size = recv(channel->fd, bytes, sizeof(bytes), 0);

    if (size > 0) {
        g_byte_array_append(channel->in, bytes, size);
        consume(channel);
    } else if (!size || (errno != EAGAIN && errno != EINTR)) {
        vhp_channel_close(channel, NULL);
    }
}

static gboolean dispatch(int fd, GIOCondition condition, void *data)
{
    struct epoll_event events[EVENTS_PER_WAKE];
    int count = epoll_wait(fd, events, EVENTS_PER_WAKE, 0);

    for (int i = 0; i < count; i++) {
        VhpChannel *channel = events[i].data.ptr;

        if ((events[i].events & EPOLLIN) && wants_input(channel)) {
            receive(channel);
        } else if (events[i].events & (EPOLLHUP | EPOLLERR)) {
            vhp_channel_close(channel, NULL);
        }
        if (events[i].events & EPOLLOUT) {
            flush(channel);
        }
    }
    return G_SOURCE_CONTINUE;
}

VhpPoller *vhp_poller_new(GError **error)
{
    int fd = epoll_create1(EPOLL_CLOEXEC);

    if (fd < 0) {
        g_set_error(error, VHP_ERROR, 0, "epoll: %s", g_strerror(errno));
        return NULL;
    }

    VhpPoller *poller = g_new(VhpPoller, 1);

    *poller = (VhpPoller){ fd, g_unix_fd_add(fd, G_IO_IN, dispatch, NULL) };
    return poller;
}

void vhp_poller_free(VhpPoller *poller)
{
    g_source_remove(poller->source);
    close(poller->fd);
    g_free(poller);
}

VhpChannel *vhp_channel_new(VhpPoller *poller, int fd, const VhpChannelOps *ops,
                            void *owner)
{
    VhpChannel *channel = g_new(VhpChannel, 1);

    *channel = (VhpChannel){ .poller = poller,
                             .fd = fd,
                             .ops = ops,
                             .owner = owner,
                             .in = g_byte_array_new(),
                             .out = g_byte_array_new(),
                             .reading = true };
    watch(channel, EPOLL_CTL_ADD);
    return channel;
}

void vhp_channel_free(VhpChannel *channel)
{
    vhp_channel_close(channel, NULL);
    g_clear_handle_id(&channel->close_source, g_source_remove);
    g_clear_handle_id(&channel->throttle_source, g_source_remove);
    g_clear_handle_id(&channel->deadline_source, g_source_remove);
    g_byte_array_unref(channel->in);
    g_byte_array_unref(channel->out);
    g_free(channel);
}

void vhp_channel_send(VhpChannel *channel, const void *data, size_t size)
{
    if (channel->out->len + size > channel->ops->max_unsent) {
        vhp_channel_close(channel, "it does not read its messages");
        return;
    }
    g_byte_array_append(channel->out, data, size);
    flush(channel);
}

int vhp_channel_fd(const VhpChannel *channel)
{
    return channel->fd;
}

bool vhp_channel_is_backlogged(const VhpChannel *channel)
{
    return channel->out->len;
}

void vhp_channel_stop_reading(VhpChannel *channel)
{
    channel->reading = false;
    watch(channel, EPOLL_CTL_MOD);
}

void vhp_channel_close_when_sent(VhpChannel *channel)
{
    channel->close_when_sent = true;
    flush(channel);
}

static gboolean expire(void *data)
{
    VhpChannel *channel = data;

    channel->deadline_source = 0;
    vhp_channel_close(channel, "it took too long");
    return G_SOURCE_REMOVE;
}

void vhp_channel_set_deadline(VhpChannel *channel, unsigned seconds)
{
    g_clear_handle_id(&channel->deadline_source, g_source_remove);
    if (seconds) {
        channel->deadline_source =
            g_timeout_add(seconds * 1000, expire, channel);
    }
}
