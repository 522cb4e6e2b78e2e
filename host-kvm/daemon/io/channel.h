/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Buffered connections that never block. They share one epoll descriptor, as
 * GLib would poll every one of them at each wake-up.
 */
#ifndef VHP_CHANNEL_H
#define VHP_CHANNEL_H

#include <sys/socket.h>

#include "lib/text.h"

/* A peer that sends faster is read no faster. */
#define VHP_MESSAGES_PER_SECOND 100

typedef struct VhpPoller VhpPoller;
typedef struct VhpChannel VhpChannel;

typedef struct VhpChannelOps {
    /* Handles the first message and returns its size, or 0 if it is partial. */
    size_t (*consume)(void *owner, const uint8_t *data, size_t size);
    /*
     * Called from the main loop, never from within a channel function. The
     * owner must free the channel. @fault is NULL for an orderly end.
     */
    void (*closed)(void *owner, const char *fault);
    size_t max_unsent;
} VhpChannelOps;

VhpPoller *vhp_poller_new(GError **error);
void vhp_poller_free(VhpPoller *poller);

/* Takes @fd over. */
VhpChannel *vhp_channel_new(VhpPoller *poller, int fd, const VhpChannelOps *ops,
                            void *owner);
void vhp_channel_free(VhpChannel *channel);

void vhp_channel_send(VhpChannel *channel, const void *data, size_t size);
int vhp_channel_fd(const VhpChannel *channel);
bool vhp_channel_is_backlogged(const VhpChannel *channel);
void vhp_channel_stop_reading(VhpChannel *channel);
void vhp_channel_close_when_sent(VhpChannel *channel);

/* @fault must be a constant. */
void vhp_channel_close(VhpChannel *channel, const char *fault);
bool vhp_channel_is_closed(const VhpChannel *channel);

/* Closes the channel after @seconds. Zero cancels that. */
void vhp_channel_set_deadline(VhpChannel *channel, unsigned seconds);

#endif
