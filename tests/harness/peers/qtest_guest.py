# SPDX-License-Identifier: GPL-2.0-or-later
"""A guest without a CPU. The test is its driver, through QEMU's qtest protocol."""

import struct
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from harness.base import paths
from harness.base.waiting import wait_for
from harness.machines.host import Argv, Host
from harness.machines.launcher import CARRIER, Launch
from harness.machines.probe import FRAME_BYTES
from harness.machines.process import Qemu, device_args
from harness.peers.qtest_port import Port
from harness.peers.qtest_virtio import DEVICE_SLOT, QUEUE_SIZE, Bus, Function

HOST_UNBACKED, HOST_BASE, HOST_HUGE = range(3)
BASE, FREE, BOOKED, HUGE = range(4)
COLD, HOT = 1, 255
MAX_RUNS = 255
FLAG_RESET, FLAG_PROMOTING, FLAG_SAVING, FLAG_SHORT = 1, 2, 16, 32
HEADER = struct.Struct("<HHI8x")
RUN = struct.Struct("<QIBB2x")

ACPI_EJECT_PORT = 0xAE08


class Run(NamedTuple):
    first: int
    frames: int
    state: int
    heat: int = 0


def pack(runs: Sequence[Run]) -> bytes:
    return HEADER.pack(1, 0, len(runs)) + b"".join(RUN.pack(*run) for run in runs)


def unpack(message: bytes) -> list[Run]:
    return [Run(*fields) for fields in RUN.iter_unpack(message[HEADER.size :])]


def _halted_cpu(host: Host) -> list[str | Path]:
    """Debian's QEMU lacks the qtest accelerator. So it gets firmware that is nothing but HLT."""
    firmware = host.new_path("bios")
    host.run(["sh", "-c", rf"head -c 65536 /dev/zero | tr '\0' '\364' >{firmware}"])
    return ["-accel", host.accel, "-bios", firmware]


class QtestGuest(Qemu):
    """With `balloon`, it has a virtio-balloon too."""

    def __init__(
        self,
        host: Host,
        *,
        device: str | None = "",
        carrier: str = CARRIER,
        daemon: Path | None = None,
        memory_mib: int = 256,
        machine: str = "",
        balloon: bool = False,
        args: Argv = (),
        prefix: Sequence[str] = (),
        program: Path = paths.QEMU,
    ) -> None:
        launch = None
        if device is not None and carrier == "launcher":
            launch, program = Launch(host, device, daemon), paths.STOCK_QEMU
        board = "pc" if launch else "pc-i440fx-10.0"
        own: list[str | Path] = [
            *(_halted_cpu(host) if launch else ("-accel", "qtest")),
            *("-object", "qtest,id=qtest,chardev=bus,log=none"),
            *("-machine", f"{board},{machine}".rstrip(","), "-m", str(memory_mib), *args),
        ]
        if launch:
            own += ["-device", f"virtio-serial-pci,max_ports=2,addr={DEVICE_SLOT}"]
        elif device is not None:
            own += device_args(f"addr={DEVICE_SLOT},{device}", daemon)
        if balloon:
            own += ["-device", f"virtio-balloon-pci,addr={DEVICE_SLOT + 1}"]
        super().__init__(host, own, channels=["bus"], prefix=prefix, program=program, launch=launch)
        self.bus = Bus(self.ports["bus"].connection)
        self.function = Function(self.bus, DEVICE_SLOT)
        self.host_queue, self.guest_queue = self.function.queues
        self._port = Port(self.bus) if launch else None
        self.host_map: dict[int, int] = {}
        self._balloon = Function(self.bus, DEVICE_SLOT + 1)
        if balloon:
            self._balloon.start()

    def drive(self) -> "QtestGuest":
        """Resets the device, and starts it with heat and frames of 2 MiB."""
        if self._port:
            wait_for(self._is_port_connected, what="the launcher to connect to the port")
            self._port.start()
            return self
        self.function.start(features=1, config=[(16, 21)])
        for _ in range(QUEUE_SIZE):
            self.host_queue.add(None)
        return self

    def _is_port_connected(self) -> bool:
        (port,) = (each for each in self.qmp("query-chardev") if each["label"] == "port")
        return not port["filename"].startswith("disconnected")

    def fall_silent(self) -> None:
        if self._port:
            self._port.fall_silent()
        self.function.reset()

    def send(self, message: bytes) -> None:
        if self._port:
            self._port.send(message)
        else:
            self.guest_queue.add(message)

    def report(self, *runs: Run) -> None:
        for at in range(0, len(runs), MAX_RUNS):
            self.send(pack(runs[at : at + MAX_RUNS]))

    def _receive(self) -> list[bytes]:
        if self._port:
            return self._port.receive()
        messages = [self.host_queue.take() for _ in range(self.host_queue.finished())]
        for _ in messages:
            self.host_queue.add(None)
        return messages

    def listen(self) -> list[bytes]:
        """Takes the messages that wait, and applies them to `host_map`."""
        messages = self._receive()
        for message in messages:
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
        if self._port:
            self._port.fall_silent()
        self.bus.close()
        super().stop()
