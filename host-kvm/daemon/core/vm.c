/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "core/vm.h"

#include <string.h>

#include "lib/version.h"

VhpVm *vhp_vm_new(uint64_t id, const struct ucred *peer)
{
    VhpVm *vm = g_new0(VhpVm, 1);

    vm->id = id;
    vm->peer = *peer;
    vm->nodes = g_array_new(false, false, sizeof(VhpVmNode));
    vm->windows = g_array_new(false, false, sizeof(VhpLinkWindow));
    return vm;
}

void vhp_vm_free(VhpVm *vm)
{
    vhp_channel_free(vm->channel);
    g_clear_pointer(&vm->grant, g_bytes_unref);
    g_array_unref(vm->nodes);
    g_array_unref(vm->windows);
    g_free(vm->heat);
    g_free(vm->name);
    g_free(vm->uuid);
    g_free(vm->release);
    g_free(vm->domain);
    g_free(vm->cgroup);
    g_free(vm);
}

VhpVmNode *vhp_vm_ensure_node(VhpVm *vm, uint32_t node)
{
    guint i = 0;

    while (i < vm->nodes->len && VHP_VM_NODE(vm, i)->report.node < node) {
        i++;
    }
    if (i == vm->nodes->len || VHP_VM_NODE(vm, i)->report.node != node) {
        VhpVmNode fresh = { .report.node = node, .budget = VHP_UNLIMITED };

        g_array_insert_val(vm->nodes, i, fresh);
    }
    return VHP_VM_NODE(vm, i);
}

void vhp_vm_configure(VhpVm *vm, const VhpConfig *config)
{
    vm->settings =
        vhp_rules_apply(config->rules, vm->cgroup, vm->name, vm->uuid);
    if (vm->entry->weight != VHP_UNSET) {
        vm->settings.weight = vm->entry->weight;
        vm->settings.max_weight = VHP_MAX_WEIGHT;
    }
    if (vm->entry->budget != VHP_UNSET) {
        vm->settings.budget = vm->entry->budget;
    }
    if (vm->entry->merge != VHP_UNSET) {
        vm->settings.merge = vm->entry->merge;
    }
    if (vm->entry->page_out != VHP_UNSET) {
        vm->settings.page_out = vm->entry->page_out;
    }
    if (vm->entry->promote != VHP_UNSET) {
        vm->settings.promote = vm->entry->promote;
    }
}

bool vhp_vm_is_outdated(const VhpVm *vm)
{
    return !vm->release || strverscmp(vm->release, VHP_VERSION) < 0;
}

uint32_t vhp_vm_weight(const VhpVm *vm)
{
    uint64_t weight = vm->settings.weight;

    if (weight == VHP_UNSET) {
        weight = vm->report.weight ? vm->report.weight : VHP_DEFAULT_WEIGHT;
    }
    return MIN(weight, vm->settings.max_weight);
}

VhpSource vhp_vm_weight_source(const VhpVm *vm)
{
    if (vm->entry->weight != VHP_UNSET) {
        return VHP_SOURCE_OVERRIDE;
    }
    return vm->settings.weight != VHP_UNSET ||
                   vhp_vm_weight(vm) < vm->report.weight ?
               VHP_SOURCE_CONFIG :
               VHP_SOURCE_VM;
}

uint64_t vhp_vm_budget(const VhpVm *vm)
{
    uint64_t sum = 0;

    for (guint i = 0; i < vm->nodes->len; i++) {
        if (VHP_VM_NODE(vm, i)->budget == VHP_UNLIMITED) {
            return vm->report.own_budget;
        }
        sum += VHP_VM_NODE(vm, i)->budget;
    }
    return vm->nodes->len ? MIN(sum, vm->report.own_budget) :
                            vm->report.own_budget;
}

VhpSource vhp_vm_budget_source(const VhpVm *vm)
{
    uint64_t budget = vhp_vm_budget(vm);

    if (budget == vm->report.own_budget) {
        return VHP_SOURCE_VM;
    }
    if (budget != vm->settings.budget) {
        return VHP_SOURCE_SHARE;
    }
    return vm->entry->budget != VHP_UNSET ? VHP_SOURCE_OVERRIDE :
                                            VHP_SOURCE_CONFIG;
}

void vhp_vm_send(VhpVm *vm, VhpLinkType type, const void *fixed,
                 const void *items, size_t nr_items)
{
    g_autoptr(GBytes) bytes = vhp_message_build(type, fixed, items, nr_items);

    vhp_channel_send(vm->channel, g_bytes_get_data(bytes, NULL),
                     g_bytes_get_size(bytes));
}
