/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/policy/shortlist.h"

bool vhp_shortlist_would_take(const VhpShortlist *list, uint16_t rank)
{
    return list->length < VHP_SHORTLIST_LENGTH ||
           rank > list->ranks[VHP_SHORTLIST_LENGTH - 1];
}

void vhp_shortlist_offer(VhpShortlist *list, VhpFrame *frame, uint16_t rank)
{
    unsigned at;

    if (!vhp_shortlist_would_take(list, rank)) {
        return;
    }
    list->length += list->length < VHP_SHORTLIST_LENGTH;
    for (at = list->length - 1; at && list->ranks[at - 1] < rank; at--) {
        list->ranks[at] = list->ranks[at - 1];
        list->frames[at] = list->frames[at - 1];
    }
    list->ranks[at] = rank;
    list->frames[at] = frame;
}

VhpFrame *vhp_shortlist_peek(const VhpShortlist *list)
{
    return list && list->next < list->length ? list->frames[list->next] : NULL;
}

VhpShortlist *vhp_shortlist_better(VhpShortlist *best, VhpShortlist *other)
{
    if (!vhp_shortlist_peek(other)) {
        return best;
    }
    if (!best || other->ranks[other->next] > best->ranks[best->next]) {
        return other;
    }
    return best;
}
