/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "fixes.h"

#include "lib/procfs.h"

#define THP "/" VHP_THP_FOLDER "/"

/* clang-format off */
static const VhpAdvice fixes[VHP_FIX_COUNT] = {
    [VHP_FIX_THP_KERNEL] = { "thp-kernel",
        "boot a kernel with CONFIG_TRANSPARENT_HUGEPAGE" },
    [VHP_FIX_PAGE_SIZE] = { "page-size",
        "boot a kernel with 4 KiB base pages" },
    [VHP_FIX_SHMEM] = { "shmem",
        "echo advise > " THP "shmem_enabled" },
    [VHP_FIX_SHMEM_2M] = { "shmem-2m",
        "echo advise > " THP "hugepages-2048kB/shmem_enabled" },
    [VHP_FIX_COMPACT] = { "compact",
        "echo 1 > /proc/sys/vm/compact_memory" },
    [VHP_FIX_LOAD_KVM] = { "load-kvm",
        "load the module kvm_intel or kvm_amd" },
    [VHP_FIX_EPT] = { "ept",
        "stop all VMs, and load kvm_intel again with ept=1" },
    [VHP_FIX_NPT] = { "npt",
        "stop all VMs, and load kvm_amd again with npt=1" },
    [VHP_FIX_NX] = { "nx",
        "only if you trust every guest not to crash the host: "
        "echo off > /sys/module/kvm/parameters/nx_huge_pages" },
    [VHP_FIX_MAX_PTES_NONE] = { "max-ptes-none",
        "echo 0 > " THP "khugepaged/max_ptes_none" },
    [VHP_FIX_MAX_MAP_COUNT] = { "max-map-count",
        "sysctl -w vm.max_map_count=" },
    [VHP_FIX_START_DAEMON] = { "start-daemon",
        "systemctl restart virtio-hugepaged" },
    [VHP_FIX_CORRECT_CONFIG] = { "correct-config",
        "correct that setting, and reload the daemon" },
    [VHP_FIX_RUN_AS_ROOT] = { "run-as-root",
        "run hugepagectl as root" },
    [VHP_FIX_USE_ATTACH] = { "use-attach",
        "run virtio-hugepage-attach with their PIDs, which needs no restart" },
    [VHP_FIX_REPORT_FREE_PAGES] = { "report-free-pages",
        "give them -device virtio-balloon,free-page-reporting=on, or in "
        "libvirt <memballoon model='virtio' freePageReporting='on'/>" },
    [VHP_FIX_USE_LAUNCHER] = { "use-launcher",
        "start their QEMU through virtio-hugepage-run, or migrate them to one "
        "that is" },
    [VHP_FIX_CONNECT_DEVICE] = { "connect-device",
        "give the device a chardev that connects to the daemon's vm.sock" },
    [VHP_FIX_CONNECT_LAUNCHER] = { "connect-launcher",
        "let the user of their QEMU write to the daemon's vm.sock; the "
        "packages allow that to the group kvm" },
};
/* clang-format on */

VhpAdvice vhp_fix(VhpFix fix)
{
    return fixes[fix];
}
