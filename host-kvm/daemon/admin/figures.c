/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "admin/figures.h"

#include <string.h>

#include "lib/arith.h"
#include "lib/obstacle.h"
#include "policy/next-step.h"

#define NONE VHP_LINK_NONE

#define RETURN_FIGURES(figures, out)                                           \
    G_STATIC_ASSERT(G_N_ELEMENTS(figures) <= VHP_MAX_FIGURES);                 \
    memcpy(out, figures, sizeof(figures));                                     \
    return G_N_ELEMENTS(figures)

static uint64_t difference(uint64_t whole, uint64_t part)
{
    return whole == NONE || part == NONE ? NONE : vhp_excess(whole, part);
}

static uint64_t known_if(bool known, uint64_t figure)
{
    return known ? figure : NONE;
}

static uint64_t level_figure(uint8_t level)
{
    return known_if(level && level <= VHP_LEVEL_SHORT, level);
}

static void add_report(VhpLinkNodeReport *sum, const VhpLinkNodeReport *report)
{
    sum->held += report->held;
    sum->demand += report->demand;
    sum->active += report->active;
    sum->held_idle += report->held_idle;
    sum->level = MAX(sum->level, report->level);
}

size_t vhp_vm_figures(const VhpFleet *fleet, const VhpVm *vm,
                      VhpFigure out[VHP_MAX_FIGURES])
{
    const VhpLinkReport *report = &vm->report;
    bool shared = vm->grant && vhp_fleet_limit(fleet) != VHP_UNLIMITED;
    bool backing = report->host_huge != NONE;
    bool driver = report->flags & VHP_REPORT_F_DRIVER;
    bool all_causes = backing && vm->release;
    VhpLinkNodeReport sum = { 0 };

    for (guint i = 0; i < vm->nodes->len; i++) {
        add_report(&sum, &VHP_VM_NODE(vm, i)->report);
    }

    const VhpFigure figures[] = {
        { "weight", VHP_UNIT_PLAIN, "Weight in force.", vhp_vm_weight(vm) },
        { "memory_level", VHP_UNIT_PLAIN,
          "Memory for the VM is 1 ample, 2 saving, 3 short.",
          level_figure(report->level) },
        { "frames", VHP_UNIT_FRAMES, "Guest memory.", report->frames },
        { "unmanaged", VHP_UNIT_FRAMES, "Memory that can never be promoted.",
          vhp_unmanaged_frames(report->unmanaged) },
        { "backed_bytes", VHP_UNIT_PLAIN,
          "Memory in use that is in host huge pages.",
          known_if(backing, report->backed_bytes) },
        { "backed_aligned_bytes", VHP_UNIT_PLAIN,
          "Backed memory that is huge in the guest too.",
          known_if(backing && driver, report->backed_aligned_bytes) },
        { "unbacked_bytes", VHP_UNIT_PLAIN,
          "Memory in use that is in host base pages.",
          known_if(backing, report->unbacked_bytes) },
        { "unbacked_sparse_bytes", VHP_UNIT_PLAIN,
          "Unbacked memory in frames with gaps that may not be filled.",
          known_if(backing, report->unbacked_sparse_bytes) },
        { "unbacked_discarded_bytes", VHP_UNIT_PLAIN,
          "The part of the sparse memory whose gaps the guest gave back.",
          known_if(all_causes, report->unbacked_discarded_bytes) },
        { "unbacked_swapped_bytes", VHP_UNIT_PLAIN,
          "Unbacked memory in frames that are left in swap.",
          known_if(backing, report->unbacked_swapped_bytes) },
        { "unbacked_ksm_bytes", VHP_UNIT_PLAIN,
          "Unbacked memory that is left to KSM.",
          known_if(backing, report->unbacked_ksm_bytes) },
        { "unbacked_no_memory_bytes", VHP_UNIT_PLAIN,
          "Unbacked memory that waits until there is memory to spare.",
          known_if(all_causes, report->unbacked_no_memory_bytes) },
        { "unbacked_avoidable_bytes", VHP_UNIT_PLAIN,
          "Unbacked memory that is not ballooned, swapped or merged on purpose.",
          known_if(backing, vhp_avoidable_bytes(report)) },
        { "initial_backed_bytes", VHP_UNIT_PLAIN,
          "Backed memory when the engine started.",
          known_if(all_causes, report->initial_backed_bytes) },
        { "initial_unbacked_bytes", VHP_UNIT_PLAIN,
          "Unbacked memory when the engine started.",
          known_if(all_causes, report->initial_unbacked_bytes) },
        { "hot_bytes", VHP_UNIT_PLAIN,
          "Resident memory that is in use or of unknown heat.",
          known_if(all_causes, report->hot_bytes) },
        { "cold_bytes", VHP_UNIT_PLAIN, "Resident memory that is idle.",
          known_if(all_causes, report->cold_bytes) },
        { "free_bytes", VHP_UNIT_PLAIN,
          "Resident memory in frames that are free in the guest.",
          known_if(all_causes && driver, report->free_bytes) },
        { "returned_bytes", VHP_UNIT_PLAIN,
          "Memory that a balloon or free page reporting has given back.",
          known_if(all_causes, report->returned_bytes) },
        { "swapped_bytes", VHP_UNIT_PLAIN, "Guest memory in the host's swap.",
          known_if(all_causes, report->swapped_bytes) },
        { "lacks_heat", VHP_UNIT_PLAIN,
          "1 if KSM may merge hot memory for lack of heat.",
          vhp_lacks_heat(report) },
        { "outdated", VHP_UNIT_PLAIN,
          "1 if its engine is older than the daemon.", vhp_vm_is_outdated(vm) },
        { "host_huge", VHP_UNIT_FRAMES, "Memory that the host maps huge.",
          report->host_huge },
        { "static_huge", VHP_UNIT_FRAMES, "Memory on hugetlbfs.",
          report->static_huge },
        { "guest_huge", VHP_UNIT_FRAMES, "Memory that the guest maps huge.",
          report->guest_huge },
        { "aligned", VHP_UNIT_FRAMES, "Memory that both map huge.",
          report->aligned },
        { "guest_only", VHP_UNIT_FRAMES,
          "Memory that only the guest maps huge.",
          difference(report->guest_huge, report->aligned) },
        { "host_only", VHP_UNIT_FRAMES, "Memory that only the host maps huge.",
          difference(report->host_huge, report->aligned) },
        { "booked", VHP_UNIT_FRAMES,
          "Host-huge memory that the driver holds ready.", report->booked },
        { "mergeable", VHP_UNIT_FRAMES, "Memory that KSM may scan.",
          report->mergeable },
        { "merged_bytes", VHP_UNIT_PLAIN, "What KSM has merged of the process.",
          report->merged_bytes },
        { "kvm_huge", VHP_UNIT_FRAMES,
          "Memory that KVM maps huge, by its own count.", report->kvm_huge },
        { "held", VHP_UNIT_FRAMES,
          "Host-huge memory that counts against the budget.", sum.held },
        { "held_idle", VHP_UNIT_FRAMES, "Held memory that is not in use.",
          sum.held_idle },
        { "demand", VHP_UNIT_FRAMES, "Memory that the VM would have host-huge.",
          sum.demand },
        { "active", VHP_UNIT_FRAMES, "The part of the demand that is in use.",
          sum.active },
        { "budget", VHP_UNIT_FRAMES, "Host-huge memory that the VM may hold.",
          vhp_vm_budget(vm) },
        { "guaranteed", VHP_UNIT_FRAMES,
          "The VM's guaranteed part of the limit.",
          shared ? vm->claim.guaranteed : NONE },
        { "promotions", VHP_UNIT_EVENTS, "Frames made host-huge.",
          report->promotions },
        { "promotion_failures", VHP_UNIT_EVENTS, "Promotions that failed.",
          report->promotion_failures },
        { "demotions", VHP_UNIT_EVENTS, "Host huge pages given up.",
          report->demotions },
        { "unmerges", VHP_UNIT_EVENTS, "Frames taken back from KSM.",
          report->unmerges },
        { "paged_out_bytes", VHP_UNIT_EVENTS,
          "Cold memory that the engine has paged out.",
          known_if(vm->release, report->paged_out_bytes) },
        { "loaned_bytes", VHP_UNIT_EVENTS,
          "The most that promotions and unmerges have added to the VM.",
          known_if(vm->release, report->loaned_bytes) },
        { "cpu_ms", VHP_UNIT_MS_TOTAL, "CPU time of the engine.",
          known_if(vm->release, report->cpu_ms) },
        { "rejected_requests", VHP_UNIT_EVENTS,
          "Guest requests that were invalid.", report->rejected_requests },
    };

    RETURN_FIGURES(figures, out);
}

size_t vhp_node_figures(const VhpOverview *overview, uint32_t node,
                        VhpFigure out[VHP_MAX_FIGURES])
{
    const VhpScarcity *scarcity = &overview->fleet->scarcity[node];
    const VhpFreeMemory *memory = &overview->fleet->memory.free[node];
    bool known = overview->fleet->memory.nodes & VHP_NODE_BIT(node);
    VhpLinkNodeReport sum = { 0 };

    for (guint i = 0; i < overview->fleet->vms->len; i++) {
        const VhpVm *vm = overview->fleet->vms->pdata[i];

        for (guint j = 0; j < vm->nodes->len; j++) {
            if (VHP_VM_NODE(vm, j)->report.node == node) {
                add_report(&sum, &VHP_VM_NODE(vm, j)->report);
            }
        }
    }

    const VhpFigure figures[] = {
        { "scarce", VHP_UNIT_PLAIN,
          "1 while the node's huge pages are rationed.",
          vhp_node_is_scarce(scarcity) },
        { "memory_level", VHP_UNIT_PLAIN,
          "The node's memory is 1 ample, 2 saving, 3 short.",
          level_figure(sum.level) },
        { "held", VHP_UNIT_FRAMES, "Host-huge memory of all VMs.", sum.held },
        { "demand", VHP_UNIT_FRAMES, "Demand of all VMs.", sum.demand },
        { "free", VHP_UNIT_FRAMES, "Free memory in blocks of 2 MiB.",
          known ? vhp_free_frames(memory) : NONE },
        { "fmfi_permille", VHP_UNIT_PERMILLE,
          "Free memory fragmentation index.",
          known ? vhp_fmfi_permille(memory) : NONE },
        { "moved", VHP_UNIT_FRAMES_TOTAL, "Huge pages handed from VM to VM.",
          scarcity->totals.moved },
        { "vanished", VHP_UNIT_FRAMES_TOTAL,
          "Huge pages given up that did not arrive.",
          scarcity->totals.vanished },
        { "compactions", VHP_UNIT_EVENTS, "Batches of compaction.",
          vhp_compactor_batches(overview->compactor, node) },
    };

    RETURN_FIGURES(figures, out);
}

size_t vhp_daemon_figures(const VhpOverview *overview,
                          VhpFigure out[VHP_MAX_FIGURES])
{
    const VhpFigure figures[] = {
        { "limit", VHP_UNIT_FRAMES, "Cap on the huge pages of all VMs.",
          vhp_fleet_limit(overview->fleet) },
        { "connected_vms", VHP_UNIT_PLAIN, "VMs that are connected.",
          overview->fleet->vms->len },
        { "awaited_vms", VHP_UNIT_PLAIN,
          "VMs that are yet to reconnect after a restart.",
          vhp_registry_awaited(overview->fleet->registry) },
        { "rounds", VHP_UNIT_EVENTS, "Times that budgets were worked out.",
          overview->rounds->count },
        { "dropped_links", VHP_UNIT_EVENTS, "Links dropped or refused.",
          vhp_link_server_dropped(overview->link_server) },
    };

    RETURN_FIGURES(figures, out);
}

uint64_t vhp_survey_nodes(VhpOverview *overview)
{
    vhp_host_memory(overview->fleet->options.root, &overview->fleet->memory,
                    NULL);

    uint64_t nodes = overview->fleet->memory.nodes;

    for (guint i = 0; i < overview->fleet->vms->len; i++) {
        const VhpVm *vm = overview->fleet->vms->pdata[i];

        for (guint j = 0; j < vm->nodes->len; j++) {
            nodes |= VHP_NODE_BIT(VHP_VM_NODE(vm, j)->report.node);
        }
    }
    return nodes;
}
