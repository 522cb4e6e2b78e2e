# SPDX-License-Identifier: GPL-2.0-or-later
"""Measures alignment from the two kernels' page tables. It never asks the product."""

import random
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from harness.base import paths
from harness.machines.process import Qemu
from harness.machines.vm import Vm

FRAME_BYTES = 2 << 20
FRAMES_PER_CALL = 128

# Some memory of the guest: for each frame, how many of its pages lie there
Pages = Counter[int]


@dataclass(frozen=True)
class Window:
    """Whole frames that follow each other both in the guest and in QEMU."""

    first: int
    count: int
    address: int


@dataclass(frozen=True)
class Picture:
    """Guest RAM and one region of the workload, at one moment."""

    ram: list[int]
    host_huge: set[int]
    region: list[int | None]

    @property
    def aligned(self) -> int:
        return sum(frame in self.host_huge for frame in self.region)

    @property
    def coverage(self) -> float:
        return self.aligned / len(self.region)


def _host_address(vm: Qemu, frame: int) -> int | None:
    found = re.search(r" is (0x\w+)", vm.hmp(f"gpa2hva {frame * FRAME_BYTES:#x}"))
    return int(found[1], 16) if found else None


def _windows_in(vm: Qemu, first: int, count: int) -> list[Window]:
    """Bisects a range of RAM where it goes from one backend to the next."""
    start, last = _host_address(vm, first), _host_address(vm, first + count - 1)
    if start is not None and last == start + (count - 1) * FRAME_BYTES:
        return [Window(first, count, start)]
    if count == 1:
        return []
    half = count // 2
    return _windows_in(vm, first, half) + _windows_in(vm, first + half, count - half)


def windows(vm: Qemu) -> list[Window]:
    # Not "info mtree -f": it leaks references, so that no device can be unplugged afterwards.
    boot_ram = re.findall(r"(\w{16})-(\w{16}) .*: alias ram-\w+-4g ", vm.hmp("info mtree"))
    ranges = {(int(start, 16), int(last, 16) + 1) for start, last in boot_ram}
    for device in (each["data"] for each in vm.qmp("query-memory-devices")):
        start = device.get("memaddr", device.get("addr"))
        ranges.add((start, start + device.get("max-size", device["size"])))
    found = []
    for start, end in sorted(ranges):
        # The first frame has the VGA hole.
        first = max(start // FRAME_BYTES, 1)
        found += _windows_in(vm, first, end // FRAME_BYTES - first)
    return found


class HostProbe:
    """The host's side alone. Make a new one when the VM's memory map has changed."""

    def __init__(self, qemu: Qemu) -> None:
        self._qemu = qemu
        self._windows = windows(qemu)
        self._addresses = {
            window.first + index: window.address + index * FRAME_BYTES
            for window in self._windows
            for index in range(window.count)
        }

    @property
    def frames(self) -> list[int]:
        return list(self._addresses)

    def _hostprobe(self, verb: str, *arguments: int, as_root: bool = False) -> str:
        argv = [str(paths.HOSTPROBE), verb, str(self._qemu.pid), *map(str, arguments)]
        return self._qemu.host.run(argv, as_root=as_root)

    def host_huge(self) -> set[int]:
        return {
            window.first + index
            for window in self._windows
            for index, mark in enumerate(self._hostprobe("map", window.address, window.count))
            if mark == "H"
        }

    def backed(self, pages: Pages) -> float:
        """The share of the pages that lie in host huge pages"""
        return sum(pages[frame] for frame in self.host_huge()) / pages.total()

    def _mappings(self) -> list[tuple[range, list[str]]]:
        """The addresses and flags of each of QEMU's mappings"""
        smaps = self._qemu.host.read(f"/proc/{self._qemu.pid}/smaps")
        pattern = r"^([0-9a-f]+)-([0-9a-f]+) .*?^VmFlags: (.*?)$"
        return [
            (range(int(start, 16), int(end, 16)), flags.split())
            for start, end, flags in re.findall(pattern, smaps, re.MULTILINE | re.DOTALL)
        ]

    def advice(self) -> set[str]:
        """The flags that any mapping of guest RAM has"""
        return {
            flag
            for span, flags in self._mappings()
            if any(address in span for address in self._addresses.values())
            for flag in flags
        }

    def withheld(self, pages: Pages) -> float:
        """The share of the pages that KSM may not see"""
        spans = [span for span, flags in self._mappings() if "mg" not in flags]
        frames = (
            frame
            for frame, address in self._addresses.items()
            if any(address in span for span in spans)
        )
        return sum(pages[frame] for frame in frames) / pages.total()

    def _on_frames(self, verb: str, frames: Iterable[int]) -> list[str]:
        addresses = [self._addresses[frame] for frame in frames]
        return [
            self._hostprobe(verb, *addresses[at : at + FRAMES_PER_CALL], as_root=True)
            for at in range(0, len(addresses), FRAMES_PER_CALL)
        ]

    def resident_pages(self, frames: Iterable[int]) -> int:
        return sum(map(int, self._on_frames("resident", frames)))

    def merged_pages(self, frames: Iterable[int]) -> int:
        return sum(map(int, self._on_frames("merged", frames)))

    def split(self, frames: Iterable[int]) -> None:
        self._on_frames("split", frames)

    def collapse(self, frames: Iterable[int]) -> None:
        self._on_frames("collapse", frames)

    def page_out(self, frames: Iterable[int]) -> None:
        """Sends a few pages of each frame to swap."""
        self._on_frames("page-out", frames)

    def split_share(self, share: float, seed: int = 1) -> set[int]:
        """Splits a random share of the VM's host huge pages, and returns those frames."""
        huge = sorted(self.host_huge())
        chosen = random.Random(seed).sample(huge, round(share * len(huge)))
        self.split(chosen)
        return set(chosen)


class Probe(HostProbe):
    def __init__(self, vm: Vm) -> None:
        super().__init__(vm)
        self._workload = vm.workload

    def picture(self, region: str = "heap") -> Picture:
        return Picture(self.frames, self.host_huge(), self._workload.frames(region))

    def coverage(self, region: str = "heap") -> float:
        return self.picture(region).coverage


def locate(vm: Vm, arguments: str, one_in: int = 1, marked: str = "") -> Pages:
    """tests/programs/locate.c has the arguments."""
    mark = marked and f"marked={marked}"
    found = vm.shell.run(f"one_in={one_in} {mark} locate {arguments}", 900)
    words = (word.split(":") for word in found.split())
    return Pages({int(frame): int(pages) for frame, pages in words})


def ranges_in(vm: Vm, pid: int, start: int, end: int) -> dict[int, int | None]:
    """A process's 2 MiB ranges that are filled to their end, each with its frame if it is huge"""
    return {
        start + index * FRAME_BYTES: None if word == "-" else int(word)
        for index, word in enumerate(vm.workload.do(f"peek {pid} {start} {end}"))
        if word != "."
    }


def whole_ranges(start: int, end: int) -> range:
    """The addresses of the aligned 2 MiB that lie wholly between the two"""
    return range(start + -start % FRAME_BYTES, end - end % FRAME_BYTES, FRAME_BYTES)


def anonymous_spans(maps: str) -> list[range]:
    """For each anonymous mapping in /proc/PID/maps, the addresses of its whole 2 MiB ranges"""
    found = re.findall(r"^(\w+)-(\w+) rw-p \w+ 00:00 0 *$", maps, re.MULTILINE)
    return [whole_ranges(int(low, 16), int(high, 16)) for low, high in found]


def filled_ranges(vm: Vm, pid: int) -> dict[int, int | None]:
    """Those of all its anonymous memory"""
    found: dict[int, int | None] = {}
    for span in anonymous_spans(vm.shell.run(f"cat /proc/{pid}/maps")):
        found |= ranges_in(vm, pid, span.start, span.stop)
    return found


def kvm_huge_pages(vm: Qemu) -> int:
    """KVM's own count of 2 MiB mappings."""
    request = [{"provider": "kvm", "names": ["pages_2m"]}]
    return int(vm.qmp("query-stats", target="vm", providers=request)[0]["stats"][0]["value"])
