# SPDX-License-Identifier: GPL-2.0-or-later
"""Scenarios with several VMs, or with KSM, for the tests and the benchmarks."""

import time
from collections.abc import Sequence

from harness.base import paths
from harness.base.waiting import wait_for
from harness.machines.emulated_host import EmulatedHost
from harness.machines.probe import HostProbe, Probe
from harness.machines.process import Qemu
from harness.machines.vm import Vm

KSM = "/sys/kernel/mm/ksm"
PAGES_PER_MIB = 256


def held(vms: Sequence[Qemu]) -> list[int]:
    return [len(HostProbe(vm).host_huge()) for vm in vms]


def await_shares(vms: Sequence[Qemu], shares: Sequence[float], seconds: float = 90) -> list[int]:
    """Waits until each VM holds its share, within 5% of the total."""
    slack = 0.05 * sum(shares)
    return wait_for(
        lambda: held(vms),
        lambda now: all(abs(n - share) <= slack for n, share in zip(now, shares, strict=True)),
        seconds=seconds,
        what=f"shares of {shares}",
    )


def moved_frames(vms: Sequence[Vm], seconds: float) -> int:
    """How many frames gain or lose a host huge page, looking twice a second."""
    probes = [Probe(vm) for vm in vms]
    before = [probe.host_huge() for probe in probes]
    deadline = time.monotonic() + seconds
    moved = 0
    while time.monotonic() < deadline:
        time.sleep(0.5)
        now = [probe.host_huge() for probe in probes]
        moved += sum(len(old ^ new) for old, new in zip(before, now, strict=True))
        before = now
    return moved


def fragment(host: EmulatedHost) -> int:
    """Pins a page in every free 2 MiB of the host. Returns the process that holds them."""
    log = host.new_path("fragment.log")
    pid = host.start([paths.HOSTPROBE, "fragment"], log)
    wait_for(lambda: "pinned" in host.read(log), seconds=300, pause=1, what="the host to fragment")
    return pid


def keep_only_the_heap(vm: Vm) -> None:
    """Splits the VM's other huge pages, so that a fragmented host has one heap's worth."""
    probe = Probe(vm)
    picture = probe.picture()
    probe.split(picture.host_huge - set(picture.region))


def start_ksm(host: EmulatedHost, pages: int = 4000) -> None:
    """Fill the guest's memory first: an emulated KVM fault rarely beats ksmd's next merge."""
    host.write(f"{KSM}/pages_to_scan", pages)
    host.write(f"{KSM}/sleep_millisecs", 100)
    host.write(f"{KSM}/run", 1)


def allocate_twins(vm: Vm) -> None:
    """A hot heap and a cold region, 256 MiB each, in which every page has duplicates."""
    vm.workload.do("alloc heap 256 twins", "alloc cold 256 twins", "hot heap")


def merged_mib(vm: Vm, region: str) -> float:
    """How much of a region KSM has merged, by the host's page tables."""
    frames = [frame for frame in vm.workload.frames(region) if frame is not None]
    return Probe(vm).merged_pages(frames) / PAGES_PER_MIB


def await_merged(vm: Vm, region: str, mib: float, *, seconds: float) -> None:
    wait_for(
        lambda: merged_mib(vm, region),
        lambda merged: merged >= mib,
        seconds=seconds,
        pause=3,
        what=f"KSM to merge {mib} MiB of {region}",
    )
