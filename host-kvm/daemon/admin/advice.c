/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "admin/advice.h"

#include <string.h>

#include "heat/connection.h"
#include "kernel-features.h"

typedef struct ObserverObstacle {
    const char *cause;
    VhpStep step;
} ObserverObstacle;

/*
 * Only root can read who is using DAMON, so go by the observer's error. Both
 * programs come from one package.
 */
static VhpStep step_for_error(const char *error)
{
    if (error && strstr(error, "/sys/module/damon_")) {
        return VHP_STEP_FREE_DAMON;
    }
    return error && strstr(error, "write 0 to ") ? VHP_STEP_STOP_DAMON_USER :
                                                   VHP_STEP_NONE;
}

static ObserverObstacle find_observer_obstacle(const VhpFleet *fleet,
                                               const char *error)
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
    if (!vhp_observer_socket_exists(&fleet->options)) {
        return (ObserverObstacle){ "the observer's socket is off",
                                   VHP_STEP_ENABLE_OBSERVER };
    }
    return (ObserverObstacle){ error, step_for_error(error) };
}

VhpAdviser vhp_adviser(const VhpOverview *overview)
{
    const VhpFleet *fleet = overview->fleet;
    g_autoptr(GError) error = NULL;
    bool can_scan = vhp_kernel_can_scan(fleet->options.root, &error);
    ObserverObstacle obstacle =
        find_observer_obstacle(fleet, vhp_observer_error(overview->observer));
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

static VhpAdvice next_step(const VhpAdviser *adviser, const VhpVm *vm)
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

void vhp_advise_on_vm(const VhpAdviser *adviser, const VhpVm *vm,
                      JsonObject *object)
{
    VhpAdvice step = next_step(adviser, vm);

    vhp_json_set_text(object, "next_step", step.text);
    vhp_json_set_text(object, "next_step_id", step.id);
}

void vhp_advise_on_observer(const VhpAdviser *adviser, JsonObject *document)
{
    VhpAdvice fix = vhp_step_advice(adviser->host.observer_step);

    vhp_json_set_text(document, "observer_obstacle",
                      adviser->observer_obstacle);
    vhp_json_set_text(document, "observer_fix", fix.text);
    vhp_json_set_text(document, "observer_fix_id", fix.id);
}
