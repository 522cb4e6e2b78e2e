# SPDX-License-Identifier: GPL-2.0-or-later
"""What happens to host and guests. Each scenario ends with the workloads running."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from compare.rig import GUEST_MIB, Rig
from compare.workloads import Heap, Workload, start_all
from harness.loads import sharing
from harness.loads.fragmentation import Fragments
from harness.machines.vm import Vm

HEAP_MIB = 128
STORE_MIB = 32
ALL_MIB = HEAP_MIB + 2 * STORE_MIB
SPLIT_SHARE = 0.45
BALLOON_MIB = 320
SETTLE_SECONDS = 4
PROACTIVENESS = "/proc/sys/vm/compaction_proactiveness"

Tenants = dict[Vm, list[Workload]]


@dataclass(frozen=True)
class Scenario:
    """`ground` is laid before the set-up is activated, and `story` happens after."""

    ground: Callable[[Rig, int], None]
    story: Callable[[Rig], Tenants]
    # A run ends when it has converged, or after this long.
    seconds: float
    # Stock THP is watched for longer, since it is slow by design.
    stock_seconds: float
    least_seconds: float = 0


def booted(rig: Rig, _seed: int) -> None:
    rig.reach("booted", rig.add_vm)


def used(rig: Rig, seed: int) -> None:
    """The guest has had all of its RAM in use."""

    def make() -> None:
        booted(rig, seed)
        vm = rig.vms[0]
        vm.workload.do(
            f"alloc all {int(vm.meminfo_mib('MemAvailable') - 16) & ~1} huge", "free all"
        )

    rig.reach("used", make)


def scarce(rig: Rig, seed: int) -> None:
    """The host has split some of the VM's huge pages, and can make no new ones."""

    def make() -> None:
        used(rig, seed)
        # Linux refuses to split the others.
        if rig.setup.overcommits:
            rig.probes[rig.vms[0]].split_share(SPLIT_SHARE, seed)
        sharing.fragment(rig.host)

    rig.reach(f"scarce-{seed}", make)


def both_fragmented(rig: Rig, seed: int) -> None:
    scarce(rig, seed)
    vm = rig.vms[0]
    default = vm.shell.run(f"cat {PROACTIVENESS}").strip()
    Fragments(vm).cool()
    vm.shell.run(f"echo {default} >{PROACTIVENESS}")


def pair(rig: Rig, seed: int) -> None:
    def make() -> None:
        booted(rig, seed)
        rig.add_vm()

    rig.reach("pair", make)


def scarce_pair(rig: Rig, seed: int) -> None:
    """The host has free huge pages for one VM's workloads, and the two VMs have none."""

    def make() -> None:
        pair(rig, seed)
        if not rig.setup.overcommits:
            sharing.fragment(rig.host)
            return
        rig.host.write("/proc/sys/vm/nr_hugepages", ALL_MIB // 2)
        for probe in rig.probes.values():
            probe.split_share(1)
        sharing.fragment(rig.host)
        rig.host.write("/proc/sys/vm/nr_hugepages", 0)

    rig.reach("scarce-pair", make)


def start(rig: Rig) -> Tenants:
    time.sleep(SETTLE_SECONDS)
    return {rig.vms[0]: start_all(rig.vms[0], HEAP_MIB, STORE_MIB)}


def reuse(rig: Rig) -> Tenants:
    """An earlier job ends, and small allocations come before the next."""
    vm = rig.vms[0]
    time.sleep(SETTLE_SECONDS)
    vm.workload.do(f"alloc job {ALL_MIB} huge", "hot job")
    time.sleep(SETTLE_SECONDS)
    vm.workload.do("free job", "alloc small 64 base")
    return {vm: start_all(vm, HEAP_MIB, STORE_MIB)}


def merge(rig: Rig) -> Tenants:
    """Both VMs have the same hot heap, and the same cold memory."""
    first, second = rig.vms
    for vm in rig.vms:
        vm.workload.do("alloc cold 64 twins")
    tenants: Tenants = {
        first: start_all(first, HEAP_MIB, STORE_MIB, "twins"),
        second: [Heap(second, HEAP_MIB, "twins")],
    }
    sharing.start_ksm(rig.host)
    return tenants


def compete(rig: Rig) -> Tenants:
    first, second = rig.vms
    return {first: start_all(first, HEAP_MIB, STORE_MIB), second: [Heap(second, ALL_MIB)]}


def balloon(rig: Rig) -> Tenants:
    """Twice, the host takes memory back for a while. A job runs in between."""
    vm = rig.vms[0]
    for job in range(2):
        if job:
            vm.workload.do("alloc job 32 huge", "free job")
        if rig.setup.overcommits:
            vm.balloon_to(GUEST_MIB - BALLOON_MIB)
            vm.balloon_to(GUEST_MIB)
    return {vm: start_all(vm, HEAP_MIB, STORE_MIB)}


SCENARIOS = {
    "healthy": Scenario(booted, start, 30, 30, least_seconds=10),
    "fragmented": Scenario(both_fragmented, start, 30, 120),
    "reused": Scenario(scarce, reuse, 30, 30),
    "ksm": Scenario(pair, merge, 55, 55, least_seconds=55),
    "competing": Scenario(scarce_pair, compete, 60, 240),
    "balloon": Scenario(used, balloon, 30, 60),
}
