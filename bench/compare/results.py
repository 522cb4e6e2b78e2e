# SPDX-License-Identifier: GPL-2.0-or-later
"""The file of results, and the medians of its runs"""

import json
import os
import re
import statistics
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compare.arithmetic import summarize
from compare.setups import SETUPS
from harness.base.paths import ROOT, Kernel

VERSION = 2
Run = dict[str, Any]
Figure = str | Callable[[Run], float | None]


def describe_machine() -> dict[str, Any]:
    """Nothing that names the machine or its user, so that the file can be passed on"""
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "cpu": model[1] if model else None,
        "cpus": os.cpu_count(),
        "kernel": ".".join(os.uname().release.split(".")[:2]),
        "guest_kernel": Kernel.for_guests().release,
    }


def describe_commit() -> str:
    command = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    return done.stdout.strip() or "unknown"


def load(path: Path) -> dict[str, Any]:
    try:
        results = json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SystemExit(f"error: cannot read {path}: {error}") from error
    if not isinstance(results, dict) or results.get("version") != VERSION or "runs" not in results:
        raise SystemExit(f"error: {path} does not hold results of version {VERSION}")
    return results


def resume(path: Path, machine: dict[str, Any]) -> dict[str, Any]:
    """Times and CPU rates of two machines must not meet in one median."""
    results = load(path)
    if (earlier := results.get("machine")) != machine:
        raise SystemExit(f"error: {path} is from {earlier}, and this machine is {machine}")
    return results


def save(path: Path, results: dict[str, Any]) -> None:
    """One run a line, and never half a file"""
    head = json.dumps({key: value for key, value in results.items() if key != "runs"}, indent=1)
    runs = ",\n".join(f"  {json.dumps(run)}" for run in results["runs"])
    draft = path.with_suffix(".new")
    draft.write_text(f'{head.removesuffix("}").rstrip()},\n "runs": [\n{runs}\n ]\n}}\n')
    draft.replace(path)


@dataclass(frozen=True)
class Cell:
    """The runs of one set-up in one scenario"""

    runs: list[Run]

    def values(self, figure: Figure) -> list[float]:
        found = (run[figure] if isinstance(figure, str) else figure(run) for run in self.runs)
        return [value for value in found if value is not None]

    def median(self, figure: Figure) -> float | None:
        return statistics.median(values) if (values := self.values(figure)) else None

    def __getitem__(self, figure: Figure) -> float:
        return statistics.median(self.values(figure))

    @property
    def workloads(self) -> list[str]:
        return list(self.runs[0]["workloads"])

    @property
    def latencies_us(self) -> dict[str, dict[str, float]]:
        """Faults are too few for a tail in one run, so those of all are put together."""
        found = {"fault": summarize([us for run in self.runs for us in run["fault_us"]])}
        for name in self.runs[0]["latency_us"]:
            each = [run["latency_us"][name] for run in self.runs]
            ranks = [rank for rank in each[0] if all(rank in other for other in each)]
            found[name] = {rank: statistics.median(one[rank] for one in each) for rank in ranks}
        return found

    @property
    def typical(self) -> Run:
        """The run whose coverage is the median"""
        return sorted(self.runs, key=lambda run: run["coverage"])[(len(self.runs) - 1) // 2]


def of_workload(name: str, figure: str) -> Figure:
    return lambda run: float(run["workloads"][name][figure])


def backed(run: Run) -> float:
    """The mean of the workloads' backed shares"""
    return statistics.fmean(each["backed"] for each in run["workloads"].values())


def cpu_percent(run: Run) -> float:
    return float(sum(run["cpu_percent"].values()))


def cpu_at_rest(run: Run) -> float | None:
    """Runs of release 0.2.0 lack it."""
    parts = run.get("cpu_percent_at_rest")
    return None if parts is None else float(sum(parts.values()))


def cells(runs: list[Run]) -> dict[str, dict[str, Cell]]:
    """By scenario, then by set-up, which are in their usual order"""
    found: dict[str, dict[str, Cell]] = {run["scenario"]: {} for run in runs}
    for run in sorted(runs, key=lambda run: list(SETUPS).index(run["setup"])):
        found[run["scenario"]].setdefault(run["setup"], Cell([])).runs.append(run)
    return found
