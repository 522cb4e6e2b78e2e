/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/policy/plan.h"

#include "lib/arith.h"

/* What a guest can fault in between two scans, roughly */
#define THP_BLOCK_MARGIN_FRAMES 128
#define THP_BLOCK_MARGIN_DIVISOR 8

void vhp_plan_init(VhpPlan *plan)
{
    *plan = (VhpPlan){ .own_budget = VHP_LINK_NONE };
    for (unsigned i = 0; i < VHP_LINK_MAX_NODES; i++) {
        plan->nodes[i].budget = plan->nodes[i].soft_budget = VHP_LINK_NONE;
    }
}

static uint64_t lower_budget(const VhpNodePlan *node)
{
    return vhp_min(node->budget, node->soft_budget);
}

void vhp_plan_set_budget(VhpPlan *plan, unsigned node, uint64_t budget,
                         uint64_t soft_budget)
{
    if (vhp_min(budget, soft_budget) > lower_budget(&plan->nodes[node])) {
        vhp_backoff_clear(&plan->nodes[node].starved);
    }
    plan->nodes[node].budget = budget;
    plan->nodes[node].soft_budget = soft_budget;
}

void vhp_plan_set_limits(VhpPlan *plan, const VhpInputs *inputs,
                         const VhpContext *context)
{
    const VhpConditions *conditions = &inputs->conditions;
    uint64_t own = inputs->settings.budget;

    plan->own_budget =
        own == VHP_LINK_NONE ? own : own / vhp_frame_bytes(context);
    plan->may_demote = !conditions->incoming && !conditions->dirty_logging &&
                       !conditions->pinned && !conditions->locked &&
                       !conditions->must_not_demote;
    for (unsigned node = 0; node < VHP_LINK_MAX_NODES; node++) {
        vhp_plan_set_budget(plan, node, inputs->grant.budgets[node],
                            inputs->grant.soft_budgets[node]);
    }
}

uint64_t vhp_plan_budget(const VhpPlan *plan)
{
    uint64_t sum = 0;

    if (!plan->frames) {
        return plan->own_budget;
    }
    for (unsigned i = 0; i < VHP_LINK_MAX_NODES; i++) {
        const VhpNodePlan *node = &plan->nodes[i];

        if (node->frames &&
            __builtin_add_overflow(sum, lower_budget(node), &sum)) {
            return plan->own_budget;
        }
    }
    return sum < plan->own_budget ? sum : plan->own_budget;
}

bool vhp_plan_budgeted(const VhpPlan *plan, bool also_soft)
{
    for (unsigned i = 0; i < VHP_LINK_MAX_NODES; i++) {
        const VhpNodePlan *node = &plan->nodes[i];

        if (node->frames &&
            (also_soft ? lower_budget(node) : node->budget) < plan->frames) {
            return true;
        }
    }
    return plan->own_budget < plan->frames;
}

static bool is_candidate(VhpFinding finding)
{
    return finding.verdict == VHP_VERDICT_PROMOTE;
}

static uint16_t victim_rank(VhpFinding finding)
{
    return 1 + VHP_RANK_MAX - finding.rank;
}

/* Such a frame is no demand, so that another VM can use its share. */
static bool no_budget_would_help(VhpFinding finding)
{
    switch (finding.verdict) {
    case VHP_VERDICT_MERGEABLE:
        return !vhp_found(finding, VHP_FOUND_HUGE);
    case VHP_VERDICT_SPARSE:
    case VHP_VERDICT_SWAPPED:
    case VHP_VERDICT_DISCARDED:
    case VHP_VERDICT_UNKNOWN_HISTORY:
    case VHP_VERDICT_NO_MEMORY:
        /* A booked or an empty frame can still get its page by a fault. */
        return !vhp_found(finding, VHP_FOUND_BOOKED) &&
               finding.flags & (VHP_FOUND_BASE | VHP_FOUND_HUGE);
    default:
        return false;
    }
}

void vhp_plan_count(VhpPlan *plan, VhpFinding finding, int sign)
{
    VhpNodePlan *node = &plan->nodes[finding.node];
    bool huge = vhp_found(finding, VHP_FOUND_HUGE);
    bool hopeless = no_budget_would_help(finding);
    bool wanted = !hopeless && vhp_found(finding, VHP_FOUND_WANTED);
    bool active = wanted && vhp_found(finding, VHP_FOUND_IN_USE);

    if (!finding.flags || vhp_found(finding, VHP_FOUND_STATIC)) {
        return;
    }
    vhp_count(&plan->frames, sign, 1);
    vhp_count(&plan->held, sign, huge);
    vhp_count(&plan->stuck, sign, vhp_found(finding, VHP_FOUND_STUCK));
    vhp_count(&node->frames, sign, 1);
    vhp_count(&node->held, sign, huge);
    vhp_count(&node->held_idle, sign, huge && !active);
    vhp_count(&node->demand, sign, wanted);
    vhp_count(&node->active, sign, active);
    vhp_count(&node->base_pages, sign,
              vhp_found(finding, VHP_FOUND_BASE) ? finding.mapped_pages : 0);
    vhp_count(&node->waiting, sign, wanted && is_candidate(finding));
}

void vhp_plan_begin(VhpPlan *plan)
{
    plan->was_over_budget = vhp_plan_over_budget(plan);
    for (unsigned i = 0; i < VHP_LINK_MAX_NODES; i++) {
        VhpNodePlan *node = &plan->nodes[i];

        node->candidates.next = node->candidates.length = 0;
        node->victims.next = node->victims.length = 0;
    }
}

void vhp_plan_offer(VhpPlan *plan, VhpFrame *frame)
{
    VhpFinding finding = frame->finding;
    VhpNodePlan *node = &plan->nodes[finding.node];

    if (vhp_found(finding, VHP_FOUND_DEMOTABLE)) {
        /* Frames that would not split must not hold up a budget. */
        bool last =
            vhp_found(finding, VHP_FOUND_STUCK) && plan->was_over_budget;

        vhp_shortlist_offer(&node->victims, frame,
                            last ? 0 : victim_rank(finding));
    }
    if (is_candidate(finding)) {
        vhp_shortlist_offer(&node->candidates, frame, finding.rank);
    }
}

void vhp_best_ranks_add(VhpBestRanks *best_ranks, VhpFinding finding)
{
    best_ranks->nodes |= VHP_NODE_BIT(finding.node);
    if (vhp_found(finding, VHP_FOUND_DEMOTABLE)) {
        best_ranks->victim_nodes |= VHP_NODE_BIT(finding.node);
        best_ranks->best_victim =
            vhp_max(best_ranks->best_victim, victim_rank(finding));
    }
    if (is_candidate(finding)) {
        best_ranks->candidate_nodes |= VHP_NODE_BIT(finding.node);
        best_ranks->best_candidate =
            vhp_max(best_ranks->best_candidate, finding.rank);
    }
}

bool vhp_plan_has_use_for(const VhpPlan *plan, const VhpBestRanks *best_ranks)
{
    for (uint64_t left = best_ranks->nodes; left; left &= left - 1) {
        unsigned id = __builtin_ctzll(left);
        const VhpNodePlan *node = &plan->nodes[id];

        if ((best_ranks->victim_nodes & VHP_NODE_BIT(id) &&
             vhp_shortlist_would_take(&node->victims,
                                      best_ranks->best_victim)) ||
            (best_ranks->candidate_nodes & VHP_NODE_BIT(id) &&
             vhp_shortlist_would_take(&node->candidates,
                                      best_ranks->best_candidate))) {
            return true;
        }
    }
    return false;
}

uint64_t vhp_plan_room(const VhpPlan *plan, unsigned node)
{
    return vhp_min(
        vhp_excess(plan->own_budget, plan->held),
        vhp_excess(lower_budget(&plan->nodes[node]), plan->nodes[node].held));
}

static bool node_over_budget(const VhpPlan *plan, const VhpNodePlan *node)
{
    return plan->held > plan->own_budget || node->held > node->budget;
}

bool vhp_plan_over_budget(const VhpPlan *plan)
{
    for (unsigned i = 0; i < VHP_LINK_MAX_NODES; i++) {
        if (node_over_budget(plan, &plan->nodes[i])) {
            return true;
        }
    }
    return false;
}

bool vhp_plan_irrevocable(const VhpPlan *plan)
{
    return !plan->may_demote || (plan->stuck && plan->stuck >= plan->held);
}

static bool next_trim(VhpPlan *plan, const VhpContext *context, VhpStep *step)
{
    VhpShortlist *best = NULL;

    for (unsigned i = 0; i < VHP_LINK_MAX_NODES; i++) {
        if (node_over_budget(plan, &plan->nodes[i])) {
            best = vhp_shortlist_better(best, &plan->nodes[i].victims);
        }
    }
    if (!best || !vhp_estimate_pays(vhp_estimate_required(
                     &context->estimator, VHP_OP_BIT(VHP_OP_DEMOTE),
                     VHP_RANK_WORTH(vhp_shortlist_peek(best)->finding.rank)))) {
        return false;
    }
    *step = (VhpStep){ .victim = best->frames[best->next++] };
    return true;
}

/* The list whose first frame can make way for @candidate, or NULL */
static VhpShortlist *displaced_by(VhpPlan *plan, const VhpFrame *candidate,
                                  const VhpContext *context)
{
    VhpNodePlan *home = &plan->nodes[candidate->node];
    VhpShortlist *best = NULL;

    if (!plan->may_demote || node_over_budget(plan, home)) {
        return NULL;
    }
    if (home->held >= lower_budget(home) ||
        vhp_backoff_failing(&home->starved)) {
        best = vhp_shortlist_better(NULL, &home->victims);
    } else {
        for (unsigned i = 0; i < VHP_LINK_MAX_NODES; i++) {
            best = vhp_shortlist_better(best, &plan->nodes[i].victims);
        }
    }
    if (best &&
        vhp_frame_displaces(candidate, vhp_shortlist_peek(best), context)) {
        return best;
    }
    return NULL;
}

bool vhp_plan_fits(const VhpPlan *plan, const VhpFrame *candidate)
{
    /* An exposed frame that KSM left huge is in the count already. */
    return candidate->host == VHP_HOST_HUGE ?
               !node_over_budget(plan, &plan->nodes[candidate->node]) :
               vhp_plan_room(plan, candidate->node) > 0;
}

bool vhp_plan_swap_fits(const VhpPlan *plan, VhpStep step)
{
    const VhpNodePlan *node = &plan->nodes[step.candidate->node];

    return step.victim && step.victim->host != VHP_HOST_HUGE &&
           step.victim->node == step.candidate->node &&
           plan->held < plan->own_budget && node->held < node->budget;
}

bool vhp_plan_affords(VhpPlan *plan, const VhpFrame *candidate,
                      const VhpContext *context)
{
    return vhp_plan_fits(plan, candidate) ||
           displaced_by(plan, candidate, context);
}

VhpVerdict vhp_plan_verdict(VhpPlan *plan, const VhpFrame *frame,
                            const VhpContext *context)
{
    VhpVerdict verdict = frame->finding.verdict;

    if (verdict != VHP_VERDICT_PROMOTE) {
        return verdict;
    }
    if (!vhp_plan_affords(plan, frame, context)) {
        return VHP_VERDICT_OVER_BUDGET;
    }
    if (vhp_backoff_failing(&plan->nodes[frame->node].starved)) {
        return VHP_VERDICT_BACKING_OFF;
    }
    return verdict;
}

/* The node's best candidate, if a step can be taken for it now */
static VhpFrame *ready_candidate(VhpPlan *plan, unsigned id,
                                 const VhpContext *context, int64_t now_ms)
{
    VhpNodePlan *node = &plan->nodes[id];
    VhpFrame *candidate;

    /* Skip candidates that were promoted along with a neighbour. */
    while ((candidate = vhp_shortlist_peek(&node->candidates)) &&
           !is_candidate(candidate->finding)) {
        node->candidates.next++;
    }
    if (!candidate || (!vhp_found(candidate->finding, VHP_FOUND_WANTED) &&
                       !(context->ample_nodes & VHP_NODE_BIT(id)))) {
        return NULL;
    }
    if (vhp_plan_fits(plan, candidate) &&
        !vhp_backoff_waiting(&node->starved, now_ms)) {
        return candidate;
    }
    /* On a starved node, the VM's own worthless huge pages are the supply. */
    return !vhp_backoff_waiting(&node->swap_backoff, now_ms) &&
                   displaced_by(plan, candidate, context) ?
               candidate :
               NULL;
}

static bool next_promotion(VhpPlan *plan, const VhpContext *context,
                           int64_t now_ms, VhpStep *step)
{
    VhpShortlist *best = NULL, *victims = NULL;
    VhpFrame *candidate;

    for (unsigned i = 0; i < VHP_LINK_MAX_NODES; i++) {
        if (ready_candidate(plan, i, context, now_ms)) {
            best = vhp_shortlist_better(best, &plan->nodes[i].candidates);
        }
    }
    if (!best || now_ms < plan->quiet_until_ms ||
        vhp_backoff_waiting(&plan->cgroup_backoff, now_ms)) {
        return false;
    }

    candidate = best->frames[best->next++];
    if (!vhp_plan_fits(plan, candidate) ||
        vhp_backoff_waiting(&plan->nodes[candidate->node].starved, now_ms)) {
        victims = displaced_by(plan, candidate, context);
    }
    step->candidate = candidate;
    step->victim = victims ? victims->frames[victims->next++] : NULL;
    return true;
}

bool vhp_plan_next(VhpPlan *plan, const VhpContext *context, int64_t now_ms,
                   VhpStep *step)
{
    if (plan->counts_stale) {
        return false;
    }
    return (plan->may_demote && next_trim(plan, context, step)) ||
           next_promotion(plan, context, now_ms, step);
}

int64_t vhp_plan_due_ms(const VhpPlan *plan, int64_t now_ms)
{
    int64_t due_ms = vhp_sooner(INT64_MAX, plan->quiet_until_ms, now_ms);

    due_ms = vhp_sooner(due_ms, plan->cgroup_backoff.until_ms, now_ms);
    for (unsigned i = 0; i < VHP_LINK_MAX_NODES; i++) {
        const VhpNodePlan *node = &plan->nodes[i];

        due_ms = vhp_sooner(due_ms, node->starved.until_ms, now_ms);
        due_ms = vhp_sooner(due_ms, node->swap_backoff.until_ms, now_ms);
        due_ms = vhp_sooner(due_ms, node->idle_backoff.until_ms, now_ms);
        if (vhp_backoff_failing(&node->starved)) {
            due_ms = vhp_sooner(due_ms, node->growth.quiet_at_ms, now_ms);
        }
    }
    return due_ms;
}

static bool nearly_reached(uint64_t held, uint64_t budget, uint64_t frames,
                           bool was_blocked)
{
    uint64_t margin = budget / THP_BLOCK_MARGIN_DIVISOR;

    if (budget >= frames) {
        return false;
    }
    if (margin < THP_BLOCK_MARGIN_FRAMES) {
        margin = THP_BLOCK_MARGIN_FRAMES;
    }
    return held + margin + (was_blocked ? margin / 2 : 0) >= budget;
}

uint64_t vhp_plan_nodes_near_budget(const VhpPlan *plan, bool was_blocked)
{
    uint64_t nodes = 0;

    if (nearly_reached(plan->held, plan->own_budget, plan->frames,
                       was_blocked)) {
        return UINT64_MAX;
    }
    for (unsigned i = 0; i < VHP_LINK_MAX_NODES; i++) {
        const VhpNodePlan *node = &plan->nodes[i];

        if (node->frames && nearly_reached(node->held, node->budget,
                                           plan->frames, was_blocked)) {
            nodes |= VHP_NODE_BIT(i);
        }
    }
    return nodes;
}

uint64_t vhp_plan_ample_nodes(const VhpPlan *plan, int64_t now_ms)
{
    uint64_t nodes = ~vhp_plan_nodes_near_budget(plan, true);

    for (unsigned i = 0; i < VHP_LINK_MAX_NODES; i++) {
        const VhpNodePlan *node = &plan->nodes[i];

        if (node->soft_budget != VHP_LINK_NONE ||
            vhp_backoff_waiting(&node->idle_backoff, now_ms)) {
            nodes &= ~VHP_NODE_BIT(i);
        }
    }
    return nodes;
}
