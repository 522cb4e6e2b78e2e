/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/loans.h"

#include "lib/arith.h"
#include "engine/policy/context.h"
#include "engine/policy/level.h"

#define HOST_FRESH_MS 50
/*
 * Each VM may use at most 1/128 of the spare memory between two readings, so
 * that 128 VMs acting at once still leave the reserve.
 */
#define RIVAL_SPENDERS 128
/* A cgroup's limit is near when its room is less than this part of the VM. */
#define NEAR_LIMIT_DIVISOR 4

/* Without the kernel's figure, each frame with a merged page counts whole. */
static uint64_t merged_bytes(const VhpMemory *memory)
{
    return memory->host.merged_bytes == VHP_LINK_NONE ?
               memory->tally.merged << memory->kernel->frame_shift :
               memory->host.merged_bytes;
}

/* What the VM would grow by if its guest wrote to all of its RAM */
static uint64_t possible_growth(const VhpMemory *memory)
{
    const VhpTable *table = &memory->table;
    uint64_t frames = 0;

    for (size_t i = 0; i < table->nr_views; i++) {
        frames +=
            table->views[i].block->backend.hugetlb ? 0 : table->views[i].count;
    }
    return vhp_excess(frames << memory->kernel->frame_shift,
                      memory->tally.mapped_pages * memory->kernel->page_size) +
           merged_bytes(memory);
}

static void refresh_obstacle(const VhpMemory *memory, VhpBlock *block)
{
    bool denied = memory->host.shmem_denied && block->backend.shared;
    VhpObstacle obstacle = block->backend.obstacle ?:
                               denied              ? VHP_OBSTACLE_SHMEM_DENIED :
                                                     VHP_OBSTACLE_NONE;

    if (obstacle != block->obstacle) {
        block->obstacle = obstacle;
        vhp_block_review_all(block);
    }
}

static void grade_block(VhpMemory *memory, VhpBlock *block)
{
    bool lacked_room = vhp_block_lacks_room(block);

    block->node_level =
        block->supply.total ?
            vhp_supply_level(block->supply, block->node_level, &memory->host,
                             merged_bytes(memory)) :
            memory->host_level;
    block->level = memory->limit_in_reach ?
                       VHP_LEVEL_SHORT :
                       MAX(block->node_level, memory->host_level);
    block->nothing_spare = vhp_min(vhp_host_spare(&memory->host),
                                   vhp_supply_spare(block->supply)) <
                           vhp_frame_bytes(&memory->context);
    block->unmerged_percent =
        vhp_min(vhp_supply_unmerged_percent(memory->host.memory, block->level),
                vhp_supply_unmerged_percent(block->supply, block->level));
    if (vhp_block_lacks_room(block) != lacked_room) {
        vhp_block_review_all(block);
    }
}

static void grade_all(VhpMemory *memory)
{
    const VhpHostState *host = &memory->host;

    vhp_context_note_host(&memory->context, host, merged_bytes(memory));
    memory->host_level = vhp_supply_level(host->memory, memory->host_level,
                                          host, merged_bytes(memory));
    memory->limit_in_reach = vhp_limit_is_in_reach(
        host, memory->limit_was_in_reach, possible_growth(memory));
    memory->context.may_trade =
        memory->limit_in_reach && vhp_cgroup_has_headroom(host) &&
        memory->repaid_bytes >= vhp_frame_bytes(&memory->context) &&
        memory->host_level != VHP_LEVEL_SHORT && vhp_supply_spare(host->memory);
    VHP_FOREACH_BLOCK(block, &memory->table) {
        if (!block->backend.hugetlb) {
            grade_block(memory, block);
            memory->context.may_trade &= vhp_supply_spare(block->supply) > 0;
        }
    }
}

void vhp_loans_refresh(VhpMemory *memory)
{
    VhpKernel *kernel = memory->kernel;
    uint64_t spare;

    if (vhp_memory_now_ms(memory) < memory->host_fresh_until_ms) {
        return;
    }
    kernel->ops->read_host(kernel, &memory->host);
    spare = vhp_host_spare(&memory->host);
    VHP_FOREACH_BLOCK(block, &memory->table) {
        if (block->backend.hugetlb) {
            continue;
        }
        refresh_obstacle(memory, block);
        block->supply = kernel->ops->read_nodes(
            kernel, kernel->ops->allowed_nodes(kernel, block->backend.host));
        /* Nothing is lent on full nodes, so they must not hold up others. */
        spare = vhp_min(spare, vhp_supply_spare(block->supply) ?: spare);
    }
    grade_all(memory);
    memory->host_fresh_until_ms = vhp_memory_now_ms(memory) + HOST_FRESH_MS;
    memory->host_fresh_for_bytes = spare / RIVAL_SPENDERS;
    memory->host_read_at_ms = vhp_memory_now_ms(memory);
    memory->spare_bytes = spare;
}

void vhp_loans_watch(VhpMemory *memory)
{
    if (vhp_memory_now_ms(memory) >= memory->host_read_at_ms + VHP_RETRY_MS) {
        vhp_loans_refresh(memory);
    }
}

int64_t vhp_loans_due_ms(const VhpMemory *memory)
{
    bool waiting = memory->tally.backing.no_memory ||
                   vhp_loans_level(memory) == VHP_LEVEL_SHORT;
    int64_t calm_ms = waiting ? VHP_RETRY_MS : vhp_loans_calm_ms(memory);

    return memory->context.ksm_active || memory->tally.backing.no_memory ?
               memory->host_read_at_ms + calm_ms :
               INT64_MAX;
}

bool vhp_loans_review(VhpMemory *memory)
{
    bool was_taken_to_be = memory->limit_in_reach;

    grade_all(memory);
    memory->limit_was_in_reach = memory->limit_in_reach;
    return memory->limit_in_reach != was_taken_to_be;
}

void vhp_loans_spend(VhpMemory *memory, uint64_t bytes)
{
    if (bytes > memory->host_fresh_for_bytes) {
        memory->host_fresh_until_ms = 0;
    }
    memory->host_fresh_for_bytes =
        vhp_excess(memory->host_fresh_for_bytes, bytes);
    memory->loaned_bytes += bytes;
    memory->repaid_bytes = vhp_excess(memory->repaid_bytes, bytes);
}

void vhp_loans_repay(VhpMemory *memory, uint64_t bytes)
{
    memory->repaid_bytes += bytes;
    memory->host_fresh_until_ms = 0;
    vhp_loans_refresh(memory);
}

uint64_t vhp_loans_shortfall(const VhpMemory *memory)
{
    uint64_t shortfall = 0;

    VHP_FOREACH_BLOCK(block, &memory->table) {
        if (!block->backend.hugetlb) {
            shortfall =
                vhp_max(shortfall, vhp_shortfall(&memory->host, block->supply));
        }
    }
    return shortfall;
}

bool vhp_loans_are_tight(const VhpMemory *memory)
{
    uint64_t ram_bytes = memory->plan.frames << memory->kernel->frame_shift;
    bool tight = vhp_supply_is_tight(memory->host.memory, memory->host_level) ||
                 (memory->limit_in_reach &&
                  memory->host.cgroup_room < ram_bytes / NEAR_LIMIT_DIVISOR);

    VHP_FOREACH_BLOCK(block, &memory->table) {
        tight |= vhp_supply_is_tight(block->supply, block->node_level);
    }
    return tight || vhp_loans_shortfall(memory);
}

int64_t vhp_loans_calm_ms(const VhpMemory *memory)
{
    return MAX(vhp_spare_lasts_ms(memory->spare_bytes), VHP_RETRY_MS);
}

VhpLevel vhp_loans_level(const VhpMemory *memory)
{
    VhpLevel level = memory->host_level;

    VHP_FOREACH_BLOCK(block, &memory->table) {
        level = MAX(level, block->level);
    }
    return level;
}

VhpLevel vhp_loans_node_level(const VhpMemory *memory, unsigned node)
{
    VhpLevel level = memory->host_level;

    VHP_FOREACH_BLOCK(block, &memory->table) {
        if (block->nodes & VHP_NODE_BIT(node)) {
            level = MAX(level, block->node_level);
        }
    }
    return level;
}
