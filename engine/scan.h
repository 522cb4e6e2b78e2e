/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Reads the host's page tables, as engine/policy/scan-rules.h says. */
#ifndef VHP_SCAN_H
#define VHP_SCAN_H

#include "engine/memory.h"

/* Zeroed, it scans at once. */
typedef struct VhpScanner {
    /* There has been no sign of change since the last scan. */
    bool quiet;
    VhpSigns signs;
    int64_t polled_ms;
    int64_t allowed_ms; /* the earliest time for the next scan */
    VhpRest rest;
    VhpCpuQuota due_sweeps;
    VhpCpuQuota early_sweeps;
    /* Each counts through all chunks, so that every one has its turn. */
    size_t next_chunk[VHP_URGENCY_NONE];
} VhpScanner;

/* When to poll the signs of change, or INT64_MAX if the daemon does that */
int64_t vhp_scan_poll_due_ms(const VhpScanner *scanner, const VhpMemory *memory,
                             const VhpGrant *grant);
void vhp_scan_poll(VhpScanner *scanner, VhpKernel *kernel, int64_t now_ms);

int64_t vhp_scan_due_ms(const VhpScanner *scanner, const VhpMemory *memory);
void vhp_scan_if_due(VhpScanner *scanner, VhpMemory *memory);

/* Finds all splits now, if the plan asks for that. The caller pays. */
void vhp_scan_if_stale(VhpMemory *memory);

#endif
