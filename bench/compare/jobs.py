# SPDX-License-Identifier: GPL-2.0-or-later
"""Shares the planned runs among processes, each with an emulated host of its own."""

import multiprocessing
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from itertools import groupby
from multiprocessing.connection import Connection, wait
from multiprocessing.sharedctypes import Synchronized

from compare.plan import Step
from compare.results import Run

Runner = Callable[[], AbstractContextManager[Callable[[Step], Run]]]


def _my_steps(steps: list[Step], taken: "Synchronized[int]") -> Iterator[Step]:
    """The set-ups of one scenario and seed stay in one job, and so start from one snapshot."""
    rounds = [list(each) for _, each in groupby(steps, lambda step: (step.scenario, step.seed))]
    while True:
        with taken.get_lock():
            number = taken.value
            taken.value += 1
        if number >= len(rounds):
            return
        yield from rounds[number]


def _work(runner: Runner, steps: Iterator[Step], results: Connection) -> None:
    parent = os.getppid()
    with suppress(KeyboardInterrupt), runner() as run:
        for step in steps:
            if os.getppid() != parent:
                return
            results.send(run(step))


def _receive(readers: list[Connection]) -> Iterator[Run]:
    """Until every job has ended"""
    while readers:
        ready = wait(readers)
        for reader in [each for each in readers if each in ready]:
            try:
                yield reader.recv()
            except EOFError:
                readers.remove(reader)


def run_all(steps: list[Step], jobs: int, runner: Runner) -> Iterator[Run]:
    """Yields each run as it ends. If one job fails, the others go on."""
    forks = multiprocessing.get_context("fork")
    taken = forks.Value("i", 0)
    workers, readers = [], []
    for _ in range(jobs):
        reader, writer = forks.Pipe(duplex=False)
        with writer:
            arguments = runner, _my_steps(steps, taken), writer
            workers.append(forks.Process(target=_work, args=arguments, daemon=True))
            workers[-1].start()
        readers.append(reader)
    try:
        yield from _receive(readers)
    except KeyboardInterrupt:
        # The terminal interrupts the workers too. They have gigabytes of snapshots to remove.
        for worker in workers:
            worker.join()
        raise
    for worker in workers:
        worker.join()
    if failed := sum(worker.exitcode != 0 for worker in workers):
        raise SystemExit(f"error: {failed} of {jobs} jobs failed. --resume makes the missing runs.")
