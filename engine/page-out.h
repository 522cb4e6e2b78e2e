/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Pages whole cold frames out to the host's swap. See policy/paging.h. */
#ifndef VHP_PAGE_OUT_H
#define VHP_PAGE_OUT_H

#include "engine/memory.h"
#include "engine/policy/paging.h"

/* Start it zeroed. */
typedef struct VhpPager {
    VhpPaging paging;
    /* A search visits every frame, so a fruitless one is not repeated soon. */
    int64_t searched_ms;
    uint64_t paged_bytes;
} VhpPager;

/* Whether frames are likely to be paged out soon, so that heat is needed */
bool vhp_pager_is_alert(const VhpMemory *memory, const VhpInputs *inputs);

/* Works for up to @slice_ms. Returns when it next has work, or INT64_MAX. */
int64_t vhp_pager_run(VhpPager *pager, VhpMemory *memory,
                      const VhpInputs *inputs, int64_t slice_ms);

#endif
