#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0-or-later
"""Measures what simulated VMs on the real socket cost virtio-hugepaged."""

import argparse
import json
import os
import random
import re
import resource
import select
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT / "tests"))

from harness.peers import link  # noqa: E402

TARGET_ROUND_MS = 10
TARGET_RSS_MIB = 32
FRAMES_PER_VM = 256


class Vm:
    """Its demand wanders, and it holds whatever it is granted."""

    def __init__(self, socket: Path, index: int, rng: random.Random) -> None:
        self.link = link.Link.connect(socket)
        self.link.greet(link.Hello(name=b"vm-%d" % index, uuid=rng.randbytes(16)))
        self.report = link.Report(weight=rng.choice((100, 200, 400)), frames=2048)
        self.node = link.NodeReport(demand=rng.randrange(200, 1000))
        self.step(rng)

    def step(self, rng: random.Random) -> None:
        self.node.demand = min(max(self.node.demand + rng.randint(-8, 8), 0), 2048)
        self.node.active = self.node.demand * 3 // 4
        self.link.send(link.Type.REPORT, self.report, [self.node])

    def obey(self) -> None:
        for grant in self.link.receive().items(link.NodeGrant):
            self.node.held = min(grant.budget, self.node.demand)


def ask(directory: Path, command: str) -> str:
    with closing(link.Link.connect(directory / "admin.sock")) as admin:
        admin.socket.sendall(json.dumps({"version": 1, "command": command}).encode() + b"\n")
        with admin.socket.makefile() as reply:
            return reply.readline()


def number(pattern: str, text: str) -> float:
    match = re.search(pattern, text, re.M)
    if not match:
        sys.exit(f"found nothing like {pattern}")
    return float(match[1])


def counters(directory: Path, pid: int) -> tuple[float, float, float]:
    """Rounds, their CPU seconds, and the CPU seconds of the whole process."""
    metrics = json.loads(ask(directory, "metrics"))["text"]
    stat = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (
        number(r"^virtio_hugepage_rounds_total (\S+)", metrics),
        number(r"^virtio_hugepage_round_cpu_seconds_total (\S+)", metrics),
        (int(stat[11]) + int(stat[12])) / os.sysconf("SC_CLK_TCK"),
    )


def drive(vms: list[Vm], seconds: int, rng: random.Random) -> None:
    """Each VM reports once a second, in ten groups."""
    by_fd = {vm.link.fileno(): vm for vm in vms}
    poller = select.poll()
    for fd in by_fd:
        poller.register(fd, select.POLLIN)
    start = time.monotonic()
    for tick in range(seconds * 10):
        for vm in vms[tick % 10 :: 10]:
            vm.step(rng)
        time.sleep(max(start + (tick + 1) / 10 - time.monotonic(), 0))
        for fd, _ in poller.poll(0):
            by_fd[fd].obey()


def measure(directory: Path, pid: int, count: int, seconds: int) -> dict[str, float]:
    rng = random.Random(1)
    vms = [Vm(directory / "vm.sock", index, rng) for index in range(count)]
    drive(vms, 2, rng)
    before = counters(directory, pid)
    drive(vms, seconds, rng)
    rounds, in_rounds, total = (
        b - a for a, b in zip(before, counters(directory, pid), strict=True)
    )
    served = len(json.loads(ask(directory, "status"))["vms"])
    return {
        "vms": served,
        "rounds": rounds,
        "round_cpu_ms": round(1000 * in_rounds / rounds, 2),
        "all_cpu_ms_per_round": round(1000 * total / rounds, 2),
        "cpu_percent": round(100 * total / seconds, 2),
        "peak_rss_mib": round(
            number(r"^VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text()) / 1024, 1
        ),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--daemon", type=Path, default=ROOT / "build/bin/virtio-hugepaged")
    parser.add_argument("--vms", type=int, default=1000)
    parser.add_argument("--seconds", type=int, default=10)
    args = parser.parse_args()
    if not 1 <= args.vms <= 2048 or args.seconds < 1:
        parser.error("--vms must be from 1 to 2048, and --seconds at least 1")
    if not args.daemon.is_file():
        parser.error(f"{args.daemon} does not exist: run scripts/bootstrap")
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    with tempfile.TemporaryDirectory(prefix="vhp-") as name:
        limit = f"--limit={2 * FRAMES_PER_VM * args.vms}M"
        command = [args.daemon, f"--runtime-dir={name}", "--config=/dev/null", limit]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as daemon:
            try:
                line = daemon.stderr.readline() if daemon.stderr else ""
                if "listening" not in line:
                    sys.exit(f"the daemon did not start: {line}")
                result = measure(Path(name), daemon.pid, args.vms, args.seconds)
            finally:
                daemon.terminate()

    print(json.dumps({"version": 1, **result}, indent=2))
    return int(
        result["vms"] != args.vms
        or result["all_cpu_ms_per_round"] >= TARGET_ROUND_MS
        or result["peak_rss_mib"] >= TARGET_RSS_MIB
    )


if __name__ == "__main__":
    sys.exit(main())
