# SPDX-License-Identifier: GPL-2.0-or-later
"""What the benchmarks share."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from harness.machines.host import Host, LocalHost
from harness.machines.vm import Vm, best_accel


def figure(name: str, value: str) -> None:
    print(f"{name:58} {value}", flush=True)


class Stopwatch:
    def __init__(self) -> None:
        self._start = time.monotonic()

    def __str__(self) -> str:
        return f"{time.monotonic() - self._start:.1f} s"


@contextmanager
def running(host: Host, *, driver: bool = True, **options: Any) -> Iterator[Vm]:
    """A booted guest. If it comes to harm, no figure from it counts."""
    vm = Vm(host, **options)
    try:
        yield vm.boot(driver=driver)
        vm.check_health()
    finally:
        vm.stop()


def follow(label: str, measure: Callable[[], float], goal: float, seconds: float) -> None:
    start = time.monotonic()
    while (value := measure()) < goal and time.monotonic() - start < seconds:
        time.sleep(0.25)
    figure(label, f"{value:.1%} after {time.monotonic() - start:.1f} s")


def run_parts(*parts: Callable[[Host], None]) -> None:
    """Runs those that the command line names, or else all."""
    named = {part.__name__: part for part in parts}
    if unknown := set(sys.argv[1:]) - named.keys():
        sys.exit(f"no part is called {unknown.pop()!r}; there are {', '.join(named)}")
    with LocalHost(best_accel()) as host:
        figure("accelerator", host.accel)
        for name in sys.argv[1:] or named:
            named[name](host)
