# SPDX-License-Identifier: GPL-2.0-or-later
"""How fast the driver books frames, and whether it keeps up with a heap that is made anew."""

from harness.loads import scenarios
from harness.machines.host import Host, LocalHost
from harness.machines.vm import Vm, best_accel
from harness.report import figure, running

REUSES = 10


def booking_rate(vm: Vm) -> float:
    """Frames a second, by the guest's clock, over the bookings in the trace."""
    times = vm.traced_bookings().values()
    return (len(times) - 1) / (max(times) - min(times)) if len(times) > 1 else 0


def measure(host: Host, label: str, parameters: str) -> None:
    with running(host, device="promote=off", prealloc=True, driver=False) as vm:
        vm.load_driver(f"realign=0 {parameters}")
        figure(f"{label}: place", f"{scenarios.place(vm).coverage:.0%}")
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
