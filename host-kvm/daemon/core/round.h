/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A round: asks the policy for every VM's budgets, and sends what changed. */
#ifndef VHP_ROUND_H
#define VHP_ROUND_H

#include "core/compactor.h"

typedef struct VhpRounds {
    /* Set these, and zero the rest. */
    VhpFleet *fleet;
    VhpCompactor *compactor;
    void (*after_each)(void *opaque);
    void *opaque;

    guint source;
    int64_t due_ms;
    int64_t repeated_ms; /* when the grants that can lapse were last sent */
    /* Counters */
    uint64_t count;
    uint64_t cpu_ns;
} VhpRounds;

/* Has one run soon. Requests that come close together share it. */
void vhp_round_request(VhpRounds *rounds);
void vhp_rounds_stop(VhpRounds *rounds);

#endif
