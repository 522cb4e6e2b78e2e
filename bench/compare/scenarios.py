# SPDX-License-Identifier: GPL-2.0-or-later
"""What happens to host and guests. Each scenario ends with the workloads running."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from compare import grounds
from compare.grounds import Ground, compactable, scarce, serving, used
from compare.rig import GUEST_MIB, Rig
from compare.setups import FAST_KSM
from compare.workloads import Heap, Skewed, Workload, start_all
from harness.loads.density import KEPT_ONE_IN
from harness.loads.repair import CGROUP
from harness.loads.sharing import KSM
from harness.machines.vm import Vm

HEAP_MIB = 128
STORE_MIB = 32
ALL_MIB = HEAP_MIB + 2 * STORE_MIB
# The guest needs room for the heap too, and for the faults that are timed at the end.
SKEWED_MIB = 224
SCATTERED_MIB = 352
SPLIT_SHARE = 0.45
# About 60% of what the VM uses
LIMIT_MIB = 370
LIMIT_HEAD_START_SECONDS = 90
BALLOON_MIB = 320
JOB_SECONDS = 4
KSM_HEAD_START_SECONDS = 160
# The window where time is of no use to a rival: the host is healthy, or can make no huge page.
SHORT = 30

Tenants = dict[Vm, list[Workload]]


@dataclass(frozen=True)
class Scenario:
    """`ground` is laid before the set-up is activated, and `story` happens after."""

    ground: Ground
    story: Callable[[Rig, int], Tenants]
    # For how long every set-up is watched after the story
    seconds: float = 45
    # Whether every set-up's guest reports its free pages
    reporting: bool = False
    # The others run only when they are named, since they say the same as a published one.
    published: bool = True


def start(rig: Rig, _seed: int) -> Tenants:
    return {rig.vms[0]: start_all(rig.vms[0], HEAP_MIB, STORE_MIB)}


def reuse(rig: Rig, seed: int) -> Tenants:
    """An earlier job ends, and small allocations come before the next."""
    vm = rig.vms[0]
    vm.workload.do(f"alloc job {ALL_MIB} plain", "hot job")
    time.sleep(JOB_SECONDS)
    vm.workload.do("free job", "alloc small 64 base")
    return start(rig, seed)


def _start_ksm(rig: Rig) -> None:
    """At its default rate KSM is still merging after five minutes, so it gets a head start."""
    own_rate = {path: rig.host.read(path).strip() for path in FAST_KSM}
    for path, value in (FAST_KSM | {f"{KSM}/run": "1"}).items():
        rig.host.write(path, value)
    time.sleep(KSM_HEAD_START_SECONDS)
    for path, value in own_rate.items():
        rig.host.write(path, value)


def merge(rig: Rig, seed: int) -> Tenants:
    tenants: Tenants = {**start(rig, seed), rig.vms[1]: [Heap(rig.vms[1], HEAP_MIB)]}
    _start_ksm(rig)
    return tenants


def _start_skewed(rig: Rig) -> Tenants:
    vm = rig.vms[0]
    return {vm: [Heap(vm, HEAP_MIB), Skewed(vm, SKEWED_MIB)]}


def merge_skewed(rig: Rig, _seed: int) -> Tenants:
    tenants = _start_skewed(rig)
    _start_ksm(rig)
    return tenants


def limit_skewed(rig: Rig, _seed: int) -> Tenants:
    tenants = _start_skewed(rig)
    rig.host.write(f"{CGROUP}/memory.high", f"{LIMIT_MIB}M")
    time.sleep(LIMIT_HEAD_START_SECONDS)
    return tenants


def scatter_frees(rig: Rig, _seed: int) -> Tenants:
    vm = rig.vms[0]
    heap = Heap(vm, HEAP_MIB)
    vm.workload.do(f"alloc small {SCATTERED_MIB} base", f"sift small {KEPT_ONE_IN}")
    return {vm: [heap]}


def compete(rig: Rig, seed: int) -> Tenants:
    return start(rig, seed) | {rig.vms[1]: [Heap(rig.vms[1], ALL_MIB)]}


def balloon(rig: Rig, seed: int) -> Tenants:
    """Twice, the host takes memory back for a while. A job runs in between."""
    vm = rig.vms[0]
    for job in range(2):
        if job:
            vm.workload.do("alloc job 32 plain", "free job")
        if rig.setup.overcommits:
            vm.balloon_to(GUEST_MIB - BALLOON_MIB)
            vm.balloon_to(GUEST_MIB)
    return start(rig, seed)


def go_on(rig: Rig, _seed: int) -> Tenants:
    return {rig.vms[0]: list(rig.stage.servers)}


def split_servers(rig: Rig, seed: int) -> Tenants:
    grounds.split(rig, SPLIT_SHARE, seed)
    return go_on(rig, seed)


SCENARIOS = {
    "healthy": Scenario(grounds.booted, start, SHORT),
    "fragmented": Scenario(grounds.with_fragmented_guest(scarce(used, SPLIT_SHARE)), start),
    "reused": Scenario(scarce(used, SPLIT_SHARE), reuse, SHORT),
    "scattered": Scenario(grounds.scattered(SPLIT_SHARE), reuse, SHORT),
    "few-huge": Scenario(scarce(used, 0.8), reuse, SHORT, published=False),
    "full-guest": Scenario(scarce(grounds.cached, SPLIT_SHARE), start, SHORT),
    "compactable": Scenario(compactable(used, SPLIT_SHARE), start),
    "ksm": Scenario(grounds.like_pair, merge, 60),
    "skewed-ksm": Scenario(grounds.booted, merge_skewed, SHORT),
    "skewed-limit": Scenario(grounds.with_zswap, limit_skewed),
    "scattered-frees": Scenario(grounds.booted, scatter_frees, 90, reporting=True),
    "competing": Scenario(grounds.scarce_pair(ALL_MIB), compete, 90),
    "balloon": Scenario(used, balloon),
    "servers": Scenario(serving, split_servers),
    "scarce-servers": Scenario(scarce(serving, SPLIT_SHARE), go_on, SHORT, published=False),
}
