/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Ways to learn which physical pages were used. Both ask the kernel's reverse
 * map, and through it KVM, so they see accesses through nested paging.
 */
#ifndef VHP_TRACKER_H
#define VHP_TRACKER_H

#include "lib/text.h"

typedef struct VhpTrackerSetup {
    const char *root;
    const char *runtime_dir;
    unsigned sample_ms;
} VhpTrackerSetup;

/* Any of these may block. */
typedef struct VhpTrackerOps {
    const char *name;
    void *(*open)(const VhpTrackerSetup *setup, GError **error);
    /* Starts a sample. Optional. */
    bool (*refresh)(void *tracker, GError **error);
    /* Whether the page was used lately. Ask once in each sample. */
    bool (*was_used)(void *tracker, uint64_t pfn);
    void (*close)(void *tracker);
} VhpTrackerOps;

extern const VhpTrackerOps vhp_damon_tracker;
extern const VhpTrackerOps vhp_idle_page_tracker;

/* Stops the kdamond that a killed daemon left running, and no other. */
void vhp_damon_release(const VhpTrackerSetup *setup);

#endif
