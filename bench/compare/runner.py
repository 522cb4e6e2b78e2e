# SPDX-License-Identifier: GPL-2.0-or-later
"""Gives each run an emulated host with the kernel that its set-up needs."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from compare import measure
from compare.plan import Step
from compare.results import Run
from compare.rig import Rig
from compare.scenarios import SCENARIOS
from compare.setups import SETUPS, HostKernel


class _Runner:
    def __init__(self, stack: ExitStack, stall_log: Path) -> None:
        self._stack = stack
        self._stall_log = stall_log
        self._usual: Rig | None = None

    def _measure(self, rig: Rig, step: Step) -> Run:
        setup = SETUPS[step.setup]
        rig.setup = replace(setup, reporting=setup.reporting or SCENARIOS[step.scenario].reporting)
        try:
            run = measure.run(rig, step.scenario, step.seed)
        except OSError as error:
            with self._stall_log.open("a") as log:
                print(step, error, rig.post_mortem(), sep="\n", file=log)
            raise
        rig.pause()
        return run

    def _attempt(self, step: Step) -> Run:
        setup = SETUPS[step.setup]
        if setup.kernel != HostKernel():
            # Few runs need it, and its memory is better free.
            with Rig(setup) as rig:
                return self._measure(rig, step)
        self._usual = self._usual or self._stack.enter_context(Rig(setup))
        return self._measure(self._usual, step)

    def run(self, step: Step) -> Run:
        """An emulated host can lock up. Its run is then repeated, once, and says so."""
        start = time.monotonic()
        try:
            run = self._attempt(step)
        except OSError as error:
            print(f"{step} stalled ({error}); see {self._stall_log}", flush=True)
            self._stack.close()
            self._usual = None
            run = self._attempt(step) | {"repeated": True}
        return run | {"took_seconds": round(time.monotonic() - start)}


@contextmanager
def runner(stall_log: Path) -> Iterator[Callable[[Step], Run]]:
    with ExitStack() as stack:
        yield _Runner(stack, stall_log).run
