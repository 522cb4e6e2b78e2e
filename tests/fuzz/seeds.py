# SPDX-License-Identifier: GPL-2.0-or-later
"""Writes the seeds of the binary protocols: seeds.py TARGET FOLDER"""

import json
import struct
import sys
from pathlib import Path

from harness.peers import link, qtest_port
from harness.peers.link import Message, NodeReport, Query, Record, Report, Run, Type

RESET = b"\xff\xff"
BOOKED, HUGE = 2, 3


def guest_map(*runs: tuple[int, int, int, int], kind: int = 1) -> bytes:
    body = b"".join(struct.pack("<QIBB2x", *run) for run in runs)
    return struct.pack("<HH2xI8x", 16 + len(body), kind, len(runs)) + body


def step(kind: int, body: bytes = b"") -> bytes:
    """Of port.c"""
    return struct.pack("<BH", kind, len(body)) + body


def message(kind: int, fixed: Record | None = None, *items: Record) -> bytes:
    return Message.of(kind, fixed, items).pack()


def starved(held: int) -> bytes:
    """A short report, so that an input has room for many."""
    node = NodeReport(flags=link.NODE_STARVED, held=held, demand=128, active=128)
    return Message(Type.REPORT, Report().pack()[:32], [node.pack()]).pack()


def request(command: str, **members: object) -> bytes:
    return json.dumps({"version": 1, "command": command, **members}).encode()


HELLO = Message(Type.HELLO, link.Hello(uuid=b"\1", name=b'a"\n\xff').pack()[:32]).pack()
WELCOME = message(Type.WELCOME, link.Welcome())
ROUND, READ = step(5), step(6)
PORT_MAP = guest_map((1, 40, HUGE, 200))[2:]
SEEDS = {
    "port": {
        "session": step(qtest_port.HELLO, qtest_port.hello())
        + step(qtest_port.MESSAGE, PORT_MAP) * 40
        + (ROUND + READ) * 2,
        "bytes": step(0, b"noise" + qtest_port.packet(qtest_port.HELLO, 0, 7, qtest_port.hello()))
        + step(0, qtest_port.packet(qtest_port.MESSAGE, 2, 7, PORT_MAP))
        + ROUND,
    },
    "virtqueue": {
        "plain": guest_map((1, 40, HUGE, 200), (64, 4, BOOKED, 0)) + guest_map((64, 4, HUGE, 1)),
        "edges": guest_map((47, 18, 1, 0), (130, 2, HUGE, 9), (2**32 - 1, 2**32 - 1, 0, 0)),
        "reset": guest_map((2, 1, HUGE, 2)) + RESET + guest_map() + guest_map(kind=2),
        "overflow": guest_map((2**64 - 2, 1, HUGE, 0)) + guest_map((2**64 - 1, 1, HUGE, 0)),
        "overlap": guest_map((2, 2, HUGE, 0), (4, 2, HUGE, 0), (5, 1, BOOKED, 0)),
        "full": guest_map(*((frame, 1, frame % 4, frame) for frame in range(255))),
    },
    "link": {
        "device": HELLO
        + message(Type.LAYOUT, None, link.Window(8, 4, 1 << 30), link.Window(0, 8, 1 << 31))
        + message(Type.REPORT, Report(reason=b"why"), NodeReport(0, 0, 9, 9, 9), NodeReport(63))
        + message(Type.MAP, Query(7, 4), Run(0, 4, 2, 3))
        + message(Type.EXPLANATION, link.Explanation(7, verdict=2)),
        "receiver": HELLO + b"".join(starved(held) * 2 for held in (0, 2, 6, 11, 16, 21, 0)),
        "reconnects": (HELLO + starved(0) * 2 + HELLO) * 14,
        "daemon": WELCOME
        + message(Type.GRANT, link.Grant(7, 400, 600, 20, 9, 90, 50), link.NodeGrant(0, 5))
        + message(Type.HEAT, None, Run(1, 9, heat=200), Run(40, 90, heat=1))
        + message(Type.MAP_QUERY, Query(7, 30))
        + message(Type.EXPLAIN_QUERY, Query(7))
        + message(Type.EXPLAIN_QUERY, Query(7, 20)),
        "no-lease": message(Type.WELCOME, link.Welcome(lease_seconds=0)) + b"\xff" * 8,
        "status": request("status", vm="honest"),
        "metrics": request("metrics"),
        "set": request("set", vm="honest", weight="300", budget="8G"),
        "explain": request("explain", vm="honest", frame=3),
        "lone-surrogate": request("status", vm="\ud800\u00e9"),
        "escapes": request("map", vm="\U0001f600\0\n", more=[1.5, None, {"a": True}]),
    },
}

if __name__ == "__main__":
    for name, seed in SEEDS.get(sys.argv[1], {}).items():
        Path(sys.argv[2], name).write_bytes(seed)
