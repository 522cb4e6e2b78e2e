/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * One round's plan for a VM: which frame to demote or promote next, within its
 * own budget and the budget on each host node.
 */
#ifndef VHP_PLAN_H
#define VHP_PLAN_H

#include <stddef.h>

#include "policy/host/frame.h"
#include "policy/host/inputs.h"
#include "policy/pace.h"

#define VHP_SHORTLIST_LENGTH 64

/* The best few frames by some rank, best first */
typedef struct VhpShortlist {
    unsigned next;
    unsigned length;
    uint16_t ranks[VHP_SHORTLIST_LENGTH];
    VhpFrame *frames[VHP_SHORTLIST_LENGTH];
} VhpShortlist;

typedef struct VhpNodePlan {
    /* These three last from round to round. */
    uint64_t budget;
    VhpGrowth growth;
    VhpBackoff starved;

    uint64_t frames;
    uint64_t held;
    uint64_t held_idle;
    uint64_t base_pages;
    uint64_t demand;
    uint64_t active;
    /* Frames whose verdict is to promote them: of the demand, and beyond it */
    uint64_t waiting;
    uint64_t waiting_idle;
    VhpShortlist candidates;
    VhpShortlist victims;
} VhpNodePlan;

typedef struct VhpPlan {
    uint64_t own_budget;
    bool may_demote;
    /* Waits after an idle frame found no huge page, which starves nobody */
    VhpBackoff idle_backoff;
    /* Others have split our huge pages, so no step is due until a new scan. */
    bool counts_stale;
    bool was_over_budget; /* when this plan was begun */
    uint64_t frames;
    uint64_t held;
    uint64_t stuck;
    VhpNodePlan nodes[VHP_LINK_MAX_NODES];
} VhpPlan;

/* Demote the victim, then promote the candidate. Either may be NULL. */
typedef struct VhpStep {
    VhpFrame *victim;
    VhpFrame *candidate;
} VhpStep;

void vhp_plan_init(VhpPlan *plan);

/* More room on a starved node is a sign that pages are being handed over. */
void vhp_plan_set_budget(VhpPlan *plan, unsigned node, uint64_t budget);

/* Takes all budgets, and whether huge pages may be split, from @inputs. */
void vhp_plan_set_limits(VhpPlan *plan, const VhpInputs *inputs,
                         const VhpContext *context);

/* The lowest limit on the VM's huge pages, or VHP_LINK_NONE */
uint64_t vhp_plan_budget(const VhpPlan *plan);

/* Whether a budget, on any node, is lower than the VM's size */
bool vhp_plan_budgeted(const VhpPlan *plan);

/* Starts a round. Then add every frame. */
void vhp_plan_begin(VhpPlan *plan);
void vhp_plan_add(VhpPlan *plan, VhpFrame *frame, const VhpContext *context);

/* Returns false when nothing more can be done in this round. */
bool vhp_plan_next(VhpPlan *plan, const VhpContext *context, int64_t now_ms,
                   VhpStep *step);

/* Call when a frame on @node has turned huge (+1) or has been split (-1). */
void vhp_plan_count(VhpPlan *plan, unsigned node, int change);

bool vhp_plan_has_room(const VhpPlan *plan, unsigned node);
bool vhp_plan_over_budget(const VhpPlan *plan);

/* Whether the VM can give up none of its huge pages */
bool vhp_plan_irrevocable(const VhpPlan *plan);

/* Whether the budgets let @candidate have a huge page, as things are */
bool vhp_plan_fits(const VhpPlan *plan, const VhpFrame *candidate);

/* The same, if another frame may make way */
bool vhp_plan_affords(VhpPlan *plan, const VhpFrame *candidate,
                      const VhpContext *context);

/* The frame's own verdict, unless a budget or the supply stands in the way */
VhpVerdict vhp_plan_verdict(VhpPlan *plan, const VhpFrame *frame,
                            const VhpContext *context);

/* Whether faults and khugepaged must be kept from making huge pages */
bool vhp_plan_blocks_thp(const VhpPlan *plan, bool was_blocked);

#endif
