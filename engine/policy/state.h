/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A VM's one state, and the reason for it. */
#ifndef VHP_STATE_H
#define VHP_STATE_H

#include <stdbool.h>

#include "engine/policy/backing.h"
#include "engine/policy/inputs.h"

typedef struct VhpSituation {
    /* Each of these is a reason, or NULL where all is well. */
    const char *cannot_scan;
    const char *thp_off;
    const char *wrong_frame_size;

    bool all_static;
    bool incoming;
    bool dirty_logging;
    bool pinned;
    bool promote;
    bool running;
    bool kvm_maps_none;
    bool driver;
    bool legacy_transport;
    bool limits_hidden;
    bool cgroup_tight; /* it could reach its limit, so nothing is lent */
    uint64_t obstacles[VHP_LINK_MAX_OBSTACLES]; /* the frames that have each */

    /* What the round's plan found */
    bool starved;
    bool promoting;
    bool capped;
    bool over_budget;
    bool irrevocable;
    bool keeping_quiet; /* see vhp_note_disturbance() */
    bool cgroup_full; /* the last collapse met its limit */
    VhpBacking backing;
} VhpSituation;

typedef struct VhpStateReason {
    VhpState state;
    const char *reason;
} VhpStateReason;

/* Whether nothing may be promoted. The plan's findings do not matter. */
bool vhp_inhibited(const VhpSituation *situation);

VhpStateReason vhp_state_of(const VhpSituation *situation);

/* Watches whether host huge pages reach KVM's page tables. Start it zeroed. */
typedef struct VhpKvmWatch {
    uint32_t doubt_since_s;
    bool doubting;
} VhpKvmWatch;

/* @kvm_huge is VHP_LINK_NONE where there is no KVM to ask. */
bool vhp_kvm_maps_none(VhpKvmWatch *watch, uint64_t kvm_huge,
                       uint64_t aligned_in_use, uint32_t now_s);

/* Whether the watch needs new figures soon, to reach its conclusion */
bool vhp_kvm_watch_is_undecided(const VhpKvmWatch *watch, uint32_t now_s);

/* Fills in what the inputs say of the situation. */
void vhp_situation_note_inputs(VhpSituation *situation, const VhpInputs *inputs,
                               VhpKvmWatch *watch, uint64_t aligned_in_use,
                               uint32_t now_s);

#endif
