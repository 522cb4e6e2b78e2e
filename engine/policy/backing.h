/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * How much of a VM's memory in use lies in host huge pages, and what keeps the
 * rest out of them. Memory whose heat is unknown counts as in use.
 */
#ifndef VHP_BACKING_H
#define VHP_BACKING_H

#include "engine/policy/frame.h"

/* In base pages. Start it zeroed. */
typedef struct VhpBacking {
    uint64_t backed;
    uint64_t aligned; /* the part of backed that is huge in the guest too */
    uint64_t unbacked;
    /* The parts of unbacked that no budget or supply would help */
    uint64_t sparse;
    uint64_t discarded;
    uint64_t unknown_history;
    uint64_t no_memory;
    uint64_t swapped;
    uint64_t left_to_ksm;
    /* The part of unbacked whose last promotion failed or did not last */
    uint64_t backing_off;
} VhpBacking;

void vhp_backing_count(VhpBacking *backing, VhpFinding finding, int sign,
                       uint32_t pages_per_frame);

#endif
