/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/merge.h"

#include "engine/loans.h"
#include "engine/policy/context.h"
#include "engine/policy/merge-ranges.h"
#include "engine/policy/merge-rules.h"

/* Advice that copies nothing still walks page tables under the mmap lock. */
#define MAX_RUN_FRAMES 512

/* One round's work on one block */
typedef struct Pass {
    VhpMemory *memory;
    VhpBlock *block;
    int64_t slice_ms;
    int64_t deadline_ms;
} Pass;

static VhpMergeScope scope_of(const VhpBlock *block)
{
    return (VhpMergeScope){
        .allowed = block->backend.merge_allowed,
        .written = block->written,
        .ranges = block->merge_ranges,
        .unmerged_percent = block->unmerged_percent,
    };
}

/*
 * The slice starts with the first change. In a large VM, the search for it
 * could use up a whole slice, and nothing would ever be done.
 */
static bool pass_must_yield(Pass *pass)
{
    if (!pass->slice_ms) {
        return true;
    }
    if (!pass->deadline_ms) {
        pass->deadline_ms = vhp_memory_now_ms(pass->memory) + pass->slice_ms;
    }
    return vhp_memory_must_yield(pass->memory, pass->deadline_ms);
}

static bool is_settled(const VhpBlock *block, size_t at)
{
    return vhp_frame_is_mergeable(&block->frames[at]) == block->shown[at];
}

static VhpMergeChange change_at(const Pass *pass, size_t at)
{
    const VhpBlock *block = pass->block;

    return is_settled(block, at) ?
               VHP_MERGE_KEEP :
               vhp_merge_change(&block->frames[at], block->shown[at],
                                &pass->memory->context);
}

static bool advise_run(Pass *pass, size_t at, size_t count, bool mergeable)
{
    VhpKernel *kernel = pass->memory->kernel;
    VhpBlock *block = pass->block;
    VhpMergeScope scope = scope_of(block);
    VhpFrame *frames = block->frames;
    uint8_t *address = block->start + (at << kernel->frame_shift);
    size_t end = at + count;
    int delta = vhp_merge_ranges_delta(
        at && vhp_frame_is_mergeable(&frames[at - 1]), mergeable,
        end < block->nr_frames && vhp_frame_is_mergeable(&frames[end]));

    if (!vhp_merge_fits(&scope, block->caps.ranges, delta, mergeable) ||
        kernel->ops->advise(kernel, address, count << kernel->frame_shift,
                            mergeable ? VHP_ADVICE_MERGEABLE :
                                        VHP_ADVICE_UNMERGEABLE)) {
        return false;
    }
    for (size_t i = at; i < end; i++) {
        vhp_frame_note_advice(&frames[i], mergeable);
        vhp_memory_recount(pass->memory, &frames[i]);
    }
    block->merge_ranges += delta;
    VHP_TRACE(pass->memory->hooks.tracer, merge, address, count, mergeable);
    return true;
}

static bool is_due(Pass *pass, size_t at, VhpMergeChange change)
{
    VhpMemory *memory = pass->memory;
    bool due = change_at(pass, at) == change;

    if (!due || change != VHP_MERGE_WITHHOLD) {
        return due;
    }
    /* KSM may have started, or got to the frame, since the last scan. */
    vhp_loans_refresh(memory);
    if (memory->context.ksm_active && !memory->cannot_scan) {
        vhp_memory_rescan(memory, &pass->block->frames[at], 1);
    }
    return change_at(pass, at) == change;
}

/* Makes each @change that is due. Returns whether it got through. */
static bool advise_runs(Pass *pass, VhpMergeChange change)
{
    size_t nr_frames = pass->block->nr_frames, count;

    for (size_t at = 0; at < nr_frames; at += MAX(count, 1)) {
        size_t most = MIN(MAX_RUN_FRAMES, nr_frames - at);

        count = 0;
        while (count < most && is_due(pass, at + count, change)) {
            count++;
        }
        if (!count) {
            continue;
        }
        if (pass_must_yield(pass)) {
            return false;
        }
        advise_run(pass, at, count, change == VHP_MERGE_SHOW);
    }
    return true;
}

static void unmerge_frame(VhpMerger *merger, Pass *pass, size_t at)
{
    VhpMemory *memory = pass->memory;
    VhpFrame *frame = &pass->block->frames[at];
    int64_t start_ns = vhp_memory_cpu_ns(memory);

    /* It pays like a split frame: see vhp_frame_apparent_host(). */
    if (frame->ksm == VHP_KSM_LEAVING) {
        frame->ksm = VHP_KSM_TAKEN_BACK;
        vhp_memory_recount(memory, frame);
        vhp_memory_pretend(memory,
                           memory->context.estimator.cost_ns[VHP_OP_UNMERGE]);
    } else if (advise_run(pass, at, 1, false)) {
        int64_t took_ns = vhp_memory_cpu_ns(memory) - start_ns;

        vhp_estimator_learn(&memory->context.estimator, VHP_OP_UNMERGE,
                            took_ns);
        vhp_loans_spend(memory, vhp_frame_bytes(&memory->context));
        merger->unmerges++;
    }
}

/* merge=off is a promise, so it takes what is spare at any level. */
static bool may_unmerge(const VhpMemory *memory, const VhpBlock *block)
{
    return memory->context.merge == VHP_MERGE_OFF ?
               !block->nothing_spare :
               !vhp_block_lacks_room(block);
}

/* Returns whether it got through. */
static bool unmerge_frames(VhpMerger *merger, Pass *pass, uint32_t rate)
{
    VhpMemory *memory = pass->memory;

    for (size_t at = 0; at < pass->block->nr_frames; at++) {
        if (pass->block->frames[at].ksm != VHP_KSM_LEAVING &&
            change_at(pass, at) != VHP_MERGE_UNMERGE) {
            continue;
        }
        vhp_loans_refresh(memory);
        if (!may_unmerge(memory, pass->block)) {
            break;
        }
        if (pass_must_yield(pass) ||
            !vhp_bucket_take(&merger->quota, rate, vhp_memory_now_ms(memory))) {
            return false;
        }
        unmerge_frame(merger, pass, at);
    }
    return true;
}

static void choose_frames(VhpMemory *memory, VhpBlock *block,
                          const VhpGrant *grant)
{
    VhpMergeScope scope = scope_of(block);
    VhpMergeCaps caps =
        vhp_merge_caps(&scope, block->nr_frames, memory->plan.frames, grant,
                       &memory->host, &memory->context);

    if (block->shown && !block->choice_stale &&
        caps.ranges == block->caps.ranges &&
        caps.unmerged_percent == block->caps.unmerged_percent) {
        return;
    }
    block->shown = block->shown ?: g_new(bool, block->nr_frames);
    block->caps = caps;
    block->choice_stale = false;
    block->advice_pending = true;
    vhp_merge_select(block->shown, block->frames, block->nr_frames, &scope,
                     caps);
}

static bool has_advice_pending(const VhpBlock *block)
{
    for (size_t at = 0; at < block->nr_frames; at++) {
        if (!is_settled(block, at) ||
            block->frames[at].ksm == VHP_KSM_LEAVING) {
            return true;
        }
    }
    return false;
}

/* Returns when it next has work. */
static int64_t steer_block(VhpMerger *merger, VhpMemory *memory,
                           VhpBlock *block, const VhpInputs *inputs,
                           int64_t slice_ms)
{
    Pass pass = {
        .memory = memory,
        .block = block,
        .slice_ms =
            slice_ms ? MAX(slice_ms / (int64_t)memory->table.nr_blocks, 2) : 0,
    };
    bool through;

    choose_frames(memory, block, &inputs->grant);
    if (!block->advice_pending) {
        return INT64_MAX;
    }
    /* First save the huge pages that KSM has not got to yet. */
    through = advise_runs(&pass, VHP_MERGE_WITHHOLD) &&
              advise_runs(&pass, VHP_MERGE_SHOW) &&
              unmerge_frames(merger, &pass, inputs->settings.rate);
    block->advice_pending = !through || has_advice_pending(block);
    vhp_memory_survey(memory);
    if (!through) {
        return 0;
    }
    return block->advice_pending ? vhp_memory_now_ms(memory) + VHP_RETRY_MS :
                                   INT64_MAX;
}

int64_t vhp_merger_run(VhpMerger *merger, VhpMemory *memory,
                       const VhpInputs *inputs, int64_t slice_ms)
{
    int64_t due_ms = INT64_MAX;

    VHP_FOREACH_BLOCK(block, &memory->table) {
        VhpMergeScope scope = scope_of(block);

        if (vhp_merge_may_steer(&scope, &inputs->conditions,
                                &memory->context)) {
            int64_t block_ms =
                steer_block(merger, memory, block, inputs, slice_ms);

            due_ms = MIN(due_ms, block_ms);
        }
    }
    return due_ms;
}

const char *vhp_merger_reason(const VhpMemory *memory)
{
    VhpMergeFacts facts = {
        .has_mergeable_frames = memory->tally.mergeable,
        .ksm_off = memory->host.ksm_off,
        .unmerged_percent = 100,
    };

    VHP_FOREACH_BLOCK(block, &memory->table) {
        facts.lacks_room |= !may_unmerge(memory, block);
        if (block->backend.merge_allowed) {
            facts.unmerged_percent =
                MIN(facts.unmerged_percent, block->unmerged_percent);
        }
        facts.allowed |= block->backend.merge_allowed;
        facts.has_private_memory |=
            !block->backend.shared && !block->backend.hugetlb;
    }
    return vhp_merge_reason(&facts, &memory->context);
}
