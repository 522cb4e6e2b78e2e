# SPDX-License-Identifier: GPL-2.0-or-later
"""The states that host and guests are in before a set-up is switched on"""

import random
from collections.abc import Callable
from dataclasses import replace

from compare.applications import start_applications
from compare.rig import GUEST_MIB, Rig
from harness.loads import servers, sharing, strain
from harness.loads.agent import set_thp
from harness.loads.fragmentation import Fragments, free_frames
from harness.loads.repair import IN_CGROUP, make_cgroup
from harness.machines.machine import Machine
from harness.machines.vm import Vm

Ground = Callable[[Rig, int], None]

SERVER_MIB = 1024
JVM_LIVE_MIB = 128
COMPACTION = "vm.compaction_proactiveness vm.watermark_boost_factor"
HUGETLB_POOL = "/proc/sys/vm/nr_hugepages"
# The host may use a few free huge pages itself, or keep them below a watermark.
SPARE_FRAMES = 8


def _read_files(vm: Vm, folder: str = "") -> None:
    servers.mount(vm)
    vm.shell.run(f"find {servers.ROOT}{folder} -xdev -type f | xargs cat >/dev/null", 900)


def _fragment_movably(machine: Machine) -> None:
    defaults = machine.shell.run(f"sysctl {COMPACTION}").replace(" ", "").split()
    Fragments(machine).cool()
    machine.shell.run(f"sysctl -w {' '.join(defaults)}")


def split(rig: Rig, share: float, seed: int) -> None:
    # Linux refuses to split the others.
    if rig.setup.overcommits:
        for probe in rig.stage.probes.values():
            probe.split_share(share, seed)


def booted(rig: Rig, _seed: int) -> None:
    def make() -> None:
        rig.empty()
        rig.add_vm()

    rig.reach("booted", make)


def _use_all_ram(vm: Vm) -> None:
    vm.workload.do(f"alloc all {int(vm.meminfo_mib('MemAvailable') - 16) & ~1} huge", "free all")


def used(rig: Rig, seed: int) -> None:
    """The guest has had all of its RAM in use."""
    booted(rig, seed)
    _use_all_ram(rig.vms[0])


def with_zswap(rig: Rig, _seed: int) -> None:
    """The VM has a cgroup of its own, and the host has zswap in front of a swap device."""
    rig.empty()
    make_cgroup(rig.host)
    strain.add_swap(rig.host.machine)
    rig.host.write("/sys/module/zswap/parameters/enabled", 1)
    rig.add_vm(prefix=IN_CGROUP)


def cached(rig: Rig, seed: int) -> None:
    """The guest is full of page cache."""

    def make() -> None:
        used(rig, seed)
        _read_files(rig.vms[0])

    rig.reach("cached", make)


def serving(rig: Rig, _seed: int) -> None:
    """PostgreSQL and a JVM have been at work for a while."""

    def make() -> None:
        rig.empty()
        vm = rig.add_vm(SERVER_MIB)
        set_thp(vm, rig.setup.guest_thp)
        rig.stage = replace(rig.stage, servers=tuple(start_applications(vm, JVM_LIVE_MIB)))

    rig.reach("serving", make)


def _split_and(fragment: Callable[[Rig], object], before: Ground, share: float) -> Ground:
    def lay(rig: Rig, seed: int) -> None:
        before(rig, seed)
        split(rig, share, seed)
        fragment(rig)

    return lay


def scarce(before: Ground, share: float) -> Ground:
    """The host has split that share of the VM's huge pages, and can make no new ones."""
    return _split_and(lambda rig: sharing.fragment(rig.host), before, share)


def compactable(before: Ground, share: float) -> Ground:
    """The same, but compaction can make new ones."""
    return _split_and(lambda rig: _fragment_movably(rig.host.machine), before, share)


def scattered(share: float) -> Ground:
    """That share of the VM is in base pages that lie among pinned ones.

    Unlike a split huge page, such a frame frees no huge page when it is collapsed.
    """

    def lay(rig: Rig, seed: int) -> None:
        huge_frames = round((1 - share) * GUEST_MIB / 2)
        rig.empty()
        rig.host.write(HUGETLB_POOL, huge_frames)
        sharing.fragment(rig.host)
        vm = rig.add_vm()
        _use_all_ram(vm)
        probe = rig.stage.probes[vm]
        rig.host.write(HUGETLB_POOL, 0)
        free = free_frames(rig.host.read("/proc/buddyinfo"))[0]
        base = sorted(set(probe.frames) - probe.host_huge())
        # Linux refuses to collapse a frame that has no page.
        base = [frame for frame in base if probe.resident_pages([frame])]
        probe.collapse(random.Random(seed).sample(base, min(free, huge_frames) - SPARE_FRAMES))
        sharing.fragment(rig.host)

    return lay


def with_fragmented_guest(before: Ground) -> Ground:
    def lay(rig: Rig, seed: int) -> None:
        before(rig, seed)
        _fragment_movably(rig.vms[0])

    return lay


def pair(rig: Rig, seed: int) -> None:
    booted(rig, seed)
    rig.add_vm()


def like_pair(rig: Rig, seed: int) -> None:
    """They share what guests from one image do: a kernel, and programs in the page cache."""
    pair(rig, seed)
    for vm in rig.vms:
        _read_files(vm, "/usr")
    # A region's contents follow from its number, so this gives the two heaps different ones.
    rig.vms[1].workload.do("alloc other 2 base", "free other")


def scarce_pair(free_mib: int) -> Ground:
    """The two VMs have no huge page, and the host has so many free."""

    def lay(rig: Rig, seed: int) -> None:
        if not rig.setup.overcommits:
            pair(rig, seed)
            sharing.fragment(rig.host)
            return
        # The VMs boot afterwards. Huge pages that were only split could be made again, each from
        # the one that the last collapse has vacated.
        rig.empty()
        rig.host.write(HUGETLB_POOL, free_mib // 2)
        sharing.fragment(rig.host)
        rig.add_vm()
        rig.add_vm()
        rig.host.write(HUGETLB_POOL, 0)

    return lay
