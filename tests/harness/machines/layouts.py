# SPDX-License-Identifier: GPL-2.0-or-later
"""Seeded layouts of guest RAM, and what QEMU and the host's kernel say of each of their frames."""

import random
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from harness.machines.probe import FRAME_BYTES
from harness.machines.process import Qemu

KIB, MIB = 1 << 10, 1 << 20
MACHINES = ("pc", "q35", "microvm,acpi=on,pcie=on", "pc-i440fx-7.2", "pc-q35-7.2")
# Each kind of backend, and what keeps huge pages out of it
KINDS = {
    "ram": None,
    "ram,share=on": None,
    "memfd": None,
    "memfd,share=off": "private-file",
    "file,mem-path=/dev/shm,share=on": None,
    "file,mem-path=/dev/shm": "private-file",
    "file,mem-path={disk},share=on": "disk-file",
}
NOT_RAM = (
    "ivshmem-plain,memdev={id}",
    "virtio-pmem-pci,memdev={id}",
    "nvdimm,memdev={id}",
)


@dataclass
class Layout:
    """`ram` has the backends that are guest RAM, each with its obstacle or None."""

    machine: str
    args: list[str] = field(default_factory=list)
    ram: dict[str, str | None] = field(default_factory=dict)


def _size(chance: random.Random) -> int:
    frames = chance.choice((8, 33, 128, 256, 700))
    return frames * FRAME_BYTES + chance.choice((0, 0, 0, MIB, 8 * KIB, 1000 * KIB))


def generate(seed: int, disk: Path) -> Layout:
    """`disk` is a folder outside tmpfs."""
    chance = random.Random(seed)
    layout = Layout(chance.choice(MACHINES))
    has_slots = "microvm" not in layout.machine

    def add_ram(name: str, size: int) -> None:
        kind = chance.choice([*KINDS, "ram", "ram", "ram"])
        options = kind.format(disk=disk)
        layout.args += ["-object", f"memory-backend-{options},id={name},size={size}"]
        layout.ram[name] = KINDS[kind]

    sizes = [_size(chance) for _ in range(chance.choice((1, 2, 2, 3, 4)) if has_slots else 1)]
    for index, size in enumerate(sizes):
        add_ram(f"node{index}", size)
        if len(sizes) > 1:
            layout.args += ["-numa", f"node,memdev=node{index}"]
    if len(sizes) == 1:
        layout.machine += ",memory-backend=node0"
    layout.args += ["-m", f"{sum(sizes)}B" + ",slots=8,maxmem=32G" * has_slots]
    if not has_slots:
        return layout

    layout.machine += ",nvdimm=on"
    if chance.random() < 0.3:
        layout.machine += f",max-ram-below-4g={chance.choice((128, 257, 1024))}M"
    for index in range(chance.choice((0, 0, 1, 3))):
        # QEMU itself wants whole frames of anonymous memory in a DIMM.
        add_ram(f"dimm{index}", 64 * MIB)
        layout.args += ["-device", f"pc-dimm,memdev=dimm{index}"]
    for index in range(chance.choice((0, 0, 1, 2))):
        device = chance.choice(NOT_RAM)
        size = 32 * MIB + ("ivshmem" not in device) * chance.choice((0, MIB))
        backend = f"memory-backend-memfd,id=other{index},size={size}"
        layout.args += ["-object", backend, "-device", device.format(id=f"other{index}")]
    return layout


def _ranges(vm: Qemu, layout: Layout) -> Iterator[tuple[int, int, str]]:
    """Of guest RAM: the start, the end and the backend"""
    views = vm.hmp("info mtree -f").split("FlatView")
    (view,) = (view for view in views if 'AS "memory"' in view)
    for start, last, name in re.findall(r"(\w{16})-(\w{16}) \(prio -?\d+, ram\): (\w+)", view):
        if name in layout.ram:
            yield int(start, 16), int(last, 16) + 1, name


def expected_obstacles(vm: Qemu, layout: Layout) -> dict[int, str | None]:
    """For each frame that has any guest RAM in it, its obstacle or None"""
    frames: dict[int, str | None] = {}
    for start, end, name in _ranges(vm, layout):
        host = int(vm.hmp(f"gpa2hva {start:#x}").split()[-1], 16)
        obstacle = "out-of-step" if (host - start) % FRAME_BYTES else layout.ram[name]
        for frame in range(start // FRAME_BYTES, -(-end // FRAME_BYTES)):
            whole = start <= frame * FRAME_BYTES and (frame + 1) * FRAME_BYTES <= end
            frames[frame] = obstacle if whole else "partial"
    return frames


def count(obstacles: dict[int, str | None]) -> dict[str, int]:
    return dict(Counter(each for each in obstacles.values() if each))
