/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "message.h"

#include <string.h>

/*
 * A structure's size, and the width of each of its leading fields, for the
 * sake of big-endian hosts. Whatever follows those is single bytes.
 * A 't' stands for a report's reason, which is text.
 */
typedef struct Shape {
    size_t size;
    const char *widths;
} Shape;

#define HEADER_WIDTHS "2222"
#define RUN_WIDTHS "841111"

static const Shape header_shape = { sizeof(VhpLinkHeader), HEADER_WIDTHS };

static const Shape fixed_shapes[VHP_LINK_EXPLANATION + 1] = {
    [VHP_LINK_HELLO] = { sizeof(VhpLinkHello), "422" },
    [VHP_LINK_WELCOME] = { sizeof(VhpLinkWelcome), "42244" },
    [VHP_LINK_REPORT] = { sizeof(VhpLinkReport),
                          "421111111111888888888888888t888888" },
    [VHP_LINK_GRANT] = { sizeof(VhpLinkGrant), "44444" },
    [VHP_LINK_MAP_QUERY] = { sizeof(VhpLinkQuery), "88" },
    [VHP_LINK_MAP] = { sizeof(VhpLinkQuery), "88" },
    [VHP_LINK_EXPLAIN_QUERY] = { sizeof(VhpLinkQuery), "88" },
    [VHP_LINK_EXPLANATION] = { sizeof(VhpLinkExplanation),
                               "8" RUN_WIDTHS "111144488" },
};

static const Shape item_shapes[VHP_LINK_EXPLANATION + 1] = {
    [VHP_LINK_REPORT] = { sizeof(VhpLinkNodeReport), "44888844" },
    [VHP_LINK_GRANT] = { sizeof(VhpLinkNodeGrant), "448" },
    [VHP_LINK_LAYOUT] = { sizeof(VhpLinkWindow), "888" },
    [VHP_LINK_HEAT] = { sizeof(VhpLinkRun), RUN_WIDTHS },
    [VHP_LINK_MAP] = { sizeof(VhpLinkRun), RUN_WIDTHS },
};

static void swap_fields(const Shape *shape, uint8_t *field)
{
    if (G_BYTE_ORDER == G_LITTLE_ENDIAN) {
        return;
    }
    for (const char *width = shape->widths; *width; width++) {
        uint8_t *low = field;

        if (*width == 't') {
            field += sizeof(((VhpLinkReport *)NULL)->reason);
            continue;
        }
        field += *width - '0';
        for (uint8_t *high = field - 1; low < high; low++, high--) {
            uint8_t byte = *low;

            *low = *high;
            *high = byte;
        }
    }
}

static void decode(const Shape *shape, const uint8_t *data, size_t size,
                   void *out)
{
    memset(out, 0, shape->size);
    memcpy(out, data, MIN(size, shape->size));
    swap_fields(shape, out);
}

static void encode(const Shape *shape, const void *in, GByteArray *out)
{
    if (shape->size) {
        g_byte_array_append(out, in, shape->size);
        swap_fields(shape, out->data + out->len - shape->size);
    }
}

uint64_t vhp_message_parse(VhpMessage *message, const uint8_t *data,
                           size_t size)
{
    const VhpLinkHeader *header = &message->header;

    if (size < sizeof(*header)) {
        return sizeof(*header);
    }
    decode(&header_shape, data, size, &message->header);
    message->body = data + sizeof(*header);
    return sizeof(*header) + header->fixed_size +
           (uint64_t)header->item_size * header->nr_items;
}

void vhp_message_fixed(const VhpMessage *message, void *out)
{
    decode(&fixed_shapes[message->header.type], message->body,
           message->header.fixed_size, out);
}

void vhp_message_item(const VhpMessage *message, size_t index, void *out)
{
    const VhpLinkHeader *header = &message->header;

    decode(&item_shapes[header->type],
           message->body + header->fixed_size + index * header->item_size,
           header->item_size, out);
}

GByteArray *vhp_message_build(VhpLinkType type, const void *fixed,
                              const void *items, size_t nr_items)
{
    const Shape *item = &item_shapes[type];
    VhpLinkHeader header = { type, fixed_shapes[type].size, item->size,
                             nr_items };
    GByteArray *out = g_byte_array_sized_new(
        sizeof(header) + header.fixed_size + item->size * nr_items);

    encode(&header_shape, &header, out);
    encode(&fixed_shapes[type], fixed, out);
    for (size_t i = 0; i < nr_items; i++) {
        encode(item, (const uint8_t *)items + i * item->size, out);
    }
    return out;
}
