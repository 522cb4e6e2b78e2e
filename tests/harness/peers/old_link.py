# SPDX-License-Identifier: GPL-2.0-or-later
"""The link as release 0.2.0 speaks it, and an exchange that was recorded then.

Nothing here may follow later changes to the protocol: it stands for the programs already out there.
"""

import struct
from pathlib import Path
from typing import Any

from harness.base import paths
from harness.peers.link import HEADER, NONE, Message, Type

RECORDING = paths.ROOT / "tests/compat/link-0.2.0.txt"
# Release 0.1.0, which is refused
TOO_OLD = RECORDING.with_name("link-v1.txt")
NAME = "compat"
UUID = "00112233-4455-6677-8899-aabbccddeeff"
USED_FRAMES = range(4, 12)
EXPLAINED_FRAME = 4
CONFIG = """
[daemon]
lease-seconds = 77
[shares]
limit = 12M
[device]
gain-us-per-second = 500
horizon-seconds = 700
cold-seconds = 30
max-merge-ranges = 900
mapped-on-percent = 80
mapped-off-percent = 40
used-on-percent = 20
used-off-percent = 2
max-unmerged-percent = 60
[heat]
observe = idle-pages
sample-ms = 500
[vm all]
name = *
trust-guest = no
"""

# The fixed part and the item, without version numbers and reserved bytes
_RUN = "QI4B"
_FORMATS: dict[int, tuple[str, str]] = {
    Type.HELLO: ("I2xH16s256s", ""),
    Type.WELCOME: ("I4xI", ""),
    Type.REPORT: ("IHBBB7x15Q128s6Q128s8Q", "II4QI"),
    Type.GRANT: ("5I5BxH2BH2B", "II2Q"),
    Type.LAYOUT: ("", "3Q"),
    Type.HEAT: ("", _RUN),
    Type.MAP_QUERY: ("QQ", ""),
    Type.MAP: ("QQ", _RUN),
    Type.EXPLAIN_QUERY: ("QQ", ""),
    Type.EXPLANATION: (f"Q{_RUN}3Bx3I2Q", ""),
}


def read(message: Message) -> tuple[tuple[Any, ...], list[tuple[Any, ...]]]:
    """What that release makes of the fixed part, and of the items"""
    fixed, item = (struct.Struct("<" + fields) for fields in _FORMATS[message.kind])
    items = [item.unpack_from(each) for each in message.raw_items]
    if message.kind == Type.GRANT:
        # Without the flag, the first budget is the firm one, and there is no soft one.
        items = [(node, a, b) if soft else (node, NONE, a) for node, soft, a, b in items]
    return fixed.unpack_from(message.raw_fixed), items


def recorded(kind: Type, recording: Path = RECORDING) -> bytes:
    """The recording's last message of this type"""
    lines = (line.split() for line in recording.read_text().splitlines() if line[:1].isupper())
    return [bytes.fromhex(data) for name, data in lines if name == kind.name][-1]


def parse(data: bytes) -> Message:
    kind, fixed_size, item_size, count = HEADER.unpack_from(data)
    start = HEADER.size + fixed_size
    items = [data[start + i * item_size :][:item_size] for i in range(count)]
    return Message(kind, data[HEADER.size : start], items)


def fake_host(root: Path, pid: int, layout: Message) -> None:
    """Lets the daemon observe the VM, and find every frame cold."""
    end = max(address + (count << 21) for _, count, address in read(layout)[1])
    for name, size in ((f"proc/{pid}/pagemap", end >> 9), ("sys/kernel/mm/page_idle/bitmap", 8)):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        with (root / name).open("wb") as file:
            file.truncate(size)
