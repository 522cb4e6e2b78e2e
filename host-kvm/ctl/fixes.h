/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The fixes that only doctor gives. The daemon's are in common/steps.h.
 * Each has a test that follows it.
 */
#ifndef VHP_FIXES_H
#define VHP_FIXES_H

#include "steps.h"

typedef enum VhpFix {
    VHP_FIX_NONE,
    VHP_FIX_THP_KERNEL,
    VHP_FIX_PAGE_SIZE,
    VHP_FIX_SHMEM,
    VHP_FIX_SHMEM_2M,
    VHP_FIX_COMPACT,
    VHP_FIX_LOAD_KVM,
    VHP_FIX_EPT,
    VHP_FIX_NPT,
    VHP_FIX_NX,
    VHP_FIX_MAX_PTES_NONE,
    VHP_FIX_MAX_MAP_COUNT, /* the value is to be appended */
    VHP_FIX_START_DAEMON,
    VHP_FIX_CORRECT_CONFIG,
    VHP_FIX_RUN_AS_ROOT,
    VHP_FIX_USE_ATTACH,
    VHP_FIX_USE_LAUNCHER,
    VHP_FIX_REPORT_FREE_PAGES,
    VHP_FIX_CONNECT_DEVICE,
    VHP_FIX_CONNECT_LAUNCHER,
    VHP_FIX_COUNT,
} VhpFix;

VhpAdvice vhp_fix(VhpFix fix);

#endif
