# SPDX-License-Identifier: GPL-2.0-or-later
"""How much memory sorting gives back to the host, beside stock, by the host's page tables."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

from harness.loads import density
from harness.loads.agent import Agent
from harness.loads.density import HOT_ONE_IN, pages_of, resident_mib
from harness.loads.sharing import start_ksm
from harness.machines.emulated_host import EmulatedHost
from harness.machines.host import Host
from harness.machines.probe import Probe
from harness.machines.vm import Vm
from harness.report import figure, run_parts, running

MIXED_MIB = 512
SET_UPS = {"stock": None, "ours": ""}


@contextmanager
def guest(host: Host, name: str, **options: Any) -> Iterator[Vm]:
    with running(host, device=SET_UPS[name], root=density.root_file_system(), **options) as vm:
        if vm.has_device:
            Agent(vm)
        yield vm


def watch(label: str, times: tuple[int, ...], measure: Callable[[Vm], str], vm: Vm) -> None:
    start = time.monotonic()
    for seconds in times:
        time.sleep(max(0, start + seconds - time.monotonic()))
        figure(f"{label}, after {seconds} s", measure(vm))


def scattered_frees(host: Host) -> None:
    def measure(vm: Vm) -> str:
        return f"{resident_mib(vm):.0f} MiB, {Probe(vm).coverage():.0%} coverage"

    for name in SET_UPS:
        with guest(host, name, reporting=True) as vm:
            vm.workload.do("alloc heap 128 huge", "hot heap")
            density.scatter_frees(vm)
            watch(f"scattered frees, {name}", (30, 60, 90), measure, vm)


def balloon(host: Host) -> None:
    """The balloon takes 60% of the guest. All pages that are left of the region are hot."""

    def measure(vm: Vm) -> str:
        backed = Probe(vm).backed(pages_of(vm, "small", density.SCATTERED_MIB))
        return f"{resident_mib(vm):.0f} MiB, {backed:.0%} of hot pages backed"

    for name in SET_UPS:
        with guest(host, name, args=["-device", "virtio-balloon-pci"], append="reporting=1") as vm:
            density.scatter_frees(vm)
            vm.workload.do(f"busy small {density.KEPT_ONE_IN}")
            vm.balloon_to(1024 * 40 // 100)
            watch(f"balloon, {name}", (30, 60), measure, vm)


def ksm(_: Host) -> None:
    def measure(vm: Vm) -> str:
        backed = Probe(vm).backed(pages_of(vm, "mixed", MIXED_MIB, HOT_ONE_IN))
        return f"{density.merged_mib(vm):.0f} MiB merged, {backed:.0%} of hot pages backed"

    for name in SET_UPS:
        host = EmulatedHost(guest_root=density.root_file_system())
        with closing(host), guest(host, name) as vm:
            density.mix_hot_with_cold(vm, MIXED_MIB)
            start_ksm(host)
            watch(f"one hot page in {HOT_ONE_IN}, {name}", (90, 150), measure, vm)


if __name__ == "__main__":
    run_parts(scattered_frees, balloon, ksm)
