/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Ways to learn which parts of a process's memory were used. Both ask KVM too,
 * so they see accesses through nested paging.
 */
#ifndef VHP_TRACKER_H
#define VHP_TRACKER_H

#include "sample.h"

typedef struct VhpTrackerSetup {
    const char *root; /* of /proc and /sys */
    const char *runtime_dir;
} VhpTrackerSetup;

/* Any of these may block. */
typedef struct VhpTrackerOps {
    const char *name;
    uint64_t max_regions; /* of all targets together */
    uint32_t checks; /* of each region, in one sample */
    void *(*open)(const VhpTrackerSetup *setup, GError **error);
    /* Fills in the hits, or an error, of each target that has a grain. */
    bool (*sample)(void *tracker, VhpSample *sample, GError **error);
    void (*close)(void *tracker);
} VhpTrackerOps;

extern const VhpTrackerOps vhp_damon_tracker;
extern const VhpTrackerOps vhp_idle_page_tracker;

/* Stops the kdamond that a killed observer left running, and no other. */
void vhp_damon_release(const VhpTrackerSetup *setup);

#endif
