/* SPDX-License-Identifier: GPL-2.0-or-later */
/* virtio-hugepage: the daemon's messages that are about single frames */
#include "qemu/osdep.h"
#include "qemu/bswap.h"
#include "wire.h"
#include "worker.h"

static void set_host_heat(VhpFrame *frame, void *opaque)
{
    frame->host_heat = ((const VhpLinkRun *)opaque)->heat;
}

void vhp_receive_heat(VhpWorker *w, GBytes *message)
{
    uint64_t end = 0;
    VhpLinkRun run;

    if (vhp_wire_type(message) != VHP_LINK_HEAT) {
        return;
    }
    for (size_t i = 0; vhp_wire_item(message, i, &run, sizeof(run)); i++) {
        uint64_t first = le64_to_cpu(run.first);
        uint32_t count = le32_to_cpu(run.count);

        if (first < end || first + count < first) {
            return;
        }
        vhp_ram_visit(&w->ram, first, count, set_host_heat, &run);
        end = first + count;
    }
}

static VhpLinkRun describe(const VhpFrame *frame, uint64_t number)
{
    return (VhpLinkRun){
        .first = cpu_to_le64(number),
        .count = cpu_to_le32(1),
        .host = frame->host,
        .guest = frame->guest,
        .heat = frame->heat,
        .flags = (frame->mergeable ? VHP_RUN_F_MERGEABLE : 0) |
                 (frame->is_static ? VHP_RUN_F_STATIC : 0),
    };
}

static bool extend(VhpLinkRun *run, const VhpLinkRun *next)
{
    uint32_t count = le32_to_cpu(run->count);

    if (le64_to_cpu(run->first) + count != le64_to_cpu(next->first) ||
        count == UINT32_MAX || run->host != next->host ||
        run->guest != next->guest || run->heat != next->heat ||
        run->flags != next->flags) {
        return false;
    }
    run->count = cpu_to_le32(count + 1);
    return true;
}

/* Returns the frame to go on from, or VHP_LINK_NONE. */
static uint64_t collect_runs(const VhpRam *ram, uint64_t from, VhpLinkRun *runs,
                             size_t *nr_runs)
{
    for (const VhpSpan *span = vhp_ram_span_from(ram, from); span;
         span = vhp_ram_span_after(ram, span)) {
        for (uint64_t n = MAX(from, span->first); n < span->first + span->count;
             n++) {
            VhpLinkRun run = describe(&span->frames[n - span->first], n);

            if (*nr_runs && extend(&runs[*nr_runs - 1], &run)) {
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

static GBytes *answer_map(const VhpWorker *w, VhpLinkQuery query)
{
    VhpLinkRun runs[VHP_LINK_MAX_RUNS];
    size_t nr_runs = 0;
    uint64_t next =
        collect_runs(&w->ram, le64_to_cpu(query.frame), runs, &nr_runs);

    query.frame = cpu_to_le64(next);
    return vhp_wire_pack(VHP_LINK_MAP, &query, sizeof(query), runs,
                         sizeof(*runs), nr_runs);
}

static uint64_t best_unbacked(const VhpRam *ram)
{
    uint64_t best = VHP_LINK_NONE;
    int best_rank = -1;

    for (const VhpSpan *span = vhp_ram_span_from(ram, 0); span;
         span = vhp_ram_span_after(ram, span)) {
        for (uint64_t i = 0; i < span->count; i++) {
            const VhpFrame *frame = &span->frames[i];

            if (frame->host != VHP_HOST_HUGE &&
                (vhp_frame_wanted(frame) || vhp_frame_busy(frame)) &&
                vhp_frame_rank(frame) > best_rank) {
                best = span->first + i;
                best_rank = vhp_frame_rank(frame);
            }
        }
    }
    return best;
}

static VhpVerdict full_verdict(VhpWorker *w, const VhpFrame *frame)
{
    VhpVerdict verdict = vhp_frame_verdict(frame, &w->context);

    if (verdict != VHP_VERDICT_PROMOTE) {
        return verdict;
    }
    if (!vhp_plan_affords(&w->plan, frame, &w->context)) {
        return VHP_VERDICT_OVER_BUDGET;
    }
    if (vhp_backoff_failing(&w->plan.nodes[frame->node].starved)) {
        return VHP_VERDICT_BACKING_OFF;
    }
    return verdict;
}

static GBytes *answer_explain(VhpWorker *w, VhpLinkQuery query)
{
    const VhpContext *context = &w->context;
    uint64_t asked = le64_to_cpu(query.frame);
    uint64_t number = asked == VHP_LINK_NONE ? best_unbacked(&w->ram) : asked;
    const VhpSpan *span = vhp_ram_span_from(&w->ram, number);
    VhpLinkExplanation answer = {
        .id = query.id,
        .frame.first = cpu_to_le64(number),
        .gain_us_per_s = cpu_to_le32(context->estimator.gain_us_per_s),
        .horizon_seconds = cpu_to_le32(context->estimator.horizon_seconds),
    };

    if (span && span->first <= number) {
        const VhpFrame *frame = &span->frames[number - span->first];
        VhpEstimate estimate = vhp_frame_estimate(frame, context);

        answer.frame = describe(frame, number);
        answer.verdict = full_verdict(w, frame);
        answer.mapped_percent = frame->is_static ? 100 :
                                                   frame->mapped_pages * 100 /
                                                       context->pages_per_frame;
        answer.worth = vhp_frame_worth(frame);
        answer.node = cpu_to_le32(frame->node);
        answer.benefit_ns = cpu_to_le64(estimate.benefit_ns);
        answer.cost_ns = cpu_to_le64(estimate.cost_ns);
    }
    return vhp_wire_pack(VHP_LINK_EXPLANATION, &answer, sizeof(answer), NULL, 0,
                         0);
}

GBytes *vhp_answer(VhpWorker *w, GBytes *message)
{
    VhpLinkQuery query;

    vhp_wire_fixed(message, &query, sizeof(query));
    switch (vhp_wire_type(message)) {
    case VHP_LINK_MAP_QUERY:
        return answer_map(w, query);
    case VHP_LINK_EXPLAIN_QUERY:
        return answer_explain(w, query);
    default:
        return NULL;
    }
}
