/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "engine/policy/state.h"

#include <stddef.h>

#include "lib/obstacle.h"

/* KVM maps a frame only once it is touched, so ask for many and wait. */
#define DOUBT_FRAMES 16
#define DOUBT_SECONDS 10

#define SETTLED "no frame is worth promoting now"

static VhpStateReason because(VhpState state, const char *reason)
{
    return (VhpStateReason){ state, reason };
}

static VhpStateReason obstruction(const VhpSituation *s)
{
    return because(VHP_STATE_UNSUPPORTED,
                   vhp_obstacle_words(vhp_main_obstacle(s->obstacles)).reason);
}

static VhpStateReason inhibition(const VhpSituation *s)
{
    if (s->cannot_scan) {
        return because(VHP_STATE_UNSUPPORTED, s->cannot_scan);
    }
    if (s->all_static && !vhp_main_obstacle(s->obstacles)) {
        return because(VHP_STATE_STATIC, "all RAM is on hugetlbfs");
    }
    if (!s->obstacles[VHP_OBSTACLE_NONE] && vhp_main_obstacle(s->obstacles)) {
        return obstruction(s);
    }
    if (s->incoming) {
        return because(VHP_STATE_PAUSED,
                       "a migration or a snapshot is filling or watching RAM");
    }
    if (s->dirty_logging) {
        return because(VHP_STATE_PAUSED,
                       "dirty logging keeps huge pages out of the EPT");
    }
    if (s->pinned) {
        return because(VHP_STATE_PINNED,
                       "a device such as VFIO or vDPA has pinned guest RAM");
    }
    if (s->thp_off) {
        return because(VHP_STATE_DISABLED, s->thp_off);
    }
    if (!s->promote) {
        return because(VHP_STATE_DISABLED, "promote is off");
    }
    if (!s->running) {
        return because(VHP_STATE_PAUSED, "the VM is not running");
    }
    if (s->kvm_maps_none) {
        return because(VHP_STATE_PAUSED,
                       "KVM maps none of the aligned frames as a huge page");
    }
    return (VhpStateReason){ 0 };
}

bool vhp_inhibited(const VhpSituation *situation)
{
    return inhibition(situation).reason;
}

/* Memory in use that stays in base pages for one cause */
typedef struct Remainder {
    uint64_t pages;
    const char *if_little;
    const char *if_much;
} Remainder;

#define REMAINDER(pages, cause)                                                \
    {                                                                          \
        pages, SETTLED "; some memory in use " cause,                          \
            "most memory in use has base pages; much of it " cause             \
    }

/* For a VM in which nothing more can be done. It names the largest cause. */
static VhpStateReason at_rest(const VhpSituation *s)
{
    const VhpBacking *b = &s->backing;
    const Remainder remainders[] = {
        REMAINDER(b->left_to_ksm, "is left to KSM"),
        REMAINDER(
            s->cgroup_tight ? b->no_memory : 0,
            "stays so, since the VM could reach its cgroup's memory limit"),
        REMAINDER(s->cgroup_tight ? 0 : b->no_memory,
                  "waits for the host to have memory to spare"),
        REMAINDER(b->swapped, "is partly in the host's swap"),
        REMAINDER(b->discarded,
                  "is in sparse frames, parts of which the guest gave back"),
        REMAINDER(b->unknown_history,
                  "is in sparse frames, whose gaps may be a balloon's"),
        REMAINDER(b->sparse,
                  "is in sparse frames, which the guest has not filled"),
    };
    const Remainder *largest = remainders;
    uint64_t pages = 0;

    for (size_t i = 0; i < sizeof(remainders) / sizeof(*remainders); i++) {
        pages += remainders[i].pages;
        if (remainders[i].pages > largest->pages) {
            largest = &remainders[i];
        }
    }
    if (pages > b->backed) {
        return because(VHP_STATE_LIMITED, largest->if_much);
    }
    if (!s->driver && s->legacy_transport) {
        return because(VHP_STATE_SETTLED,
                       "no driver can use a legacy transport: add -global "
                       "virtio-mmio.force-legacy=false");
    }
    if (pages) {
        return because(VHP_STATE_SETTLED, largest->if_little);
    }
    return because(VHP_STATE_SETTLED, s->driver ? SETTLED :
                                                  SETTLED
                                          "; no guest driver has reported");
}

VhpStateReason vhp_state_of(const VhpSituation *s)
{
    if (s->over_budget && s->obstacles[VHP_OBSTACLE_DISK_FILE]) {
        return because(VHP_STATE_CAPPED,
                       "it is over budget, but its RAM is a file outside "
                       "tmpfs, whose file system decides on huge pages");
    }
    if (vhp_inhibited(s)) {
        return inhibition(s);
    }
    if (s->over_budget && s->irrevocable) {
        return because(VHP_STATE_CAPPED,
                       "it is over budget, but its huge pages are locked or "
                       "in use by another process");
    }
    if (s->over_budget) {
        return because(VHP_STATE_CAPPED,
                       "it holds more huge pages than its budget");
    }
    if (s->cgroup_full && s->promoting) {
        return because(VHP_STATE_CAPPED,
                       "its cgroup's memory limit leaves no room for a copy");
    }
    if (s->starved) {
        return because(VHP_STATE_STARVED, "the host has no huge page to give");
    }
    if (s->promoting && s->keeping_quiet) {
        return because(VHP_STATE_PROMOTING,
                       "collapses are far apart, since they would stall the VM "
                       "or interrupt isolated CPUs");
    }
    if (s->promoting) {
        return because(VHP_STATE_PROMOTING,
                       "frames are waiting for a host huge page");
    }
    if (s->capped) {
        return because(VHP_STATE_CAPPED,
                       "it wants more huge pages than its budget");
    }
    if (s->backing.backing_off) {
        return because(VHP_STATE_PROMOTING,
                       "frames in use are waiting to be tried again");
    }
    if (vhp_main_obstacle(s->obstacles)) {
        return obstruction(s);
    }
    if (s->limits_hidden) {
        return because(VHP_STATE_UNSUPPORTED,
                       "QEMU may not read its cgroup's memory limits, so it "
                       "fills no gap and unmerges nothing");
    }
    if (s->wrong_frame_size) {
        return because(VHP_STATE_UNSUPPORTED, s->wrong_frame_size);
    }
    return at_rest(s);
}

bool vhp_kvm_watch_is_undecided(const VhpKvmWatch *watch, uint32_t now_s)
{
    return watch->doubting && now_s - watch->doubt_since_s < DOUBT_SECONDS;
}

bool vhp_kvm_maps_none(VhpKvmWatch *watch, uint64_t kvm_huge,
                       uint64_t aligned_in_use, uint32_t now_s)
{
    if (kvm_huge || aligned_in_use < DOUBT_FRAMES) {
        watch->doubting = false;
    } else if (!watch->doubting) {
        *watch = (VhpKvmWatch){ .doubt_since_s = now_s, .doubting = true };
    }
    return watch->doubting && !vhp_kvm_watch_is_undecided(watch, now_s);
}

void vhp_situation_note_inputs(VhpSituation *situation, const VhpInputs *inputs,
                               VhpKvmWatch *watch, uint64_t aligned_in_use,
                               uint32_t now_s)
{
    const VhpConditions *conditions = &inputs->conditions;
    bool kvm_should_map = conditions->running && !conditions->dirty_logging;

    situation->incoming = conditions->incoming;
    situation->dirty_logging = conditions->dirty_logging;
    situation->pinned = conditions->pinned;
    situation->promote = inputs->settings.promote;
    situation->legacy_transport = inputs->settings.legacy_transport;
    situation->running = conditions->running;
    situation->kvm_maps_none =
        vhp_kvm_maps_none(watch, conditions->kvm_huge,
                          kvm_should_map ? aligned_in_use : 0, now_s);
}
