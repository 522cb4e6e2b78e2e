# SPDX-License-Identifier: GPL-2.0-or-later
"""What matching offsets and our kernel series buy. It builds two small kernels first."""

import statistics
import subprocess
import time

from harness.base import paths
from harness.base.paths import Kernel
from harness.base.waiting import wait_for
from harness.loads import growth
from harness.loads.agent import Agent
from harness.loads.growth import Grower, held_mib
from harness.machines.host import Host, LocalHost
from harness.machines.vm import best_accel
from harness.report import figure, running

SETUPS = {
    "stock": ("small-stock", "offsets=0"),
    "stock, matching offsets": ("small-stock", "offsets=1"),
    "series": ("small-series", ""),
}
HEAP_MIB = 256
SPARSE_PAGES = 64
FAULT_MIB = 16
PAGES_PER_MIB = 256


def heap(host: Host, label: str, kernel: Kernel, parameters: str) -> None:
    with running(host, **growth.vm_options(kernel)) as vm:
        probe = growth.prepare(vm, parameters)
        agent = Agent(vm)
        start = time.monotonic()
        grower = Grower(vm, HEAP_MIB)
        touched = time.monotonic() - start
        # The grower's own report would read every page, and so change what the agent sees.
        huge = f"grep AnonHugePages /proc/{grower.pid}/smaps_rollup"
        wait_for(
            lambda: (
                int(vm.shell.run(huge).split()[1]) >= 0.9 * HEAP_MIB * 1024
                and growth.coverage(grower.ranges(), probe) >= 0.9
            ),
            seconds=120,
            pause=0.5,
            what="the heap to be aligned",
        )
        took = time.monotonic() - start
        figure(f"{label}: heap touched, then 90% aligned after", f"{touched:.1f} s, {took:.1f} s")
        time.sleep(10)
        ranges = grower.ranges()
        figure(
            f"{label}: coverage, in place, copied",
            f"{growth.coverage(ranges, probe):.0%}, {growth.kept_share(ranges):.0%}, "
            f"{sum(each.moved for each in ranges) / PAGES_PER_MIB:.0f} MiB",
        )
        figure(f"{label}: the agent's CPU time", f"{agent.cpu_seconds():.2f} s")
        grower.stop()

        wait_for(lambda: held_mib(vm) > HEAP_MIB, what="the frames to be booked again")
        grower = Grower(vm, HEAP_MIB, pages=SPARSE_PAGES)
        time.sleep(5)
        rss = int(vm.shell.run(f"grep RssAnon /proc/{grower.pid}/status").split()[1]) / 1024
        unfilled = vm.driver_figure("unfilled_pages") / PAGES_PER_MIB
        figure(f"{label}: sparse heap's RSS, held for it", f"{rss:.0f} MiB, {unfilled:.0f} MiB")


def faults(label: str, kernel: Kernel, parameters: str) -> None:
    """With -icount, a nanosecond in the guest is one instruction."""
    options = growth.vm_options(kernel, cpus=1, args=["-icount", "shift=0"])
    with LocalHost("tcg") as host, running(host, **options) as vm:
        growth.prepare(vm, f"{parameters} booking_timeout=600")
        counts = [
            statistics.median(int(vm.shell.run(f"timing {kind} {FAULT_MIB}")) for _ in range(7))
            for kind in ("plain-fault", "fault")
        ]
        figure(f"{label}: instructions a fault; if advised no", "{:.0f}; {:.0f}".format(*counts))


def main() -> None:
    for name in ("small-stock", "small-series"):
        subprocess.run([paths.ROOT / "scripts/steps/small-kernel", name], check=True)
    with LocalHost(best_accel()) as host:
        figure("accelerator", host.accel)
        for label, (name, parameters) in SETUPS.items():
            heap(host, label, Kernel(name), parameters)
            faults(label, Kernel(name), parameters)


if __name__ == "__main__":
    main()
