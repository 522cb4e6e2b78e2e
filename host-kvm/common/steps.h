/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The steps that the daemon can advise, in words. Each is one action, and has
 * a test in tests/avocado/ that follows it.
 */
#ifndef VHP_STEPS_H
#define VHP_STEPS_H

typedef enum VhpStep {
    VHP_STEP_NONE,
    /* Something forbids promotion. */
    VHP_STEP_NEWER_KERNEL,
    VHP_STEP_ALLOW_READING,
    VHP_STEP_ENABLE_THP,
    VHP_STEP_ENABLE_THP_2M,
    VHP_STEP_ALLOW_THP_FOR_PROCESS,
    VHP_STEP_PROMOTE_PROPERTY,
    VHP_STEP_PROMOTE_OVERRIDE,
    VHP_STEP_HUGETLBFS,
    /* A budget is reached. */
    VHP_STEP_BUDGET_PROPERTY,
    VHP_STEP_BUDGET_OPTION,
    VHP_STEP_BUDGET_CONFIG,
    VHP_STEP_BUDGET_OVERRIDE,
    VHP_STEP_RAISE_LIMIT,
    /* Memory is short. */
    VHP_STEP_FREE_HUGE_PAGES,
    VHP_STEP_FREE_MEMORY,
    VHP_STEP_RAISE_CGROUP_LIMIT,
    /* KSM has memory that is in use. */
    VHP_STEP_MERGE_COLD_PROPERTY,
    VHP_STEP_MERGE_COLD_OVERRIDE,
    VHP_STEP_MERGE_OFF_PROPERTY,
    VHP_STEP_MERGE_OFF_OVERRIDE,
    VHP_STEP_RAISE_MAX_UNMERGED,
    VHP_STEP_OBSERVE_AUTO,
    VHP_STEP_ENABLE_OBSERVER,
    VHP_STEP_FREE_DAMON,
    VHP_STEP_STOP_DAMON_USER,
    /* A part is old or missing. */
    VHP_STEP_UPGRADE_ENGINE,
    VHP_STEP_INSTALL_DRIVER,
    VHP_STEP_ADD_PORT,
    VHP_STEP_COUNT,
} VhpStep;

/* Both members are NULL if there is nothing to do. */
typedef struct VhpAdvice {
    const char *id; /* for programs; it never changes */
    const char *text; /* for people */
} VhpAdvice;

VhpAdvice vhp_step_advice(VhpStep step);

/* The id is the name of the VhpObstacle. Not every obstacle has a fix. */
VhpAdvice vhp_obstacle_advice(unsigned obstacle);

#endif
