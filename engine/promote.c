/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/promote.h"

#include <errno.h>

#include "policy/host/outcome.h"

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
        bool blocked = vhp_plan_blocks_thp(&memory->plan, block->thp_blocked);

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

static bool claim_frame(VhpMemory *memory, const VhpFrame *frame)
{
    return memory->hooks.claim(memory->hooks.opaque,
                               vhp_table_address_of(&memory->table, frame),
                               vhp_kernel_frame_size(memory->kernel));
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
    if (shared && !claim_frame(memory, frame)) {
        return false;
    }
    huge = vhp_memory_rescan(memory, frame) && frame->host == VHP_HOST_HUGE;
    if (huge) {
        kernel->ops->split(kernel, address);
        if (shared) {
            kernel->ops->remap(kernel, address);
        }
        vhp_memory_rescan(memory, frame);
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
        if (vhp_should_vacate(recipient, &memory->context)) {
            ret = vacate_frame(promoter, memory, frame, recipient);
        }
        vhp_note_demotion(frame, &memory->context, recipient,
                          vhp_memory_cpu_ns(memory) - start_ns);
        promoter->demotions++;
    }
    VHP_TRACE(memory->hooks.tracer, demote,
              vhp_table_address_of(&memory->table, frame),
              vhp_frame_worth(frame), recipient, ret);
    return !frame->stuck;
}

static void collapse_frame(VhpPromoter *promoter, VhpMemory *memory,
                           VhpFrame *frame)
{
    const VhpBlock *block = vhp_table_block_of(&memory->table, frame);
    uint8_t *address = vhp_table_address_of(&memory->table, frame);
    VhpKernel *kernel = memory->kernel;
    bool was_huge = frame->host == VHP_HOST_HUGE;
    int64_t start_ns = vhp_memory_cpu_ns(memory);
    /*
     * An exposed frame that KSM left huge needs no collapse. It must still
     * succeed only where a split one would: see policy/host/frame.h.
     */
    int ret = was_huge ?
                  kernel->ops->trial_collapse(kernel, frame->node) :
                  kernel->ops->collapse(kernel, address, block->thp_blocked);

    VHP_TRACE(memory->hooks.tracer, promote, address, vhp_frame_worth(frame),
              ret);
    if (ret) {
        promoter->failures++;
        vhp_note_failed_collapse(&memory->plan, &memory->context, frame, ret,
                                 vhp_memory_now_ms(memory));
        return;
    }
    promoter->promotions += !was_huge;
    vhp_note_collapse(&memory->plan, &memory->context, frame,
                      vhp_memory_cpu_ns(memory) - start_ns);
    vhp_memory_rescan(memory, frame);
}

static bool still_worth_promoting(VhpMemory *memory, VhpFrame *frame)
{
    vhp_memory_note_discards(memory);
    return vhp_memory_rescan(memory, frame) &&
           vhp_still_worth_promoting(frame, is_shared(memory, frame),
                                     &memory->context);
}

static void take_step(VhpPromoter *promoter, VhpMemory *memory, VhpStep step,
                      VhpRecipient recipient)
{
    vhp_memory_refresh_host(memory);
    if (!step.candidate) {
        demote_frame(promoter, memory, step.victim, recipient);
        return;
    }

    /* Make room first: a claim keeps a balloon waiting, so it must be brief. */
    if (step.victim && still_worth_promoting(memory, step.candidate) &&
        !demote_frame(promoter, memory, step.victim, recipient)) {
        return;
    }
    if (!claim_frame(memory, step.candidate)) {
        return;
    }
    if (!still_worth_promoting(memory, step.candidate)) {
        vhp_frame_tried(step.candidate, &memory->context);
    } else if (vhp_plan_fits(&memory->plan, step.candidate)) {
        collapse_frame(promoter, memory, step.candidate);
    }
    memory->hooks.release(memory->hooks.opaque);
}

bool vhp_promoter_run(VhpPromoter *promoter, VhpMemory *memory,
                      const VhpInputs *inputs, int64_t slice_ms)
{
    uint64_t done_before = promoter->promotions + promoter->demotions;
    int64_t deadline_ms = vhp_memory_now_ms(memory) + slice_ms;
    int64_t start_ns = vhp_memory_cpu_ns(memory);
    bool interrupted = false;
    VhpStep step;

    while (!interrupted && vhp_plan_next(&memory->plan, &memory->context,
                                         vhp_memory_now_ms(memory), &step)) {
        interrupted = vhp_memory_must_yield(memory, deadline_ms) ||
                      !vhp_bucket_take(&promoter->steps, inputs->settings.rate,
                                       vhp_memory_now_ms(memory));
        if (!interrupted) {
            take_step(promoter, memory, step,
                      vhp_step_recipient(step, &inputs->grant));
        }
    }
    if (!interrupted || !vhp_plan_over_budget(&memory->plan)) {
        vhp_promoter_release_scratch(promoter, memory->kernel);
    }
    memory->paced_ns += vhp_memory_cpu_ns(memory) - start_ns;
    /* The plan lists only the best few, so progress means there may be more. */
    return interrupted ||
           promoter->promotions + promoter->demotions != done_before;
}
