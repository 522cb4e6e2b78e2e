/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Which frames to page out, how fast, and what to ask of the guest.
 *
 * The host's kernel sees one accessed bit for a huge page, and evicts hot
 * memory along with cold. Whole frames that are known to be cold therefore go
 * first.
 */
#ifndef VHP_PAGING_H
#define VHP_PAGING_H

#include "engine/policy/frame.h"
#include "engine/policy/inputs.h"

/* Start it zeroed. */
typedef struct VhpPaging {
    int64_t paused_until_ms;
    /* How often paging out has lately failed or been undone by refaults */
    unsigned setbacks;
    int64_t window_ends_ms;
    uint64_t paged_in_window;
    uint64_t refaulted_in_window;
    /* Paged out, but still in the swap cache, which the kernel frees first */
    uint64_t cached_bytes;
    uint64_t last_swap_cached;
} VhpPaging;

bool vhp_may_page_out(const VhpInputs *inputs, const VhpHostState *host);

/* The VM's weight as the daemon counts it, or else its own */
unsigned vhp_weight_in_force(const VhpInputs *inputs);

/* When the frame will have been cold for long enough, or UINT32_MAX */
uint32_t vhp_frame_pageable_at_s(const VhpFrame *frame,
                                 const VhpContext *context, unsigned weight);

/* Call it before each batch, with what has come back since the last call. */
void vhp_paging_review(VhpPaging *paging, const VhpHostState *host,
                       uint64_t refaulted_bytes, int64_t now_ms);

/* How much the next batch may page out */
uint64_t vhp_paging_batch_bytes(const VhpPaging *paging,
                                const VhpInputs *inputs,
                                const VhpHostState *host, uint64_t shortfall);

/* @host must have been read after the batch. */
void vhp_paging_note_batch(VhpPaging *paging, const VhpHostState *host,
                           uint64_t paged_bytes, bool urgent, int64_t now_ms);

/* Start it zeroed. */
typedef struct VhpGuestLevel {
    int64_t saving_until_ms;
    int64_t short_until_ms;
} VhpGuestLevel;

/*
 * The level depends on no figure of KSM's, and is held for a minute. So a guest
 * cannot use it to probe for duplicates or to follow its neighbours' activity.
 */
void vhp_guest_level_raise(VhpGuestLevel *level, VhpLevel to, int64_t now_ms);
VhpLevel vhp_guest_level(const VhpGuestLevel *level, int64_t now_ms);

#endif
