/* SPDX-License-Identifier: GPL-2.0-or-later */
/* virtio-hugepage: the HMP query */
#include "qemu/osdep.h"
#include "monitor/hmp.h"
#include "monitor/monitor.h"
#include "qapi/qapi-commands-virtio-hugepage.h"
#include "qemu/units.h"

/* @absent says why the figure is missing, or is NULL if it is there. */
static void print_figure(Monitor *mon, const char *name, uint64_t figure,
                         const char *absent)
{
    if (absent) {
        monitor_printf(mon, "  %-19s %s\n", name, absent);
    } else {
        monitor_printf(mon, "  %-19s %" PRIu64 "\n", name, figure);
    }
}

static void print_in_use(Monitor *mon, const VirtioHugepageInUse *in_use)
{
    monitor_printf(mon, "MiB in use:\n");
    print_figure(mon, "backed", in_use->backed / MiB, NULL);
    print_figure(mon, "  aligned", in_use->aligned / MiB,
                 in_use->has_aligned ? NULL : "unknown (no driver)");
    print_figure(mon, "unbacked", in_use->unbacked / MiB, NULL);
    print_figure(mon, "  sparse", in_use->sparse / MiB, NULL);
    print_figure(mon, "    discarded", in_use->discarded / MiB, NULL);
    print_figure(mon, "  no memory", in_use->no_memory / MiB, NULL);
    print_figure(mon, "  swapped", in_use->swapped / MiB, NULL);
    print_figure(mon, "  left to KSM", in_use->left_to_ksm / MiB, NULL);
}

static void print_memory(Monitor *mon, const VirtioHugepageMemory *memory)
{
    monitor_printf(mon, "MiB resident:\n");
    print_figure(mon, "hot", memory->hot / MiB, NULL);
    print_figure(mon, "cold", memory->cold / MiB, NULL);
    print_figure(mon, "free", memory->free / MiB,
                 memory->has_free ? NULL : "unknown (no driver)");
    monitor_printf(mon, "MiB given back:\n");
    print_figure(mon, "by the guest", memory->returned / MiB, NULL);
    print_figure(mon, "by KSM", memory->merged / MiB,
                 memory->has_merged ? NULL : "unknown");
    print_figure(mon, "to swap", memory->swapped / MiB, NULL);
}

static void print_obstacles(Monitor *mon, const VirtioHugepageObstacles *frames)
{
    print_figure(mon, "  partial", frames->partial, NULL);
    print_figure(mon, "  out of step", frames->out_of_step, NULL);
    print_figure(mon, "  private file", frames->private_file, NULL);
    print_figure(mon, "  disk file", frames->disk_file, NULL);
    print_figure(mon, "  shmem denied", frames->shmem_denied, NULL);
}

static void print_sources(Monitor *mon, const VirtioHugepageInfo *info)
{
    if (info->has_weight_in_force) {
        monitor_printf(mon, "weight in force: %u, from: %s\n",
                       info->weight_in_force,
                       VirtioHugepageSource_str(info->weight_source));
    }
    if (info->has_budget_source) {
        monitor_printf(mon, "budget from: %s\n",
                       VirtioHugepageSource_str(info->budget_source));
    }
}

void hmp_info_virtio_hugepage(Monitor *mon, const QDict *qdict)
{
    Error *err = NULL;
    g_autoptr(VirtioHugepageInfo) info = qmp_query_virtio_hugepage(&err);
    const char *unknown = "unknown", *no_driver = "unknown (no driver)";

    if (hmp_handle_error(mon, err)) {
        return;
    }
    monitor_printf(mon, "state: %s (%s)\n",
                   VirtioHugepageState_str(info->state), info->reason);
    monitor_printf(mon, "merge: %s (%s)\n",
                   VirtioHugepageMerge_str(info->merge), info->merge_reason);
    monitor_printf(mon, "promote: %s, weight: %u, heat from: %s, daemon: %s\n",
                   info->promote ? "on" : "off", info->weight,
                   VirtioHugepageHeatSource_str(info->heat_source),
                   info->daemon ? "connected" : "none");
    monitor_printf(mon, "page-out: %s\n",
                   VirtioHugepagePageOut_str(info->page_out));
    print_sources(mon, info);

    if (info->in_use) {
        print_in_use(mon, info->in_use);
        print_memory(mon, info->memory);
    }

    monitor_printf(mon, "frames of %" PRIu64 " KiB:\n", info->frame_size / KiB);
    print_figure(mon, "all", info->frames, NULL);
    print_figure(mon, "unmanaged", info->unmanaged, NULL);
    if (info->obstacles) {
        print_obstacles(mon, info->obstacles);
    }
    print_figure(mon, "host-huge", info->host_huge,
                 info->has_host_huge ? NULL : unknown);
    print_figure(mon, "static", info->static_huge, NULL);
    print_figure(mon, "guest-huge", info->guest_huge,
                 info->has_guest_huge ? NULL : no_driver);
    print_figure(mon, "aligned", info->aligned,
                 info->has_aligned ? NULL : unknown);
    print_figure(mon, "booked", info->booked,
                 info->has_booked ? NULL : no_driver);
    print_figure(mon, "mergeable", info->mergeable, NULL);
    print_figure(mon, "budget", info->budget, info->has_budget ? NULL : "none");
    print_figure(mon, "huge in KVM", info->kvm_huge,
                 info->has_kvm_huge ? NULL : "unknown (no KVM statistics)");

    monitor_printf(mon, "so far:\n");
    print_figure(mon, "promotions", info->promotions, NULL);
    print_figure(mon, "failed promotions", info->promotion_failures, NULL);
    print_figure(mon, "demotions", info->demotions, NULL);
    print_figure(mon, "unmerges", info->unmerges, NULL);
    print_figure(mon, "rejected requests", info->rejected_requests, NULL);
}
