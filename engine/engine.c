/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/engine.h"

#include "engine/answer.h"
#include "engine/exchange.h"
#include "engine/merge.h"
#include "engine/promote.h"
#include "engine/scan.h"
#include "policy/host/context.h"

#define MIN_REST_MS 50
/* Rounds rest this many times as long as their bookkeeping takes. */
#define REST_FACTOR 20
/* How long a round may spend changing pages before it takes new inputs */
#define SLICE_MS 100

/* The jobs' quotas outlast a session, so a guest gains nothing by a reset. */
struct VhpEngine {
    VhpMemory memory;
    VhpExchange exchange;
    VhpScanner scanner;
    VhpPromoter promoter;
    VhpMerger merger;
    VhpKvmWatch kvm_watch;
    VhpRest rest;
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
        round->retired_layout = vhp_table_switch(
            table, g_steal_pointer(&round->layout),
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

/* Brings the context and the plan's limits up to date. */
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
    };

    vhp_context_advance(context, now_ms);
    vhp_context_note_inputs(context, inputs, exchange->driver_reported);
    vhp_memory_note_discards(memory);
    vhp_plan_set_limits(&memory->plan, inputs, context);
    vhp_context_note_plan(context, &memory->plan, now_ms);
    vhp_situation_note_inputs(&situation, inputs, &engine->kvm_watch,
                              memory->tally.aligned_in_use, context->now_s);
    context->inhibited = vhp_inhibited(&situation);
    return situation;
}

static void sum_up(VhpEngine *engine, VhpRound *round, VhpSituation situation)
{
    VhpLinkReport *report = &round->status.report;

    vhp_status_describe(&round->status, &engine->memory, &round->inputs,
                        situation);
    round->status.merge_reason = vhp_merger_reason(&engine->memory);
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
        GBytes *answer = vhp_answer_query(&memory->table, &memory->plan,
                                          &memory->context, item->data);

        if (answer) {
            g_queue_push_tail(&round->to_daemon, answer);
            vhp_context_ask_for_heat(&memory->context);
        }
    }
}

static void schedule_next_round(VhpEngine *engine, VhpRound *round, bool more,
                                int64_t took_ns)
{
    VhpMemory *memory = &engine->memory;
    int64_t rest_ms =
        vhp_rest_ms(&engine->rest, took_ns - memory->paced_ns, REST_FACTOR);

    if (round->inputs.settings.rate || !more) {
        rest_ms = MAX(rest_ms, MIN_REST_MS);
    }
    round->earliest_ms = vhp_memory_now_ms(memory) + rest_ms;
    round->latest_ms = more ? round->earliest_ms :
                              MAX(round->earliest_ms, engine->scanner.due_ms);
}

void vhp_engine_round(VhpEngine *engine, int64_t now_ms, VhpRound *round)
{
    const VhpInputs *inputs = &round->inputs;
    VhpMemory *memory = &engine->memory;
    int64_t start_ns = vhp_memory_cpu_ns(memory);
    VhpSituation situation;
    bool more;

    vhp_memory_begin_round(memory, now_ms);
    take_in_news(engine, round);
    vhp_scan_if_due(&engine->scanner, memory);
    situation = assess_situation(engine, inputs);
    vhp_memory_survey(memory);

    vhp_promoter_guard_budget(&engine->promoter, memory, &inputs->conditions);
    more = vhp_merger_run(&engine->merger, memory, inputs, SLICE_MS / 2);
    more |= vhp_promoter_run(&engine->promoter, memory, inputs, SLICE_MS);

    vhp_memory_survey(memory);
    sum_up(engine, round, situation);
    engine->exchange.wants_heat =
        vhp_context_wants_heat(&memory->context, memory->tally.lacking);
    more |= vhp_exchange_tell(&engine->exchange, &round->to_driver,
                              round->driver_room);
    answer_daemon(memory, round);

    vhp_queue_clear(&round->from_driver);
    vhp_queue_clear(&round->from_daemon);
    schedule_next_round(engine, round, more,
                        vhp_memory_cpu_ns(memory) - start_ns);
}
