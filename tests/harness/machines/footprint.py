# SPDX-License-Identifier: GPL-2.0-or-later
"""What a process takes from its host."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from harness.machines.host import Host
from harness.machines.probe import FRAME_BYTES, Window

MAPPING = re.compile(r"^([0-9a-f]+)-[0-9a-f]+ .*?^Anonymous: +(\d+) kB", re.MULTILINE | re.DOTALL)


class Footprint(NamedTuple):
    anonymous_kib: int
    descriptors: int
    mappings: int


def footprint(host: Host, pid: int, guest_ram: Sequence[Window] = ()) -> Footprint:
    """Guest RAM is left out: its pages and mappings come and go with the guest."""
    own = [
        int(kib)
        for start, kib in MAPPING.findall(host.read(f"/proc/{pid}/smaps"))
        # A window lacks the first frame.
        if not any(-1 <= (int(start, 16) - w.address) // FRAME_BYTES < w.count for w in guest_ram)
    ]
    # Not ls: BusyBox's fails if a descriptor closes meanwhile.
    descriptors = host.run(["sh", "-c", f"cd /proc/{pid}/fd && echo *"]).split()
    return Footprint(sum(own), len(descriptors), len(own))


def mappings(host: Host, pid: int) -> int:
    return int(host.run(["wc", "-l", f"/proc/{pid}/maps"]).split()[0])


def cpu_seconds(host: Host, pid: int, thread: str = "") -> float:
    """Of the process's threads whose names start with `thread`"""
    lines = host.run(
        ["sh", "-c", f"for t in /proc/{pid}/task/*; do cat $t/comm $t/schedstat; done"]
    )
    times = re.findall(rf"^{re.escape(thread)}.*\n(\d+) ", lines, re.MULTILINE)
    if not times:
        raise LookupError(f"process {pid} has no thread named {thread}")
    return sum(map(int, times)) / 1e9
