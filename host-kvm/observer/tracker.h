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

/* A target that can be observed, during one sample */
typedef struct VhpProcess {
    VhpTarget *target;
    int pagemap;
} VhpProcess;

/* Any of these may block. */
typedef struct VhpTrackerOps {
    const char *name;
    void *(*open)(const VhpTrackerSetup *setup, GError **error);
    /*
     * Starts to watch the looks' frames, for about @window_ms. Each look
     * already says whether its frame is huge or split. If it is neither, it is
     * empty.
     */
    bool (*start)(void *tracker, const GArray *processes, uint32_t window_ms,
                  GError **error);
    /*
     * Marks the frames that were used, and adds the kernel's time to *@cpu_ns.
     */
    bool (*finish)(void *tracker, const GArray *processes, uint64_t *cpu_ns,
                   GError **error);
    void (*close)(void *tracker);
} VhpTrackerOps;

/* Takes one sample: fills in the findings, or an error, of each target. */
bool vhp_track(const VhpTrackerOps *ops, void *tracker, const char *root,
               VhpSample *sample, GError **error);

extern const VhpTrackerOps vhp_damon_tracker;
extern const VhpTrackerOps vhp_idle_page_tracker;

/* Stops the kdamond that a killed observer left running, and no other. */
void vhp_damon_release(const VhpTrackerSetup *setup);

#endif
