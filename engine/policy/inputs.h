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
    int page_out; /* VhpPageOut */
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
    /* The carrier hears of no discard, so any hole may be a balloon's. */
    bool discards_unseen;
    bool dirty_logging;
    bool pinned; /* by VFIO or vDPA, say */
    bool locked; /* by mlock() */
    bool must_not_demote; /* a split would gain nobody a huge page */
} VhpConditions;

/* The guest's driver, from one reset or load to the next */
typedef struct VhpSession {
    uint64_t epoch; /* changes with each new session */
    uint32_t frame_shift; /* as the driver wrote it */
    bool active;
    bool heat;
    bool heat_on_demand;
    bool level;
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

/* The memory of the host, or of some of its nodes. Zeroed, it sets no bound. */
typedef struct VhpSupply {
    uint64_t total;
    uint64_t available; /* without swapping, as MemAvailable has it */
} VhpSupply;

/* What the host's kernel says of itself */
typedef struct VhpHostState {
    const char *thp_off; /* why no huge page may be made, or NULL */
    const char *ksm_off; /* why KSM is taken to be off, or NULL */
    bool thp_disabled; /* for this process alone */
    bool shmem_denied; /* not even a collapse may give it huge pages */
    bool may_defrag; /* by reclaiming and compacting for a huge page */
    bool has_isolated_cpus; /* that are in use */
    uint32_t max_ptes_none; /* khugepaged's, or 0 if that is unknown */
    uint64_t merged_bytes; /* of this process, or VHP_LINK_NONE */
    /* How many mappings the process may have, or VHP_LINK_NONE */
    uint64_t max_mappings;

    bool limits_hidden; /* we may not read them, so nothing is spare */
    VhpSupply memory;
    /* The least that any of our cgroups has left, or VHP_LINK_NONE */
    uint64_t cgroup_room;
    uint64_t swap_free;
    uint64_t swap_cached; /* in swap and still in memory */
    /* Of the last 10 s, the time in which some task waited for memory */
    uint8_t stall_percent;
} VhpHostState;

#endif
