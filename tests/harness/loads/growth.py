# SPDX-License-Identifier: GPL-2.0-or-later
"""A heap that grows page by page, and where its pages go."""

from dataclasses import dataclass
from typing import Any

from harness.base import paths
from harness.base.channel import CommandError
from harness.base.paths import Kernel
from harness.base.waiting import wait_for
from harness.loads import scenarios
from harness.loads.agent import set_thp, start_in_background
from harness.machines import initramfs
from harness.machines.probe import HostProbe
from harness.machines.vm import Vm

OUTPUT = "/tmp/grower"


@dataclass(frozen=True)
class Range:
    """tests/programs/grower.c explains the fields."""

    home: int | None
    frame: int | None
    moved: int


def vm_options(kernel: Kernel | None = None, **more: Any) -> dict[str, Any]:
    kernel = kernel or Kernel.for_guests()
    programs = [paths.WORKLOAD.with_name(name) for name in ("collapser", "grower", "timing")]
    return {
        "kernel": kernel,
        "root": initramfs.for_guest(kernel, {f"/bin/{each.name}": each for each in programs}),
        "device": "promote=off",
        "prealloc": True,
        "driver": False,
        **more,
    }


def prepare(vm: Vm, parameters: str = "", frames: int = 150) -> HostProbe:
    """Only advised memory gets huge faults, and 40% of the frames are host-huge."""
    set_thp(vm, "madvise")
    probe = scenarios.scatter_host_pages(vm)
    vm.load_driver(parameters)
    scenarios.await_bookings(vm, frames)
    wait_for(lambda: vm.driver_state()["hooked"] == "1", what="the redirect")
    return probe


class Grower:
    def __init__(self, vm: Vm, mib: int, *, order: str = "random", pages: int = 512) -> None:
        self._vm = vm
        vm.shell.run(f": >{OUTPUT}")
        self.pid = start_in_background(vm, f"grower {order} {mib} {pages} >>{OUTPUT} 2>&1")
        self._answer()

    def _answer(self) -> str:
        answer = wait_for(
            lambda: self._vm.shell.run(f"cat {OUTPUT}"),
            lambda text: text.endswith("\n"),
            seconds=180,
            what="the grower",
        )
        if "grower:" in answer:
            raise CommandError(answer)
        return answer

    def ranges(self) -> list[Range]:
        """It also checks the data."""
        self._vm.shell.run(f": >{OUTPUT}; kill -USR1 {self.pid}")
        rows = (word.split(",") for word in self._answer().split())
        return [Range(_frame(home), _frame(frame), int(moved)) for home, frame, moved in rows]

    def stop(self) -> None:
        self._vm.shell.run(f"kill {self.pid}; wait {self.pid} 2>/dev/null; true")


def _frame(word: str) -> int | None:
    return None if word == "-" else int(word)


def coverage(ranges: list[Range], probe: HostProbe) -> float:
    host_huge = probe.host_huge()
    return sum(each.frame in host_huge for each in ranges) / len(ranges)


def kept_share(ranges: list[Range]) -> float:
    """Of the ranges that were promoted"""
    promoted = [each for each in ranges if each.frame is not None]
    return sum(not each.moved for each in promoted) / len(promoted)


def held_mib(vm: Vm) -> float:
    """Booked frames and the unused parts of frames, as the guest's kernel counts them"""
    return vm.meminfo_mib("KReclaimable") - vm.meminfo_mib("SReclaimable")
