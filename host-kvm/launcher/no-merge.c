/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "no-merge.h"

#include <stdatomic.h>
#include <sys/prctl.h>

/* The build host's headers may not have it yet. */
#ifndef PR_SET_MEMORY_MERGE
#define PR_SET_MEMORY_MERGE 67
#endif

static atomic_bool is_on;

void vhp_no_merge_begin(void)
{
    prctl(PR_SET_MEMORY_MERGE, 0, 0, 0, 0);
    is_on = true;
}

void vhp_no_merge_set(bool on)
{
    is_on = on;
}

bool vhp_no_merge_is_on(void)
{
    return is_on;
}
