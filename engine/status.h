/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Sums up a round for the operator and the daemon. */
#ifndef VHP_STATUS_H
#define VHP_STATUS_H

#include "engine/memory.h"

typedef struct VhpStatus {
    VhpLinkReport report;
    VhpLinkNodeReport nodes[VHP_LINK_MAX_NODES];
    unsigned nr_nodes;
    uint64_t budget; /* the lowest limit, in frames, or VHP_LINK_NONE */
    VhpSource budget_source;
    uint16_t weight; /* as the daemon counts it, or 0 if none has said */
    VhpSource weight_source;
} VhpStatus;

/* Fills in all but the merge reason and the counters, which the jobs keep. */
void vhp_status_describe(VhpStatus *status, VhpMemory *memory,
                         const VhpInputs *inputs, VhpSituation situation);

#endif
