/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/answer.h"

#include "lib/link-codec.h"
#include "engine/policy/report.h"

typedef struct HeatUpdate {
    const VhpContext *context;
    uint8_t heat;
} HeatUpdate;

static bool update_heat(VhpFrame *frame, void *opaque)
{
    const HeatUpdate *update = opaque;
    bool changed = frame->heat != update->heat;

    vhp_frame_set_heat(frame, update->context, update->heat);
    return changed;
}

void vhp_receive_heat(VhpTable *table, const VhpContext *context,
                      GBytes *message)
{
    VhpMessage heat = vhp_message_view(message);
    uint64_t end = 0;

    if (heat.header.type != VHP_LINK_HEAT ||
        context->heat_source != VHP_HEAT_SOURCE_HOST) {
        return;
    }
    for (size_t i = 0; i < vhp_message_filled_items(&heat); i++) {
        VhpLinkRun run;

        vhp_message_item(&heat, i, &run);
        if (run.first < end || run.first + run.count < run.first) {
            return;
        }
        vhp_table_visit(table, run.first, run.count, update_heat,
                        &(HeatUpdate){ context, run.heat });
        end = run.first + run.count;
    }
}

static VhpLinkRun describe_frame(const VhpFrame *frame, uint64_t number,
                                 const VhpContext *context)
{
    return (VhpLinkRun){
        .first = number,
        .count = 1,
        .host = frame->host,
        .guest = frame->guest,
        .heat = vhp_frame_heat(frame, context),
        .flags =
            (vhp_frame_is_mergeable(frame) ? VHP_RUN_F_MERGEABLE : 0) |
            (vhp_found(frame->finding, VHP_FOUND_STATIC) ? VHP_RUN_F_STATIC :
                                                           0),
    };
}

static bool extend_run(VhpLinkRun *run, const VhpLinkRun *next)
{
    uint32_t count = run->count;

    if (run->first + count != next->first || count == UINT32_MAX ||
        run->host != next->host || run->guest != next->guest ||
        run->heat != next->heat || run->flags != next->flags) {
        return false;
    }
    run->count = count + 1;
    return true;
}

/* Returns the frame to go on from, or VHP_LINK_NONE. */
static uint64_t collect_runs(const VhpTable *table, const VhpContext *context,
                             uint64_t from, VhpLinkRun *runs, size_t *nr_runs)
{
    for (const VhpView *view = vhp_table_view_from(table, from); view;
         view = vhp_table_view_after(table, view)) {
        for (uint64_t n = MAX(from, view->first); n < view->first + view->count;
             n++) {
            VhpLinkRun run =
                describe_frame(&view->frames[n - view->first], n, context);

            if (*nr_runs && extend_run(&runs[*nr_runs - 1], &run)) {
                continue;
            }
            if (*nr_runs == VHP_LINK_MAX_RUNS) {
                return n;
            }
            runs[(*nr_runs)++] = run;
        }
    }
    return VHP_LINK_NONE;
}

static uint64_t best_unbacked(const VhpTable *table)
{
    uint64_t best = VHP_LINK_NONE;
    int best_rank = -1;

    for (const VhpView *view = vhp_table_view_from(table, 0); view;
         view = vhp_table_view_after(table, view)) {
        for (uint64_t i = 0; i < view->count; i++) {
            const VhpFrame *frame = &view->frames[i];

            if (vhp_frame_lacks_huge_page(frame) &&
                frame->finding.rank > best_rank) {
                best = view->first + i;
                best_rank = frame->finding.rank;
            }
        }
    }
    return best;
}

static GBytes *answer_map(const VhpTable *table, const VhpContext *context,
                          VhpLinkQuery query)
{
    VhpLinkRun runs[VHP_LINK_MAX_RUNS];
    size_t nr_runs = 0;

    query.frame = collect_runs(table, context, query.frame, runs, &nr_runs);
    return vhp_message_build(VHP_LINK_MAP, &query, runs, nr_runs);
}

static VhpFrame *find_frame(const VhpTable *table, uint64_t number)
{
    const VhpView *view = vhp_table_view_from(table, number);

    return view && view->first <= number ? &view->frames[number - view->first] :
                                           NULL;
}

static GBytes *answer_explain(const VhpTable *table, VhpPlan *plan,
                              const VhpContext *context, VhpLinkQuery query)
{
    uint64_t number =
        query.frame == VHP_LINK_NONE ? best_unbacked(table) : query.frame;
    const VhpFrame *frame = find_frame(table, number);
    VhpLinkExplanation answer = {
        .id = query.id,
        .frame.first = number,
        .obstacle = vhp_table_obstacle_at(table, number),
        .gain_us_per_s = context->estimator.gain_us_per_s,
        .horizon_seconds = context->estimator.horizon_seconds,
    };

    if (frame) {
        VhpEstimate estimate = vhp_frame_estimate(frame, context);
        uint32_t pages = context->pages_per_frame;

        answer.frame = describe_frame(frame, number, context);
        answer.verdict = vhp_plan_verdict(plan, frame, context);
        answer.mapped_percent = vhp_found(frame->finding, VHP_FOUND_STATIC) ?
                                    100 :
                                    frame->mapped_pages * 100 / pages;
        answer.worth = VHP_RANK_WORTH(frame->finding.rank);
        answer.node = frame->node;
        answer.benefit_ns = estimate.benefit_ns;
        answer.cost_ns = estimate.cost_ns;
    } else if (answer.obstacle) {
        answer.verdict = VHP_VERDICT_UNMANAGED;
    }
    return vhp_message_build(VHP_LINK_EXPLANATION, &answer, NULL, 0);
}

VhpFrame *vhp_queried_frame(const VhpTable *table, GBytes *message)
{
    VhpMessage parsed = vhp_message_view(message);
    VhpLinkQuery query;

    if (parsed.header.type != VHP_LINK_EXPLAIN_QUERY) {
        return NULL;
    }
    vhp_message_fixed(&parsed, &query);
    return find_frame(table, query.frame);
}

GBytes *vhp_answer_query(const VhpTable *table, VhpPlan *plan,
                         const VhpContext *context, GBytes *message)
{
    VhpMessage view = vhp_message_view(message);
    VhpLinkQuery query;

    switch (view.header.type) {
    case VHP_LINK_MAP_QUERY:
        vhp_message_fixed(&view, &query);
        return answer_map(table, context, query);
    case VHP_LINK_EXPLAIN_QUERY:
        vhp_message_fixed(&view, &query);
        return answer_explain(table, plan, context, query);
    default:
        return NULL;
    }
}
