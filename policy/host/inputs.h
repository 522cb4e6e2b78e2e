/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the engine's decisions rest on, beside the frames themselves. */
#ifndef VHP_INPUTS_H
#define VHP_INPUTS_H

#include <stdbool.h>
#include <stdint.h>

#include "virtio_hugepage_link.h"

/* The operator's settings for this VM */
typedef struct VhpSettings {
    uint64_t budget; /* in bytes, or VHP_LINK_NONE */
    uint32_t rate; /* most steps, and most unmerges, a second; 0 is no limit */
    uint32_t gain_us_per_s; /* unless 0, it overrides the daemon's */
    uint16_t weight;
    int merge; /* VhpMerge */
    bool promote;
    bool legacy_transport; /* no driver can use the device */
} VhpSettings;

/* What the VMM is doing with guest RAM */
typedef struct VhpConditions {
    uint64_t kvm_huge; /* KVM's huge mappings, or VHP_LINK_NONE */
    bool running;
    bool incoming; /* a migration or a snapshot is filling or watching RAM */
    /* RAM was in use before the engine came, so a hole may be a balloon's. */
    bool ram_has_history;
    bool dirty_logging;
    bool pinned; /* by VFIO or vDPA, say */
    bool locked; /* by mlock() */
} VhpConditions;

/* The guest's driver, from one reset or load to the next */
typedef struct VhpSession {
    uint64_t epoch; /* changes with each new session */
    uint32_t frame_shift; /* as the driver wrote it */
    bool active;
    bool heat;
    bool heat_on_demand;
} VhpSession;

/* The daemon's latest grant */
typedef struct VhpGrant {
    VhpLinkGrant terms;
    uint64_t budgets[VHP_LINK_MAX_NODES];
    uint64_t soft_budgets[VHP_LINK_MAX_NODES]; /* they only stop promotions */
} VhpGrant;

/* No limits, and the default for every tunable */
static inline void vhp_grant_init(VhpGrant *grant)
{
    grant->terms = (VhpLinkGrant){ 0 };
    for (unsigned node = 0; node < VHP_LINK_MAX_NODES; node++) {
        grant->budgets[node] = grant->soft_budgets[node] = VHP_LINK_NONE;
    }
}

/* All that the carrier tells the engine for a round */
typedef struct VhpInputs {
    VhpSettings settings;
    VhpConditions conditions;
    VhpSession session;
    VhpGrant grant;
    uint64_t bad_buffers; /* of the driver's, which the carrier has refused */
} VhpInputs;

/* What the host's kernel says of itself */
typedef struct VhpHostState {
    const char *thp_off; /* why no huge page may be made, or NULL */
    const char *ksm_off; /* why KSM is taken to be off, or NULL */
    bool thp_disabled; /* for this process alone */
    bool shmem_denied; /* not even a collapse may give it huge pages */
    bool limits_hidden; /* we may not read them, so nothing is spare */
    bool cgroup_binds; /* a cgroup leaves us less than the host does */
    uint32_t max_ptes_none; /* khugepaged's, or 0 if that is unknown */
    uint64_t merged_bytes; /* of this process, or VHP_LINK_NONE */
    /* What can be added before the host or one of our cgroups runs short */
    uint64_t spare_bytes;
    /* The same for a moment, during which the host's reserve may be used */
    uint64_t borrowable_bytes;
    uint64_t max_mappings; /* vm.max_map_count, or VHP_LINK_NONE */
} VhpHostState;

#endif
