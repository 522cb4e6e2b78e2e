# SPDX-License-Identifier: GPL-2.0-or-later
"""Throughput and TLB misses, with guests straight on a KVM host. It changes no host setting."""

import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from compare import switch_on, workloads
from compare.applications import start_applications
from compare.setups import SETUPS, Setup
from harness.base.paths import Kernel
from harness.loads import scenarios, servers
from harness.machines import initramfs
from harness.machines.host import Host
from harness.machines.probe import FRAME_BYTES, HostProbe
from harness.report import running


@dataclass(frozen=True)
class Sizes:
    """The heap is far beyond what a TLB reaches with base pages."""

    heap_mib: int = 2048
    store_mib: int = 512
    seconds: int = 5

    @property
    def guest_mib(self) -> int:
        return (self.heap_mib + 3 * self.store_mib) * 9 // 8 + 1024


def possible_setups(host: Host, sizes: Sizes) -> list[Setup]:
    """Tuning needs host-wide settings, and hugetlbfs a pool that the operator has made."""
    names = ["stock", "ours", "base-pages"]
    free = re.findall(r"HugePages_Free:\s+(\d+)", host.read("/proc/meminfo"))
    if int(free[0]) * FRAME_BYTES >= sizes.guest_mib << 20:
        names.append("hugetlbfs")
    return [SETUPS[name] for name in names]


def _runs(host: Host, disk: str, setup: Setup, sizes: Sizes, seed: int) -> Iterator[dict[str, Any]]:
    root = initramfs.for_benchmark(Kernel.for_guests())
    options = setup.vm_options(sizes.guest_mib)
    options["args"] += ["-drive", disk]
    with running(host, driver=False, root=root, **options) as vm:
        switch_on.in_guest(vm, setup)
        workloads.prepare_guest(vm)
        tenants = workloads.start_all(vm, sizes.heap_mib, sizes.store_mib)
        tenants += start_applications(vm, sizes.store_mib)
        probe = HostProbe(vm)
        for state in ("healthy", "split"):
            if state == "split" and setup.overcommits:
                probe.split_share(scenarios.SPLIT_SHARE, seed)
            time.sleep(2 * sizes.seconds)
            frames = [frame for each in tenants for frame in each.frames()]
            host_huge = probe.host_huge()
            with workloads.without_load(vm):
                speeds = {each.name: each.speed(sizes.seconds) for each in tenants}
                latencies = {each.name: each.latency_us() for each in tenants}
            yield {
                "setup": setup.name,
                "scenario": state,
                "seed": seed,
                "coverage": round(sum(frame in host_huge for frame in frames) / len(frames), 4),
                **{name: each.per_second for name, each in speeds.items()},
                "tlb_misses_per_1000": speeds["heap"].tlb_misses_per_1000,
                "latency_us": {name: each for name, each in latencies.items() if each},
            }


def measure(
    host: Host, setups: Sequence[Setup], sizes: Sizes, seeds: Sequence[int], disk: str = ""
) -> dict[str, Any]:
    """`disk` is QEMU's -drive for the servers' disk, if the host is not this machine."""
    disk = disk or servers.disk()
    runs = [
        run for seed in seeds for setup in setups for run in _runs(host, disk, setup, sizes, seed)
    ]
    return {"emulated": host.is_emulated, "sizes": vars(sizes), "runs": runs}
