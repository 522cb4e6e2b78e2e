# SPDX-License-Identifier: GPL-2.0-or-later
"""The link protocol of include/virtio_hugepage_link.h, for either end."""

import socket
import struct
from collections.abc import Sequence
from dataclasses import dataclass, fields
from enum import IntEnum
from pathlib import Path
from typing import ClassVar, Self, TypeVar

MAGIC = 0x4C504856
VERSION = 1
NONE = 2**64 - 1
HEADER = struct.Struct("<4H")

REPORT_DRIVER, REPORT_PROMOTE, REPORT_IRREVOCABLE = 1, 2, 4
REPORT_WANTS_CPU = 16
REPORT_LEGACY_TRANSPORT = 1 << 14
NODE_STARVED = 1
REPORT_KSM_OFF = 128
REPORT_NO_HEAT, REPORT_CGROUP_TIGHT = 1 << 9, 1 << 10
GRANT_HAND_OVER, GRANT_DISTRUST, GRANT_HOST_HEAT = 1, 2, 4


class Type(IntEnum):
    HELLO = 1
    WELCOME = 2
    REPORT = 3
    GRANT = 4
    LAYOUT = 5
    HEAT = 6
    MAP_QUERY = 7
    MAP = 8
    EXPLAIN_QUERY = 9
    EXPLANATION = 10


@dataclass
class Record:
    """A C structure, whose fields are in the order of FORMAT."""

    FORMAT: ClassVar[str]

    def pack(self) -> bytes:
        return struct.pack(self.FORMAT, *(getattr(self, field.name) for field in fields(self)))

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        return cls(*struct.unpack_from(cls.FORMAT, data.ljust(struct.calcsize(cls.FORMAT), b"\0")))


@dataclass
class Hello(Record):
    FORMAT = "<IHH16s256s32sI4x"
    magic: int = MAGIC
    version: int = VERSION
    frame_shift: int = 21
    uuid: bytes = b""
    name: bytes = b""
    release: bytes = b""
    pid: int = 0


@dataclass
class Welcome(Record):
    FORMAT = "<IH2xI4x"
    magic: int = MAGIC
    version: int = VERSION
    lease_seconds: int = 60


@dataclass
class Report(Record):
    FORMAT = "<IH5B5x15Q128s6Q128s8x2Q40x2Q"
    flags: int = REPORT_DRIVER | REPORT_PROMOTE
    weight: int = 100
    state: int = 0
    merge: int = 0
    heat_source: int = 1
    carrier: int = 0
    level: int = 0
    own_budget: int = NONE
    frames: int = 512
    host_huge: int = 0
    static_huge: int = 0
    guest_huge: int = 0
    aligned: int = 0
    booked: int = 0
    mergeable: int = 0
    merged_bytes: int = NONE
    kvm_huge: int = NONE
    promotions: int = 0
    promotion_failures: int = 0
    demotions: int = 0
    unmerges: int = 0
    rejected_requests: int = 0
    reason: bytes = b""
    backed_bytes: int = 0
    backed_aligned_bytes: int = 0
    unbacked_bytes: int = 0
    unbacked_sparse_bytes: int = 0
    unbacked_swapped_bytes: int = 0
    unbacked_ksm_bytes: int = 0
    merge_reason: bytes = b""
    partial: int = 0
    out_of_step: int = 0
    unbacked_discarded_bytes: int = 0
    unbacked_no_memory_bytes: int = 0


@dataclass
class NodeReport(Record):
    FORMAT = "<II4QIB3x"
    node: int = 0
    flags: int = 0
    held: int = 0
    demand: int = 0
    active: int = 0
    held_idle: int = 0
    cheapest_worth: int = 0
    level: int = 0


@dataclass
class Grant(Record):
    FORMAT = "<5I5BxH2BH2B2x"
    flags: int = 0
    gain_us_per_s: int = 0
    horizon_seconds: int = 0
    cold_seconds: int = 0
    max_merge_ranges: int = 0
    mapped_on_percent: int = 0
    mapped_off_percent: int = 0
    used_on_percent: int = 0
    used_off_percent: int = 0
    max_unmerged_percent: int = 0
    cpu_permille: int = 0
    merge: int = 0
    promote: int = 0
    weight: int = 0
    weight_source: int = 0
    budget_source: int = 0


@dataclass
class NodeGrant(Record):
    FORMAT = "<IIQQ"
    node: int = 0
    flags: int = 1
    soft_budget: int = NONE
    budget: int = NONE


@dataclass
class Window(Record):
    FORMAT = "<3Q"
    first: int = 0
    count: int = 0
    address: int = 0


@dataclass
class Run(Record):
    FORMAT = "<QI4B"
    first: int = 0
    count: int = 1
    host: int = 0
    guest: int = 0
    heat: int = 0
    flags: int = 0


@dataclass
class Query(Record):
    FORMAT = "<QQ"
    id: int = 0
    frame: int = NONE


@dataclass
class Explanation(Record):
    FORMAT = "<QQI4B3Bx3I2Q"
    id: int = 0
    first: int = 0
    count: int = 1
    host: int = 0
    guest: int = 0
    heat: int = 0
    flags: int = 0
    verdict: int = 0
    mapped_percent: int = 0
    worth: int = 0
    node: int = 0
    gain_us_per_s: int = 0
    horizon_seconds: int = 0
    benefit_ns: int = 0
    cost_ns: int = 0


R = TypeVar("R", bound=Record)


@dataclass
class Message:
    kind: int
    raw_fixed: bytes = b""
    raw_items: Sequence[bytes] = ()

    @classmethod
    def of(cls, kind: int, fixed: Record | None = None, items: Sequence[Record] = ()) -> Self:
        return cls(kind, fixed.pack() if fixed else b"", [item.pack() for item in items])

    def pack(self) -> bytes:
        item_size = len(self.raw_items[0]) if self.raw_items else 0
        header = HEADER.pack(self.kind, len(self.raw_fixed), item_size, len(self.raw_items))
        return b"".join([header, self.raw_fixed, *self.raw_items])

    def fixed(self, kind: type[R]) -> R:
        return kind.unpack(self.raw_fixed)

    def items(self, kind: type[R]) -> list[R]:
        return [kind.unpack(item) for item in self.raw_items]


class Link:
    """One end of a link. A peer that has hung up raises ConnectionError."""

    def __init__(self, connection: socket.socket, timeout: float = 20) -> None:
        self.socket = connection
        self.socket.settimeout(timeout)

    @classmethod
    def connect(cls, path: Path) -> Self:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(str(path))
        except OSError:
            connection.close()
            raise
        return cls(connection)

    def fileno(self) -> int:
        return self.socket.fileno()

    def close(self) -> None:
        self.socket.close()

    def send(self, kind: int, fixed: Record | None = None, items: Sequence[Record] = ()) -> None:
        self.socket.sendall(Message.of(kind, fixed, items).pack())

    def _read(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            part = self.socket.recv(size - len(data))
            if not part:
                raise ConnectionResetError("the peer hung up")
            data += part
        return data

    def receive(self) -> Message:
        kind, fixed_size, item_size, count = HEADER.unpack(self._read(HEADER.size))
        return Message(kind, self._read(fixed_size), [self._read(item_size) for _ in range(count)])

    def expect(self, kind: Type) -> Message:
        """Skips messages of other types."""
        while (message := self.receive()).kind != kind:
            pass
        return message

    def greet(self, hello: Hello) -> Welcome:
        self.send(Type.HELLO, hello)
        return self.expect(Type.WELCOME).fixed(Welcome)
