# SPDX-License-Identifier: GPL-2.0-or-later
"""One run of one scenario on one set-up. No figure comes from the product's own counters."""

import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from compare.arithmetic import is_steady, jain, settled_from
from compare.meter import CpuMeter
from compare.rig import Rig
from compare.scenarios import SCENARIOS, Tenants
from compare.workloads import without_load
from harness.loads.fragmentation import free_frames
from harness.loads.repair import vmstat
from harness.loads.sharing import KSM, PAGES_PER_MIB
from harness.machines.process import kib_field

# Longer than the driver's booking time-out
IDLE_SECONDS = 35
SAMPLES = 16
# CPU time at rest is measured this long after the story, over two periods of the rivals' jobs.
REST_AFTER_SECONDS = 70
REST_SECONDS = 20
FAULT_MIB = 96
# KSM merges a page on its second visit, and splits a huge page before that.
KSM_SCANS = 3
STEADY_COVERAGE = 0.02
STEADY_MEMORY = 0.01
# What a map says of each 2 MiB of a workload
ALIGNED, MISALIGNED, BASE = "H", "g", "."


@dataclass(frozen=True)
class Sample:
    seconds: float
    # For each VM, by workload
    maps: list[dict[str, str]]
    held: list[int]
    free_frames: int
    rss_mib: float
    merged_mib: float

    @property
    def whole_map(self) -> str:
        return "".join(marks for vm in self.maps for marks in vm.values())

    @property
    def coverage(self) -> float:
        return _share(self.whole_map)

    @property
    def memory_mib(self) -> float:
        """RSS counts a merged page once for each user."""
        return self.rss_mib - self.merged_mib


def _share(marks: str) -> float:
    return round(marks.count(ALIGNED) / len(marks), 4) if marks else 0


def _map(frames: list[int | None], host_huge: set[int]) -> str:
    return "".join(BASE if f is None else ALIGNED if f in host_huge else MISALIGNED for f in frames)


def _rss_mib(rig: Rig) -> float:
    daemon = [rig.stage.daemon.pid] if rig.stage.daemon and rig.setup.daemon else []
    attach = [rig.stage.attach.pid] if rig.stage.attach else []
    pids = [*daemon, *attach, *(vm.pid for vm in rig.vms)]
    statuses = [rig.host.read(f"/proc/{pid}/status") for pid in pids]
    kib = sum(kib_field(s, name) for s in statuses for name in ("VmRSS", "HugetlbPages"))
    return (kib + kib_field(rig.host.read("/proc/meminfo"), "Zswap")) / 1024


def _swap_ins(rig: Rig) -> int:
    return vmstat(rig.host, "zswpin") + vmstat(rig.host, "pswpin")


def _sample(rig: Rig, tenants: Tenants, start: float) -> Sample:
    maps, held = [], []
    for vm, workloads in tenants.items():
        frames = {each.name: each.frames() for each in workloads}
        host_huge = rig.stage.probes[vm].host_huge()
        maps.append({name: _map(own, host_huge) for name, own in frames.items()})
        held.append(len(host_huge))
    return Sample(
        seconds=time.monotonic() - start,
        maps=maps,
        held=held,
        free_frames=free_frames(rig.host.read("/proc/buddyinfo"))[0],
        rss_mib=_rss_mib(rig),
        merged_mib=int(rig.host.read(f"{KSM}/pages_sharing")) / PAGES_PER_MIB,
    )


def _watch(rig: Rig, tenants: Tenants, seconds: float) -> list[Sample]:
    """Looking costs the emulated host time, so all set-ups get the same looks."""
    start = time.monotonic()
    samples = []
    for index in range(SAMPLES):
        time.sleep(max(start + seconds * index / (SAMPLES - 1) - time.monotonic(), 0))
        samples.append(_sample(rig, tenants, start))
    return samples


def _cpu_at_rest(meter: CpuMeter, story_end: float) -> dict[str, float]:
    time.sleep(max(story_end + REST_AFTER_SECONDS - time.monotonic(), 0))
    meter.lap()
    time.sleep(REST_SECONDS)
    return meter.lap()


def _is_steady(rig: Rig, samples: list[Sample]) -> bool:
    merging = int(rig.host.read(f"{KSM}/run"))
    if merging and int(rig.host.read(f"{KSM}/full_scans")) < KSM_SCANS:
        return False
    last = samples[-1]
    return (
        is_steady([each.coverage for each in samples], STEADY_COVERAGE)
        and is_steady([sum(each.held) for each in samples], STEADY_COVERAGE * len(last.whole_map))
        and is_steady([each.memory_mib for each in samples], STEADY_MEMORY * last.memory_mib)
    )


def _workloads(rig: Rig, tenants: Tenants, last: Sample) -> dict[str, dict[str, Any]]:
    """A workload that runs in two VMs counts as one."""
    maps: dict[str, str] = defaultdict(str)
    backed: Counter[str] = Counter()
    total: Counter[str] = Counter()
    for (vm, workloads), own_maps in zip(tenants.items(), last.maps, strict=True):
        for each in workloads:
            pages = each.pages()
            maps[each.name] += own_maps[each.name]
            backed[each.name] += round(rig.stage.probes[vm].backed(pages) * pages.total())
            total[each.name] += pages.total()
    return {
        name: {
            "coverage": _share(marks),
            "backed": round(backed[name] / total[name], 4),
            "map": marks,
        }
        for name, marks in maps.items()
    }


def _latencies(rig: Rig, tenants: Tenants) -> dict[str, Any]:
    vm = rig.vms[0]
    with without_load(vm):
        requests = {each.name: each.latency_us() for each in tenants[vm]}
        faults = vm.shell.run(f"timing each-frame {FAULT_MIB}").split()
    return {
        "latency_us": {name: latency for name, latency in requests.items() if latency},
        "fault_us": [int(ns) // 1000 for ns in faults],
    }


def _check_health(rig: Rig) -> None:
    for vm in rig.vms:
        vm.check_health()
    if harm := rig.host.machine.kernel_trouble():
        raise RuntimeError(f"the host came to harm: {harm}")


def _summary(samples: list[Sample]) -> dict[str, Any]:
    last = samples[-1]
    marks = last.whole_map
    guest_huge = marks.replace(BASE, "")
    settled = settled_from([each.coverage for each in samples], STEADY_COVERAGE)
    # Huge pages that a set-up loses during the run still count.
    supply = max(sum(each.held) + each.free_frames for each in samples)
    return {
        "coverage": last.coverage,
        "coverage_by_vm": [_share("".join(vm.values())) for vm in last.maps],
        "ceiling": round(min(1, supply / len(marks)), 4),
        "well_aligned": _share(guest_huge) if guest_huge else None,
        "settled_seconds": round(samples[settled].seconds, 1),
        "watched_seconds": round(last.seconds, 1),
        "memory_mib": round(last.memory_mib, 1),
        "merged_mib": round(last.merged_mib, 1),
        "fairness": jain(last.held) if len(last.held) > 1 else None,
        "samples": [
            [round(s.seconds, 1), s.coverage, round(s.memory_mib), *s.held] for s in samples
        ],
    }


def run(rig: Rig, name: str, seed: int) -> dict[str, Any]:
    scenario = SCENARIOS[name]
    rig.reach("ground", lambda: scenario.ground(rig, seed), (name, seed))
    meter = CpuMeter(rig)
    rig.activate()
    time.sleep(IDLE_SECONDS)
    began = time.monotonic()
    tenants = scenario.story(rig, seed)
    story_seconds = time.monotonic() - began
    cpu_before = meter.lap()
    swap_ins_before = _swap_ins(rig)
    samples = _watch(rig, tenants, scenario.seconds)
    result = {
        "setup": rig.setup.name,
        "scenario": name,
        "seed": seed,
        "cpu_percent": meter.lap(),
        "cpu_percent_before": cpu_before,
        "swap_ins": _swap_ins(rig) - swap_ins_before,
        "idle_seconds": IDLE_SECONDS,
        "story_seconds": round(story_seconds, 1),
        "steady": _is_steady(rig, samples),
        "workloads": _workloads(rig, tenants, samples[-1]),
        **_summary(samples),
        "cpu_percent_at_rest": _cpu_at_rest(meter, began + story_seconds),
        **_latencies(rig, tenants),
    }
    _check_health(rig)
    return result
