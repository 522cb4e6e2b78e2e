# SPDX-License-Identifier: GPL-2.0-or-later
"""What each set-up's measured map is worth on this machine's own TLB.

It varies one layer of a real machine. It is no measurement of a VM with our device.
"""

import random
from collections import defaultdict
from contextlib import ExitStack
from typing import Any

from compare.native import PROGRAMS, Program
from compare.results import Cell, Run, cells, describe_machine
from compare.targets import best_rival

MIB = 2048
ROUNDS = 15
SECONDS = 0.5
# The share of ranges that the kernel may have changed during a turn
DRIFT = 0.01
BASELINE = "healthy", "hugetlbfs"


def chosen_cells(runs: list[Run]) -> dict[tuple[str, str], Cell]:
    """The baseline; and in each disturbed scenario stock, the best rival and ours"""
    by_scenario = cells(runs)
    if BASELINE[1] not in by_scenario.get(BASELINE[0], {}):
        raise SystemExit(f"error: a replay needs a run of {BASELINE[1]} in {BASELINE[0]}")
    return {BASELINE: by_scenario[BASELINE[0]][BASELINE[1]]} | {
        (scenario, name): row[name]
        for scenario, row in by_scenario.items()
        for name in ("stock", best_rival(row), "ours")
        if scenario != BASELINE[0] and name and name in row
    }


def turn(program: Program, marks: str, seconds: float) -> float:
    wanted = program.impose(marks)
    rate = program.per_second(seconds)
    wrong = sum(huge != want for huge, want in zip(program.huge(), wanted, strict=True))
    if wrong > DRIFT * len(wanted):
        raise SystemExit(f"error: the kernel did not keep the map, in {wrong} of {len(wanted)}")
    return rate


def measure(runs: list[Run], mib: int = MIB, rounds: int = ROUNDS) -> dict[str, Any]:
    """In each round every cell has a turn, in the same process, with the map of its next run."""
    chosen = chosen_cells(runs)
    rates: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    for name, start in PROGRAMS.items():
        turns = [(key, cell) for key, cell in chosen.items() if name in cell.workloads]
        with ExitStack() as stack:
            program = start(stack, mib)
            for number in range(rounds):
                print(f"Replaying {name}, round {number + 1} of {rounds}", flush=True)
                for key, cell in random.Random(number).sample(turns, len(turns)):
                    marks = cell.runs[number % len(cell.runs)]["workloads"][name]["map"]
                    rates[*key, name].append(round(turn(program, marks, SECONDS)))
    names = ("scenario", "setup", "workload")
    series = [dict(zip(names, key, strict=True)) | {"rates": each} for key, each in rates.items()]
    return {"mib": mib, "machine": describe_machine(), "series": series}
