/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Finds which frames of a process were used, by way of its pagemap. */
#ifndef VHP_SAMPLER_H
#define VHP_SAMPLER_H

#include <sys/types.h>

#include "heat/tracker.h"

typedef struct VhpSampler {
    const char *root;
    const VhpTrackerOps *ops;
    void *tracker;
} VhpSampler;

/* Fills @used, which has a place for each frame of the VhpLinkWindows. */
bool vhp_sample_process(const VhpSampler *sampler, pid_t pid,
                        uint64_t start_time, const GArray *windows, bool *used,
                        GError **error);

#endif
