/* SPDX-License-Identifier: GPL-2.0-or-later */
/* virtio-hugepage: the link's messages as bytes */
#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "wire.h"

GBytes *vhp_wire_pack(VhpLinkType type, const void *fixed, size_t fixed_size,
                      const void *items, size_t item_size, size_t nr_items)
{
    GByteArray *message = g_byte_array_new();
    VhpLinkHeader header = {
        .type = cpu_to_le16(type),
        .fixed_size = cpu_to_le16(fixed_size),
        .item_size = cpu_to_le16(item_size),
        .nr_items = cpu_to_le16(nr_items),
    };

    g_byte_array_append(message, (const guint8 *)&header, sizeof(header));
    if (fixed_size) {
        g_byte_array_append(message, fixed, fixed_size);
    }
    if (nr_items) {
        g_byte_array_append(message, items, item_size * nr_items);
    }
    return g_byte_array_free_to_bytes(message);
}

static VhpLinkHeader read_header(const void *data)
{
    VhpLinkHeader header;

    memcpy(&header, data, sizeof(header));
    le16_to_cpus(&header.type);
    le16_to_cpus(&header.fixed_size);
    le16_to_cpus(&header.item_size);
    le16_to_cpus(&header.nr_items);
    return header;
}

size_t vhp_wire_size(const void *data)
{
    VhpLinkHeader header = read_header(data);

    return sizeof(header) + header.fixed_size +
           (size_t)header.item_size * header.nr_items;
}

unsigned vhp_wire_type(GBytes *message)
{
    return read_header(g_bytes_get_data(message, NULL)).type;
}

static void copy_part(void *to, size_t size, const void *from, size_t sent)
{
    memset(to, 0, size);
    memcpy(to, from, MIN(size, sent));
}

void vhp_wire_fixed(GBytes *message, void *fixed, size_t size)
{
    const uint8_t *data = g_bytes_get_data(message, NULL);
    VhpLinkHeader header = read_header(data);

    copy_part(fixed, size, data + sizeof(header), header.fixed_size);
}

bool vhp_wire_item(GBytes *message, size_t index, void *item, size_t size)
{
    const uint8_t *data = g_bytes_get_data(message, NULL);
    VhpLinkHeader header = read_header(data);

    if (index >= header.nr_items || !header.item_size) {
        return false;
    }
    data += sizeof(header) + header.fixed_size + index * header.item_size;
    copy_part(item, size, data, header.item_size);
    return true;
}

GBytes *vhp_wire_layout(const VhpLayout *layout)
{
    size_t count = MIN(layout->windows->len, VHP_LINK_MAX_WINDOWS);
    VhpLinkWindow items[VHP_LINK_MAX_WINDOWS];

    for (size_t i = 0; i < count; i++) {
        const VhpWindow *window = &g_array_index(layout->windows, VhpWindow, i);

        items[i].first = cpu_to_le64(window->first);
        items[i].count = cpu_to_le64(window->count);
        items[i].address = cpu_to_le64((uintptr_t)window->host);
    }
    return vhp_wire_pack(VHP_LINK_LAYOUT, NULL, 0, items, sizeof(*items),
                         count);
}

GBytes *vhp_wire_report(const VhpStatus *status)
{
    VhpStatus le = *status;
    VhpLinkReport *report = &le.report;

    cpu_to_le32s(&report->flags);
    cpu_to_le16s(&report->weight);
    cpu_to_le64s(&report->own_budget);
    cpu_to_le64s(&report->frames);
    cpu_to_le64s(&report->host_huge);
    cpu_to_le64s(&report->static_huge);
    cpu_to_le64s(&report->guest_huge);
    cpu_to_le64s(&report->aligned);
    cpu_to_le64s(&report->booked);
    cpu_to_le64s(&report->mergeable);
    cpu_to_le64s(&report->merged_bytes);
    cpu_to_le64s(&report->kvm_huge);
    cpu_to_le64s(&report->promotions);
    cpu_to_le64s(&report->promotion_failures);
    cpu_to_le64s(&report->demotions);
    cpu_to_le64s(&report->unmerges);
    cpu_to_le64s(&report->rejected_requests);
    cpu_to_le64s(&report->backed_bytes);
    cpu_to_le64s(&report->backed_aligned_bytes);
    cpu_to_le64s(&report->unbacked_bytes);
    cpu_to_le64s(&report->unbacked_sparse_bytes);
    cpu_to_le64s(&report->unbacked_swapped_bytes);
    cpu_to_le64s(&report->unbacked_ksm_bytes);
    for (unsigned i = 0; i < le.nr_nodes; i++) {
        VhpLinkNodeReport *node = &le.nodes[i];

        cpu_to_le32s(&node->node);
        cpu_to_le32s(&node->flags);
        cpu_to_le64s(&node->held);
        cpu_to_le64s(&node->demand);
        cpu_to_le64s(&node->active);
        cpu_to_le64s(&node->held_idle);
        cpu_to_le32s(&node->cheapest_worth);
    }
    return vhp_wire_pack(VHP_LINK_REPORT, report, sizeof(*report), le.nodes,
                         sizeof(*le.nodes), le.nr_nodes);
}

void vhp_wire_grant(GBytes *message, VhpGrant *grant)
{
    VhpLinkGrant *terms = &grant->terms;
    VhpLinkNodeGrant item;

    vhp_grant_init(grant);
    vhp_wire_fixed(message, terms, sizeof(*terms));
    le32_to_cpus(&terms->flags);
    le32_to_cpus(&terms->gain_us_per_s);
    le32_to_cpus(&terms->horizon_seconds);
    le32_to_cpus(&terms->cold_seconds);
    le32_to_cpus(&terms->max_merge_ranges);

    for (size_t i = 0; vhp_wire_item(message, i, &item, sizeof(item)); i++) {
        uint32_t node = le32_to_cpu(item.node);

        if (node < VHP_LINK_MAX_NODES) {
            grant->budgets[node] = le64_to_cpu(item.budget);
        }
    }
}
