/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The engine's picture of one VM's memory, and the means to bring it up to
 * date. The jobs that change host pages work on it: scan.h, promote.h and
 * merge.h. Each keeps its own quotas and counters apart.
 */
#ifndef VHP_MEMORY_H
#define VHP_MEMORY_H

#include "engine/table.h"
#include "policy/host/report.h"

typedef struct VhpMemory {
    VhpKernel *kernel;
    VhpHooks hooks;

    VhpTable table;
    VhpContext context;
    VhpPlan plan; /* as of the last survey, and the steps since */
    VhpTally tally; /* as of the last survey */
    const char *cannot_scan; /* why the table is not to be believed, or NULL */

    VhpHostState host;
    int64_t host_fresh_until_ms;

    /* The carrier's time when the round began, and the stopwatch's */
    int64_t round_began_ms;
    int64_t round_began_ns;
    /* This round's CPU time in jobs that have quotas of their own */
    int64_t paced_ns;
} VhpMemory;

void vhp_memory_init(VhpMemory *memory, VhpKernel *kernel,
                     const VhpHooks *hooks);

void vhp_memory_begin_round(VhpMemory *memory, int64_t now_ms);

/* The carrier's time, moved on by what the round has taken so far */
int64_t vhp_memory_now_ms(const VhpMemory *memory);

/* Costs are CPU time, so that a busy host does not make work look dear. */
int64_t vhp_memory_cpu_ns(const VhpMemory *memory);

/* Whether a job that may run until @deadline_ms has to stop */
bool vhp_memory_must_yield(const VhpMemory *memory, int64_t deadline_ms);

/* Judges every frame, and makes a new plan and tally. It asks no kernel. */
void vhp_memory_survey(VhpMemory *memory);

/*
 * Scans of a large VM are far apart, so these three come before any step that
 * may take memory. The first keeps the plan's counts true, and returns whether
 * the frame could be scanned.
 */
bool vhp_memory_rescan(VhpMemory *memory, VhpFrame *frame);
void vhp_memory_refresh_host(VhpMemory *memory);
void vhp_memory_note_discards(VhpMemory *memory);

#endif
