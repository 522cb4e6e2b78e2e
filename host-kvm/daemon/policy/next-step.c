/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "policy/next-step.h"

#include <stddef.h>

#include "lib/arith.h"
#include "lib/obstacle.h"

/* Every guest has a few frames that cannot be helped. */
#define NOTEWORTHY_BYTES (UINT64_C(16) << 20)
#define NOTEWORTHY_FRAMES 8
#define NOTEWORTHY_DIVISOR 20

/* A part of the unbacked memory, and the step that would back it */
typedef struct Cause {
    uint64_t bytes;
    VhpStep step;
} Cause;

static bool has_flag(const VhpLinkReport *report, uint32_t flag)
{
    return report->flags & flag;
}

static VhpStep by_carrier(const VhpLinkReport *report, VhpStep for_device,
                          VhpStep for_launcher)
{
    return report->carrier == VHP_CARRIER_DEVICE ? for_device : for_launcher;
}

bool vhp_lacks_heat(const VhpLinkReport *report)
{
    return report->heat_source == VHP_HEAT_SOURCE_NONE &&
           report->merge == VHP_MERGE_COLD && report->mergeable &&
           !has_flag(report, VHP_REPORT_F_NO_HEAT | VHP_REPORT_F_KSM_OFF);
}

/* The unbacked bytes that only the VM's state explains */
static uint64_t waiting_bytes(const VhpLinkReport *report)
{
    uint64_t rest = report->unbacked_bytes;

    rest = vhp_excess(rest, report->unbacked_sparse_bytes);
    rest = vhp_excess(rest, report->unbacked_swapped_bytes);
    rest = vhp_excess(rest, report->unbacked_ksm_bytes);
    return vhp_excess(rest, report->unbacked_no_memory_bytes);
}

uint64_t vhp_avoidable_bytes(const VhpLinkReport *report)
{
    bool merged_on_purpose =
        report->merge != VHP_MERGE_OFF && !vhp_lacks_heat(report);
    uint64_t rest = report->unbacked_bytes;

    rest = vhp_excess(rest, report->unbacked_sparse_bytes);
    rest = vhp_excess(rest, report->unbacked_swapped_bytes);
    return vhp_excess(rest, merged_on_purpose ? report->unbacked_ksm_bytes : 0);
}

static VhpStep step_for_reading(const VhpLinkReport *report)
{
    return has_flag(report, VHP_REPORT_F_LIMITS_HIDDEN) ?
               VHP_STEP_ALLOW_READING :
               VHP_STEP_NONE;
}

static VhpStep step_for_disabled(const VhpLinkReport *report,
                                 const VhpHostFacts *host)
{
    if (has_flag(report, VHP_REPORT_F_THP_DISABLED)) {
        return VHP_STEP_ALLOW_THP_FOR_PROCESS;
    }
    if (host->thp_step) {
        return host->thp_step;
    }
    if (!has_flag(report, VHP_REPORT_F_PROMOTE)) {
        return by_carrier(report, VHP_STEP_PROMOTE_PROPERTY,
                          VHP_STEP_PROMOTE_OVERRIDE);
    }
    return step_for_reading(report);
}

static VhpStep step_for_capped(const VhpLinkReport *report,
                               const VhpVmFacts *vm, const VhpHostFacts *host)
{
    if (has_flag(report, VHP_REPORT_F_CGROUP_FULL)) {
        return VHP_STEP_RAISE_CGROUP_LIMIT;
    }
    switch (vm->budget_source) {
    case VHP_SOURCE_CONFIG:
        return VHP_STEP_BUDGET_CONFIG;
    case VHP_SOURCE_OVERRIDE:
        return VHP_STEP_BUDGET_OVERRIDE;
    default:
        break;
    }
    /* A share of one scarce node does not show in the VM's total budget. */
    if (vm->budget_source == VHP_SOURCE_VM &&
        report->own_budget != VHP_LINK_NONE) {
        return by_carrier(report, VHP_STEP_BUDGET_PROPERTY,
                          VHP_STEP_BUDGET_OPTION);
    }
    if (vm->on_scarce_node) {
        return VHP_STEP_FREE_HUGE_PAGES;
    }
    return host->has_limit ? VHP_STEP_RAISE_LIMIT : VHP_STEP_NONE;
}

static VhpStep step_for_state(const VhpLinkReport *report, const VhpVmFacts *vm,
                              const VhpHostFacts *host)
{
    switch (report->state) {
    case VHP_STATE_CAPPED:
        return step_for_capped(report, vm, host);
    case VHP_STATE_STARVED:
        return VHP_STEP_FREE_HUGE_PAGES;
    case VHP_STATE_DISABLED:
        return step_for_disabled(report, host);
    case VHP_STATE_PINNED:
        return VHP_STEP_HUGETLBFS;
    default:
        return VHP_STEP_NONE;
    }
}

static VhpStep step_for_no_memory(const VhpLinkReport *report)
{
    if (step_for_reading(report)) {
        return step_for_reading(report);
    }
    return has_flag(report, VHP_REPORT_F_CGROUP_TIGHT) ?
               VHP_STEP_RAISE_CGROUP_LIMIT :
               VHP_STEP_FREE_MEMORY;
}

static VhpStep step_for_driver(const VhpLinkReport *report)
{
    if (report->carrier == VHP_CARRIER_ATTACH) {
        return VHP_STEP_NONE;
    }
    /* On a legacy transport, the state's reason has the fix. */
    if (has_flag(report, VHP_REPORT_F_DRIVER | VHP_REPORT_F_LEGACY_TRANSPORT)) {
        return VHP_STEP_NONE;
    }
    return has_flag(report, VHP_REPORT_F_PORT) ?
               VHP_STEP_INSTALL_DRIVER :
               by_carrier(report, VHP_STEP_INSTALL_DRIVER, VHP_STEP_ADD_PORT);
}

/* At the cap, KSM sees just the share of RAM that heat may not withhold. */
static bool is_at_unmerged_cap(const VhpLinkReport *report,
                               const VhpHostFacts *host)
{
    uint64_t least = report->frames * (100 - host->max_unmerged_percent) / 100;

    return host->max_unmerged_percent < 100 &&
           report->mergeable <= least + NOTEWORTHY_FRAMES;
}

static VhpStep step_for_ksm(const VhpLinkReport *report, const VhpVmFacts *vm,
                            const VhpHostFacts *host)
{
    VhpStep merge_off = by_carrier(report, VHP_STEP_MERGE_OFF_PROPERTY,
                                   VHP_STEP_MERGE_OFF_OVERRIDE);
    bool guest_has_heat =
        has_flag(report, VHP_REPORT_F_DRIVER) && vm->trusts_guest;

    if (report->carrier == VHP_CARRIER_ATTACH) {
        return VHP_STEP_NONE;
    }
    /* With merge=off, the engine is taking the frames back already. */
    if (report->merge == VHP_MERGE_OFF || step_for_reading(report)) {
        return step_for_reading(report);
    }
    /* Without heat, merge=cold would leave KSM all that it has. */
    if (report->merge == VHP_MERGE_ALL) {
        return guest_has_heat || host->can_observe ?
                   by_carrier(report, VHP_STEP_MERGE_COLD_PROPERTY,
                              VHP_STEP_MERGE_COLD_OVERRIDE) :
                   merge_off;
    }
    if (!vhp_lacks_heat(report)) {
        return is_at_unmerged_cap(report, host) ? VHP_STEP_RAISE_MAX_UNMERGED :
                                                  merge_off;
    }
    if (host->observer_step) {
        return host->observer_step;
    }
    return vm->trusts_guest && step_for_driver(report) ?
               step_for_driver(report) :
               merge_off;
}

static bool is_noteworthy(const VhpLinkReport *report, uint64_t bytes)
{
    return bytes >= NOTEWORTHY_BYTES &&
           bytes >= report->backed_bytes / NOTEWORTHY_DIVISOR +
                        report->unbacked_bytes / NOTEWORTHY_DIVISOR;
}

/*
 * Frames with gaps and frames in swap have no step. They return only when the
 * guest uses their memory again, and no setting brings that about.
 */
static VhpStep step_for_unbacked(const VhpLinkReport *report,
                                 const VhpVmFacts *vm, const VhpHostFacts *host)
{
    const Cause causes[] = {
        { waiting_bytes(report), step_for_state(report, vm, host) },
        { report->unbacked_no_memory_bytes, step_for_no_memory(report) },
        { report->unbacked_ksm_bytes, step_for_ksm(report, vm, host) },
    };
    Cause largest = { 0, VHP_STEP_NONE };

    if (report->host_huge == VHP_LINK_NONE) {
        return causes[0].step;
    }
    for (size_t i = 0; i < sizeof(causes) / sizeof(*causes); i++) {
        if (causes[i].step && causes[i].bytes > largest.bytes) {
            largest = causes[i];
        }
    }
    return is_noteworthy(report, largest.bytes) ? largest.step : VHP_STEP_NONE;
}

static VhpStep choose_step(const VhpLinkReport *report, const VhpVmFacts *vm,
                           const VhpHostFacts *host)
{
    VhpStep step = step_for_unbacked(report, vm, host);
    bool at_rest = report->state == VHP_STATE_SETTLED ||
                   report->state == VHP_STATE_LIMITED;

    if (step) {
        return step;
    }
    if (report->state == VHP_STATE_UNSUPPORTED && host->lacks_pagemap_scan) {
        return VHP_STEP_NEWER_KERNEL;
    }
    if (report->state == VHP_STATE_UNSUPPORTED && step_for_reading(report)) {
        return step_for_reading(report);
    }
    if (vm->outdated) {
        return VHP_STEP_UPGRADE_ENGINE;
    }
    /* The driver can align only what the host backs. */
    return at_rest && is_noteworthy(report, report->backed_bytes) ?
               step_for_driver(report) :
               VHP_STEP_NONE;
}

VhpAdvice vhp_next_step(const VhpLinkReport *report, const VhpVmFacts *vm,
                        const VhpHostFacts *host)
{
    VhpObstacle obstacle = vhp_main_obstacle(report->unmanaged);
    uint64_t frames = report->unmanaged[obstacle];

    if (obstacle && frames >= NOTEWORTHY_FRAMES &&
        frames >= report->frames / NOTEWORTHY_DIVISOR) {
        return vhp_obstacle_advice(obstacle);
    }
    return vhp_step_advice(choose_step(report, vm, host));
}
