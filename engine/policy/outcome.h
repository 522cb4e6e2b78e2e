/* SPDX-License-Identifier: GPL-2.0-or-later */
/* How a step of the plan is to be taken, and what follows from its result. */
#ifndef VHP_OUTCOME_H
#define VHP_OUTCOME_H

#include "engine/policy/plan.h"

/* Who is to get the huge page that a frame gives up */
typedef enum VhpRecipient {
    VHP_RECIPIENT_NONE,
    VHP_RECIPIENT_THIS_VM,
    VHP_RECIPIENT_OTHER_VM,
} VhpRecipient;

VhpRecipient vhp_step_recipient(VhpStep step, const VhpGrant *grant);

/* Whether to move a split frame's pages, so that its huge page becomes free */
bool vhp_should_vacate(VhpRecipient recipient, const VhpHostState *host,
                       const VhpContext *context);

/*
 * How many frames, from @first and of @most, to collapse in one call. Each call
 * costs the host an interrupt on every CPU. Huge frames may lie among them.
 */
size_t vhp_run_length(const VhpFrame *first, size_t most, const VhpPlan *plan,
                      const VhpContext *context);

/* The most memory that its collapse can add to the VM */
uint64_t vhp_collapse_growth(const VhpFrame *frame, const VhpContext *context);

/*
 * A collapse reclaims and compacts on its node, whatever the host's settings.
 * Where that is not allowed, collapse only while a huge page is free there.
 */
bool vhp_may_reclaim(const VhpHostState *host, VhpSupply node);

/*
 * Each collapse interrupts every CPU, and waits for some of them with the mmap
 * lock held. Call this after each, with the time that it slept.
 */
void vhp_note_disturbance(VhpPlan *plan, const VhpHostState *host,
                          int64_t slept_ns, int64_t now_ms);

/* One call's result, for one frame */
typedef struct VhpAttempt {
    int error; /* 0 or a negative errno */
    bool after_swap; /* another of the VM's frames has just made way */
    int64_t took_ns;
    int64_t now_ms;
} VhpAttempt;

/* Returns whether the cause is one that other frames would meet too. */
bool vhp_note_failed_collapse(VhpPlan *plan, VhpContext *context,
                              VhpFrame *frame, const VhpAttempt *attempt);
void vhp_note_collapse(VhpPlan *plan, VhpContext *context, VhpFrame *frame,
                       const VhpAttempt *attempt);

void vhp_note_failed_split(VhpFrame *frame, const VhpContext *context);
void vhp_note_demotion(VhpFrame *frame, VhpContext *context,
                       VhpRecipient recipient, int64_t took_ns);

#endif
