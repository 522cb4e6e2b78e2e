#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0-or-later
"""Measures what one compromised QEMU can cost virtio-hugepaged."""

import contextlib
import itertools
import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

from harness.machines.host import LocalHost
from harness.machines.process import kib_field
from harness.peers import link
from harness.peers.daemon import Daemon
from harness.peers.link import Link, Message, Type
from harness.peers.unprivileged_peer import UnprivilegedPeer

SECONDS = 10
TARGET_CPU_PERCENT = 10
HELLO = Message.of(Type.HELLO, link.Hello()).pack()
NODES = [link.NodeReport(node, link.NODE_STARVED, 0, 99, 99) for node in range(64)]
REPORTS = [Message.of(Type.REPORT, link.Report(own_budget=n), NODES).pack() for n in range(99)]


def connections(unprivileged: UnprivilegedPeer) -> None:
    unprivileged.flood(HELLO + REPORTS[0])
    time.sleep(SECONDS)


def reports(unprivileged: UnprivilegedPeer) -> None:
    """Each asks for another grant, and none of those is read."""
    end = time.monotonic() + SECONDS
    with contextlib.closing(Link(unprivileged.connect())) as peer:
        peer.socket.sendall(HELLO)
        for report in itertools.takewhile(
            lambda _: time.monotonic() < end, itertools.cycle(REPORTS)
        ):
            peer.socket.sendall(report)


def cpu_seconds(pid: int) -> float:
    stat = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(stat[11]) + int(stat[12])) / os.sysconf("SC_CLK_TCK")


def measure(flood: Callable[[UnprivilegedPeer], None]) -> dict[str, float]:
    with LocalHost() as host:
        daemon = Daemon(host, limit="256M")
        with contextlib.closing(UnprivilegedPeer(daemon.runtime_dir)) as unprivileged:
            start, cpu = time.monotonic(), cpu_seconds(daemon.pid)
            flood(unprivileged)
            seconds, cpu = time.monotonic() - start, cpu_seconds(daemon.pid) - cpu
        peak_kib = kib_field(host.read(f"/proc/{daemon.pid}/status"), "VmHWM")
        return {
            "cpu_percent": round(100 * cpu / seconds, 1),
            "peak_rss_mib": round(peak_kib / 1024, 1),
            "refused_per_second": round(daemon.ask("status")["dropped_links"] / seconds),
            "log_lines": len(daemon.log().splitlines()),
        }


def main() -> int:
    results = {flood.__name__: measure(flood) for flood in (connections, reports)}
    print(json.dumps({"version": 1, **results}, indent=2))
    return int(any(result["cpu_percent"] >= TARGET_CPU_PERCENT for result in results.values()))


if __name__ == "__main__":
    sys.exit(main())
