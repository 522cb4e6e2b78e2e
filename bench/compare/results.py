# SPDX-License-Identifier: GPL-2.0-or-later
"""The file of results, and the medians of its runs"""

import json
import os
import re
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.base.paths import Kernel

VERSION = 1
Run = dict[str, Any]


def describe_machine() -> dict[str, Any]:
    """Nothing that names the machine or its user, so that the file can be passed on"""
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "cpu": model[1] if model else None,
        "cpus": os.cpu_count(),
        "kernel": ".".join(os.uname().release.split(".")[:2]),
        "guest_kernel": Kernel.for_guests().release,
    }


def load(path: Path) -> dict[str, Any]:
    try:
        results = json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SystemExit(f"error: cannot read {path}: {error}") from error
    if not isinstance(results, dict) or results.get("version") != VERSION or "runs" not in results:
        raise SystemExit(f"error: {path} does not hold results of version {VERSION}")
    return results


def save(path: Path, results: dict[str, Any]) -> None:
    """One run a line, and never half a file"""
    head = json.dumps({key: value for key, value in results.items() if key != "runs"}, indent=1)
    runs = ",\n".join(f"  {json.dumps(run)}" for run in results["runs"])
    draft = path.with_suffix(".new")
    draft.write_text(f'{head.removesuffix("}").rstrip()},\n "runs": [\n{runs}\n ]\n}}\n')
    draft.replace(path)


def _seconds(run: Run) -> float:
    converged = run["converged_seconds"]
    return float(run["watched_seconds"] if converged is None else converged)


@dataclass(frozen=True)
class Cell:
    """The runs of one set-up in one scenario"""

    runs: list[Run]

    def values(self, figure: str | Callable[[Run], float | None]) -> list[float]:
        found = (run[figure] if isinstance(figure, str) else figure(run) for run in self.runs)
        return [value for value in found if value is not None]

    def median(self, figure: str | Callable[[Run], float | None]) -> float | None:
        return statistics.median(values) if (values := self.values(figure)) else None

    def __getitem__(self, figure: str) -> float:
        return statistics.median(self.values(figure))

    @property
    def seconds(self) -> float:
        """A run that never converged counts with its length."""
        return statistics.median(map(_seconds, self.runs))

    @property
    def converged(self) -> bool:
        return 2 * len(self.values("converged_seconds")) > len(self.runs)

    def cpu_seconds(self, whose: Callable[[str], bool] = bool) -> float:
        return statistics.median(
            self.values(lambda run: sum(s for part, s in run["cpu_seconds"].items() if whose(part)))
        )

    @property
    def typical(self) -> Run:
        """The run whose coverage, and then time, is the median"""
        ranked = sorted(self.runs, key=lambda run: (run["coverage"], -_seconds(run)))
        return ranked[(len(ranked) - 1) // 2]


def cells(runs: list[Run]) -> dict[str, dict[str, Cell]]:
    """By scenario, then by set-up"""
    found: dict[str, dict[str, Cell]] = {}
    for run in runs:
        found.setdefault(run["scenario"], {}).setdefault(run["setup"], Cell([])).runs.append(run)
    return found
