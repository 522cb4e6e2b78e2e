/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "policy/share/next-step.h"

#include <stdbool.h>
#include <stddef.h>

#include "policy/host/obstacle.h"

/* Every guest has a few frames that cannot be helped. */
#define NOTEWORTHY_BYTES (UINT64_C(16) << 20)
#define NOTEWORTHY_DIVISOR 20

static const char *step_for_state(VhpState state)
{
    switch (state) {
    case VHP_STATE_CAPPED:
        return "raise its budget or its weight, or the daemon's limit";
    case VHP_STATE_STARVED:
        return "free some memory on the host, or turn on the daemon's "
               "[compaction]; raise its weight to take huge pages from others";
    case VHP_STATE_PAUSED:
    case VHP_STATE_PROMOTING:
        return "wait: this state ends when its reason does";
    case VHP_STATE_DISABLED:
        return "turn on the device's promote, and the host's transparent huge "
               "pages";
    case VHP_STATE_PINNED:
        return "put its RAM on hugetlbfs, since pinned pages cannot be moved";
    case VHP_STATE_UNSUPPORTED:
        return "run hugepagectl doctor, which names what the host lacks";
    default:
        return NULL;
    }
}

static const char *step_for_ksm(const VhpLinkReport *report)
{
    if (report->merge == VHP_MERGE_ALL) {
        return "set merge=cold, so that KSM leaves memory in use alone";
    }
    if (report->heat_source == VHP_HEAT_SOURCE_NONE) {
        return "KSM sees all its RAM, since heat is unknown: load the guest "
               "driver, or enable virtio-hugepage-observer.socket";
    }
    return "KSM keeps memory that is used only now and then, or that there is no room to unmerge: set merge=off to take it all back, and check the daemon's max-unmerged-percent";
}

static bool noteworthy(const VhpLinkReport *report, uint64_t bytes)
{
    return bytes >= NOTEWORTHY_BYTES &&
           bytes >= report->backed_bytes / NOTEWORTHY_DIVISOR +
                        report->unbacked_bytes / NOTEWORTHY_DIVISOR;
}

static const char *step_for_unbacked(const VhpLinkReport *report)
{
    uint64_t ksm = report->unbacked_ksm_bytes;
    uint64_t swapped = report->unbacked_swapped_bytes;
    uint64_t sparse = report->unbacked_sparse_bytes;

    if (ksm >= swapped && ksm >= sparse) {
        return noteworthy(report, ksm) ? step_for_ksm(report) : NULL;
    }
    if (swapped >= sparse) {
        return noteworthy(report, swapped) ?
                   "give it more of the host's memory: what is in swap is "
                   "never brought back for a huge page" :
                   NULL;
    }
    return noteworthy(report, sparse) ?
               "deflate its balloon, if it has one: frames with gaps are "
               "promoted only once the guest has filled them" :
               NULL;
}

static const char *step_for_guest(const VhpLinkReport *report)
{
    uint64_t aligned = report->backed_aligned_bytes;

    if (report->carrier == VHP_CARRIER_LAUNCHER) {
        return report->heat_source ?
                   NULL :
                   "enable virtio-hugepage-observer.socket, so that idle memory can be told from busy";
    }
    if (!(report->flags & VHP_REPORT_F_DRIVER)) {
        return "load the guest driver, so that the guest's huge pages land on "
               "the host's, and idle memory can be told from busy";
    }
    if (report->backed_bytes / 2 > aligned &&
        noteworthy(report, report->backed_bytes - aligned)) {
        return "most memory in use has base pages in the guest: run the agent "
               "there, and set shmem_enabled=advise for a database's shared "
               "buffers. Page cache needs nothing more";
    }
    return NULL;
}

const char *vhp_next_step(const VhpLinkReport *report)
{
    VhpObstacle obstacle = vhp_main_obstacle(report->unmanaged);

    if (obstacle) {
        return vhp_obstacle_words(obstacle).fix;
    }
    if (report->flags & VHP_REPORT_F_LIMITS_HIDDEN) {
        return "let its QEMU read /proc/meminfo and its cgroup's memory files, "
               "with our SELinux module or AppArmor rules";
    }
    if (report->flags & VHP_REPORT_F_CGROUP_FULL) {
        return "raise its cgroup's memory limit: a promotion takes 2 MiB for a moment";
    }
    return step_for_state(report->state) ?:
               step_for_unbacked(report) ?:
                                           step_for_guest(report);
}
