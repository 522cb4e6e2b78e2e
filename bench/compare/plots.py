# SPDX-License-Identifier: GPL-2.0-or-later
"""The results as SVG pictures"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from compare.results import Cell, cells

# Okabe and Ito's colours, which can be told apart with any kind of colour vision
STYLES = {
    "base-pages": ("#999999", "v"),
    "stock": ("#d55e00", "s"),
    "tuned": ("#e69f00", "D"),
    "locked": ("#cc79a7", "^"),
    "hugetlbfs": ("#009e73", "P"),
    "collapse-job": ("#000000", "x"),
    "compact-job": ("#000000", "1"),
    "reclaim-job": ("#000000", "2"),
    "no-bloat": ("#e69f00", "<"),
    "reporting": ("#e69f00", ">"),
    "defrag-mode": ("#e69f00", "*"),
    "damon": ("#000000", "+"),
    "ours": ("#0072b2", "o"),
    "no-driver": ("#56b4e9", "h"),
    "launcher": ("#56b4e9", "p"),
    "attach": ("#56b4e9", "d"),
    "ours-reporting": ("#0072b2", "8"),
}
COLUMNS = 3
Row = dict[str, Cell]


def _over_time(axes: Axes, row: Row) -> None:
    for name, cell in row.items():
        seconds, coverage = zip(*(each[:2] for each in cell.typical["samples"]), strict=True)
        colour, marker = STYLES[name]
        percent = [100 * each for each in coverage]
        axes.plot(seconds, percent, color=colour, marker=marker, markevery=[-1], label=name)
    ceiling = row.get("ours", cell)["ceiling"]
    axes.axhline(100 * ceiling, color="black", linestyle=":", linewidth=1, label="ceiling")
    axes.set(xlabel="seconds", ylabel="coverage, %", ylim=(-4, 104))


def _against_memory(axes: Axes, row: Row, limits: tuple[float, float]) -> None:
    for name, cell in row.items():
        colour, marker = STYLES[name]
        point = cell["memory_mib"], 100 * cell["coverage"]
        axes.scatter(*point, color=colour, marker=marker, label=name)
        if not all(cell.values("steady")):
            axes.scatter(*point, s=160, facecolors="none", edgecolors="grey", label="not steady")
    axes.set(xlabel="host memory used, MiB", xlim=limits, ylabel="coverage, %", ylim=(-4, 104))


def _shares(axes: Axes, row: Row) -> None:
    (cell,) = row.values()
    seconds, _, _, first, second = zip(*cell.typical["samples"], strict=True)
    axes.plot(seconds, first, color="black", label="the first VM")
    axes.plot(seconds, second, color="black", linestyle="--", label="the late VM")
    axes.set(xlabel="seconds", ylabel="host huge pages", ylim=(-4, 1.1 * max(*first, *second, 1)))


def _draw(path: Path, panels: dict[str, Row], draw: Callable[[Axes, Row], None]) -> None:
    if not panels:
        return
    columns = min(len(panels), COLUMNS)
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(max(3.2 * columns, 6), 2.4 * rows + 0.7), layout="constrained")
    legend: dict[str, Any] = {}
    for index, (title, row) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(rows, columns, index, title=title)
        axes.spines[["top", "right"]].set_visible(False)
        draw(axes, row)
        handles, labels = axes.get_legend_handles_labels()
        legend |= zip(labels, handles, strict=True)
    figure.legend(legend.values(), legend, loc="outside lower center", ncols=7, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "virtio-hugepage"}):
        figure.savefig(path, metadata={"Date": None})


def draw_all(results: dict[str, Any], folder: Path) -> None:
    by_scenario = cells([run for run in results["runs"] if run["setup"] in STYLES])
    _draw(folder / "coverage.svg", by_scenario, _over_time)
    # One scale for all panels, or a gap of 2 MiB would look like one of 200.
    used = [cell["memory_mib"] for row in by_scenario.values() for cell in row.values()]
    limits = 0.95 * min(used, default=0), 1.05 * max(used, default=0)
    _draw(folder / "memory.svg", by_scenario, partial(_against_memory, limits=limits))
    competing = by_scenario.get("competing", {})
    shown = [name for name in ("stock", "tuned", "ours") if name in competing]
    _draw(folder / "shares.svg", {name: {name: competing[name]} for name in shown}, _shares)
