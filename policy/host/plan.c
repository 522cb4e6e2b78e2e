/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "policy/host/plan.h"

/* What a guest can fault in between two scans, roughly */
#define THP_BLOCK_MARGIN_FRAMES 128
#define THP_BLOCK_MARGIN_DIVISOR 8

static void shortlist_offer(VhpShortlist *list, VhpFrame *frame, uint16_t rank)
{
    unsigned at = list->length;

    if (at < VHP_SHORTLIST_LENGTH) {
        list->length++;
    } else if (rank <= list->ranks[--at]) {
        return;
    }
    for (; at && list->ranks[at - 1] < rank; at--) {
        list->ranks[at] = list->ranks[at - 1];
        list->frames[at] = list->frames[at - 1];
    }
    list->ranks[at] = rank;
    list->frames[at] = frame;
}

static VhpFrame *shortlist_peek(const VhpShortlist *list)
{
    return list && list->next < list->length ? list->frames[list->next] : NULL;
}

static VhpShortlist *better_list(VhpShortlist *best, VhpShortlist *other)
{
    if (!shortlist_peek(other)) {
        return best;
    }
    if (!best || other->ranks[other->next] > best->ranks[best->next]) {
        return other;
    }
    return best;
}

void vhp_plan_init(VhpPlan *plan)
{
    *plan = (VhpPlan){ .own_budget = VHP_LINK_NONE };
    for (unsigned i = 0; i < VHP_LINK_MAX_NODES; i++) {
        plan->nodes[i].budget = VHP_LINK_NONE;
    }
}

void vhp_plan_set_budget(VhpPlan *plan, unsigned node, uint64_t budget)
{
    if (budget > plan->nodes[node].budget) {
        vhp_backoff_clear(&plan->nodes[node].starved);
    }
    plan->nodes[node].budget = budget;
}

void vhp_plan_set_limits(VhpPlan *plan, const VhpInputs *inputs,
                         const VhpContext *context)
{
    const VhpConditions *conditions = &inputs->conditions;
    uint64_t own = inputs->settings.budget;

    plan->own_budget =
        own == VHP_LINK_NONE ? own : own / vhp_frame_bytes(context);
    plan->may_demote = !conditions->incoming && !conditions->dirty_logging &&
                       !conditions->pinned && !conditions->locked;
    for (unsigned node = 0; node < VHP_LINK_MAX_NODES; node++) {
        vhp_plan_set_budget(plan, node, inputs->grant.budgets[node]);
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

        if (node->frames && __builtin_add_overflow(sum, node->budget, &sum)) {
            return plan->own_budget;
        }
    }
    return sum < plan->own_budget ? sum : plan->own_budget;
}

bool vhp_plan_budgeted(const VhpPlan *plan)
{
    for (unsigned i = 0; i < VHP_LINK_MAX_NODES; i++) {
        if (plan->nodes[i].budget < plan->frames) {
            return true;
        }
    }
    return plan->own_budget < plan->frames;
}

void vhp_plan_begin(VhpPlan *plan)
{
    plan->was_over_budget = vhp_plan_over_budget(plan);
    plan->frames = plan->held = plan->stuck = 0;
    for (unsigned i = 0; i < VHP_LINK_MAX_NODES; i++) {
        VhpNodePlan *node = &plan->nodes[i];

        node->frames = node->held = node->held_idle = 0;
        node->demand = node->active = node->base_pages = 0;
        node->waiting = node->waiting_idle = 0;
        node->candidates.next = node->candidates.length = 0;
        node->victims.next = node->victims.length = 0;
    }
}

void vhp_plan_add(VhpPlan *plan, VhpFrame *frame, const VhpContext *context)
{
    VhpNodePlan *node = &plan->nodes[frame->node];
    bool active = vhp_frame_active(frame);
    uint16_t rank = vhp_frame_rank(frame);

    if (frame->is_static) {
        return;
    }
    plan->frames++;
    node->frames++;
    node->demand += vhp_frame_wanted(frame);
    node->active += active;
    node->base_pages += frame->host == VHP_HOST_BASE ? frame->mapped_pages : 0;

    if (frame->host == VHP_HOST_HUGE) {
        vhp_plan_count(plan, frame->node, 1);
        node->held_idle += !active;
        plan->stuck += frame->stuck;
        if (vhp_frame_may_demote(frame, context)) {
            /* Frames that would not split must not hold up a budget. */
            bool last = frame->stuck && plan->was_over_budget;

            shortlist_offer(&node->victims, frame,
                            last ? 0 : 1 + VHP_RANK_MAX - rank);
        }
    }
    if (vhp_frame_verdict(frame, context) == VHP_VERDICT_PROMOTE) {
        node->waiting += vhp_frame_wanted(frame);
        node->waiting_idle += !vhp_frame_wanted(frame);
        shortlist_offer(&node->candidates, frame, rank);
    }
}

void vhp_plan_count(VhpPlan *plan, unsigned node, int change)
{
    plan->held += change;
    plan->nodes[node].held += change;
}

bool vhp_plan_has_room(const VhpPlan *plan, unsigned node)
{
    return plan->held < plan->own_budget &&
           plan->nodes[node].held < plan->nodes[node].budget;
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
            best = better_list(best, &plan->nodes[i].victims);
        }
    }
    if (!best || !vhp_estimate_pays(vhp_estimate_required(
                     &context->estimator, VHP_OP_BIT(VHP_OP_DEMOTE),
                     vhp_frame_worth(shortlist_peek(best))))) {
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
    if (home->held >= home->budget || vhp_backoff_failing(&home->starved)) {
        best = better_list(NULL, &home->victims);
    } else {
        for (unsigned i = 0; i < VHP_LINK_MAX_NODES; i++) {
            best = better_list(best, &plan->nodes[i].victims);
        }
    }
    if (best && vhp_frame_displaces(candidate, shortlist_peek(best), context)) {
        return best;
    }
    return NULL;
}

bool vhp_plan_fits(const VhpPlan *plan, const VhpFrame *candidate)
{
    /* An exposed frame that KSM left huge is in the count already. */
    return candidate->host == VHP_HOST_HUGE ?
               !node_over_budget(plan, &plan->nodes[candidate->node]) :
               vhp_plan_has_room(plan, candidate->node);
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
    VhpVerdict verdict = vhp_frame_verdict(frame, context);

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

static bool next_promotion(VhpPlan *plan, const VhpContext *context,
                           int64_t now_ms, VhpStep *step)
{
    VhpShortlist *best = NULL, *victims = NULL;
    VhpFrame *candidate;

    for (unsigned i = 0; i < VHP_LINK_MAX_NODES; i++) {
        VhpNodePlan *node = &plan->nodes[i];

        candidate = shortlist_peek(&node->candidates);
        if (candidate && !vhp_backoff_waiting(&node->starved, now_ms) &&
            (vhp_frame_wanted(candidate) || context->supply_ample) &&
            vhp_plan_affords(plan, candidate, context)) {
            best = better_list(best, &node->candidates);
        }
    }
    if (!best) {
        return false;
    }

    candidate = best->frames[best->next++];
    /* On a starved node, the VM's own worthless huge pages are the supply. */
    if (!vhp_plan_fits(plan, candidate) ||
        vhp_backoff_failing(&plan->nodes[candidate->node].starved)) {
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

bool vhp_plan_blocks_thp(const VhpPlan *plan, bool was_blocked)
{
    for (unsigned i = 0; i < VHP_LINK_MAX_NODES; i++) {
        const VhpNodePlan *node = &plan->nodes[i];

        if (node->frames && nearly_reached(node->held, node->budget,
                                           plan->frames, was_blocked)) {
            return true;
        }
    }
    return nearly_reached(plan->held, plan->own_budget, plan->frames,
                          was_blocked);
}
