# SPDX-License-Identifier: GPL-2.0-or-later
"""What the launcher costs the distribution's QEMU. Nothing here is emulated."""

import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from compare.arithmetic import ratio_interval
from harness.base import paths
from harness.machines.host import Host
from harness.machines.launcher import launched
from harness.report import figure, run_parts

Prefix = Sequence[str | Path]


def compare(label: str, measure: Callable[[Prefix], float], turns: int) -> None:
    """Runs take turns. It gives their medians, and the pairs' mean ratio with its 95% interval."""
    pairs = [(measure([]), measure(launched()["prefix"])) for _ in range(turns)]
    plain, ours = zip(*pairs, strict=True)
    mean, low, high = (f"{ratio - 1:+.1%}" for ratio in ratio_interval(ours, plain))
    medians = f"{statistics.median(plain):.1f}, {statistics.median(ours):.1f}"
    figure(f"{label}: plain, launched", f"{medians}; {mean} ({low} to {high})")


def ioctl(host: Host) -> None:
    def percent(prefix: Prefix) -> float:
        through_libc, bare = map(float, host.run([*prefix, paths.TIMING, "ioctl", "1"]).split())
        return 100 * through_libc / bare

    compare("an ioctl, in % of the bare system call", percent, 21)


def start(_: Host) -> None:
    def milliseconds(prefix: Prefix) -> float:
        options = ["-S", "-m", "1G", "-display", "none", "-nodefaults", "-qmp", "stdio"]
        began = time.monotonic()
        with subprocess.Popen(
            [*prefix, paths.STOCK_QEMU, *options], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as qemu:
            assert qemu.stdin and qemu.stdout
            qemu.stdin.write(b'{"execute": "qmp_capabilities"}')
            qemu.stdin.flush()
            for _ in ("greeting", "answer"):
                qemu.stdout.readline()
            took = time.monotonic() - began
            qemu.kill()
        return 1000 * took

    compare("until QEMU answers, ms", milliseconds, 400)


if __name__ == "__main__":
    run_parts(ioctl, start)
