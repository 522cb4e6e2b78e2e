# SPDX-License-Identifier: GPL-2.0-or-later
"""Hosts too large for this machine, simulated; and real recoveries, to check the simulator by."""

import functools
import itertools
import random
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence

from harness.base import paths
from harness.loads.scenarios import SPLIT_SHARE
from harness.machines.host import Host
from harness.machines.probe import Probe
from harness.machines.vm import Vm
from harness.report import figure, run_parts, running

TURNS = 5
SEEDS = (1, 2, 3)
# A frame that was promoted twice in a short time waits before the third.
REST_SECONDS = 10


def run_simulator(*words: str) -> dict[str, float]:
    text = subprocess.check_output([paths.SIMULATOR, *words], text=True)
    return {name: float(value) for name, value in map(str.split, text.splitlines())}


@functools.cache
def native_costs() -> dict[str, int]:
    """Measured once, so that a seed fixes each run"""
    runs = [run_simulator("costs") for _ in range(TURNS)]
    return {name: round(statistics.median(run[name] for run in runs)) for name in runs[0]}


def simulate(case: str, *flags: str, collapse_ns: int = 0, **options: int) -> dict[str, float]:
    costs = native_costs() | ({"collapse": collapse_ns} if collapse_ns else {})
    return run_simulator(
        case,
        *flags,
        *(f"--ns-{name}={ns}" for name, ns in costs.items()),
        *(f"--{name.replace('_', '-')}={value}" for name, value in options.items()),
    )


def span(values: Sequence[float], form: str = ".2f") -> str:
    return f"{statistics.mean(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def show(label: str, runs: Sequence[dict[str, float]]) -> None:
    print(f"{label}; simulated")
    for name in runs[0]:
        figure(f"  {name}", span([run[name] for run in runs], ".4g"))


def costs(_: Host) -> None:
    for name, ns in native_costs().items():
        figure(f"{name}, native", f"{ns} ns")


class Heap:
    def __init__(self, vm: Vm, mib: int) -> None:
        vm.workload.do(f"alloc heap {mib} huge", "hot heap")
        self._vm, self._probe = vm, Probe(vm)
        self._frames = {frame for frame in vm.workload.frames("heap") if frame is not None}

    def _await_repair(self, _: Sequence[int]) -> None:
        while len(self._frames - self._probe.host_huge()) > len(self._frames) // 100:
            time.sleep(0.05)

    def _disturb(self, seed: int, repair: Callable[[Sequence[int]], None]) -> dict[str, float]:
        chosen = random.Random(seed).sample(
            sorted(self._frames), round(SPLIT_SHARE * len(self._frames))
        )
        self._vm.workload.do("stall")
        start = time.monotonic()
        self._probe.split(chosen)
        split = time.monotonic()
        repair(sorted(chosen))
        end = time.monotonic()
        return {
            "split_s": split - start,
            "seconds": end - split,
            "frame_ns": (end - split) * 1e9 / len(chosen),
            "stall_ms": int(self._vm.workload.do("stall")[0]) / 1e6,
        }

    def by_bare_loop(self, seed: int) -> dict[str, float]:
        self._vm.set("promote", False)
        result = self._disturb(seed, self._probe.collapse)
        self._vm.set("promote", True)
        return result

    def by_device(self, seed: int) -> dict[str, float]:
        # The turns meet the device's scans at evenly spread moments.
        time.sleep(REST_SECONDS + (seed / TURNS - time.monotonic()) % 1)
        return self._disturb(seed, self._await_repair)


def real(host: Host) -> None:
    for gib, heap_mib in ((1, 512), (8, 4096)):
        with running(host, memory_mib=gib << 10) as vm:
            heap = Heap(vm, heap_mib)
            turns = [(heap.by_bare_loop(seed), heap.by_device(seed)) for seed in range(TURNS)]
        print(f"a {heap_mib} MiB heap in {gib} GiB, 60% split; from the end of the split")
        for label, runs in zip(("bare loop", "device"), zip(*turns, strict=True), strict=True):
            figure(f"  {label}: seconds", span([run["seconds"] for run in runs]))
            figure(
                "    the guest's longest stall, ms", span([run["stall_ms"] for run in runs], ".0f")
            )
        figure("  the split itself: seconds", span([run["split_s"] for _, run in turns]))
        collapse_ns = round(statistics.mean(bare["frame_ns"] for bare, _ in turns))
        options = {"gib": gib, "heap_mib": heap_mib, "collapse_ns": collapse_ns}
        times = [simulate("recover", seed=seed, **options)["repaired_s"] for seed in range(1, 21)]
        figure("  simulated, at the loop's cost: seconds", span(times))


def recovery(_: Host) -> None:
    show("all of 256 GiB, 60% split", [simulate("recover", seed=seed) for seed in SEEDS])
    beside = [simulate("recover", "--rest-split", heap_mib=4096, seed=seed) for seed in SEEDS]
    show("4 GiB beside 252 GiB of base pages", beside)


def ksm(_: Host) -> None:
    for gib in (256, 1024):
        for limit in (1048576, 65530):
            runs = [simulate("steer", gib=gib, max_map_count=limit)]
            show(f"{gib} GiB, 30% cold at random, vm.max_map_count={limit}", runs)
    show("100 VMs unmerge 800 GiB on a node of 512", [simulate("press")])


def shares(_: Host) -> None:
    for gib, percent in itertools.product((32, 256), (75, 35)):
        runs = [simulate("share", seed=seed, gib=gib, supply_percent=percent) for seed in SEEDS]
        show(f"100 VMs of up to {gib} GiB on 4 nodes, one with huge pages for {percent}%", runs)


if __name__ == "__main__":
    run_parts(costs, real, recovery, ksm, shares)
