/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "admin/advice.h"

#include <unistd.h>

#include "endpoint.h"
#include "kernel-features.h"

typedef struct ObserverObstacle {
    const char *cause;
    VhpStep step;
} ObserverObstacle;

/* Without the socket, the daemon must start the observer, and that needs root.
 */
static bool can_reach_observer(const VhpFleet *fleet)
{
    g_autofree char *socket =
        g_build_filename(fleet->options.runtime_dir, VHP_OBSERVER_SOCKET, NULL);

    return geteuid() == 0 || g_file_test(socket, G_FILE_TEST_EXISTS);
}

static ObserverObstacle find_observer_obstacle(const VhpFleet *fleet)
{
    VhpTrackers has = vhp_kernel_trackers(fleet->options.root);
    uint64_t method = fleet->config->observe;

    if (!has.idle_pages && !has.damon) {
        return (ObserverObstacle){
            "the kernel has neither DAMON nor idle page tracking", VHP_STEP_NONE
        };
    }
    if (method == VHP_OBSERVE_OFF) {
        return (ObserverObstacle){ "the configuration has observe = off",
                                   VHP_STEP_OBSERVE_AUTO };
    }
    if ((method == VHP_OBSERVE_DAMON && !has.damon) ||
        (method == VHP_OBSERVE_IDLE_PAGES && !has.idle_pages)) {
        return (ObserverObstacle){
            "the kernel lacks the method that the configuration names",
            VHP_STEP_OBSERVE_AUTO
        };
    }
    if (!can_reach_observer(fleet)) {
        return (ObserverObstacle){ "the observer's socket is off",
                                   VHP_STEP_ENABLE_OBSERVER };
    }
    if (has.damon_is_taken &&
        (method == VHP_OBSERVE_DAMON || !has.idle_pages)) {
        return (ObserverObstacle){
            "DAMON_STAT, DAMON_RECLAIM or DAMON_LRU_SORT is using DAMON",
            VHP_STEP_FREE_DAMON
        };
    }
    return (ObserverObstacle){ NULL, VHP_STEP_NONE };
}

VhpAdviser vhp_adviser(const VhpFleet *fleet)
{
    g_autoptr(GError) error = NULL;
    bool can_scan = vhp_kernel_can_scan(fleet->options.root, &error);
    ObserverObstacle obstacle = find_observer_obstacle(fleet);
    VhpHostFacts host = {
        .lacks_pagemap_scan = !can_scan && !error,
        .thp_step = vhp_kernel_thp_step(fleet->options.root),
        .can_observe = !obstacle.cause,
        .observer_step = obstacle.step,
        .has_limit = vhp_fleet_limit(fleet) != VHP_UNLIMITED,
        .max_unmerged_percent = fleet->config->max_unmerged_percent,
    };

    return (VhpAdviser){ fleet, host, obstacle.cause };
}

VhpAdvice vhp_advise(const VhpAdviser *adviser, const VhpVm *vm)
{
    VhpVmFacts facts = {
        .budget_source = vhp_vm_budget_source(vm),
        .trusts_guest = vm->settings.trust_guest,
        .outdated = vhp_vm_is_outdated(vm),
    };

    for (guint i = 0; i < vm->nodes->len; i++) {
        uint32_t node = VHP_VM_NODE(vm, i)->report.node;

        facts.on_scarce_node |=
            vhp_node_is_scarce(&adviser->fleet->scarcity[node]);
    }
    return vhp_next_step(&vm->report, &facts, &adviser->host);
}
