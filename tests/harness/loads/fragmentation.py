# SPDX-License-Identifier: GPL-2.0-or-later
"""Ways to leave a guest without free frames."""

from typing import Any

from harness.base import paths
from harness.base.channel import CommandError
from harness.base.paths import Kernel
from harness.base.waiting import wait_for
from harness.loads import page_cache
from harness.machines import initramfs
from harness.machines.machine import Machine
from harness.machines.probe import Picture
from harness.machines.vm import Vm

FRAME_ORDER = 9


def vm_options(kernel: Kernel | None = None) -> dict[str, Any]:
    """What Vm needs for a guest with the tools below, on a host that promotes nothing."""
    kernel = kernel or Kernel.for_guests()
    files = {
        "/bin/fragmenter": paths.FRAGMENTER,
        "/bin/hostprobe": paths.HOSTPROBE,
        "/bin/workload": paths.WORKLOAD,
        "/virtio_hugepage.ko": kernel.driver,
    }
    return {
        "kernel": kernel,
        "root": initramfs.build("fragmentation", kernel, files, page_cache.MODULES),
        "device": "promote=off",
        "prealloc": True,
    }


def free_frames(buddyinfo: str) -> tuple[int, float]:
    """The whole frames that are free, and how many all free memory would make"""
    zones = [line.split()[4:] for line in buddyinfo.splitlines()]
    pages = [(order, int(count) << order) for zone in zones for order, count in enumerate(zone)]
    whole = sum(n for order, n in pages if order >= FRAME_ORDER)
    return whole >> FRAME_ORDER, sum(n for _, n in pages) / (1 << FRAME_ORDER)


def fmfi(vm: Vm) -> float:
    """The share of the guest's free memory that is not in whole frames."""
    whole, possible = free_frames(vm.shell.run("cat /proc/buddyinfo"))
    return 1 - whole / possible


def ceiling(picture: Picture) -> float:
    """It counts the frames that the guest's kernel keeps for itself too, so it errs high."""
    return min(1, len(picture.host_huge) / len(picture.region))


def _start(vm: Machine, command: str, output: str, done: str) -> int:
    # Or the guest would start to undo our work before the driver can.
    vm.shell.run("sysctl -w vm.compaction_proactiveness=0 vm.watermark_boost_factor=0")
    pid = int(vm.shell.run(f": >{output}; {command} >>{output} 2>&1 & echo $!"))
    answer = wait_for(lambda: vm.shell.run(f"cat {output}"), seconds=180, what=command)
    if not answer.startswith(done):
        raise CommandError(f"{command!r} answered {answer!r}")
    return pid


class Fragments:
    """Movable pages in a quarter of every free frame. They are hot until cool() is called."""

    _OUTPUT = "/tmp/fragmenter"

    def __init__(self, vm: Machine) -> None:
        self._vm = vm
        self._pid = _start(vm, "fragmenter", self._OUTPUT, "ready")

    def cool(self) -> None:
        self._vm.shell.run(f"kill -USR2 {self._pid}")

    def moved_and_wrong(self) -> tuple[int, int]:
        """Both count pages. Asking reads them all, and so heats them for a moment."""
        self._vm.shell.run(f": >{self._OUTPUT}; kill -USR1 {self._pid}")
        answer = wait_for(lambda: self._vm.shell.run(f"cat {self._OUTPUT}"), what="the fragmenter")
        moved, wrong = map(int, answer.split())
        return moved, wrong


def pin_fragments(vm: Vm) -> None:
    """Leaves an unmovable page in every free frame."""
    _start(vm, "hostprobe fragment", "/tmp/pins", "pinned")


def fill_page_cache(vm: Vm) -> None:
    """Reads a sparse file as large as RAM, which needs no disk."""
    page_cache.mount(vm)
    vm.shell.run(
        f"truncate -s {vm.meminfo_mib('MemTotal'):.0f}M /mnt/file"
        " && dd if=/mnt/file of=/dev/null bs=1M"
    )
