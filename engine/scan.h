/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Reads the host's page tables, as engine/policy/scan-rules.h says. */
#ifndef VHP_SCAN_H
#define VHP_SCAN_H

#include "engine/memory.h"

/* Zeroed, it scans at once. */
typedef struct VhpScanner {
    int64_t due_ms;
    VhpRest rest;
    VhpCpuQuota due_sweeps;
    VhpCpuQuota early_sweeps;
    /*
     * Each counts through all blocks' chunks, so that every one has its turn.
     */
    size_t next_chunk[VHP_URGENCY_NONE];
} VhpScanner;

void vhp_scan_if_due(VhpScanner *scanner, VhpMemory *memory);

/* Finds all splits now, if the plan asks for that. The caller pays. */
void vhp_scan_if_stale(VhpMemory *memory);

#endif
