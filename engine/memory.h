/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The engine's picture of one VM's memory, and the means to bring it up to
 * date. The jobs that change host pages work on it: scan.h, promote.h,
 * merge.h and page-out.h. Each keeps its own quotas and counters apart.
 */
#ifndef VHP_MEMORY_H
#define VHP_MEMORY_H

#include "engine/table.h"
#include "engine/policy/report.h"

typedef struct VhpMemory {
    VhpKernel *kernel;
    VhpHooks hooks;

    VhpTable table;
    VhpContext context;
    VhpContext surveyed_under;
    /* Their counts are the sums of the frames' findings. */
    VhpPlan plan;
    VhpTally tally;
    const char *cannot_scan; /* why the table is not to be believed, or NULL */

    /* What scans have found back in frames that were paged out */
    uint64_t refaulted_bytes;

    /* loans.h keeps these up to date. */
    VhpHostState host;
    VhpLevel host_level;
    bool limit_in_reach;
    bool limit_was_in_reach; /* at the last review */
    int64_t host_read_at_ms;
    uint64_t spare_bytes;
    uint64_t loaned_bytes; /* a counter */
    uint64_t repaid_bytes; /* paged out, and not yet spent on other frames */
    /* They are read again after a time, or once we have taken so much. */
    int64_t host_fresh_until_ms;
    uint64_t host_fresh_for_bytes;

    /* The carrier's time when the round began, and the stopwatch's */
    int64_t round_began_ms;
    int64_t round_began_ns;
    /* This round's CPU time in jobs that have quotas of their own */
    int64_t paced_ns;
    int64_t pretended_ns;
} VhpMemory;

void vhp_memory_init(VhpMemory *memory, VhpKernel *kernel,
                     const VhpHooks *hooks);

void vhp_memory_begin_round(VhpMemory *memory, int64_t now_ms);

/* The carrier's time, moved on by what the round has taken so far */
int64_t vhp_memory_now_ms(const VhpMemory *memory);

/* Costs are CPU time, so that a busy host does not make work look costly. */
int64_t vhp_memory_cpu_ns(const VhpMemory *memory);

/* Whether a job that may run until @deadline_ms has to stop */
bool vhp_memory_must_yield(const VhpMemory *memory, int64_t deadline_ms);

/* Lets the round go on as if a job had taken that long. */
void vhp_memory_pretend(VhpMemory *memory, int64_t took_ns);

/* vhp_table_switch(), with the counts begun anew */
VhpLayout *vhp_memory_switch(VhpMemory *memory, VhpLayout *layout,
                             uint8_t guest_state);

/* Classifies the frames that may have changed, and makes a plan. */
void vhp_memory_survey(VhpMemory *memory);

/* When a survey will next have a frame to classify */
int64_t vhp_memory_survey_due_ms(const VhpMemory *memory);

/* Classifies a frame that a job has changed, and updates the counts. */
void vhp_memory_recount(VhpMemory *memory, VhpFrame *frame);

/* Reads what the host has in these frames. Returns whether it could. */
bool vhp_memory_read(VhpMemory *memory, const VhpBlock *block, VhpFrame *frames,
                     size_t count);

/*
 * Scans of a large VM are far apart, so these two come before any step that may
 * take memory. The first recounts, and returns whether it could scan.
 */
bool vhp_memory_rescan(VhpMemory *memory, VhpFrame *frames, size_t count);
void vhp_memory_note_discards(VhpMemory *memory);

#endif
