/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Budgets on a node that has run out of huge pages. Its supply is then what the
 * VMs hold, and a page that is given up may be lost to the host. So pages move
 * in small steps, and each must arrive before the next sets out.
 */
#ifndef VHP_SCARCITY_H
#define VHP_SCARCITY_H

#include "policy/share/donor.h"

/*
 * The donor has this long to release the pages. The receiver then has as long,
 * or three attempts, to take them.
 */
#define VHP_STEP_TIMEOUT_MS 8000
#define VHP_PROBE_INTERVAL_MS 2000
/* Budgets are lifted once no VM has been starved for this long. */
#define VHP_CALM_MS 15000
/* The pause after too many pages were lost, and the longest of any */
#define VHP_LONG_PAUSE_MS 600000

typedef enum VhpPhase {
    VHP_PHASE_PLENTY, /* no budgets */
    VHP_PHASE_HOLD, /* each may grow a little, to find out if the host can */
    VHP_PHASE_GIVE, /* waiting for the donor */
    VHP_PHASE_TAKE, /* waiting for the receiver */
} VhpPhase;

/* One node. Zeroed, it has plenty. */
typedef struct VhpScarcity {
    VhpPhase phase;
    int64_t deadline_ms; /* of the step, or for the next probe */
    int64_t last_starved_ms;
    uint64_t donor_had;
    uint64_t receiver_failed;
    uint64_t receiver_had;
    uint64_t frames; /* in this step */
    /* Counters */
    uint64_t moved;
    uint64_t vanished;
} VhpScarcity;

/*
 * Call when a party changes, and every second unless there is plenty. @ample
 * says that the host is known to have free huge pages, whatever VMs claim.
 */
void vhp_scarcity_step(VhpScarcity *node, VhpParty *const *parties,
                       size_t count, bool ample, unsigned tau_percent,
                       int64_t now_ms);

/*
 * Call when @party goes. A step that it leaves counts against it. Returns
 * whether its record is worth keeping for its return.
 */
bool vhp_scarcity_leave(const VhpScarcity *node, VhpParty *party,
                        int64_t now_ms);

static inline bool vhp_node_is_scarce(const VhpScarcity *node)
{
    return node->phase != VHP_PHASE_PLENTY;
}

/* Whether pages are on their way between two VMs, and so free for a moment */
static inline bool vhp_node_is_handing_over(const VhpScarcity *node)
{
    return node->phase == VHP_PHASE_GIVE || node->phase == VHP_PHASE_TAKE;
}

/* A number of frames, or VHP_UNLIMITED */
uint64_t vhp_party_budget(const VhpParty *party);

#endif
