/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What an operator could do next for a VM's huge pages. */
#ifndef VHP_NEXT_STEP_H
#define VHP_NEXT_STEP_H

#include <stdbool.h>

#include "steps.h"
#include "virtio_hugepage_link.h"

/* What the daemon knows of the host and of its own settings */
typedef struct VhpHostFacts {
    bool lacks_pagemap_scan;
    VhpStep thp_step; /* turns THP on, if it is off */
    bool can_observe; /* nothing is known to stop the observer */
    VhpStep observer_step; /* lets the observer work, if any step does */
    bool has_limit;
    unsigned max_unmerged_percent;
} VhpHostFacts;

/* What the daemon knows of a VM, beside its report */
typedef struct VhpVmFacts {
    VhpSource budget_source;
    bool on_scarce_node;
    bool trusts_guest;
    bool outdated; /* its engine is older than the daemon */
} VhpVmFacts;

/* The one step that would gain most. There is none unless a step would help. */
VhpAdvice vhp_next_step(const VhpLinkReport *report, const VhpVmFacts *vm,
                        const VhpHostFacts *host);

/* Whether KSM could have the VM's hot memory, because nobody measures heat */
bool vhp_lacks_heat(const VhpLinkReport *report);

/*
 * The unbacked bytes that overcommit does not explain. That leaves out frames
 * with gaps, frames in swap, and frames that KSM was given on purpose.
 */
uint64_t vhp_avoidable_bytes(const VhpLinkReport *report);

#endif
