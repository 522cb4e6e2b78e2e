/* SPDX-License-Identifier: GPL-2.0-or-later */
/* virtio-hugepage: the QMP query */
#include "qemu/osdep.h"
#include "qapi/error.h"
#include "qapi/qapi-commands-virtio-hugepage.h"
#include "device.h"
#include "lib/obstacle.h"

QEMU_BUILD_BUG_ON((int)VIRTIO_HUGEPAGE_STATE_UNSUPPORTED !=
                  VHP_STATE_UNSUPPORTED);
QEMU_BUILD_BUG_ON((int)VIRTIO_HUGEPAGE_HEAT_SOURCE_HOST !=
                  VHP_HEAT_SOURCE_HOST);
QEMU_BUILD_BUG_ON((int)VIRTIO_HUGEPAGE_SOURCE_SHARE != VHP_SOURCE_SHARE);

/* Returns whether the figure is known. */
static bool optional(uint64_t *field, uint64_t figure)
{
    *field = figure;
    return figure != VHP_LINK_NONE;
}

static VirtioHugepageInUse *describe_in_use(const VhpLinkReport *report)
{
    VirtioHugepageInUse *in_use = g_new(VirtioHugepageInUse, 1);

    *in_use = (VirtioHugepageInUse){
        .backed = report->backed_bytes,
        .has_aligned = report->flags & VHP_REPORT_F_DRIVER,
        .aligned = report->backed_aligned_bytes,
        .unbacked = report->unbacked_bytes,
        .sparse = report->unbacked_sparse_bytes,
        .discarded = report->unbacked_discarded_bytes,
        .no_memory = report->unbacked_no_memory_bytes,
        .swapped = report->unbacked_swapped_bytes,
        .left_to_ksm = report->unbacked_ksm_bytes,
    };
    return in_use;
}

static VirtioHugepageMemory *describe_memory(const VhpLinkReport *report)
{
    VirtioHugepageMemory *memory = g_new(VirtioHugepageMemory, 1);

    *memory = (VirtioHugepageMemory){
        .hot = report->hot_bytes,
        .cold = report->cold_bytes,
        .has_free = report->flags & VHP_REPORT_F_DRIVER,
        .free = report->free_bytes,
        .returned = report->returned_bytes,
        .swapped = report->swapped_bytes,
        .paged_out = report->paged_out_bytes,
    };
    memory->has_merged = optional(&memory->merged, report->merged_bytes);
    return memory;
}

static VirtioHugepageObstacles *describe_obstacles(const uint64_t *frames)
{
    VirtioHugepageObstacles *obstacles = g_new(VirtioHugepageObstacles, 1);

    *obstacles = (VirtioHugepageObstacles){
        .partial = frames[VHP_OBSTACLE_PARTIAL],
        .out_of_step = frames[VHP_OBSTACLE_OUT_OF_STEP],
        .private_file = frames[VHP_OBSTACLE_PRIVATE_FILE],
        .disk_file = frames[VHP_OBSTACLE_DISK_FILE],
        .shmem_denied = frames[VHP_OBSTACLE_SHMEM_DENIED],
    };
    return obstacles;
}

static void add_status(VirtioHugepageInfo *info, const VhpStatus *status)
{
    const VhpLinkReport *report = &status->report;

    /* The link keeps a number free that older engines use. */
    info->state = report->state == VHP_STATE_LIMITED ?
                      VIRTIO_HUGEPAGE_STATE_LIMITED :
                      report->state;
    info->reason = g_strdup(report->reason);
    info->merge_reason = g_strdup(report->merge_reason);
    info->driver = report->flags & VHP_REPORT_F_DRIVER;
    info->heat_source = report->heat_source;
    info->frames = report->frames;
    info->static_huge = report->static_huge;
    info->mergeable = report->mergeable;
    info->has_host_huge = optional(&info->host_huge, report->host_huge);
    info->has_guest_huge = optional(&info->guest_huge, report->guest_huge);
    info->has_aligned = optional(&info->aligned, report->aligned);
    info->has_booked = optional(&info->booked, report->booked);
    info->has_budget = optional(&info->budget, status->budget);
    info->has_budget_source = info->has_budget;
    info->budget_source = (int)status->budget_source;
    info->has_weight_in_force = info->has_weight_source = status->weight;
    info->weight_in_force = status->weight;
    info->weight_source = (int)status->weight_source;
    info->unmanaged = vhp_unmanaged_frames(report->unmanaged);
    info->obstacles = describe_obstacles(report->unmanaged);
    info->has_kvm_huge = optional(&info->kvm_huge, report->kvm_huge);
    info->promotions = report->promotions;
    info->promotion_failures = report->promotion_failures;
    info->demotions = report->demotions;
    info->unmerges = report->unmerges;
    info->rejected_requests = report->rejected_requests;
    if (report->host_huge != VHP_LINK_NONE) {
        info->in_use = describe_in_use(report);
        info->memory = describe_memory(report);
    }
}

VirtioHugepageInfo *qmp_query_virtio_hugepage(Error **errp)
{
    VirtIOHugepage *vh = virtio_hugepage_find();
    VirtioHugepageInfo *info;
    VhpStatus status;

    if (!vh) {
        error_set(errp, ERROR_CLASS_DEVICE_NOT_ACTIVE,
                  "This VM has no virtio-hugepage device");
        return NULL;
    }

    vhp_carrier_poll(vh->carrier);
    info = g_new0(VirtioHugepageInfo, 1);
    info->promote = vh->settings.promote;
    info->weight = vh->settings.weight;
    info->merge = vh->settings.merge;
    info->page_out = vh->settings.page_out;
    /* series: link */
    info->daemon = vh->link && vhp_link_is_up(vh->link);
    /* series: end */
    info->frame_size = BIT_ULL(vhp_carrier_frame_shift(vh->carrier));
    if (vhp_carrier_status(vh->carrier, &status)) {
        add_status(info, &status);
    } else {
        info->state = VIRTIO_HUGEPAGE_STATE_PAUSED;
        info->reason = g_strdup("the first scan has not ended");
        info->merge_reason = g_strdup(info->reason);
    }
    return info;
}
