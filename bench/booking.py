# SPDX-License-Identifier: GPL-2.0-or-later
"""How fast the driver books frames, and whether it keeps up with a heap that is made anew."""

import statistics
from itertools import pairwise

from harness.base.waiting import wait_for
from harness.loads import scenarios
from harness.machines.host import Host, LocalHost
from harness.machines.vm import Vm, best_accel
from harness.report import figure, running

REUSES = 10


def booking_rate(vm: Vm) -> float:
    """Frames a second, by the guest's clock, over the bookings in the trace."""
    times = vm.traced_bookings().values()
    return (len(times) - 1) / (max(times) - min(times)) if len(times) > 1 else 0


def seconds_to_book_again(vm: Vm) -> float:
    """Frees huge pages as soon as the last ones are booked. Scans alone come a second apart."""
    times = []
    for _ in range(9):
        vm.workload.do("alloc some 16 huge")
        vm.trace_bookings()
        vm.workload.do("free some")
        times.append(min(wait_for(vm.traced_bookings, pause=0, what="a booking").values()))
    return statistics.median(later - earlier for earlier, later in pairwise(times))


def measure(host: Host, label: str, parameters: str) -> None:
    with running(host, device="promote=off", prealloc=True, driver=False) as vm:
        vm.load_driver(f"realign=0 {parameters}")
        figure(f"{label}: place", f"{scenarios.place(vm).coverage:.0%}")
        figure(f"{label}: from one booking to the next", f"{seconds_to_book_again(vm):.2f} s")
        for _ in range(REUSES):
            vm.trace_bookings()
            coverage = scenarios.reuse(vm).coverage
            figure(f"{label}: reuse", f"{coverage:.0%}, booking {booking_rate(vm):.0f} frames/s")
            vm.workload.do("free more")
            scenarios.await_bookings(vm, 16)


def main() -> None:
    with LocalHost(best_accel()) as host:
        figure("accelerator", host.accel)
        measure(host, "with the bucket", "")
        measure(host, "without", "watch_frees=0")


if __name__ == "__main__":
    main()
