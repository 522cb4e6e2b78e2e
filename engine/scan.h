/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Reads the host's page tables for all of guest RAM, within a CPU quota. */
#ifndef VHP_SCAN_H
#define VHP_SCAN_H

#include "engine/memory.h"

/* Zeroed, it scans at once. */
typedef struct VhpScanner {
    int64_t due_ms;
    VhpRest rest;
} VhpScanner;

void vhp_scan_if_due(VhpScanner *scanner, VhpMemory *memory);

#endif
