# SPDX-License-Identifier: GPL-2.0-or-later
"""What the device costs beside a balloon, in a migration, and on a host without huge pages."""

import time

from harness.base.waiting import wait_for
from harness.loads import scenarios
from harness.loads.sharing import fragment
from harness.machines import migration
from harness.machines.emulated_host import EmulatedHost
from harness.machines.footprint import footprint
from harness.machines.host import Host, LocalHost
from harness.machines.probe import HostProbe, Probe, windows
from harness.machines.process import kib_field
from harness.machines.vm import Vm, best_accel
from harness.peers.qtest_guest import HOT, HUGE, QtestGuest, Run
from harness.report import Stopwatch, figure, running

# Bookings have timed out by then.
SETTLE_SECONDS = 75
REGAIN_SECONDS = 30
CALM_SECONDS = 35
QUERIES = 200


def rss(vm: Vm) -> str:
    """Under TCG, QEMU's own part grows with the code that the guest has run."""
    own = footprint(vm.host, vm.pid, windows(vm)).anonymous_kib / 1024
    anonymous = kib_field(vm.host.read(f"/proc/{vm.pid}/status"), "RssAnon") / 1024
    return f"{vm.rss_mib():.0f} MiB: guest RAM {anonymous - own:.0f}, QEMU's own heap {own:.0f}"


def balloon(host: Host, label: str, device: str | None) -> None:
    with running(host, device=device, reporting=True) as vm:
        scenarios.allocate_heap(vm)
        scenarios.recover(vm, seconds=5)
        vm.workload.do("free small")
        vm.qmp("balloon", value=640 << 20)
        time.sleep(SETTLE_SECONDS)
        figure(f"{label}: RSS with a balloon", rss(vm))


def migrate(host: Host, label: str, device: str | None, kind: str) -> None:
    source = Vm(host, device=device).boot()
    scenarios.allocate_heap(source)
    # Right after a burst, the driver books memory for the next.
    time.sleep(CALM_SECONDS)
    target = Vm(host, device=device, args=migration.INCOMING)
    if kind == "precopy":
        migration.precopy(source, target)
    else:
        migration.begin_postcopy(source, target)
        migration.finish_postcopy(source, target)
    clock = Stopwatch()
    source.stop()
    probe = Probe(target)
    coverage = scenarios.watch(probe, probe.picture(), 0.9, REGAIN_SECONDS).after.coverage
    figure(f"{label}: coverage after {kind}", f"{coverage:.0%} after {clock}")
    time.sleep(5)
    figure(f"{label}: RSS after {kind}", rss(target))
    target.stop()


def starved() -> None:
    with EmulatedHost(1024) as host:
        frames = range(1, 128)
        vm = QtestGuest(host, device="promote=off").drive()
        vm.fill(frames)
        HostProbe(vm).split(frames)
        vm.report(Run(frames.start, len(frames), HUGE, HOT))
        fragment(host)
        vm.set("promote", True)
        slowest = 0.0
        for _ in range(QUERIES):
            start = time.monotonic()
            vm.query()
            slowest = max(slowest, time.monotonic() - start)
            time.sleep(0.05)
        wait_for(lambda: vm.query()["state"] == "starved", what="the state starved")
        figure(
            f"starved, in the emulated host: slowest of {QUERIES} queries",
            f"{slowest * 1000:.0f} ms",
        )
        vm.stop()


def main() -> None:
    with LocalHost(best_accel()) as host:
        for label, device in (("stock", None), ("device", "")):
            balloon(host, label, device)
            for kind in ("precopy", "postcopy"):
                migrate(host, label, device, kind)
    starved()


if __name__ == "__main__":
    main()
