# SPDX-License-Identifier: GPL-2.0-or-later
"""The guest's end of docs/reference/port-protocol.md, for a guest without a CPU."""

import base64
import itertools
import struct
import threading

from harness.peers.qtest_virtio import DEVICE_SLOT, MESSAGE_BYTES, QUEUE_SIZE, Bus, Function

HELLO, MESSAGE, ALIVE, END = range(1, 5)
HEADER = struct.Struct("<HHIQ")
ALIVE_SECONDS = 2
# Of virtio-serial: the first port's two queues, and the one that takes commands
QUEUES = (4, 5, 3)
MULTIPORT = 2
OPEN_FIRST_PORT = struct.pack("<IHH", 1, 6, 1)


def packet(kind: int, sequence: int, session: int, body: bytes = b"") -> bytes:
    return b">" + base64.b64encode(HEADER.pack(1, kind, sequence, session) + body) + b"\n"


def hello(features: int = 1, frame_shift: int = 21) -> bytes:
    return struct.pack("<QI4x", features, frame_shift)


class Port:
    def __init__(self, bus: Bus) -> None:
        self.function = Function(bus, DEVICE_SLOT, QUEUES)
        self._from_host, self._to_host, self._commands = self.function.queues
        self._session = 0
        self._sequence = itertools.count()
        self._unread = b""
        self._lock = threading.Lock()
        self._silent = threading.Event()
        self._heart: threading.Thread | None = None

    def start(self) -> None:
        self.fall_silent()
        self.function.start(features=MULTIPORT)
        self._commands.add(OPEN_FIRST_PORT)
        for _ in range(QUEUE_SIZE):
            self._from_host.add(None)
        self._session += 1
        self._sequence = itertools.count()
        self.send(hello(), HELLO)
        self._silent.clear()
        self._heart = threading.Thread(target=self._beat, daemon=True)
        self._heart.start()

    def _beat(self) -> None:
        while not self._silent.wait(ALIVE_SECONDS):
            self.send(b"", ALIVE)

    def fall_silent(self) -> None:
        self._silent.set()
        if self._heart:
            self._heart.join()

    def send(self, body: bytes, kind: int = MESSAGE) -> None:
        with self._lock:
            line = packet(kind, next(self._sequence), self._session, body)
            for at in range(0, len(line), MESSAGE_BYTES):
                self._to_host.add(line[at : at + MESSAGE_BYTES])

    def receive(self) -> list[bytes]:
        for _ in range(self._from_host.finished()):
            self._unread += self._from_host.take()
            self._from_host.add(None)
        *lines, self._unread = self._unread.split(b"\n")
        packets = [base64.b64decode(line.rpartition(b">")[2]) for line in lines if b">" in line]
        return [
            data[HEADER.size :]
            for data in packets
            if HEADER.unpack_from(data)[1::2] == (MESSAGE, self._session)
        ]
