# SPDX-License-Identifier: GPL-2.0-or-later
"""What heat from the host costs, and how soon it comes. All of it is emulated."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager

from harness.base.paths import Kernel
from harness.base.waiting import wait_for
from harness.loads.heat import idle_tracking_kernel, observers, withheld
from harness.loads.sharing import KSM, allocate_twins, merged_mib, start_ksm
from harness.machines.emulated_host import EmulatedHost
from harness.machines.host import Host
from harness.machines.probe import Probe
from harness.machines.vm import TRACING
from harness.peers.daemon import Daemon
from harness.report import Stopwatch, figure, run_parts, running

STEADY_SECONDS = 600
RUNTIME_EVENT = f"{TRACING}/events/sched/sched_stat_runtime"


def process_seconds(host: Host, pid: int) -> float:
    fields = host.read(f"/proc/{pid}/stat").rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / 100


@contextmanager
def cpu_meter(host: EmulatedHost, daemon: Daemon, label: str) -> Iterator[None]:
    """A kdamond lasts for one sample, so its time is taken from the scheduler's trace."""

    def now() -> tuple[float, float, float]:
        observer = sum(process_seconds(host, pid) for pid in observers(host))
        return (
            float(host.read("/proc/uptime").split()[0]),
            observer,
            process_seconds(host, daemon.pid),
        )

    host.write(f"{TRACING}/trace", "")
    host.write(f"{RUNTIME_EVENT}/filter", 'comm ~ "kdamond*"')
    host.write(f"{RUNTIME_EVENT}/enable", 1)
    before = now()
    yield
    seconds, observer, own = (new - old for new, old in zip(now(), before, strict=True))
    runtimes = re.findall(r" runtime=(\d+)", host.read(f"{TRACING}/trace"))
    kdamond = sum(map(int, runtimes)) / 1e9
    total = observer + kdamond + own
    parts = f"observer {observer:.2f} s, kdamond {kdamond:.2f} s, daemon {own:.2f} s"
    figure(f"  CPU {label}", f"{total / seconds:.2%} over {seconds:.0f} s ({parts})")


def _measure(kernel: Kernel) -> None:
    """A 1 GiB guest without the driver has 256 MiB each of hot and of cold duplicates."""
    with EmulatedHost(kernel=kernel) as host:
        daemon = Daemon(host)
        options = daemon.vm_options("vm") | {"zero_pages": True, "reporting": True}
        with running(host, driver=False, **options) as vm:
            allocate_twins(vm)
            probe, coverages = Probe(vm), []

            def merged() -> float:
                coverages.append(probe.coverage())
                return merged_mib(vm, "cold") / 256

            with cpu_meter(host, daemon, "until then"):
                start_ksm(host)
                watch = Stopwatch()
                wait_for(lambda: withheld(vm) >= 0.95, what="the heap to be withheld")
                figure("  from KSM's start until the hot heap is withheld", str(watch))
                wait_for(merged, lambda now: now >= 0.8, seconds=600, pause=3, what="KSM")
                figure("  until 80% of the cold duplicates are merged", str(watch))
                figure("  lowest coverage of the hot heap", f"{min(coverages):.0%}")
            # From here on, KSM scans at the kernel's default pace.
            host.write(f"{KSM}/pages_to_scan", 100)
            with cpu_meter(host, daemon, "after that"):
                time.sleep(STEADY_SECONDS)
            figure("  merged, and coverage, at the end", f"{merged():.0%}, {coverages[-1]:.0%}")


def damon(_: Host) -> None:
    figure("DAMON", Kernel.default().release)
    _measure(Kernel.default())


def idle_pages(_: Host) -> None:
    figure("idle page tracking", "Linux 6.12")
    _measure(idle_tracking_kernel())


if __name__ == "__main__":
    run_parts(damon, idle_pages)
