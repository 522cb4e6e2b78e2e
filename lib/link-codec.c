/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "lib/link-codec.h"

#include <stddef.h>
#include <string.h>

typedef struct Field {
    size_t offset;
    size_t size;
} Field;

/* A structure's size, and those of its fields that have a byte order */
typedef struct Shape {
    size_t size;
    const Field *fields; /* up to one of size zero */
} Shape;

/* clang-format off */
#define FIELD(Type, name) { offsetof(Type, name), sizeof(((Type *)NULL)->name) }
#define SHAPE(Type, ...) { sizeof(Type), (const Field[]){ __VA_ARGS__ { 0 } } }

static const Shape header_shape = SHAPE(VhpLinkHeader,
    FIELD(VhpLinkHeader, type),
    FIELD(VhpLinkHeader, fixed_size),
    FIELD(VhpLinkHeader, item_size),
    FIELD(VhpLinkHeader, nr_items),
);

static const Shape hello_shape = SHAPE(VhpLinkHello,
    FIELD(VhpLinkHello, magic),
    FIELD(VhpLinkHello, version),
    FIELD(VhpLinkHello, frame_shift),
    FIELD(VhpLinkHello, pid),
);

static const Shape welcome_shape = SHAPE(VhpLinkWelcome,
    FIELD(VhpLinkWelcome, magic),
    FIELD(VhpLinkWelcome, version),
    FIELD(VhpLinkWelcome, lease_seconds),
);

static const Shape report_shape = SHAPE(VhpLinkReport,
    FIELD(VhpLinkReport, flags),
    FIELD(VhpLinkReport, weight),
    FIELD(VhpLinkReport, own_budget),
    FIELD(VhpLinkReport, frames),
    FIELD(VhpLinkReport, host_huge),
    FIELD(VhpLinkReport, static_huge),
    FIELD(VhpLinkReport, guest_huge),
    FIELD(VhpLinkReport, aligned),
    FIELD(VhpLinkReport, booked),
    FIELD(VhpLinkReport, mergeable),
    FIELD(VhpLinkReport, merged_bytes),
    FIELD(VhpLinkReport, kvm_huge),
    FIELD(VhpLinkReport, promotions),
    FIELD(VhpLinkReport, promotion_failures),
    FIELD(VhpLinkReport, demotions),
    FIELD(VhpLinkReport, unmerges),
    FIELD(VhpLinkReport, rejected_requests),
    FIELD(VhpLinkReport, backed_bytes),
    FIELD(VhpLinkReport, backed_aligned_bytes),
    FIELD(VhpLinkReport, unbacked_bytes),
    FIELD(VhpLinkReport, unbacked_sparse_bytes),
    FIELD(VhpLinkReport, unbacked_swapped_bytes),
    FIELD(VhpLinkReport, unbacked_ksm_bytes),
    FIELD(VhpLinkReport, unmanaged[0]),
    FIELD(VhpLinkReport, unmanaged[1]),
    FIELD(VhpLinkReport, unmanaged[2]),
    FIELD(VhpLinkReport, unmanaged[3]),
    FIELD(VhpLinkReport, unmanaged[4]),
    FIELD(VhpLinkReport, unmanaged[5]),
    FIELD(VhpLinkReport, unmanaged[6]),
    FIELD(VhpLinkReport, unmanaged[7]),
    FIELD(VhpLinkReport, unbacked_discarded_bytes),
    FIELD(VhpLinkReport, unbacked_no_memory_bytes),
    FIELD(VhpLinkReport, hot_bytes),
    FIELD(VhpLinkReport, cold_bytes),
    FIELD(VhpLinkReport, free_bytes),
    FIELD(VhpLinkReport, returned_bytes),
    FIELD(VhpLinkReport, swapped_bytes),
    FIELD(VhpLinkReport, initial_backed_bytes),
    FIELD(VhpLinkReport, initial_unbacked_bytes),
    FIELD(VhpLinkReport, paged_out_bytes),
    FIELD(VhpLinkReport, loaned_bytes),
    FIELD(VhpLinkReport, cpu_ms),
);

static const Shape node_report_shape = SHAPE(VhpLinkNodeReport,
    FIELD(VhpLinkNodeReport, node),
    FIELD(VhpLinkNodeReport, flags),
    FIELD(VhpLinkNodeReport, held),
    FIELD(VhpLinkNodeReport, demand),
    FIELD(VhpLinkNodeReport, active),
    FIELD(VhpLinkNodeReport, held_idle),
    FIELD(VhpLinkNodeReport, cheapest_worth),
);

static const Shape grant_shape = SHAPE(VhpLinkGrant,
    FIELD(VhpLinkGrant, flags),
    FIELD(VhpLinkGrant, gain_us_per_s),
    FIELD(VhpLinkGrant, horizon_seconds),
    FIELD(VhpLinkGrant, cold_seconds),
    FIELD(VhpLinkGrant, max_merge_ranges),
    FIELD(VhpLinkGrant, cpu_permille),
    FIELD(VhpLinkGrant, weight),
    FIELD(VhpLinkGrant, valid_seconds),
);

static const Shape node_grant_shape = SHAPE(VhpLinkNodeGrant,
    FIELD(VhpLinkNodeGrant, node),
    FIELD(VhpLinkNodeGrant, flags),
    FIELD(VhpLinkNodeGrant, soft_budget),
    FIELD(VhpLinkNodeGrant, budget),
);

static const Shape window_shape = SHAPE(VhpLinkWindow,
    FIELD(VhpLinkWindow, first),
    FIELD(VhpLinkWindow, count),
    FIELD(VhpLinkWindow, address),
);

static const Shape run_shape = SHAPE(VhpLinkRun,
    FIELD(VhpLinkRun, first),
    FIELD(VhpLinkRun, count),
);

static const Shape query_shape = SHAPE(VhpLinkQuery,
    FIELD(VhpLinkQuery, id),
    FIELD(VhpLinkQuery, frame),
);

static const Shape explanation_shape = SHAPE(VhpLinkExplanation,
    FIELD(VhpLinkExplanation, id),
    FIELD(VhpLinkExplanation, frame.first),
    FIELD(VhpLinkExplanation, frame.count),
    FIELD(VhpLinkExplanation, node),
    FIELD(VhpLinkExplanation, gain_us_per_s),
    FIELD(VhpLinkExplanation, horizon_seconds),
    FIELD(VhpLinkExplanation, benefit_ns),
    FIELD(VhpLinkExplanation, cost_ns),
);
/* clang-format on */

static const Shape absent = { 0 };

static const struct {
    const Shape *fixed;
    const Shape *item;
} parts[] = {
    [VHP_LINK_HELLO] = { &hello_shape, &absent },
    [VHP_LINK_WELCOME] = { &welcome_shape, &absent },
    [VHP_LINK_REPORT] = { &report_shape, &node_report_shape },
    [VHP_LINK_GRANT] = { &grant_shape, &node_grant_shape },
    [VHP_LINK_LAYOUT] = { &absent, &window_shape },
    [VHP_LINK_HEAT] = { &absent, &run_shape },
    [VHP_LINK_MAP_QUERY] = { &query_shape, &absent },
    [VHP_LINK_MAP] = { &query_shape, &run_shape },
    [VHP_LINK_EXPLAIN_QUERY] = { &query_shape, &absent },
    [VHP_LINK_EXPLANATION] = { &explanation_shape, &absent },
    [VHP_LINK_CHANGE] = { &absent, &absent },
};

/* From little-endian to the host's order. The way back is the same. */
static void convert(const Shape *shape, uint8_t *bytes)
{
    for (const Field *field = shape->fields; field->size; field++) {
        union {
            uint16_t u16;
            uint32_t u32;
            uint64_t u64;
        } value;

        memcpy(&value, bytes + field->offset, field->size);
        if (field->size == sizeof(value.u16)) {
            value.u16 = GUINT16_FROM_LE(value.u16);
        } else if (field->size == sizeof(value.u32)) {
            value.u32 = GUINT32_FROM_LE(value.u32);
        } else {
            value.u64 = GUINT64_FROM_LE(value.u64);
        }
        memcpy(bytes + field->offset, &value, field->size);
    }
}

static void decode(const Shape *shape, const uint8_t *data, size_t size,
                   void *out)
{
    memset(out, 0, shape->size);
    memcpy(out, data, MIN(size, shape->size));
    convert(shape, out);
}

static void encode(const Shape *shape, const void *in, GByteArray *out)
{
    if (shape->size) {
        g_byte_array_append(out, in, shape->size);
        convert(shape, out->data + out->len - shape->size);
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

VhpMessage vhp_message_view(GBytes *bytes)
{
    VhpMessage message = { 0 };

    vhp_message_parse(&message, g_bytes_get_data(bytes, NULL),
                      g_bytes_get_size(bytes));
    return message;
}

void vhp_message_fixed(const VhpMessage *message, void *out)
{
    decode(parts[message->header.type].fixed, message->body,
           message->header.fixed_size, out);
}

void vhp_message_item(const VhpMessage *message, size_t index, void *out)
{
    const VhpLinkHeader *header = &message->header;

    decode(parts[header->type].item,
           message->body + header->fixed_size + index * header->item_size,
           header->item_size, out);
}

bool vhp_message_is_too_old(const VhpMessage *message)
{
    const VhpLinkHeader *header = &message->header;

    return (header->type == VHP_LINK_REPORT &&
            header->fixed_size <
                offsetof(VhpLinkReport, unbacked_discarded_bytes)) ||
           (header->type == VHP_LINK_GRANT &&
            header->fixed_size < offsetof(VhpLinkGrant, valid_seconds));
}

size_t vhp_message_filled_items(const VhpMessage *message)
{
    return message->header.item_size ? message->header.nr_items : 0;
}

GBytes *vhp_message_build(VhpLinkType type, const void *fixed,
                          const void *items, size_t nr_items)
{
    const Shape *item = parts[type].item;
    VhpLinkHeader header = { type, parts[type].fixed->size, item->size,
                             nr_items };
    GByteArray *out = g_byte_array_sized_new(
        sizeof(header) + header.fixed_size + item->size * nr_items);

    encode(&header_shape, &header, out);
    encode(parts[type].fixed, fixed, out);
    for (size_t i = 0; i < nr_items; i++) {
        encode(item, (const uint8_t *)items + i * item->size, out);
    }
    return g_byte_array_free_to_bytes(out);
}
