/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * One round's plan for a VM: which frame to demote or promote next, within its
 * own budget and the budget on each host node.
 */
#ifndef VHP_PLAN_H
#define VHP_PLAN_H

#include <stddef.h>

#include "engine/policy/classify.h"
#include "engine/policy/inputs.h"
#include "engine/policy/shortlist.h"
#include "lib/pace.h"

/* The best candidate and victim in a group of frames. Start it zeroed. */
typedef struct VhpBestRanks {
    uint64_t nodes;
    uint64_t candidate_nodes;
    uint64_t victim_nodes;
    uint16_t best_candidate;
    uint16_t best_victim;
} VhpBestRanks;

typedef struct VhpNodePlan {
    uint64_t budget;
    uint64_t soft_budget;
    VhpGrowth growth;
    /* Each of these starts when a collapse finds no huge page. */
    VhpBackoff starved; /* for wanted frames */
    VhpBackoff swap_backoff; /* for frames that another has made way for */
    VhpBackoff idle_backoff; /* for idle frames, which get only spare pages */
    /*
     * Its free huge pages when they were last counted, and how many of those no
     * collapse could get, as in the kernel's atomic reserve
     */
    uint64_t seen_free;
    uint64_t unusable_free;

    uint64_t frames;
    uint64_t held;
    uint64_t held_idle;
    uint64_t base_pages;
    uint64_t demand;
    uint64_t active;
    uint64_t waiting; /* the part of the demand that is ready for promotion */
    VhpShortlist candidates;
    VhpShortlist victims;
} VhpNodePlan;

typedef struct VhpPlan {
    uint64_t own_budget;
    bool may_demote;
    VhpBackoff cgroup_backoff;
    /* The last collapse has disturbed others, so the next must wait. */
    int64_t quiet_until_ms;
    /*
     * Others have split our huge pages, so a scan must come before the next
     * step.
     */
    bool counts_stale;
    bool was_over_budget; /* when the shortlists were begun */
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
void vhp_plan_set_budget(VhpPlan *plan, unsigned node, uint64_t budget,
                         uint64_t soft_budget);

/* Takes all budgets, and whether huge pages may be split, from @inputs. */
void vhp_plan_set_limits(VhpPlan *plan, const VhpInputs *inputs,
                         const VhpContext *context);

/* The lowest limit on the VM's huge pages, or VHP_LINK_NONE */
uint64_t vhp_plan_budget(const VhpPlan *plan);

/* Whether a budget, on any node, is lower than the VM's size */
bool vhp_plan_budgeted(const VhpPlan *plan, bool also_soft);

/* Adds a finding to the counts, or takes it back. @sign is 1 or -1. */
void vhp_plan_count(VhpPlan *plan, VhpFinding finding, int sign);

/*
 * Empties the shortlists. Then offer every frame that the plan has a use for.
 */
void vhp_plan_begin(VhpPlan *plan);
void vhp_plan_offer(VhpPlan *plan, VhpFrame *frame);

void vhp_best_ranks_add(VhpBestRanks *best_ranks, VhpFinding finding);
bool vhp_plan_has_use_for(const VhpPlan *plan, const VhpBestRanks *best_ranks);

/* Returns false when nothing more can be done in this round. */
bool vhp_plan_next(VhpPlan *plan, const VhpContext *context, int64_t now_ms,
                   VhpStep *step);

/* When the next of its waits ends, or INT64_MAX */
int64_t vhp_plan_due_ms(const VhpPlan *plan, int64_t now_ms);

/* How many more huge pages the budgets allow there */
uint64_t vhp_plan_room(const VhpPlan *plan, unsigned node);
bool vhp_plan_over_budget(const VhpPlan *plan);

/* Whether the VM can give up none of its huge pages */
bool vhp_plan_irrevocable(const VhpPlan *plan);

/* Whether the budgets let @candidate have a huge page, as things are */
bool vhp_plan_fits(const VhpPlan *plan, const VhpFrame *candidate);

/* Whether a step whose victim is split may go on, though above a soft budget */
bool vhp_plan_swap_fits(const VhpPlan *plan, VhpStep step);

/* Whether @candidate fits, if another frame may make way */
bool vhp_plan_affords(VhpPlan *plan, const VhpFrame *candidate,
                      const VhpContext *context);

/* The frame's own verdict, unless a budget or the supply stands in the way */
VhpVerdict vhp_plan_verdict(VhpPlan *plan, const VhpFrame *frame,
                            const VhpContext *context);

/* The nodes where faults and khugepaged must be kept from making huge pages */
uint64_t vhp_plan_nodes_near_budget(const VhpPlan *plan, bool was_blocked);

/* The nodes where idle frames may have huge pages */
uint64_t vhp_plan_ample_nodes(const VhpPlan *plan, int64_t now_ms);

#endif
