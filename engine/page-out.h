/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Pages whole cold frames out to the host's swap, as engine/policy/paging.h
 * says. */
#ifndef VHP_PAGE_OUT_H
#define VHP_PAGE_OUT_H

#include "engine/memory.h"
#include "engine/policy/paging.h"

/* Start it zeroed. */
typedef struct VhpPager {
    VhpPaging paging;
    /* Finding the coldest frames takes a pass over all, so it is not done in
     * each round. */
    int64_t searched_ms;
    uint64_t paged_bytes;
} VhpPager;

/* Whether frames are likely to be paged out soon, so that heat is needed */
bool vhp_pager_is_alert(const VhpMemory *memory, const VhpInputs *inputs);

/* Works for about @slice_ms at most. Returns when it next has work, or
 * INT64_MAX. */
int64_t vhp_pager_run(VhpPager *pager, VhpMemory *memory,
                      const VhpInputs *inputs, int64_t slice_ms);

#endif
