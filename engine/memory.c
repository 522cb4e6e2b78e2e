/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/memory.h"

#include "policy/host/context.h"

#define HOST_FRESH_MS 50
#define NS_PER_MS 1000000

void vhp_memory_init(VhpMemory *memory, VhpKernel *kernel,
                     const VhpHooks *hooks)
{
    *memory = (VhpMemory){
        .kernel = kernel,
        .hooks = *hooks,
        .table = { .kernel = kernel, .tracer = hooks->tracer },
        .cannot_scan = kernel->cannot_scan,
    };
    vhp_context_init(&memory->context, vhp_kernel_frame_size(kernel),
                     kernel->page_size);
    vhp_plan_init(&memory->plan);
}

void vhp_memory_begin_round(VhpMemory *memory, int64_t now_ms)
{
    memory->round_began_ms = now_ms;
    memory->round_began_ns = memory->kernel->ops->elapsed_ns(memory->kernel);
    memory->paced_ns = 0;
}

int64_t vhp_memory_now_ms(const VhpMemory *memory)
{
    int64_t now_ns = memory->kernel->ops->elapsed_ns(memory->kernel);

    return memory->round_began_ms +
           (now_ns - memory->round_began_ns) / NS_PER_MS;
}

int64_t vhp_memory_cpu_ns(const VhpMemory *memory)
{
    return memory->kernel->ops->cpu_ns(memory->kernel);
}

bool vhp_memory_must_yield(const VhpMemory *memory, int64_t deadline_ms)
{
    return memory->hooks.should_stop(memory->hooks.opaque) ||
           vhp_memory_now_ms(memory) >= deadline_ms;
}

void vhp_memory_survey(VhpMemory *memory)
{
    memory->tally = (VhpTally){ 0 };
    vhp_plan_begin(&memory->plan);
    VHP_FOREACH_BLOCK(block, &memory->table) {
        VHP_FOREACH_FRAME(frame, block) {
            vhp_frame_assess(frame, &memory->context);
            vhp_plan_add(&memory->plan, frame, &memory->context);
            vhp_tally_add(&memory->tally, frame, &memory->context);
        }
    }
}

bool vhp_memory_rescan(VhpMemory *memory, VhpFrame *frame)
{
    bool was_huge = frame->host == VHP_HOST_HUGE;
    int ret = memory->kernel->ops->scan(
        memory->kernel, vhp_table_address_of(&memory->table, frame), frame, 1);

    vhp_plan_count(&memory->plan, frame->node,
                   (frame->host == VHP_HOST_HUGE) - was_huge);
    return !ret;
}

void vhp_memory_refresh_host(VhpMemory *memory)
{
    if (vhp_memory_now_ms(memory) < memory->host_fresh_until_ms) {
        return;
    }
    memory->kernel->ops->read_host(memory->kernel, &memory->host);
    memory->host_fresh_until_ms = vhp_memory_now_ms(memory) + HOST_FRESH_MS;
    vhp_context_note_host(&memory->context, &memory->host);
}

void vhp_memory_note_discards(VhpMemory *memory)
{
    vhp_context_note_discards(
        &memory->context, memory->hooks.discard_count(memory->hooks.opaque));
}
