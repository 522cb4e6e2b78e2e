/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/engine.h"

#include "engine/answer.h"
#include "engine/exchange.h"
#include "engine/loans.h"
#include "engine/merge.h"
#include "engine/page-out.h"
#include "engine/promote.h"
#include "engine/scan.h"
#include "engine/policy/context.h"
#include "lib/link-codec.h"

#define MIN_REST_MS 50
/* Rounds rest this many times as long as their bookkeeping takes. */
#define REST_FACTOR 20
/* How long a round may spend changing pages before it takes new inputs */
#define SLICE_MS 100
/* After the CPU quota is used up, work waits this long for more. */
#define REFILL_MS 250
/* CPU time is reported in these steps, so that a round at rest is no news. */
#define CPU_STEP_MS 10
#define NS_PER_MS 1000000

/* The jobs' quotas outlast a session, so a guest gains nothing by a reset. */
struct VhpEngine {
    VhpMemory memory;
    VhpExchange exchange;
    VhpScanner scanner;
    VhpPromoter promoter;
    VhpMerger merger;
    VhpPager pager;
    VhpGuestLevel guest_level;
    VhpKvmWatch kvm_watch;
    VhpRest rest;
    VhpCpuQuota work; /* for the jobs that change pages */
    int64_t cpu_ns;
    bool has_scanned;
    VhpBacking initial_backing; /* at that first scan */
    bool trusts_guest_heat;
    int64_t due_ms; /* when a job other than scanning next has work */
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

static void poll_if_due(VhpEngine *engine, const VhpGrant *grant,
                        int64_t now_ms)
{
    if (now_ms >=
        vhp_scan_poll_due_ms(&engine->scanner, &engine->memory, grant)) {
        vhp_scan_poll(&engine->scanner, engine->memory.kernel, now_ms);
    }
}

/* A frame has one heat, so a new source of heat starts from nothing. */
static void update_context(VhpEngine *engine, const VhpInputs *inputs)
{
    VhpContext *context = &engine->memory.context;
    VhpHeatSource source_before = context->heat_source;

    vhp_context_note_inputs(context, inputs, engine->exchange.driver_reported);
    if (context->heat_source != source_before) {
        vhp_table_forget_heat(&engine->memory.table);
    }
}

static void observe_guest(VhpEngine *engine, const VhpRound *round)
{
    const VhpInputs *inputs = &round->inputs;
    VhpExchange *exchange = &engine->exchange;
    bool trusted = vhp_inputs_trust_guest_heat(inputs);

    if (inputs->session.epoch != exchange->session.epoch) {
        vhp_exchange_begin_session(exchange, &inputs->session);
    } else if (trusted && !engine->trusts_guest_heat) {
        /* The driver answers a reset with its whole map, heat included. */
        vhp_exchange_retell(exchange);
    }
    engine->trusts_guest_heat = trusted;
    update_context(engine, inputs);
    for (GList *item = round->from_driver.head; item; item = item->next) {
        vhp_exchange_note_first_report(exchange, item->data);
        update_context(engine, inputs);
        vhp_exchange_receive(exchange, item->data);
    }
}

/* Updates the frames' facts from the VMM, the guest, the daemon and Linux. */
static void observe(VhpEngine *engine, VhpRound *round)
{
    VhpMemory *memory = &engine->memory;

    if (round->layout) {
        round->retired_layout = vhp_memory_switch(
            memory, g_steal_pointer(&round->layout),
            engine->exchange.driver_reported ? VHP_GUEST_BASE :
                                               VHP_GUEST_UNKNOWN);
        vhp_exchange_retell(&engine->exchange);
        engine->scanner.quiet = false;
    }
    observe_guest(engine, round);
    for (GList *item = round->from_daemon.head; item; item = item->next) {
        vhp_receive_heat(&memory->table, &memory->context, item->data);
        if (vhp_message_view(item->data).header.type == VHP_LINK_CHANGE) {
            engine->scanner.quiet = false;
        }
    }
    vhp_memory_note_discards(memory);
    poll_if_due(engine, &round->inputs.grant, memory->round_began_ms);
    vhp_scan_if_due(&engine->scanner, memory);
    vhp_loans_watch(memory);
}

/* Classifies the frames that have changed, and makes a plan. */
static VhpSituation plan(VhpEngine *engine, const VhpInputs *inputs)
{
    const VhpExchange *exchange = &engine->exchange;
    VhpMemory *memory = &engine->memory;
    VhpContext *context = &memory->context;
    VhpSituation situation = {
        .cannot_scan = memory->cannot_scan,
        .thp_off = memory->host.thp_off,
        .wrong_frame_size =
            exchange->size_mismatch[0] ? exchange->size_mismatch : NULL,
        .driver = exchange->driver_reported,
        .limits_hidden = memory->host.limits_hidden,
    };

    vhp_table_count_obstacles(&memory->table, situation.obstacles);
    vhp_plan_set_limits(&memory->plan, inputs, context);
    vhp_situation_note_inputs(&situation, inputs, &engine->kvm_watch,
                              memory->tally.aligned_in_use, context->now_s);
    context->inhibited = vhp_inhibited(&situation);
    vhp_memory_survey(memory);

    /* New counts can bring a budget or a cgroup's limit within reach. */
    vhp_context_note_plan(context, &memory->plan, vhp_memory_now_ms(memory));
    if (vhp_loans_review(memory) ||
        !vhp_contexts_agree(context, &memory->surveyed_under)) {
        vhp_memory_survey(memory);
    }
    if (!engine->has_scanned && engine->scanner.quiet) {
        engine->has_scanned = true;
        engine->initial_backing = memory->tally.backing;
    }
    situation.cgroup_tight = memory->limit_in_reach && !situation.limits_hidden;
    return situation;
}

/* Changes pages as far as the quota allows. Returns when there is more work. */
static int64_t act(VhpEngine *engine, const VhpInputs *inputs)
{
    VhpMemory *memory = &engine->memory;
    VhpCpuShare share = vhp_work_share(&inputs->grant);
    int64_t now_ms = vhp_memory_now_ms(memory),
            start_ns = vhp_memory_cpu_ns(memory), took_ns;
    uint64_t left_ns = vhp_quota_left_ns(&engine->work, share, now_ms);
    int64_t slice_ms = left_ns ? CLAMP(left_ns / NS_PER_MS, 2, SLICE_MS) : 0;
    int64_t merger_ms, pager_ms, promoter_ms;

    /* The pager may make up for the shortfall within this round. */
    if (vhp_loans_shortfall(memory)) {
        vhp_guest_level_raise(&engine->guest_level, VHP_LEVEL_SHORT, now_ms);
    }
    vhp_promoter_guard_budget(&engine->promoter, memory, &inputs->conditions);
    merger_ms = vhp_merger_run(&engine->merger, memory, inputs, slice_ms / 2);
    pager_ms = vhp_pager_run(&engine->pager, memory, inputs, slice_ms);
    promoter_ms = vhp_promoter_run(&engine->promoter, memory, inputs, slice_ms);

    took_ns = vhp_memory_cpu_ns(memory) - start_ns;
    /*
     * A round without quota only looked for work. The rest between rounds pays
     * for that.
     */
    if (slice_ms) {
        vhp_quota_charge(&engine->work, share, took_ns, now_ms);
        memory->paced_ns += took_ns;
    }
    return MIN(MIN(merger_ms, pager_ms), promoter_ms);
}

/* The VM asks for more CPU time until half of its quota is back. */
static int64_t wants_cpu_until_ms(const VhpEngine *engine,
                                  const VhpGrant *grant)
{
    VhpCpuShare share = vhp_work_share(grant);

    return vhp_quota_refilled_ms(&engine->work, share, share.saved_ms / 2);
}

static bool ram_can_merge(const VhpMemory *memory)
{
    bool can_merge = false;

    VHP_FOREACH_BLOCK(block, &memory->table) {
        can_merge |= block->unmerged_percent &&
                     (block->backend.merge_allowed || block->merge_ranges);
    }
    return can_merge;
}

/* Sets what the guest is asked for: heat, and memory. */
static void ask_guest(VhpEngine *engine, const VhpInputs *inputs,
                      VhpState state)
{
    VhpMemory *memory = &engine->memory;
    VhpContext *context = &memory->context;
    VhpHeatUses uses = {
        .frames_in_swap = memory->tally.dense_in_swap,
        .starved = state == VHP_STATE_STARVED,
        .paging = vhp_pager_is_alert(memory, inputs),
        .ram_can_merge = ram_can_merge(memory),
    };
    bool will_merge = uses.ram_can_merge && context->ksm_runs &&
                      context->merge == VHP_MERGE_COLD;
    int64_t now_ms = vhp_memory_now_ms(memory);

    if (uses.paging || will_merge) {
        vhp_guest_level_raise(&engine->guest_level, VHP_LEVEL_SAVING, now_ms);
    }
    engine->exchange.wants_heat = vhp_context_wants_heat(context, uses);
    engine->exchange.level = vhp_guest_level(&engine->guest_level, now_ms);
}

static void report_counters(const VhpEngine *engine, VhpLinkReport *report)
{
    uint64_t page_size = engine->memory.kernel->page_size;

    report->initial_backed_bytes = engine->initial_backing.backed * page_size;
    report->initial_unbacked_bytes =
        engine->initial_backing.unbacked * page_size;
    report->promotions = engine->promoter.promotions;
    report->promotion_failures = engine->promoter.failures;
    report->demotions = engine->promoter.demotions;
    report->unmerges = engine->merger.unmerges;
    report->paged_out_bytes = engine->pager.paged_bytes;
    report->cpu_ms = engine->cpu_ns / NS_PER_MS / CPU_STEP_MS * CPU_STEP_MS;
}

static void sum_up(VhpEngine *engine, VhpRound *round, VhpSituation situation)
{
    VhpLinkReport *report = &round->status.report;

    vhp_status_describe(&round->status, &engine->memory, &round->inputs,
                        situation);
    g_strlcpy(report->merge_reason, vhp_merger_reason(&engine->memory),
              sizeof(report->merge_reason));
    if (wants_cpu_until_ms(engine, &round->inputs.grant) >
        vhp_memory_now_ms(&engine->memory)) {
        report->flags |= VHP_REPORT_F_WANTS_CPU;
    }
    ask_guest(engine, &round->inputs, report->state);
    if (!engine->exchange.wants_heat) {
        report->flags |= VHP_REPORT_F_NO_HEAT;
    }
    report_counters(engine, report);
    report->rejected_requests =
        engine->exchange.rejected_messages + round->inputs.bad_buffers;
}

static void answer_daemon(VhpMemory *memory, VhpRound *round)
{
    for (GList *item = round->from_daemon.head; item; item = item->next) {
        VhpFrame *frame = vhp_queried_frame(&memory->table, item->data);
        GBytes *answer;

        /* Base frames are scanned seldom, and may have filled since. */
        if (frame && !vhp_found(frame->finding, VHP_FOUND_STATIC) &&
            !memory->cannot_scan) {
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

/* Returns when there is more to tell the driver. */
static int64_t report(VhpEngine *engine, VhpRound *round,
                      VhpSituation situation)
{
    VhpMemory *memory = &engine->memory;
    VhpExchange *exchange = &engine->exchange;

    answer_daemon(memory, round);
    sum_up(engine, round, situation);
    exchange->ample =
        vhp_context_hides_huge_pages(&memory->context, &memory->plan);
    if (exchange->session.active && !round->driver_room) {
        return vhp_memory_now_ms(memory) + VHP_RETRY_MS;
    }
    return vhp_exchange_tell(exchange, &round->to_driver, round->driver_room) ?
               0 :
               INT64_MAX;
}

/* When time alone next changes a finding or the status */
static int64_t review_due_ms(const VhpEngine *engine, const VhpGrant *grant)
{
    const VhpMemory *memory = &engine->memory;
    const VhpContext *context = &memory->context;
    int64_t now_ms = memory->round_began_ms;
    int64_t due_ms =
        MIN(vhp_memory_survey_due_ms(memory), vhp_loans_due_ms(memory));

    if (vhp_kvm_watch_is_undecided(&engine->kvm_watch, context->now_s)) {
        due_ms = MIN(due_ms, now_ms + VHP_RETRY_MS);
    }
    due_ms = vhp_sooner(due_ms, context->heat_needed_until_s * INT64_C(1000),
                        now_ms);
    return vhp_sooner(due_ms, wants_cpu_until_ms(engine, grant), now_ms);
}

static int64_t round_due_ms(const VhpEngine *engine)
{
    return MIN(engine->due_ms,
               vhp_scan_due_ms(&engine->scanner, &engine->memory));
}

static void set_latest(const VhpEngine *engine, VhpRound *round)
{
    int64_t poll_ms = vhp_scan_poll_due_ms(&engine->scanner, &engine->memory,
                                           &round->inputs.grant);
    int64_t due_ms = round_due_ms(engine);

    round->latest_ms = MAX(round->earliest_ms, MIN(due_ms, poll_ms));
}

static void schedule(VhpEngine *engine, VhpRound *round, int64_t act_ms,
                     int64_t report_ms, int64_t took_ns)
{
    const VhpInputs *inputs = &round->inputs;
    VhpMemory *memory = &engine->memory;
    int64_t now_ms = vhp_memory_now_ms(memory);
    int64_t review_ms = review_due_ms(engine, &inputs->grant);
    int64_t rest_ms =
        vhp_rest_ms(&engine->rest, took_ns - memory->paced_ns, REST_FACTOR);
    int64_t refilled_ms = vhp_quota_refilled_ms(
        &engine->work, vhp_work_share(&inputs->grant), REFILL_MS);

    /* Only a round that ran out of time, but not of quota, goes on at once. */
    if (act_ms || took_ns < NS_PER_MS || inputs->settings.rate ||
        refilled_ms > now_ms) {
        rest_ms = MAX(rest_ms, MIN_REST_MS);
    }
    round->earliest_ms = now_ms + rest_ms;
    engine->due_ms = MIN(MAX(act_ms, refilled_ms), MIN(report_ms, review_ms));
    set_latest(engine, round);
}

void vhp_engine_round(VhpEngine *engine, int64_t now_ms, VhpRound *round)
{
    VhpMemory *memory = &engine->memory;
    int64_t start_ns, took_ns, act_ms, report_ms;
    VhpSituation situation;

    vhp_memory_begin_round(memory, now_ms);
    start_ns = vhp_memory_cpu_ns(memory);
    observe(engine, round);
    situation = plan(engine, &round->inputs);
    act_ms = act(engine, &round->inputs);
    report_ms = report(engine, round, situation);
    took_ns = vhp_memory_cpu_ns(memory) - start_ns;
    engine->cpu_ns += took_ns - memory->pretended_ns;
    schedule(engine, round, act_ms, report_ms, took_ns);

    round->has_news = false;
    vhp_queue_clear(&round->from_driver);
    vhp_queue_clear(&round->from_daemon);
}

bool vhp_engine_has_work(VhpEngine *engine, int64_t now_ms, VhpRound *round)
{
    int64_t start_ns = vhp_memory_cpu_ns(&engine->memory);

    poll_if_due(engine, &round->inputs.grant, now_ms);
    set_latest(engine, round);
    engine->cpu_ns += vhp_memory_cpu_ns(&engine->memory) - start_ns;
    return round->has_news || now_ms >= round_due_ms(engine);
}
