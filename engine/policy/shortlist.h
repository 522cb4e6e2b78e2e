/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The best few frames by some rank, best first. */
#ifndef VHP_SHORTLIST_H
#define VHP_SHORTLIST_H

#include <stddef.h>

#include "engine/policy/frame.h"

#define VHP_SHORTLIST_LENGTH 64

typedef struct VhpShortlist {
    unsigned next;
    unsigned length;
    uint16_t ranks[VHP_SHORTLIST_LENGTH];
    VhpFrame *frames[VHP_SHORTLIST_LENGTH];
} VhpShortlist;

bool vhp_shortlist_would_take(const VhpShortlist *list, uint16_t rank);

void vhp_shortlist_offer(VhpShortlist *list, VhpFrame *frame, uint16_t rank);

/* The best that is left, or NULL. @list may be NULL. */
VhpFrame *vhp_shortlist_peek(const VhpShortlist *list);

/*
 * The one whose best is better, or NULL if both are used up. @best may be NULL.
 */
VhpShortlist *vhp_shortlist_better(VhpShortlist *best, VhpShortlist *other);

#endif
