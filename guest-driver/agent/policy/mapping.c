/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "policy/mapping.h"

#include <sys/mman.h>

#include "lib/arith.h"

static bool overlaps(VhpAddressSpan span, uint64_t start, uint64_t end)
{
    return span.start < end && start < span.end;
}

VhpMapping vhp_mapping_place(const struct vh_agent_process *layout,
                             VhpAddressSpan span, unsigned prot)
{
    VhpMapping mapping = { span, prot, VHP_SECTION_MMAP, layout->mmap_base,
                           false };

    if (overlaps(span, layout->heap_start, layout->heap_end)) {
        mapping.section = VHP_SECTION_HEAP;
        mapping.base = layout->heap_start;
    } else if (overlaps(span, layout->data_start,
                        layout->data_end + VHP_PAGE_BYTES)) {
        /* The extra page reaches .bss, which follows the data. */
        mapping.section = VHP_SECTION_DATA;
        mapping.base = layout->data_start;
    } else if (overlaps(span, layout->code_start, layout->code_end)) {
        mapping.section = VHP_SECTION_CODE;
        mapping.base = layout->code_start;
    } else {
        mapping.downwards = span.start < layout->mmap_base;
    }
    return mapping;
}

VhpAddressSpan vhp_mapping_offsets(const VhpMapping *mapping,
                                   VhpAddressSpan part)
{
    uint64_t base = mapping->base;

    if (mapping->downwards) {
        return (VhpAddressSpan){ vhp_excess(base, part.end),
                                 vhp_excess(base, part.start) };
    }
    return (VhpAddressSpan){ vhp_excess(part.start, base),
                             vhp_excess(part.end, base) };
}

static uint64_t value_of(const VhpMapping *mapping, VhpQuantity quantity)
{
    VhpAddressSpan offsets = vhp_mapping_offsets(mapping, mapping->span);

    switch (quantity) {
    case VHP_QUANTITY_SECTION_OFF:
        return mapping->downwards ? offsets.end : offsets.start;
    case VHP_QUANTITY_ADDR:
        return mapping->span.start;
    case VHP_QUANTITY_LEN:
        return mapping->span.end - mapping->span.start;
    case VHP_QUANTITY_PROT:
        return mapping->prot;
    case VHP_QUANTITY_FLAGS:
        return MAP_PRIVATE | MAP_ANONYMOUS;
    case VHP_QUANTITY_FD:
        return UINT64_MAX;
    default:
        return 0;
    }
}

static bool holds(const VhpCondition *condition, uint64_t value)
{
    switch (condition->comparison) {
    case '<':
        return value < condition->value;
    case '>':
        return value > condition->value;
    default:
        return value == condition->value;
    }
}

/* Bounds on a place cut the mapping. All else takes or leaves all of it. */
static void narrow(VhpAddressSpan *span, const VhpMapping *mapping,
                   const VhpCondition *condition)
{
    bool relative = condition->quantity == VHP_QUANTITY_SECTION_OFF;
    bool from = condition->comparison == '>';
    uint64_t edge = condition->value;

    if (condition->comparison == '=' ||
        (!relative && condition->quantity != VHP_QUANTITY_ADDR)) {
        if (!holds(condition, value_of(mapping, condition->quantity))) {
            span->end = 0;
        }
        return;
    }
    if (relative && mapping->downwards) {
        edge = vhp_excess(mapping->base, edge);
        from = !from;
    } else if (relative) {
        edge = mapping->base + vhp_min(edge, UINT64_MAX - mapping->base);
    }
    if (from) {
        span->start = vhp_max(span->start, edge);
    } else {
        span->end = vhp_min(span->end, edge);
    }
}

const VhpRow *vhp_profile_find(const VhpProfile *profile, VhpPolicy policy,
                               const VhpMapping *mapping, uint64_t address,
                               uint64_t *until)
{
    *until = mapping->span.end;
    for (size_t i = 0; i < profile->count; i++) {
        const VhpRow *row = &profile->rows[i];
        VhpAddressSpan span = mapping->span;

        if (row->policy != policy || row->section != mapping->section) {
            continue;
        }
        for (size_t k = 0; k < row->count; k++) {
            narrow(&span, mapping, &row->conditions[k]);
        }
        if (span.end <= vhp_max(address, span.start)) {
            continue;
        }
        if (span.start <= address) {
            *until = vhp_min(*until, span.end);
            return row;
        }
        *until = vhp_min(*until, span.start);
    }
    return NULL;
}
