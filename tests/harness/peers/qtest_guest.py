# SPDX-License-Identifier: GPL-2.0-or-later
"""A guest without a CPU. The test is its driver, through QEMU's qtest protocol."""

import base64
import struct
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from harness.base import paths
from harness.base.channel import CommandError, Lines
from harness.base.waiting import wait_for
from harness.machines.host import Argv, Host
from harness.machines.probe import FRAME_BYTES
from harness.machines.process import Qemu

HOST_UNBACKED, HOST_BASE, HOST_HUGE = range(3)
BASE, FREE, BOOKED, HUGE = range(4)
COLD, HOT = 1, 255
MAX_RUNS = 255
MESSAGE_BYTES = 4096
FLAG_RESET = 1
HEADER = struct.Struct("<HHI8x")
RUN = struct.Struct("<QIBB2x")

DEVICE_SLOT = 4
ACPI_EJECT_PORT = 0xAE08
# Where QEMU puts the parts of a modern device within its BAR
COMMON, CONFIG, NOTIFY = 0, 0x2000, 0x3000
STATUS = COMMON + 0x14
FOUND, FEATURES_OK, DRIVER_OK = 3, 8, 4
QUEUE_SIZE = 16
QUEUE_BYTES = (QUEUE_SIZE + 1) * MESSAGE_BYTES
WRITABLE = 2


class Run(NamedTuple):
    first: int
    frames: int
    state: int
    heat: int = 0


def pack(runs: Sequence[Run]) -> bytes:
    return HEADER.pack(1, 0, len(runs)) + b"".join(RUN.pack(*run) for run in runs)


def unpack(message: bytes) -> list[Run]:
    return [Run(*fields) for fields in RUN.iter_unpack(message[HEADER.size :])]


class Bus(Lines):
    def do(self, *words: str | int) -> str:
        self.send(" ".join(word if isinstance(word, str) else hex(word) for word in words))
        status, _, answer = self.receive().strip().partition(" ")
        if status != "OK":
            raise CommandError(f"qtest answered {status} {answer} to {words[:2]}")
        return answer

    def read(self, address: int, size: int) -> bytes:
        return base64.b64decode(self.do("b64read", address, size))

    def write(self, address: int, data: bytes) -> None:
        self.do("b64write", address, len(data), base64.b64encode(data).decode())


class Queue:
    """A split ring in one page, and a page for each of its buffers"""

    def __init__(self, bus: Bus, address: int, doorbell: int) -> None:
        self._bus, self._doorbell = bus, doorbell
        self.descriptors, self.available, self.used = address, address + 1024, address + 2048
        self.added = self.taken = 0

    def _buffer(self, slot: int) -> int:
        return self.descriptors + (slot + 1) * MESSAGE_BYTES

    def finished(self) -> int:
        """How many buffers the device has given back since the last take()"""
        return (int(self._bus.do("readw", self.used + 2), 16) - self.taken) & 0xFFFF

    def add(self, data: bytes | None) -> None:
        """Offers the data, or with None a buffer to fill."""
        if self.added - self.taken == QUEUE_SIZE:
            self.taken += wait_for(self.finished, pause=0.01, what="room in the queue")
        slot = self.added % QUEUE_SIZE
        size, flags = (MESSAGE_BYTES, WRITABLE) if data is None else (len(data), 0)
        if data:
            self._bus.write(self._buffer(slot), data)
        descriptor = struct.pack("<QIHH", self._buffer(slot), size, flags, 0)
        self._bus.write(self.descriptors + len(descriptor) * slot, descriptor)
        self._bus.do("writew", self.available + 4 + 2 * slot, slot)
        self.added += 1
        self._bus.do("writew", self.available + 2, self.added & 0xFFFF)
        self._bus.do("writew", self._doorbell, 0)

    def take(self) -> bytes:
        entry = self._bus.read(self.used + 4 + 8 * (self.taken % QUEUE_SIZE), 8)
        slot, size = struct.unpack("<II", entry)
        self.taken += 1
        return self._bus.read(self._buffer(slot), size)


class Function:
    """A virtio device in a PCI slot. Its queues are in the first frame, which is never aligned."""

    def __init__(self, bus: Bus, slot: int) -> None:
        self._bus, self._slot = bus, slot
        self._bar = 0xE000_0000 + (slot << 16)
        rings = 0x10000 + (slot - DEVICE_SLOT) * 2 * QUEUE_BYTES
        self.queues = [
            Queue(bus, rings + index * QUEUE_BYTES, self._bar + NOTIFY + 4 * index)
            for index in range(2)
        ]

    def _put(self, width: str, offset: int, value: int) -> None:
        self._bus.do(f"write{width}", self._bar + offset, value)

    def reset(self) -> None:
        # BAR 4, its upper half, then memory space and bus mastering
        for register, value in ((0x20, self._bar), (0x24, 0), (0x04, 6)):
            self._bus.do("outl", 0xCF8, 1 << 31 | self._slot << 11 | register)
            self._bus.do("outl", 0xCFC, value)
        self._put("b", STATUS, 0)

    def start(self, features: int = 0, config: Iterable[tuple[int, int]] = ()) -> None:
        self.reset()
        self._put("b", STATUS, FOUND)
        for half, bits in enumerate((features, 1)):
            self._put("l", COMMON + 0x08, half)
            self._put("l", COMMON + 0x0C, bits)
        self._put("b", STATUS, FOUND | FEATURES_OK)
        for offset, value in config:
            self._put("l", CONFIG + offset, value)
        for index, queue in enumerate(self.queues):
            queue.added = queue.taken = 0
            self._bus.do("memset", queue.descriptors, MESSAGE_BYTES, 0)
            self._put("w", COMMON + 0x16, index)
            self._put("w", COMMON + 0x18, QUEUE_SIZE)
            self._put("l", COMMON + 0x20, queue.descriptors)
            self._put("l", COMMON + 0x28, queue.available)
            self._put("l", COMMON + 0x30, queue.used)
            self._put("w", COMMON + 0x1C, 1)
        self._put("b", STATUS, FOUND | FEATURES_OK | DRIVER_OK)

    def config(self, size: int) -> bytes:
        words = (self._bus.do("readl", self._bar + CONFIG + at) for at in range(0, size, 4))
        return b"".join(int(word, 16).to_bytes(4, "little") for word in words)


class QtestGuest(Qemu):
    """With `balloon`, it has a virtio-balloon too."""

    def __init__(
        self,
        host: Host,
        *,
        device: str | None = "",
        memory_mib: int = 256,
        machine: str = "",
        balloon: bool = False,
        args: Argv = (),
        prefix: Sequence[str] = (),
        program: Path = paths.QEMU,
    ) -> None:
        own: list[str | Path] = [
            *("-accel", "qtest", "-object", "qtest,id=qtest,chardev=bus,log=none"),
            *("-machine", f"pc-i440fx-10.0,{machine}".rstrip(","), "-m", str(memory_mib), *args),
        ]
        if device is not None:
            own += [
                "-device",
                f"virtio-hugepage-pci,id=hugepage,addr={DEVICE_SLOT},{device}".rstrip(","),
            ]
        if balloon:
            own += ["-device", f"virtio-balloon-pci,addr={DEVICE_SLOT + 1}"]
        super().__init__(host, own, channels=["bus"], prefix=prefix, program=program)
        self.bus = Bus(self.ports["bus"].connection)
        self.function = Function(self.bus, DEVICE_SLOT)
        self.host_queue, self.guest_queue = self.function.queues
        self.host_map: dict[int, int] = {}
        self._balloon = Function(self.bus, DEVICE_SLOT + 1)
        if balloon:
            self._balloon.start()

    def drive(self) -> "QtestGuest":
        """Resets the device, and starts it with heat and frames of 2 MiB."""
        self.function.start(features=1, config=[(16, 21)])
        for _ in range(QUEUE_SIZE):
            self.host_queue.add(None)
        return self

    def report(self, *runs: Run) -> None:
        for at in range(0, len(runs), MAX_RUNS):
            self.guest_queue.add(pack(runs[at : at + MAX_RUNS]))

    def listen(self) -> list[bytes]:
        """Takes the messages that wait, and applies them to `host_map`."""
        messages = [self.host_queue.take() for _ in range(self.host_queue.finished())]
        for message in messages:
            self.host_queue.add(None)
            if HEADER.unpack_from(message)[1] & FLAG_RESET:
                self.host_map.clear()
            for run in unpack(message):
                self.host_map |= dict.fromkeys(range(run.first, run.first + run.frames), run.state)
        return messages

    def told_huge(self) -> set[int]:
        self.listen()
        return {frame for frame, state in self.host_map.items() if state == HOST_HUGE}

    def fill(self, frames: Iterable[int], byte: int = 1) -> None:
        for frame in frames:
            self.bus.do("memset", frame * FRAME_BYTES, FRAME_BYTES, byte)

    def inflate(self, pages: Sequence[int]) -> None:
        """Gives these 4 KiB pages to the balloon, without waiting."""
        for at in range(0, len(pages), 1024):
            batch = pages[at : at + 1024]
            self._balloon.queues[0].add(struct.pack(f"<{len(batch)}I", *batch))

    def await_balloon(self) -> None:
        queue = self._balloon.queues[0]
        wait_for(
            lambda: queue.taken + queue.finished() == queue.added, pause=0.01, what="the balloon"
        )

    def eject(self) -> None:
        self.bus.do("outl", ACPI_EJECT_PORT, 1 << DEVICE_SLOT)

    def stop(self) -> None:
        self.bus.close()
        super().stop()
