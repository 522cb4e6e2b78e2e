# SPDX-License-Identifier: GPL-2.0-or-later
"""Drives a virtio device through QEMU's qtest protocol."""

import base64
import socket
import struct
import threading
from collections.abc import Iterable, Sequence

from harness.base.channel import CommandError, Lines
from harness.base.waiting import wait_for

MESSAGE_BYTES = 4096
MAX_QUEUES = 3
DEVICE_SLOT = 4
# Where QEMU puts the parts of a modern device within its BAR
COMMON, CONFIG, NOTIFY = 0, 0x2000, 0x3000
STATUS = COMMON + 0x14
FOUND, FEATURES_OK, DRIVER_OK = 3, 8, 4
QUEUE_SIZE = 16
QUEUE_BYTES = (QUEUE_SIZE + 1) * MESSAGE_BYTES
WRITABLE = 2


class Bus(Lines):
    def __init__(self, connection: socket.socket) -> None:
        super().__init__(connection)
        self._lock = threading.Lock()

    def do(self, *words: str | int) -> str:
        with self._lock:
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

    def __init__(self, bus: Bus, slot: int, queues: Sequence[int] = (0, 1)) -> None:
        self._bus, self._slot, self._indexes = bus, slot, queues
        self._bar = 0xE000_0000 + (slot << 16)
        rings = 0x10000 + (slot - DEVICE_SLOT) * MAX_QUEUES * QUEUE_BYTES
        self.queues = [
            Queue(bus, rings + place * QUEUE_BYTES, self._bar + NOTIFY + 4 * index)
            for place, index in enumerate(queues)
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
        for index, queue in zip(self._indexes, self.queues, strict=True):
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
