/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/policy/context.h"

#include "lib/arith.h"
#include "lib/merge-limits.h"
#include "lib/work-limits.h"

/* Heat takes some samples to mean anything, so it is not dropped at once. */
#define HEAT_LINGER_SECONDS 60
#define CREDIT_HALF_LIFE_SECONDS 16
/* After this long, no credit and no high cost is left. */
#define MAX_FADE_SECONDS 600

void vhp_context_init(VhpContext *context, uint64_t frame_size,
                      uint64_t page_size)
{
    *context = (VhpContext){
        .page_size = page_size,
        .pages_per_frame = frame_size / page_size,
    };
    vhp_estimator_init(&context->estimator);
}

void vhp_context_advance(VhpContext *context, int64_t now_ms)
{
    uint32_t now_s = now_ms / 1000;
    uint32_t seconds = vhp_min(now_s - context->now_s, MAX_FADE_SECONDS);

    for (context->now_s = now_s - seconds; context->now_s < now_s;) {
        vhp_estimator_forget(&context->estimator);
        if (++context->now_s % CREDIT_HALF_LIFE_SECONDS == 0) {
            context->credit /= 2;
        }
    }
}

bool vhp_inputs_trust_guest_heat(const VhpInputs *inputs)
{
    return inputs->session.heat &&
           !(inputs->grant.terms.flags & VHP_GRANT_F_DISTRUST);
}

static VhpHeatSource heat_source(const VhpInputs *inputs, bool driver_reported)
{
    if (driver_reported && vhp_inputs_trust_guest_heat(inputs)) {
        return VHP_HEAT_SOURCE_GUEST;
    }
    return inputs->grant.terms.flags & VHP_GRANT_F_HOST_HEAT ?
               VHP_HEAT_SOURCE_HOST :
               VHP_HEAT_SOURCE_NONE;
}

void vhp_context_note_inputs(VhpContext *context, const VhpInputs *inputs,
                             bool driver_reported)
{
    const VhpConditions *conditions = &inputs->conditions;
    const VhpLinkGrant *terms = &inputs->grant.terms;

    vhp_estimator_tune(&context->estimator,
                       inputs->settings.gain_us_per_s ?: terms->gain_us_per_s,
                       terms->horizon_seconds);
    context->mapped = vhp_threshold_mapped(terms->mapped_on_percent,
                                           terms->mapped_off_percent);
    context->used =
        vhp_threshold_used(terms->used_on_percent, terms->used_off_percent);
    context->cold_seconds = terms->cold_seconds ?: VHP_DEFAULT_COLD_SECONDS;
    context->heat_source = heat_source(inputs, driver_reported);
    context->merge = inputs->settings.merge;
    context->ram_has_history = conditions->ram_has_history;
    context->discards_unseen = conditions->discards_unseen;
}

void vhp_context_note_host(VhpContext *context, const VhpHostState *host,
                           uint64_t merged_bytes)
{
    context->ksm_runs = !host->ksm_off;
    context->ksm_active = context->ksm_runs || merged_bytes;
    context->max_ptes_none = host->max_ptes_none;
}

void vhp_context_note_plan(VhpContext *context, const VhpPlan *plan,
                           int64_t now_ms)
{
    context->ram_pages = plan->frames * context->pages_per_frame;
    context->rationed = vhp_plan_budgeted(plan, true);
    context->ample_nodes = vhp_plan_ample_nodes(plan, now_ms);
}

void vhp_context_ask_for_heat(VhpContext *context)
{
    context->heat_needed_until_s = context->now_s + HEAT_LINGER_SECONDS;
}

bool vhp_context_wants_heat(VhpContext *context, VhpHeatUses uses)
{
    if (uses.starved || uses.paging || uses.frames_in_swap ||
        context->rationed ||
        (context->ksm_active && context->merge == VHP_MERGE_COLD &&
         uses.ram_can_merge)) {
        vhp_context_ask_for_heat(context);
    }
    return context->now_s < context->heat_needed_until_s;
}

bool vhp_context_hides_huge_pages(const VhpContext *context,
                                  const VhpPlan *plan)
{
    for (unsigned i = 0; i < VHP_LINK_MAX_NODES; i++) {
        if (vhp_backoff_failing(&plan->nodes[i].starved)) {
            return false;
        }
    }
    return context->ksm_active && context->merge == VHP_MERGE_COLD &&
           !context->inhibited && !context->rationed;
}

static bool thresholds_agree(VhpThreshold a, VhpThreshold b)
{
    return a.on_percent == b.on_percent && a.off_percent == b.off_percent;
}

/* Costs change with every step, but seldom enough to tip a frame. */
static uint64_t bar_for_promotion(const VhpContext *context)
{
    return vhp_max(vhp_least_paying_worth(&context->estimator, VHP_OP_PROMOTE),
                   VHP_WORTH_IDLE);
}

bool vhp_contexts_agree(const VhpContext *a, const VhpContext *b)
{
    return bar_for_promotion(a) == bar_for_promotion(b) &&
           thresholds_agree(a->mapped, b->mapped) &&
           thresholds_agree(a->used, b->used) &&
           a->cold_seconds == b->cold_seconds && !a->credit == !b->credit &&
           a->ample_nodes == b->ample_nodes &&
           a->heat_source == b->heat_source && a->merge == b->merge &&
           a->ksm_active == b->ksm_active && a->ksm_runs == b->ksm_runs &&
           a->max_ptes_none == b->max_ptes_none &&
           a->ram_pages == b->ram_pages &&
           a->ram_has_history == b->ram_has_history &&
           a->may_trade == b->may_trade && a->rationed == b->rationed &&
           a->inhibited == b->inhibited;
}

VhpCpuShare vhp_work_share(const VhpGrant *grant)
{
    return (VhpCpuShare){
        vhp_min(grant->terms.cpu_permille ?: VHP_DEFAULT_WORK_PERMILLE, 1000),
        VHP_WORK_SAVED_MS
    };
}
