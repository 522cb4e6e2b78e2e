/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "core/fleet.h"

#include <string.h>

#include "io/clock.h"
#include "io/log.h"

uint64_t vhp_fleet_limit(const VhpFleet *fleet)
{
    return fleet->options.limit != VHP_UNSET ? fleet->options.limit :
                                               fleet->config->limit;
}

static bool domain_is_taken(const VhpFleet *fleet, const VhpVm *vm)
{
    for (guint i = 0; i < fleet->vms->len; i++) {
        const VhpVm *other = fleet->vms->pdata[i];

        if (other != vm && g_str_equal(other->domain, vm->domain) &&
            !g_strcmp0(other->uuid, vm->uuid)) {
            return true;
        }
    }
    return false;
}

static void choose_domain(const VhpFleet *fleet, VhpVm *vm)
{
    g_free(vm->domain);
    vm->domain = *vm->name ? g_strdup(vm->name) :
                             g_strdup_printf("pid-%d", vm->peer.pid);
    while (domain_is_taken(fleet, vm)) {
        g_autofree char *taken = vm->domain;

        vm->domain = g_strdup_printf("%s#%" G_GUINT64_FORMAT, taken, vm->id);
    }
}

/*
 * Gives a leaving VM's domain label to the oldest VM with the same name and
 * UUID, as after a migration within the host.
 */
static void pass_on_domain(const VhpFleet *fleet, const VhpVm *leaver)
{
    VhpVm *heir = NULL;

    for (guint i = 0; i < fleet->vms->len; i++) {
        VhpVm *vm = fleet->vms->pdata[i];

        if (g_str_equal(vm->name, leaver->domain) &&
            !g_strcmp0(vm->uuid, leaver->uuid) &&
            (!heir || vm->id < heir->id)) {
            heir = vm;
        }
    }
    if (heir) {
        choose_domain(fleet, heir);
    }
}

/* Reconnecting must not wipe out what a VM was given, or has lost. */
static void resume_records(VhpVm *vm)
{
    g_autoptr(GArray) nodes = g_steal_pointer(&vm->entry->last_nodes);

    for (guint i = 0; nodes && i < nodes->len; i++) {
        const VhpVmNode *last = &g_array_index(nodes, VhpVmNode, i);

        vhp_vm_ensure_node(vm, last->report.node)->party.record =
            last->party.record;
    }
}

static void keep_records(VhpVm *vm)
{
    bool any = false;

    for (guint i = 0; i < vm->nodes->len; i++) {
        VhpVmNode *node = VHP_VM_NODE(vm, i);

        any |= vhp_scarcity_leave(&node->party, vhp_monotonic_ms());
    }
    if (any && !vm->entry->last_nodes) {
        vm->entry->last_nodes = g_array_ref(vm->nodes);
    }
}

void vhp_fleet_add(VhpFleet *fleet, VhpVm *vm)
{
    guint position = fleet->vms->len;

    choose_domain(fleet, vm);
    /* A node that a grant leaves out would have no limit. */
    for (uint32_t node = 0; node < VHP_LINK_MAX_NODES; node++) {
        if (fleet->memory.nodes & VHP_NODE_BIT(node)) {
            vhp_vm_ensure_node(vm, node);
        }
    }
    for (; position; position--) {
        const VhpVm *before = fleet->vms->pdata[position - 1];

        if (before->peer.pid != vm->peer.pid ?
                before->peer.pid < vm->peer.pid :
                strcmp(before->domain, vm->domain) <= 0) {
            break;
        }
    }
    g_ptr_array_insert(fleet->vms, (gint)position, vm);
    vm->entry = vhp_registry_join(fleet->registry, &vm->peer, vm->start_time,
                                  vm->uuid, vm->name);
    resume_records(vm);
    vhp_vm_configure(vm, fleet->config);
    vhp_log_peer("VM '%s' (pid %d) has connected", vm->domain, vm->peer.pid);
}

void vhp_fleet_remove(VhpFleet *fleet, VhpVm *vm)
{
    keep_records(vm);
    vhp_registry_leave(fleet->registry, vm->entry);
    g_ptr_array_remove(fleet->vms, vm);
    pass_on_domain(fleet, vm);
}

bool vhp_fleet_has_match(const VhpFleet *fleet, const VhpRule *rule,
                         bool launched)
{
    for (guint i = 0; i < fleet->vms->len; i++) {
        const VhpVm *vm = fleet->vms->pdata[i];

        if ((!launched || vm->report.carrier != VHP_CARRIER_DEVICE) &&
            vhp_rule_selects(rule, vm->cgroup, vm->name, vm->uuid)) {
            return true;
        }
    }
    return false;
}

VhpVm *vhp_fleet_find(const VhpFleet *fleet, const char *text, GError **error)
{
    uint64_t pid = VHP_LINK_NONE;
    VhpVm *found[2] = { NULL, NULL }; /* by pid, and by what VMs say */
    unsigned count[2] = { 0, 0 };

    vhp_parse_number(text, 1, INT_MAX, &pid, NULL);
    for (guint i = 0; i < fleet->vms->len; i++) {
        VhpVm *vm = fleet->vms->pdata[i];
        bool by_pid = (uint64_t)vm->peer.pid == pid;

        if (by_pid || g_str_equal(vm->name, text) ||
            g_str_equal(vm->domain, text) ||
            (vm->uuid && !g_ascii_strcasecmp(vm->uuid, text))) {
            found[!by_pid] = vm;
            count[!by_pid]++;
        }
    }

    /* A pid cannot be forged, so no VM can hide another behind its name. */
    int kind = count[0] ? 0 : 1;

    if (count[kind] == 1) {
        return found[kind];
    }
    g_set_error(error, VHP_ERROR, 0,
                count[kind] ? "'%s' fits several VMs: use a uuid or pid" :
                              "no VM has the name, uuid or pid '%s'",
                text);
    return NULL;
}
