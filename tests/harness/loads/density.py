# SPDX-License-Identifier: GPL-2.0-or-later
"""Guests whose hot, cold and free pages are mixed up, and what the host pays for them."""

from pathlib import Path

from harness.base import paths
from harness.base.paths import Kernel
from harness.loads import page_cache
from harness.loads.agent import set_thp
from harness.loads.sharing import PAGES_PER_MIB
from harness.machines import initramfs
from harness.machines.probe import HostProbe, Pages, locate
from harness.machines.vm import Vm

SCATTERED_MIB = 640
KEPT_ONE_IN = 4
HOT_ONE_IN = 16


def root_file_system() -> Path:
    kernel = Kernel.for_guests()
    tools = {"/bin/locate": paths.LOCATE, "/bin/picker": paths.PICKER}
    modules = [*page_cache.MODULES, "virtio_balloon"]
    return initramfs.build("density", kernel, initramfs.guest_files(kernel) | tools, modules)


def resident_mib(vm: Vm) -> float:
    probe = HostProbe(vm)
    return probe.resident_pages(probe.frames) / PAGES_PER_MIB


def merged_mib(vm: Vm) -> float:
    probe = HostProbe(vm)
    return probe.merged_pages(probe.frames) / PAGES_PER_MIB


def scatter_frees(vm: Vm) -> None:
    """Three in four pages of the region "small" are freed."""
    vm.workload.do(f"alloc small {SCATTERED_MIB} base", f"sift small {KEPT_ONE_IN}")


def mix_hot_with_cold(vm: Vm, mib: int) -> None:
    """The region "mixed" has duplicate base pages, of which one in 16 is hot."""
    set_thp(vm, "madvise")
    vm.workload.do(f"alloc mixed {mib} plain-twins", f"busy mixed {HOT_ONE_IN}")


def pages_of(vm: Vm, region: str, mib: int, one_in: int = 1) -> Pages:
    (address,) = vm.workload.do(f"address {region}")
    return locate(vm, f"process $(pidof workload) {address} {mib << 20}", one_in)


def gathered_shares(hot_sets: list[Pages]) -> list[float]:
    """For each set, the share of its pages in frames that are at least a quarter hot"""
    dense = [frame for frame, pages in sum(hot_sets, Pages()).items() if pages >= 512 // 4]
    return [sum(pages[frame] for frame in dense) / pages.total() for pages in hot_sets]
