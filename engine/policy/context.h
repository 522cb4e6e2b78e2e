/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Derives the VhpContext, under which each frame is classified, from the
 * inputs.
 */
#ifndef VHP_CONTEXT_H
#define VHP_CONTEXT_H

#include "engine/policy/inputs.h"
#include "engine/policy/plan.h"

void vhp_context_init(VhpContext *context, uint64_t frame_size,
                      uint64_t page_size);

/* Lets costs and credit fade. Call it once a round. */
void vhp_context_advance(VhpContext *context, int64_t now_ms);

bool vhp_inputs_trust_guest_heat(const VhpInputs *inputs);

void vhp_context_note_inputs(VhpContext *context, const VhpInputs *inputs,
                             bool driver_reported);

/* @merged_bytes stands in for the host's figure, which may be unknown. */
void vhp_context_note_host(VhpContext *context, const VhpHostState *host,
                           uint64_t merged_bytes);

/* Call it after the plan has been given the round's budgets. */
void vhp_context_note_plan(VhpContext *context, const VhpPlan *plan,
                           int64_t now_ms);

/* What heat could be of use for, beside the context's own facts */
typedef struct VhpHeatUses {
    bool frames_in_swap; /* that would come back if they were in use */
    bool starved;
    bool paging; /* cold frames may soon be paged out */
    bool ram_can_merge;
} VhpHeatUses;

/*
 * Whether the guest or the host should sample heat. It decides what KSM sees,
 * what goes to swap or comes back, and who goes first for a huge page.
 */
bool vhp_context_wants_heat(VhpContext *context, VhpHeatUses uses);

/* Makes that true for a while, as for an operator who is looking at frames. */
void vhp_context_ask_for_heat(VhpContext *context);

/*
 * Whether the guest's map lacks huge pages only because it hides what KSM has
 * split, while the host has huge pages for whatever the guest may use
 */
bool vhp_context_hides_huge_pages(const VhpContext *context,
                                  const VhpPlan *plan);

/* Whether a frame that has not changed gets the same finding under both */
bool vhp_contexts_agree(const VhpContext *a, const VhpContext *b);

/* The share of a CPU for collapses, splits and advice */
VhpCpuShare vhp_work_share(const VhpGrant *grant);

#endif
