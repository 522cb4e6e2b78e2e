/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/promote.h"

#include <errno.h>

#include "engine/loans.h"
#include "engine/scan.h"
#include "lib/arith.h"
#include "engine/policy/gaps.h"
#include "engine/policy/outcome.h"

/* The longest run, including the huge frames within it */
#define MAX_RUN_FRAMES 32

void vhp_promoter_guard_budget(VhpPromoter *promoter, VhpMemory *memory,
                               const VhpConditions *conditions)
{
    /* Postcopy needs base pages, and advises all RAM anew when it ends. */
    if (conditions->incoming) {
        promoter->advice_lost = true;
        return;
    }
    if (memory->cannot_scan) {
        return;
    }
    VHP_FOREACH_BLOCK(block, &memory->table) {
        bool blocked = block->nodes & vhp_plan_nodes_near_budget(
                                          &memory->plan, block->thp_blocked);

        if (!block->backend.hugetlb && (blocked != block->thp_blocked ||
                                        (blocked && promoter->advice_lost))) {
            vhp_table_block_thp(&memory->table, block, blocked);
        }
    }
    promoter->advice_lost = false;
}

void vhp_promoter_release_scratch(VhpPromoter *promoter, VhpKernel *kernel)
{
    while (promoter->nr_scratch_pages) {
        kernel->ops->release_scratch(
            kernel, promoter->scratch_pages[--promoter->nr_scratch_pages]);
    }
}

static bool claim_frames(VhpMemory *memory, const VhpFrame *frame, size_t count)
{
    return memory->hooks.claim(memory->hooks.opaque,
                               vhp_table_address_of(&memory->table, frame),
                               count << memory->kernel->frame_shift);
}

static bool is_shared(const VhpMemory *memory, const VhpFrame *frame)
{
    return vhp_table_block_of(&memory->table, frame)->backend.shared;
}

static int vacate_frame(VhpPromoter *promoter, VhpMemory *memory,
                        const VhpFrame *frame, VhpRecipient recipient)
{
    VhpKernel *kernel = memory->kernel;
    void *scratch = NULL;
    int ret = kernel->ops->vacate(
        kernel, vhp_table_address_of(&memory->table, frame), frame->node,
        frame->zero_pages,
        recipient == VHP_RECIPIENT_OTHER_VM ? &scratch : NULL);

    if (scratch) {
        if (promoter->nr_scratch_pages == VHP_MAX_SCRATCH_PAGES) {
            vhp_promoter_release_scratch(promoter, kernel);
        }
        promoter->scratch_pages[promoter->nr_scratch_pages++] = scratch;
    }
    return ret;
}

/* Returns false if it is no longer huge, or if a discard is under way. */
static bool try_to_split(VhpMemory *memory, VhpFrame *frame)
{
    uint8_t *address = vhp_table_address_of(&memory->table, frame);
    VhpKernel *kernel = memory->kernel;
    bool shared = is_shared(memory, frame), huge;

    /* The remap fills holes, as a collapse does. */
    if (shared && !claim_frames(memory, frame, 1)) {
        return false;
    }
    huge = vhp_memory_rescan(memory, frame, 1) && frame->host == VHP_HOST_HUGE;
    if (huge) {
        kernel->ops->split(kernel, address);
        if (shared) {
            kernel->ops->remap(kernel, address);
        }
        vhp_memory_rescan(memory, frame, 1);
    }
    if (shared) {
        memory->hooks.release(memory->hooks.opaque);
    }
    return huge;
}

static bool demote_frame(VhpPromoter *promoter, VhpMemory *memory,
                         VhpFrame *frame, VhpRecipient recipient)
{
    int64_t start_ns = vhp_memory_cpu_ns(memory);
    int ret = 0;

    /* If others have been splitting too, the VM may not be over budget. */
    if (!try_to_split(memory, frame)) {
        memory->plan.counts_stale = true;
        return false;
    }
    if (frame->host == VHP_HOST_HUGE) {
        vhp_note_failed_split(frame, &memory->context);
        ret = -EBUSY;
    } else {
        if (vhp_should_vacate(recipient, &memory->host, &memory->context)) {
            ret = vacate_frame(promoter, memory, frame, recipient);
        }
        vhp_note_demotion(frame, &memory->context, recipient,
                          vhp_memory_cpu_ns(memory) - start_ns);
        promoter->demotions++;
    }
    vhp_memory_recount(memory, frame);
    VHP_TRACE(memory->hooks.tracer, demote,
              vhp_table_address_of(&memory->table, frame),
              VHP_RANK_WORTH(frame->finding.rank), recipient, ret);
    return !frame->stuck;
}

/* Returns false if it is of no use to go on with the run. */
static bool note_attempt(VhpPromoter *promoter, VhpMemory *memory,
                         VhpFrame *frame, const VhpAttempt *attempt)
{
    bool go_on = true;

    VHP_TRACE(memory->hooks.tracer, promote,
              vhp_table_address_of(&memory->table, frame),
              VHP_RANK_WORTH(frame->finding.rank), attempt->error);
    if (attempt->error) {
        promoter->failures++;
        go_on = !vhp_note_failed_collapse(&memory->plan, &memory->context,
                                          frame, attempt);
    } else {
        vhp_note_collapse(&memory->plan, &memory->context, frame, attempt);
    }
    vhp_memory_recount(memory, frame);
    return go_on;
}

/* Collapses @count frames, or with none, scratch memory on @first's node. */
static VhpAttempt try_collapse(VhpMemory *memory, const VhpFrame *first,
                               size_t count, bool after_swap)
{
    const VhpBlock *block = vhp_table_block_of(&memory->table, first);
    int64_t start_ns = vhp_memory_cpu_ns(memory);
    VhpAttempt attempt = { .after_swap = after_swap };
    VhpKernel *kernel = memory->kernel;
    int64_t slept_ns = kernel->ops->slept_ns(kernel);

    attempt.error = count ?
                        kernel->ops->collapse(
                            kernel, vhp_table_address_of(&memory->table, first),
                            count, block->thp_blocked) :
                        kernel->ops->trial_collapse(kernel, first->node);
    attempt.took_ns = vhp_memory_cpu_ns(memory) - start_ns;
    attempt.now_ms = vhp_memory_now_ms(memory);
    vhp_note_disturbance(&memory->plan, &memory->host,
                         kernel->ops->slept_ns(kernel) - slept_ns,
                         attempt.now_ms);
    return attempt;
}

/*
 * An exposed frame that KSM left huge needs no collapse. It must still succeed
 * only where a split one would: see vhp_frame_apparent_host().
 */
static void confirm_frame(VhpPromoter *promoter, VhpMemory *memory,
                          VhpFrame *frame, bool after_swap)
{
    VhpAttempt attempt = try_collapse(memory, frame, 0, after_swap);

    note_attempt(promoter, memory, frame, &attempt);
}

static void collapse_run(VhpPromoter *promoter, VhpMemory *memory,
                         VhpFrame *frames, size_t count, bool after_swap)
{
    uint64_t growth = vhp_collapse_growth(frames, &memory->context);
    /* Only a run's first frame can have gaps. */
    uint32_t unknown = vhp_gaps_of_unknown_history(frames, &memory->context);
    VhpAttempt attempt;
    bool was_huge[MAX_RUN_FRAMES], go_on = true;
    unsigned made = 0;
    int ret;

    for (size_t i = 0; i < count; i++) {
        was_huge[i] = frames[i].host == VHP_HOST_HUGE;
    }
    attempt = try_collapse(memory, frames, count, after_swap);
    ret = attempt.error;
    vhp_memory_rescan(memory, frames, count);
    if (!ret || frames->host == VHP_HOST_HUGE) {
        vhp_loans_spend(memory, growth);
        memory->context.filled_unknown_pages += unknown;
    }

    for (size_t i = 0; i < count && go_on; i++) {
        if (!was_huge[i]) {
            attempt.error = frames[i].host == VHP_HOST_HUGE ? 0 : ret;
            made += !attempt.error;
            go_on = note_attempt(promoter, memory, &frames[i], &attempt);
        }
    }
    promoter->promotions += made;
    for (unsigned i = 0; i < made && !ret; i++) {
        vhp_estimator_learn(&memory->context.estimator, VHP_OP_PROMOTE,
                            attempt.took_ns / made);
    }
}

/* Scans @count frames again, and classifies the first. */
static bool still_worth_promoting(VhpMemory *memory, VhpFrame *frame,
                                  size_t count)
{
    vhp_memory_note_discards(memory);
    return vhp_memory_rescan(memory, frame, count) &&
           frame->finding.verdict == VHP_VERDICT_PROMOTE;
}

/* A collapse would do this itself, but a balloon must not wait for a disk. */
static void swap_in_frame(VhpMemory *memory, VhpFrame *frame)
{
    if (frame->swapped_pages && still_worth_promoting(memory, frame, 1)) {
        vhp_loans_spend(memory, (uint64_t)frame->swapped_pages *
                                    memory->kernel->page_size);
        memory->kernel->ops->swap_in(
            memory->kernel, vhp_table_address_of(&memory->table, frame),
            is_shared(memory, frame));
    }
}

static void promote_run(VhpPromoter *promoter, VhpMemory *memory, VhpStep step,
                        size_t most)
{
    VhpFrame *first = step.candidate;
    size_t count = vhp_run_length(first, most, &memory->plan, &memory->context);

    if (!claim_frames(memory, first, count)) {
        return;
    }
    if (!still_worth_promoting(memory, first, count)) {
        vhp_frame_note_try(first, &memory->context);
        vhp_memory_recount(memory, first);
    } else if (vhp_plan_fits(&memory->plan, first) ||
               vhp_plan_swap_fits(&memory->plan, step)) {
        if (first->host == VHP_HOST_HUGE) {
            confirm_frame(promoter, memory, first, step.victim);
        } else {
            count =
                vhp_run_length(first, count, &memory->plan, &memory->context);
            collapse_run(promoter, memory, first, count, step.victim);
        }
    }
    memory->hooks.release(memory->hooks.opaque);
}

static bool may_reclaim(const VhpMemory *memory, unsigned node)
{
    VhpKernel *kernel = memory->kernel;

    return vhp_may_reclaim(&memory->host,
                           kernel->ops->read_nodes(kernel, VHP_NODE_BIT(node)));
}

/* Where a collapse must not reclaim, it needs a huge page that is free now. */
static bool finds_free_page(VhpPromoter *promoter, VhpMemory *memory,
                            VhpFrame *frame)
{
    VhpNodePlan *node = &memory->plan.nodes[frame->node];
    VhpAttempt shortage = { .error = -ENOMEM,
                            .now_ms = vhp_memory_now_ms(memory) };

    node->seen_free =
        memory->kernel->ops->free_huge_pages(memory->kernel, frame->node);
    if (node->seen_free <= node->unusable_free) {
        note_attempt(promoter, memory, frame, &shortage);
        return false;
    }
    return true;
}

static void take_step(VhpPromoter *promoter, VhpMemory *memory, VhpStep step,
                      const VhpInputs *inputs)
{
    VhpRecipient recipient = vhp_step_recipient(step, &inputs->grant);
    const VhpBlock *block;
    bool singly;

    vhp_loans_refresh(memory);
    if (!step.candidate) {
        demote_frame(promoter, memory, step.victim, recipient);
        return;
    }

    /* Make room first: a claim keeps a balloon waiting, so it must be brief. */
    if (step.victim && still_worth_promoting(memory, step.candidate, 1) &&
        !demote_frame(promoter, memory, step.victim, recipient)) {
        return;
    }
    singly =
        step.victim || inputs->settings.rate || memory->host.has_isolated_cpus;
    if (!step.victim && !may_reclaim(memory, step.candidate->node)) {
        if (!finds_free_page(promoter, memory, step.candidate)) {
            return;
        }
        singly = true;
    }
    swap_in_frame(memory, step.candidate);
    block = vhp_table_block_of(&memory->table, step.candidate);
    promote_run(promoter, memory, step,
                singly ? 1 :
                         MIN(block->frames + block->nr_frames - step.candidate,
                             MAX_RUN_FRAMES));
}

/* Goes through one plan. Returns false if it had to stop before the end. */
static bool follow_plan(VhpPromoter *promoter, VhpMemory *memory,
                        const VhpInputs *inputs, int64_t deadline_ms,
                        unsigned *steps)
{
    VhpStep step;

    while (vhp_plan_next(&memory->plan, &memory->context,
                         vhp_memory_now_ms(memory), &step)) {
        if (vhp_memory_must_yield(memory, deadline_ms) ||
            !vhp_bucket_take(&promoter->steps, inputs->settings.rate,
                             vhp_memory_now_ms(memory))) {
            return false;
        }
        take_step(promoter, memory, step, inputs);
        ++*steps;
    }
    return true;
}

int64_t vhp_promoter_run(VhpPromoter *promoter, VhpMemory *memory,
                         const VhpInputs *inputs, int64_t slice_ms)
{
    int64_t deadline_ms = vhp_memory_now_ms(memory) + slice_ms, now_ms;
    bool finished, progressed;
    unsigned steps = 0;

    /* A plan lists only the best few, so progress means there may be more. */
    do {
        uint64_t done_before = promoter->promotions + promoter->demotions;

        finished = follow_plan(promoter, memory, inputs, deadline_ms, &steps);
        progressed = promoter->promotions + promoter->demotions > done_before ||
                     memory->plan.counts_stale;
        if (finished) {
            vhp_scan_if_stale(memory);
        }
        if (steps || progressed || !finished) {
            vhp_memory_survey(memory);
        }
    } while (finished && progressed && !memory->cannot_scan);

    if (finished || !vhp_plan_over_budget(&memory->plan)) {
        vhp_promoter_release_scratch(promoter, memory->kernel);
    }
    if (!finished) {
        return 0;
    }
    /* A step that a discard held up has left no back-off behind. */
    now_ms = vhp_memory_now_ms(memory);
    return vhp_sooner(vhp_plan_due_ms(&memory->plan, memory->round_began_ms),
                      steps ? now_ms + VHP_RETRY_MS : 0, now_ms);
}
