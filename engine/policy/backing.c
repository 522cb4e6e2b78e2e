/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/policy/backing.h"

#include <stddef.h>

/* The part of unbacked that a verdict belongs to, or NULL */
static uint64_t *part_for(VhpBacking *backing, VhpVerdict verdict)
{
    switch (verdict) {
    case VHP_VERDICT_SPARSE:
        return &backing->sparse;
    case VHP_VERDICT_DISCARDED:
        return &backing->discarded;
    case VHP_VERDICT_UNKNOWN_HISTORY:
        return &backing->unknown_history;
    case VHP_VERDICT_NO_MEMORY:
        return &backing->no_memory;
    case VHP_VERDICT_SWAPPED:
        return &backing->swapped;
    case VHP_VERDICT_MERGEABLE:
        return &backing->left_to_ksm;
    case VHP_VERDICT_BACKING_OFF:
        return &backing->backing_off;
    default:
        return NULL;
    }
}

void vhp_backing_count(VhpBacking *backing, VhpFinding finding, int sign,
                       uint32_t pages_per_frame)
{
    uint64_t *part = part_for(backing, finding.verdict);
    uint32_t pages = pages_per_frame;

    if (!vhp_found(finding, VHP_FOUND_IN_USE)) {
        return;
    }
    if (vhp_found(finding, VHP_FOUND_HUGE)) {
        vhp_count(&backing->backed, sign, pages);
        vhp_count(&backing->aligned, sign,
                  vhp_found(finding, VHP_FOUND_GUEST_HUGE) ? pages : 0);
        return;
    }

    /* A finding does not count the pages that are in swap. */
    pages =
        vhp_found(finding, VHP_FOUND_SWAPPED) ? pages : finding.mapped_pages;
    vhp_count(&backing->unbacked, sign, pages);
    if (part) {
        vhp_count(part, sign, pages);
    }
}
