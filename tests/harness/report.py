# SPDX-License-Identifier: GPL-2.0-or-later
"""What the benchmarks share."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from harness.machines.host import Host
from harness.machines.vm import Vm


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
