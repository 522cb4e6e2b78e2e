/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/policy/paging.h"

#include "lib/arith.h"
#include "lib/pace.h"

#define USUAL_WEIGHT 100
/* The batch of a VM with the usual weight. Lighter ones get up to four. */
#define BATCH_BYTES (UINT64_C(32) << 20)
#define MOST_BATCHES 4
#define URGENT_PAUSE_MS 100
/* Above this, swap is likely to be the bottleneck, so we must not add to it. */
#define HEAVY_STALL_PERCENT 10
#define WINDOW_MS 60000
#define REFAULT_DIVISOR 4
#define MAX_SETBACKS 6

bool vhp_may_page_out(const VhpInputs *inputs, const VhpHostState *host)
{
    const VhpConditions *conditions = &inputs->conditions;

    /* Without room in swap, Linux would split the huge page and keep it. */
    return inputs->settings.page_out != VHP_PAGE_OUT_OFF &&
           host->swap_free >= MOST_BATCHES * BATCH_BYTES / 2 &&
           !host->limits_hidden && !conditions->incoming &&
           !conditions->dirty_logging && !conditions->pinned &&
           !conditions->locked;
}

unsigned vhp_weight_in_force(const VhpInputs *inputs)
{
    return inputs->grant.terms.weight  ?:
               inputs->settings.weight ?:
                                         USUAL_WEIGHT;
}

uint32_t vhp_frame_pageable_at_s(const VhpFrame *frame,
                                 const VhpContext *context, unsigned weight)
{
    /* Sparse frames are left to the kernel, which judges each base page. */
    if (frame->heat != VHP_HEAT_COLD || frame->guest == VHP_GUEST_BOOKED ||
        frame->mapped_pages < context->pages_per_frame / 2 ||
        frame->ksm == VHP_KSM_MERGED ||
        frame->finding.flags & (VHP_FOUND_STATIC | VHP_FOUND_UNMANAGED)) {
        return UINT32_MAX;
    }
    return vhp_min(frame->warm_at_s +
                       (uint64_t)context->cold_seconds *
                           vhp_max(weight, USUAL_WEIGHT / MOST_BATCHES) /
                           USUAL_WEIGHT,
                   UINT32_MAX);
}

static void note_setback(VhpPaging *paging, int64_t now_ms)
{
    paging->paused_until_ms =
        now_ms + ((int64_t)WINDOW_MS / 2 << paging->setbacks);
    paging->window_ends_ms = paging->paused_until_ms + WINDOW_MS;
    paging->setbacks += paging->setbacks < MAX_SETBACKS;
    paging->paged_in_window = paging->refaulted_in_window = 0;
}

void vhp_paging_review(VhpPaging *paging, const VhpHostState *host,
                       uint64_t refaulted_bytes, int64_t now_ms)
{
    paging->cached_bytes =
        vhp_excess(paging->cached_bytes,
                   vhp_excess(paging->last_swap_cached, host->swap_cached));
    paging->last_swap_cached = host->swap_cached;

    if (now_ms >= paging->window_ends_ms) {
        paging->window_ends_ms = now_ms + WINDOW_MS;
        paging->setbacks -= paging->setbacks > 0;
        paging->paged_in_window = paging->refaulted_in_window = 0;
    }
    paging->refaulted_in_window +=
        paging->paged_in_window ? refaulted_bytes : 0;
    if (paging->refaulted_in_window >
        paging->paged_in_window / REFAULT_DIVISOR) {
        note_setback(paging, now_ms);
    }
}

uint64_t vhp_paging_batch_bytes(const VhpPaging *paging,
                                const VhpInputs *inputs,
                                const VhpHostState *host, uint64_t shortfall)
{
    uint64_t most =
        vhp_min(BATCH_BYTES * USUAL_WEIGHT / vhp_weight_in_force(inputs),
                MOST_BATCHES * BATCH_BYTES);
    bool ahead = inputs->settings.page_out == VHP_PAGE_OUT_ALWAYS &&
                 !host->stall_percent;

    return ahead ? most :
                   vhp_min(vhp_excess(shortfall, paging->cached_bytes), most);
}

void vhp_paging_note_batch(VhpPaging *paging, const VhpHostState *host,
                           uint64_t paged_bytes, bool urgent, int64_t now_ms)
{
    if (!paged_bytes) {
        note_setback(paging, now_ms);
        return;
    }
    paging->cached_bytes += vhp_min(
        paged_bytes, vhp_excess(host->swap_cached, paging->last_swap_cached));
    paging->last_swap_cached = host->swap_cached;
    paging->paged_in_window += paged_bytes;
    paging->paused_until_ms =
        now_ms + (urgent && host->stall_percent < HEAVY_STALL_PERCENT ?
                      URGENT_PAUSE_MS :
                      VHP_RETRY_MS);
}

void vhp_guest_level_raise(VhpGuestLevel *level, VhpLevel to, int64_t now_ms)
{
    *(to == VHP_LEVEL_SHORT ? &level->short_until_ms :
                              &level->saving_until_ms) = now_ms + WINDOW_MS;
}

VhpLevel vhp_guest_level(const VhpGuestLevel *level, int64_t now_ms)
{
    if (now_ms < level->short_until_ms) {
        return VHP_LEVEL_SHORT;
    }
    return now_ms < level->saving_until_ms ? VHP_LEVEL_SAVING : VHP_LEVEL_AMPLE;
}
