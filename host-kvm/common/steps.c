/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "steps.h"

#include "lib/obstacle.h"

#define THP "/sys/kernel/mm/transparent_hugepage/"
#define MERGE_OFF_COST "if speed matters more than the memory that KSM saves, "

/* clang-format off */
static const VhpAdvice steps[VHP_STEP_COUNT] = {
    [VHP_STEP_NEWER_KERNEL] = { "newer-kernel",
        "boot the host with Linux 6.7 or later, or a kernel that has "
        "PAGEMAP_SCAN backported" },
    [VHP_STEP_ALLOW_READING] = { "allow-reading",
        "let its QEMU read /proc/meminfo and its cgroup's memory files, with "
        "our SELinux module or AppArmor rules" },
    [VHP_STEP_ENABLE_THP] = { "enable-thp",
        "echo madvise > " THP "enabled" },
    [VHP_STEP_ENABLE_THP_2M] = { "enable-thp-2m",
        "echo madvise > " THP "hugepages-2048kB/enabled" },
    [VHP_STEP_ALLOW_THP_FOR_PROCESS] = { "thp-disabled",
        "start it from a parent that has not set PR_SET_THP_DISABLE" },
    [VHP_STEP_PROMOTE_PROPERTY] = { "promote-property",
        "set the device's promote property to on" },
    [VHP_STEP_PROMOTE_OVERRIDE] = { "promote-override",
        "hugepagectl set VM promote=on" },
    [VHP_STEP_HUGETLBFS] = { "hugetlbfs",
        "restart it with its RAM on hugetlbfs, because pinned pages cannot be "
        "moved" },

    [VHP_STEP_BUDGET_PROPERTY] = { "budget-property",
        "raise the device's budget property" },
    [VHP_STEP_BUDGET_OPTION] = { "budget-option",
        "restart it with a larger --budget for virtio-hugepage-run, or with "
        "none" },
    [VHP_STEP_BUDGET_CONFIG] = { "budget-config",
        "raise budget in its [vm] section of virtio-hugepaged.conf, and reload "
        "the daemon" },
    [VHP_STEP_BUDGET_OVERRIDE] = { "budget-override",
        "hugepagectl set VM budget=none" },
    [VHP_STEP_RAISE_LIMIT] = { "raise-limit",
        "raise the daemon's limit, which all VMs share" },

    [VHP_STEP_FREE_HUGE_PAGES] = { "free-huge-pages",
        "stop or move other VMs or programs, so that the host has whole 2 MiB "
        "blocks to give" },
    [VHP_STEP_FREE_MEMORY] = { "free-memory",
        "free memory on the host, and on the VM's NUMA nodes if it is bound to "
        "some" },
    [VHP_STEP_RAISE_CGROUP_LIMIT] = { "raise-cgroup-limit",
        "raise memory.max and memory.high of its cgroups well above the VM's "
        "size, or lift them" },

    [VHP_STEP_MERGE_COLD_PROPERTY] = { "merge-cold-property",
        "set the device's merge property to cold" },
    [VHP_STEP_MERGE_COLD_OVERRIDE] = { "merge-cold-override",
        "hugepagectl set VM merge=cold" },
    [VHP_STEP_MERGE_OFF_PROPERTY] = { "merge-off-property",
        MERGE_OFF_COST "set the device's merge property to off" },
    [VHP_STEP_MERGE_OFF_OVERRIDE] = { "merge-off-override",
        MERGE_OFF_COST "run hugepagectl set VM merge=off" },
    [VHP_STEP_RAISE_MAX_UNMERGED] = { "raise-max-unmerged",
        "raise max-unmerged-percent in virtio-hugepaged.conf, and reload the "
        "daemon" },
    [VHP_STEP_OBSERVE_AUTO] = { "observe-auto",
        "set observe = auto in virtio-hugepaged.conf, and reload the daemon" },
    [VHP_STEP_ENABLE_OBSERVER] = { "enable-observer",
        "systemctl enable --now virtio-hugepage-observer.socket" },
    [VHP_STEP_FREE_DAMON] = { "free-damon",
        "echo N | tee /sys/module/damon_*/parameters/enabled" },
    [VHP_STEP_STOP_DAMON_USER] = { "stop-damon-user",
        "stop the program that is using DAMON, then run "
        "echo 0 > /sys/kernel/mm/damon/admin/kdamonds/nr_kdamonds" },

    [VHP_STEP_UPGRADE_ENGINE] = { "upgrade-engine",
        "upgrade the package of its launcher or QEMU, then restart or migrate "
        "the VM" },
    [VHP_STEP_INSTALL_DRIVER] = { "install-driver",
        "if the guest runs Linux, install virtio-hugepage-dkms and "
        "virtio-hugepage-guest in it" },
    [VHP_STEP_ADD_PORT] = { "add-port",
        "if the guest runs Linux, restart it with the virtio channel "
        "org.virtio-hugepage.0, and install virtio-hugepage-dkms and "
        "virtio-hugepage-guest in it" },
};
/* clang-format on */

VhpAdvice vhp_step_advice(VhpStep step)
{
    return steps[step];
}

VhpAdvice vhp_obstacle_advice(unsigned obstacle)
{
    VhpObstacleWords words = vhp_obstacle_words(obstacle);

    return words.fix ? (VhpAdvice){ words.name, words.fix } :
                       steps[VHP_STEP_NONE];
}
