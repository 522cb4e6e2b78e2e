# SPDX-License-Identifier: GPL-2.0-or-later
"""What the tests and the benchmark of the observer share."""

import subprocess
from collections import Counter

from harness.base import paths
from harness.base.locking import locked
from harness.base.paths import Kernel
from harness.machines.host import Host
from harness.machines.probe import Probe
from harness.machines.vm import Vm

KDAMONDS = "/sys/kernel/mm/damon/admin/kdamonds/nr_kdamonds"


def idle_tracking_kernel() -> Kernel:
    """None of Debian's kernels has idle page tracking. The first call builds one that has."""
    with locked(paths.BUILD / "host-stock.lock"):
        subprocess.run([paths.ROOT / "scripts/steps/small-kernel", "host-stock"], check=True)
    return Kernel("host-stock")


def observers(host: Host) -> list[int]:
    found = host.run(["sh", "-c", f"pidof {paths.OBSERVER.name} || true"])
    return [int(pid) for pid in found.split()]


def withheld(vm: Vm, region: str = "heap") -> float:
    """The share of a region that KSM may not see"""
    frames = Counter(frame for frame in vm.workload.frames(region) if frame is not None)
    return Probe(vm).withheld(frames)
