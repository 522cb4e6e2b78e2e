/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Turns the link's messages into structures in the host's byte order, and back.
 * Both ends use it. virtio_hugepage_link.h describes the messages.
 */
#ifndef VHP_LINK_CODEC_H
#define VHP_LINK_CODEC_H

#include <stdbool.h>

#include <glib.h>

#include "virtio_hugepage_link.h"

/* A view of received bytes */
typedef struct VhpMessage {
    VhpLinkHeader header;
    const uint8_t *body;
} VhpMessage;

/*
 * Returns the size of the whole message that @data starts with, which may be
 * more than @size. Until the header is complete, that is the header's size.
 */
uint64_t vhp_message_parse(VhpMessage *message, const uint8_t *data,
                           size_t size);

/* The same for a message that is known to be whole */
VhpMessage vhp_message_view(GBytes *bytes);

/*
 * These need a whole message of a known type, and @out must be the structure
 * that the type calls for. What the peer did not send reads as zero.
 */
void vhp_message_fixed(const VhpMessage *message, void *out);
void vhp_message_item(const VhpMessage *message, size_t index, void *out);

/* Whether it is a report or a grant from a release before 0.2.0 */
bool vhp_message_is_too_old(const VhpMessage *message);

/* The number of items, unless they are empty and so say nothing */
size_t vhp_message_filled_items(const VhpMessage *message);

GBytes *vhp_message_build(VhpLinkType type, const void *fixed,
                          const void *items, size_t nr_items);

#endif
