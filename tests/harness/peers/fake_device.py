# SPDX-License-Identifier: GPL-2.0-or-later
"""The test takes the device's place behind a booted guest's driver, through qtest."""

import struct

from harness.base.waiting import wait_for
from harness.machines.host import Channel
from harness.machines.vm import Vm
from harness.peers.qtest_virtio import COMMON, DRIVER_OK, STATUS, Bus

BACKEND = "/machine/peripheral/hugepage/virtio-backend"
FAILED = 0x80
MSIX_BAR, VIRTIO_BAR = 1, 4
QUEUE_SELECT, QUEUE_VECTOR = COMMON + 0x16, COMMON + 0x1A
DESCRIPTOR = struct.Struct("<QI4x")


def qtest_args(channel: Channel) -> list[str]:
    """For the VM that is started next"""
    return ["-chardev", f"{channel.chardev},id=bus", "-object", "qtest,id=q,chardev=bus,log=none"]


class Ring:
    """The device's end of a split ring, from where QEMU has left it"""

    def __init__(self, vm: Vm, bus: Bus, bars: dict[int, int], index: int) -> None:
        self._bus = bus
        ring = vm.qmp("x-query-virtio-queue-status", path=BACKEND, queue=index)
        self._size, self._next = ring["vring-num"], ring["used-idx"]
        self._descriptors, self._available, self._used = (
            ring[f"vring-{part}"] for part in ("desc", "avail", "used")
        )
        bus.do("writew", bars[VIRTIO_BAR] + QUEUE_SELECT, index)
        vector = self._word(bars[VIRTIO_BAR] + QUEUE_VECTOR)
        self._msi = [
            int(bus.do("readl", bars[MSIX_BAR] + 16 * vector + offset), 16) for offset in (0, 8)
        ]

    def _word(self, address: int) -> int:
        return int(self._bus.do("readw", address), 16)

    def offered(self) -> int:
        return int(self._word(self._available + 2) - self._next) & 0xFFFF

    def _head(self) -> int:
        wait_for(self.offered, pause=0.01, what="a buffer")
        return self._word(self._available + 4 + 2 * (self._next % self._size))

    def use(self, buffer: int, length: int) -> None:
        entry = struct.pack("<II", buffer, length)
        self._bus.write(self._used + 4 + len(entry) * (self._next % self._size), entry)
        self._next += 1
        self._bus.do("writew", self._used + 2, self._next & 0xFFFF)
        self._bus.do("writel", *self._msi)

    def send(self, message: bytes, length: int | None = None) -> None:
        head = self._head()
        at = self._descriptors + DESCRIPTOR.size * head
        self._bus.write(DESCRIPTOR.unpack(self._bus.read(at, DESCRIPTOR.size))[0], message)
        self.use(head, len(message) if length is None else length)

    def discard(self) -> None:
        for _ in range(self.offered()):
            self.use(self._head(), 0)

    def empty_buffers(self) -> None:
        for index in range(self._size):
            self._bus.do("writel", self._descriptors + DESCRIPTOR.size * index + 8, 0)


class FakeDevice:
    """It lasts until the driver resets the device. With `silence`, QEMU leaves the rings alone."""

    def __init__(self, vm: Vm, bus: Bus, *, silence: bool = True) -> None:
        self._bus = bus
        (device,) = (d for d in vm.qmp("query-pci")[0]["devices"] if d["qdev_id"] == "hugepage")
        bars = {region["bar"]: region["address"] for region in device["regions"]}
        self._status = bars[VIRTIO_BAR] + STATUS
        if silence:
            bus.do("writeb", self._status, self.status() & ~DRIVER_OK)
        self.host_queue, self.guest_queue = (Ring(vm, bus, bars, index) for index in range(2))

    def status(self) -> int:
        return int(self._bus.do("readb", self._status), 16)
