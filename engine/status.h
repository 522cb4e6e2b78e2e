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
    const char *merge_reason; /* static */
} VhpStatus;

/* Fills in all but merge_reason and the counters, which the jobs keep. */
void vhp_status_describe(VhpStatus *status, VhpMemory *memory,
                         const VhpInputs *inputs, VhpSituation situation);

#endif
