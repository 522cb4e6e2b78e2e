/* SPDX-License-Identifier: GPL-2.0-or-later */
/* In which order ranges are promoted and split. */
#ifndef VHP_GUEST_QUEUE_H
#define VHP_GUEST_QUEUE_H

#include "policy/verdict.h"

typedef struct VhpTurn {
    VhpProcess *process;
    VhpRange *range;
    uint64_t merit;
    uint64_t level;
} VhpTurn;

typedef struct VhpQueue {
    VhpTurn *turns;
    size_t count;
} VhpQueue;

/*
 * Within a process the largest benefit goes first, and pages on type-2 frames
 * multiply it. Processes take turns so as to level Ingens's metric (eq. 2), so
 * the shares follow the weights wherever the supply of frames ends.
 *
 * Both queues point into the tracker, and are empty if allocating them fails.
 */
VhpQueue vhp_queue_promotions(const VhpGuest *guest, VhpTracker *tracker);

/* The largest gain goes first. */
VhpQueue vhp_queue_splits(const VhpGuest *guest, VhpTracker *tracker);
/* The huge pages that may be split on trial */
VhpQueue vhp_queue_trials(const VhpGuest *guest, VhpTracker *tracker);

void vhp_queue_clear(VhpQueue *queue);

#endif
