/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/engine.h"

#include "engine/answer.h"
#include "engine/exchange.h"
#include "engine/loans.h"
#include "engine/merge.h"
#include "engine/promote.h"
#include "engine/scan.h"
#include "engine/policy/context.h"

#define MIN_REST_MS 50
/* Rounds rest this many times as long as their bookkeeping takes. */
#define REST_FACTOR 20
/* How long a round may spend changing pages before it takes new inputs */
#define SLICE_MS 100
/* Once its CPU quota is used up, work waits for so much time's worth. */
#define REFILL_MS 250
#define NS_PER_MS 1000000

/* The jobs' quotas outlast a session, so a guest gains nothing by a reset. */
struct VhpEngine {
    VhpMemory memory;
    VhpExchange exchange;
    VhpScanner scanner;
    VhpPromoter promoter;
    VhpMerger merger;
    VhpKvmWatch kvm_watch;
    VhpRest rest;
    VhpCpuQuota work; /* the promoter's and the merger's */
};

VhpEngine *vhp_engine_new(VhpKernel *kernel, const VhpHooks *hooks)
{
    VhpEngine *engine = g_new0(VhpEngine, 1);

    vhp_memory_init(&engine->memory, kernel, hooks);
    engine->exchange.table = &engine->memory.table;
    engine->exchange.context = &engine->memory.context;
    return engine;
}

VhpLayout *vhp_engine_free(VhpEngine *engine)
{
    VhpLayout *layout;

    vhp_promoter_release_scratch(&engine->promoter, engine->memory.kernel);
    layout = vhp_table_switch(&engine->memory.table, NULL, VHP_GUEST_UNKNOWN);
    g_free(engine);
    return layout;
}

static void take_in_news(VhpEngine *engine, VhpRound *round)
{
    VhpExchange *exchange = &engine->exchange;
    VhpTable *table = &engine->memory.table;

    if (round->layout) {
        round->retired_layout = vhp_memory_switch(
            &engine->memory, g_steal_pointer(&round->layout),
            exchange->driver_reported ? VHP_GUEST_BASE : VHP_GUEST_UNKNOWN);
        vhp_exchange_retell(exchange);
    }
    if (round->inputs.session.epoch != exchange->session.epoch) {
        vhp_exchange_begin_session(exchange, &round->inputs.session);
    }
    for (GList *item = round->from_driver.head; item; item = item->next) {
        vhp_exchange_receive(exchange, item->data);
    }
    for (GList *item = round->from_daemon.head; item; item = item->next) {
        vhp_receive_heat(table, item->data);
    }
}

/* Brings the context and the plan up to date. */
static VhpSituation assess_situation(VhpEngine *engine, const VhpInputs *inputs)
{
    const VhpExchange *exchange = &engine->exchange;
    VhpMemory *memory = &engine->memory;
    VhpContext *context = &memory->context;
    int64_t now_ms = vhp_memory_now_ms(memory);
    VhpSituation situation = {
        .cannot_scan = memory->cannot_scan,
        .thp_off = memory->host.thp_off,
        .wrong_frame_size =
            exchange->size_mismatch[0] ? exchange->size_mismatch : NULL,
        .driver = exchange->driver_reported,
        .limits_hidden = memory->host.limits_hidden,
    };
    bool had_host_heat = context->heat_source == VHP_HEAT_SOURCE_HOST;

    vhp_table_count_obstacles(&memory->table, situation.obstacles);
    vhp_context_note_inputs(context, inputs, exchange->driver_reported);
    if (had_host_heat && context->heat_source != VHP_HEAT_SOURCE_HOST) {
        vhp_forget_heat(&memory->table);
    }
    vhp_memory_note_discards(memory);
    vhp_plan_set_limits(&memory->plan, inputs, context);
    vhp_situation_note_inputs(&situation, inputs, &engine->kvm_watch,
                              memory->tally.aligned_in_use, context->now_s);
    context->inhibited = vhp_inhibited(&situation);
    /*
     * What a budget means depends on the counts, and verdicts on what it means.
     */
    vhp_memory_survey(memory);
    vhp_context_note_plan(context, &memory->plan, now_ms);
    if (vhp_loans_review(memory) ||
        !vhp_contexts_agree(context, &memory->surveyed_under)) {
        vhp_memory_survey(memory);
    }
    situation.cgroup_tight = memory->limit_in_reach && !situation.limits_hidden;
    return situation;
}

/* Changes pages, as far as the quota allows. Returns whether work is left. */
static bool change_pages(VhpEngine *engine, const VhpInputs *inputs)
{
    VhpMemory *memory = &engine->memory;
    VhpCpuShare share = vhp_work_share(&inputs->grant);
    int64_t now_ms = vhp_memory_now_ms(memory),
            start_ns = vhp_memory_cpu_ns(memory), took_ns;
    uint64_t left_ns = vhp_quota_left_ns(&engine->work, share, now_ms);
    int64_t slice_ms = left_ns ? CLAMP(left_ns / NS_PER_MS, 2, SLICE_MS) : 0;
    bool more;

    vhp_promoter_guard_budget(&engine->promoter, memory, &inputs->conditions);
    more = vhp_merger_run(&engine->merger, memory, inputs, slice_ms / 2);
    vhp_memory_survey(memory);
    more |= vhp_promoter_run(&engine->promoter, memory, inputs, slice_ms);
    vhp_memory_survey(memory);

    took_ns = vhp_memory_cpu_ns(memory) - start_ns;
    /* Without quota it only looked for work, which the rest pays for. */
    if (slice_ms) {
        vhp_quota_charge(&engine->work, share, took_ns, now_ms);
        memory->paced_ns += took_ns;
    }
    return more;
}

static bool wants_cpu(const VhpEngine *engine, const VhpGrant *grant)
{
    VhpCpuShare share = vhp_work_share(grant);

    return vhp_quota_refilled_ms(&engine->work, share, share.saved_ms / 2) >
           vhp_memory_now_ms(&engine->memory);
}

static bool wants_heat(VhpMemory *memory, VhpState state)
{
    VhpHeatUses uses = {
        .frames_lack_huge_pages = memory->tally.lacking,
        .frames_in_swap = memory->tally.lacking_in_swap,
        .starved = state == VHP_STATE_STARVED,
    };

    VHP_FOREACH_BLOCK(block, &memory->table) {
        uses.ram_can_merge |=
            block->unmerged_percent &&
            (block->backend.merge_allowed || block->merge_ranges);
    }
    return vhp_context_wants_heat(&memory->context, uses);
}

static void sum_up(VhpEngine *engine, VhpRound *round, VhpSituation situation)
{
    VhpLinkReport *report = &round->status.report;

    vhp_status_describe(&round->status, &engine->memory, &round->inputs,
                        situation);
    g_strlcpy(report->merge_reason, vhp_merger_reason(&engine->memory),
              sizeof(report->merge_reason));
    if (wants_cpu(engine, &round->inputs.grant)) {
        report->flags |= VHP_REPORT_F_WANTS_CPU;
    }
    engine->exchange.wants_heat = wants_heat(&engine->memory, report->state);
    if (!engine->exchange.wants_heat) {
        report->flags |= VHP_REPORT_F_NO_HEAT;
    }
    report->promotions = engine->promoter.promotions;
    report->promotion_failures = engine->promoter.failures;
    report->demotions = engine->promoter.demotions;
    report->unmerges = engine->merger.unmerges;
    report->rejected_requests =
        engine->exchange.rejected_messages + round->inputs.bad_buffers;
}

static void answer_daemon(VhpMemory *memory, VhpRound *round)
{
    for (GList *item = round->from_daemon.head; item; item = item->next) {
        VhpFrame *frame = vhp_queried_frame(&memory->table, item->data);
        GBytes *answer;

        /* Base frames are scanned seldom, and may have filled since. */
        if (frame && !frame->is_static && !memory->cannot_scan) {
            vhp_memory_rescan(memory, frame, 1);
        }
        answer = vhp_answer_query(&memory->table, &memory->plan,
                                  &memory->context, item->data);
        if (answer) {
            g_queue_push_tail(&round->to_daemon, answer);
            vhp_context_ask_for_heat(&memory->context);
        }
    }
}

/* What a round has left undone */
typedef struct Backlog {
    bool pages;
    bool messages;
} Backlog;

static void schedule_next_round(VhpEngine *engine, VhpRound *round,
                                Backlog backlog, int64_t took_ns)
{
    VhpMemory *memory = &engine->memory;
    int64_t now_ms = vhp_memory_now_ms(memory), due_ms = engine->scanner.due_ms;
    int64_t rest_ms =
        vhp_rest_ms(&engine->rest, took_ns - memory->paced_ns, REST_FACTOR);
    int64_t refilled_ms = vhp_quota_refilled_ms(
        &engine->work, vhp_work_share(&round->inputs.grant), REFILL_MS);

    /*
     * Only a round that has been hard at work, and has quota left, goes on at
     * once.
     */
    if (!backlog.pages || took_ns < NS_PER_MS || round->inputs.settings.rate ||
        refilled_ms > now_ms) {
        rest_ms = MAX(rest_ms, MIN_REST_MS);
    }
    if (backlog.pages) {
        due_ms = MIN(due_ms, refilled_ms);
    }
    round->earliest_ms = now_ms + rest_ms;
    round->latest_ms =
        backlog.messages ? round->earliest_ms : MAX(round->earliest_ms, due_ms);
}

void vhp_engine_round(VhpEngine *engine, int64_t now_ms, VhpRound *round)
{
    const VhpInputs *inputs = &round->inputs;
    VhpMemory *memory = &engine->memory;
    int64_t start_ns = vhp_memory_cpu_ns(memory);
    VhpSituation situation;
    Backlog backlog;

    vhp_memory_begin_round(memory, now_ms);
    take_in_news(engine, round);
    vhp_scan_if_due(&engine->scanner, memory);
    situation = assess_situation(engine, inputs);
    backlog.pages = change_pages(engine, inputs);

    sum_up(engine, round, situation);
    engine->exchange.ample =
        vhp_context_hides_huge_pages(&memory->context, &memory->plan);
    backlog.messages = vhp_exchange_tell(&engine->exchange, &round->to_driver,
                                         round->driver_room);
    answer_daemon(memory, round);

    vhp_queue_clear(&round->from_driver);
    vhp_queue_clear(&round->from_daemon);
    schedule_next_round(engine, round, backlog,
                        vhp_memory_cpu_ns(memory) - start_ns);
}
