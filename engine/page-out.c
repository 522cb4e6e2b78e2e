/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/page-out.h"

#include "engine/loans.h"
#include "engine/policy/level.h"
#include "lib/arith.h"

bool vhp_pager_is_alert(const VhpMemory *memory, const VhpInputs *inputs)
{
    return vhp_may_page_out(inputs, &memory->host) && !memory->cannot_scan &&
           (inputs->settings.page_out == VHP_PAGE_OUT_ALWAYS ||
            vhp_loans_are_tight(memory));
}

/* Lists the coldest frames that are due. Returns when the next one will be. */
static int64_t find_coldest(const VhpMemory *memory, const VhpInputs *inputs,
                            bool urgent, VhpShortlist *coldest)
{
    const VhpContext *context = &memory->context;
    unsigned weight = vhp_weight_in_force(inputs);
    uint32_t next_s = UINT32_MAX;

    VHP_FOREACH_BLOCK(block, &memory->table) {
        /* One full node is not helped by paging out on another. */
        if (urgent && !vhp_shortfall(&memory->host, block->supply)) {
            continue;
        }
        VHP_FOREACH_FRAME(frame, block) {
            uint32_t at_s = vhp_frame_pageable_at_s(frame, context, weight);

            if (at_s > context->now_s) {
                next_s = MIN(next_s, at_s);
            } else {
                /* The guest writes to a free frame before it reads it. */
                vhp_shortlist_offer(
                    coldest, frame,
                    frame->guest == VHP_GUEST_FREE ?
                        UINT16_MAX :
                        MIN(context->now_s - at_s, UINT16_MAX - 1));
            }
        }
    }
    return next_s == UINT32_MAX ? INT64_MAX : next_s * INT64_C(1000);
}

/* Returns how much of the frame has left the page tables. */
static uint64_t page_out_frame(VhpMemory *memory, VhpFrame *frame)
{
    VhpKernel *kernel = memory->kernel;
    unsigned pages_before = frame->mapped_pages;

    kernel->ops->page_out(kernel, vhp_table_address_of(&memory->table, frame));
    frame->paged_out = true;
    /* If it has stayed, other frames go before it is tried again. */
    frame->warm_at_s = memory->context.now_s;
    if (!vhp_memory_rescan(memory, frame, 1)) {
        return 0;
    }
    return vhp_excess(pages_before, frame->mapped_pages) * kernel->page_size;
}

static void page_out_batch(VhpPager *pager, VhpMemory *memory,
                           const VhpShortlist *coldest, uint64_t wanted,
                           int64_t slice_ms)
{
    int64_t deadline_ms = vhp_memory_now_ms(memory) + slice_ms;
    bool urgent = vhp_loans_shortfall(memory);
    uint64_t paged = 0;

    for (unsigned i = 0; i < coldest->length && paged < wanted; i++) {
        uint64_t bytes = page_out_frame(memory, coldest->frames[i]);

        paged += bytes;
        /* The cgroup may have no swap, and each try splits a huge page. */
        if (!bytes || vhp_memory_must_yield(memory, deadline_ms)) {
            break;
        }
    }
    pager->paged_bytes += paged;
    vhp_loans_repay(memory, paged);
    vhp_paging_note_batch(&pager->paging, &memory->host, paged, urgent,
                          vhp_memory_now_ms(memory));
    vhp_memory_survey(memory);
}

int64_t vhp_pager_run(VhpPager *pager, VhpMemory *memory,
                      const VhpInputs *inputs, int64_t slice_ms)
{
    int64_t now_ms = vhp_memory_now_ms(memory), next_ms;
    uint64_t shortfall = vhp_loans_shortfall(memory), wanted;
    VhpPaging *paging = &pager->paging;
    VhpShortlist coldest = { 0 };

    vhp_paging_review(paging, &memory->host, memory->refaulted_bytes, now_ms);
    memory->refaulted_bytes = 0;
    if (!vhp_pager_is_alert(memory, inputs)) {
        return INT64_MAX;
    }
    next_ms = MAX(paging->paused_until_ms, pager->searched_ms + VHP_RETRY_MS);
    if (now_ms < next_ms || !slice_ms) {
        return next_ms;
    }

    wanted = vhp_paging_batch_bytes(paging, inputs, &memory->host, shortfall);
    /* Other VMs can use up the host's memory without any sign in this one. */
    if (!wanted) {
        return now_ms + vhp_loans_calm_ms(memory);
    }
    next_ms = find_coldest(memory, inputs, shortfall, &coldest);
    if (!coldest.length) {
        pager->searched_ms = now_ms;
        return next_ms;
    }
    page_out_batch(pager, memory, &coldest, wanted, slice_ms);
    return paging->paused_until_ms;
}
