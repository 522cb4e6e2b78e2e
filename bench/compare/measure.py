# SPDX-License-Identifier: GPL-2.0-or-later
"""One run of one scenario on one set-up. No figure comes from the product's own counters."""

import re
import time
from collections import Counter
from dataclasses import dataclass
from typing import Any

from compare.arithmetic import converged_from, jain, percentile
from compare.rig import Rig
from compare.scenarios import SCENARIOS, Tenants
from compare.workloads import without_load
from harness.base.channel import Shell
from harness.loads.fragmentation import free_frames
from harness.loads.sharing import KSM, PAGES_PER_MIB
from harness.machines.process import kib_field

HOLD_SECONDS = 4
FAULT_MIB = 16
KERNEL_DAEMONS = "khugepaged|kcompactd|ksmd|kswapd"
# The names of QEMU's worker, the daemon and the agent all start like this.
OUR_THREADS = "virtio-hugepage"
# The module works in unbound kernel workers, so all of those count.
GUEST_WORKERS = "kworker/u"


def _our_part(task: str, name: str, layer: str) -> str:
    if layer == "guest":
        return "driver" if name.startswith(GUEST_WORKERS) else "agent"
    process, thread = re.findall(r"\d+", task)
    return "daemon" if process == thread else "device"


class CpuMeter:
    """Adds up the scheduler's figures for the threads that look after huge pages."""

    def __init__(self, rig: Rig) -> None:
        self._shells = {rig.host.machine.shell: ""} | {vm.shell: GUEST_WORKERS for vm in rig.vms}
        self._has_product = rig.setup.ram == "device"
        self._start = self._threads()

    def _threads(self) -> dict[tuple[Shell, str], tuple[str, int]]:
        found = {}
        for shell, workers in self._shells.items():
            names = "|".join(filter(None, [KERNEL_DAEMONS, OUR_THREADS, workers]))
            text = shell.run(f"grep -sE '^({names})' /proc/[0-9]*/task/*/comm; true")
            comms = dict(re.findall(r"^(\S+)/comm:(.*)", text, re.MULTILINE))
            text = shell.run(f"grep -sH . {' '.join(f'{task}/schedstat' for task in comms)}; true")
            for task, ns in re.findall(r"^(\S+)/schedstat:(\d+)", text, re.MULTILINE):
                found[shell, task] = comms[task], int(ns)
        return found

    def seconds(self) -> dict[str, float]:
        used: Counter[str] = Counter()
        for key, (name, ns) in self._threads().items():
            layer = "guest" if self._shells[key[0]] else "host"
            kernel = re.match(KERNEL_DAEMONS, name)
            if kernel or self._has_product:
                part = kernel[0] if kernel else _our_part(key[1], name, layer)
                used[f"{layer} {part}"] += max(ns - self._start.get(key, ("", 0))[1], 0)
        return {part: round(ns / 1e9, 3) for part, ns in sorted(used.items())}


@dataclass(frozen=True)
class Sample:
    seconds: float
    # That of the VM that is worst off
    coverage: float
    by_workload: dict[str, float]
    held: list[int]
    aligned: list[int]
    guest_huge: int
    frames: int
    supply: int


def _sample(rig: Rig, tenants: Tenants, start: float) -> Sample:
    by_workload: dict[str, float] = {}
    held, aligned, sizes, guest_huge = [], [], [], 0
    for vm, workloads in tenants.items():
        frames = {each.name: each.frames() for each in workloads}
        host_huge = rig.probes[vm].host_huge()
        counts = {name: sum(f in host_huge for f in own) for name, own in frames.items()}
        for name, count in counts.items():
            by_workload[name] = min(by_workload.get(name, 1), count / len(frames[name]))
        held.append(len(host_huge))
        aligned.append(sum(counts.values()))
        sizes.append(sum(map(len, frames.values())))
        guest_huge += sum(f is not None for own in frames.values() for f in own)
    return Sample(
        seconds=time.monotonic() - start,
        coverage=min(count / size for count, size in zip(aligned, sizes, strict=True)),
        by_workload=by_workload,
        held=held,
        aligned=aligned,
        guest_huge=guest_huge,
        frames=sum(sizes),
        supply=sum(held) + free_frames(rig.host.read("/proc/buddyinfo"))[0],
    )


def _ceiling(samples: list[Sample]) -> float:
    """Huge pages that a set-up loses during the run still count."""
    return min(1, max(sample.supply for sample in samples) / samples[-1].frames)


def _watch(
    rig: Rig, tenants: Tenants, meter: CpuMeter, least: float, most: float
) -> tuple[list[Sample], dict[str, float]]:
    """Returns the samples, and the CPU time that it took to converge or to give up."""
    start = time.monotonic()
    samples: list[Sample] = []
    cpu: dict[str, float] = {}
    while True:
        samples.append(_sample(rig, tenants, start))
        now = samples[-1].seconds
        first = converged_from([sample.coverage for sample in samples], _ceiling(samples))
        if first == len(samples) - 1 and not least:
            cpu = meter.seconds()
        if now >= most or (
            first is not None and now >= max(least, samples[first].seconds + HOLD_SECONDS)
        ):
            return samples, meter.seconds() if least or first is None else cpu
        # Looking costs the emulated host about as much as this.
        time.sleep(max(0.25, now / 20))


def _rss_mib(rig: Rig) -> float:
    statuses = [rig.host.read(f"/proc/{vm.pid}/status") for vm in rig.vms]
    return sum(kib_field(s, name) for s in statuses for name in ("VmRSS", "HugetlbPages")) / 1024


def _latencies(rig: Rig, tenants: Tenants) -> dict[str, Any]:
    vm = rig.vms[0]
    with without_load(vm):
        faults = [int(ns) / 1000 for ns in vm.shell.run(f"timing each-fault {FAULT_MIB}").split()]
        requests = {w.name: w.speed(1).latency_us for w in tenants[vm] if w.name != "heap"}
    return {"fault": {f"p{n}": percentile(faults, n) for n in (50, 95, 99)}} | requests


def _check_health(rig: Rig) -> None:
    for vm in rig.vms:
        vm.check_health()
    if harm := rig.host.machine.kernel_trouble():
        raise RuntimeError(f"the host came to harm: {harm}")


def run(rig: Rig, name: str, seed: int, *, quick: bool) -> dict[str, Any]:
    scenario, setup = SCENARIOS[name], rig.setup
    scenario.ground(rig, seed)
    rig.activate()
    meter = CpuMeter(rig)
    began = time.monotonic()
    tenants = scenario.story(rig)
    story_seconds = time.monotonic() - began

    most = scenario.stock_seconds if setup.name == "stock" and not quick else scenario.seconds
    # The others have nothing that KSM may take, or nothing to wait for.
    least = scenario.least_seconds if setup.overcommits else 0
    if setup.ram == "base":
        most = least
    samples, cpu = _watch(rig, tenants, meter, least, most)
    last, ceiling = samples[-1], _ceiling(samples)
    first = converged_from([sample.coverage for sample in samples], ceiling)
    result = {
        "setup": setup.name,
        "scenario": name,
        "seed": seed,
        "overcommits": setup.overcommits,
        "coverage": round(last.coverage, 4),
        "coverage_by_workload": {key: round(value, 4) for key, value in last.by_workload.items()},
        "ceiling": round(ceiling, 4),
        "well_aligned": round(sum(last.aligned) / last.guest_huge, 4) if last.guest_huge else None,
        "story_seconds": round(story_seconds, 1),
        "converged_seconds": None if first is None else round(samples[first].seconds, 1),
        "watched_seconds": round(last.seconds, 1),
        "rss_mib": round(_rss_mib(rig), 1),
        "merged_mib": round(int(rig.host.read(f"{KSM}/pages_sharing")) / PAGES_PER_MIB, 1),
        "fairness": jain(last.held) if len(last.held) > 1 else None,
        "cpu_seconds": cpu,
        "latency_us": _latencies(rig, tenants),
        "samples": [[round(s.seconds, 1), round(s.coverage, 3), *s.held] for s in samples],
    }
    _check_health(rig)
    return result
