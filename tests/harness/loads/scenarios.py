# SPDX-License-Identifier: GPL-2.0-or-later
"""The steps that the tests, the demo and the benchmarks have in common."""

import time
from dataclasses import dataclass, replace

from harness.base.waiting import wait_for
from harness.machines.probe import Picture, Probe
from harness.machines.vm import Vm

HEAP_FRAMES = 128
SPLIT_SHARE = 0.6
PLACE_DELAY_SECONDS = 5


@dataclass(frozen=True)
class Outcome:
    """`seconds` is the time from `before` to `after`."""

    before: Picture
    after: Picture
    seconds: float


def allocate_heap(vm: Vm) -> None:
    """A hot heap of 256 MiB, advised huge, among 192 MiB of base pages."""
    vm.workload.do("alloc heap 256 huge small 192 base", "hot heap")


def watch(probe: Probe, before: Picture, goal: float, seconds: float) -> Outcome:
    """Waits until coverage reaches the goal, or the time is up."""
    start = time.monotonic()
    while True:
        after = probe.picture()
        elapsed = time.monotonic() - start
        if after.coverage >= goal or elapsed >= seconds:
            return Outcome(before, after, elapsed)
        time.sleep(0.1)


def recover(vm: Vm, *, seconds: float, goal: float = 0.95, seed: int = 1) -> Outcome:
    """The host splits 60% of the huge pages of a VM that has its heap."""
    probe = Probe(vm)
    whole = probe.picture()
    # Worked out, since the device may be quicker than the next measurement
    split = replace(whole, host_huge=whole.host_huge - probe.split_share(SPLIT_SHARE, seed))
    return watch(probe, split, goal, seconds)


def scatter_host_pages(vm: Vm, seed: int = 1) -> Probe:
    """Leaves a random 40% of a preallocated VM's frames host-huge."""
    probe = Probe(vm)
    probe.split_share(SPLIT_SHARE, seed)
    return probe


def place(vm: Vm, seed: int = 1, delay: float = PLACE_DELAY_SECONDS) -> Picture:
    """The heap comes in one burst, 5 s after the host's huge pages were scattered."""
    probe = scatter_host_pages(vm, seed)
    time.sleep(delay)
    allocate_heap(vm)
    return probe.picture()


def reuse(vm: Vm) -> Picture:
    """Frees the heap, takes 96 MiB of base pages and makes a new heap, without a pause."""
    vm.workload.do("free heap", "alloc more 96 base", "alloc heap 256 huge", "hot heap")
    return Probe(vm).picture()


def allocate_base_heap(vm: Vm, mib: int) -> None:
    """A hot heap of base pages, with 16 KiB of other allocations after each 2 MiB"""
    vm.shell.run("echo madvise >/sys/kernel/mm/transparent_hugepage/enabled")
    vm.workload.do(f"alloc heap {mib} plain other {mib // 128} base", "hot heap")


def await_bookings(vm: Vm, frames: int, seconds: float = 60) -> None:
    wait_for(
        vm.driver_state,
        lambda state: int(state["booked"]) >= frames,
        seconds=seconds,
        what=f"{frames} bookings",
    )


def book_scattered_frames(vm: Vm, frames: int, seconds: float = 60) -> Probe:
    """Scatters the host's huge pages under a running driver, and awaits its bookings.

    A map from the middle of the splitting has the driver book frames that are split next,
    so bookings count only after a whole round on the final map.
    """
    probe = scatter_host_pages(vm)
    wait_for(
        lambda: vm.driver_figure("host_huge") <= len(probe.host_huge()),
        seconds=seconds,
        what="the host map",
    )
    vm.run_round(seconds)
    await_bookings(vm, frames, seconds)
    return probe
