# SPDX-License-Identifier: GPL-2.0-or-later
"""What virtio-hugepage aims for, and whether the results reach it"""

from collections.abc import Iterator
from typing import NamedTuple

from compare.arithmetic import GOAL
from compare.results import Cell
from compare.setups import RIVALS


class Verdict(NamedTuple):
    target: str
    measured: str
    met: bool


def _healthy(ours: Cell, stock: Cell) -> Iterator[Verdict]:
    lead = ours["coverage"] - stock["coverage"]
    yield Verdict("coverage within 1% of stock", f"{lead:+.1%}", lead >= -0.01)
    more = ours["rss_mib"] / stock["rss_mib"] - 1
    yield Verdict("RSS within 1% of stock", f"{more:+.1%}", more <= 0.01)


def _disturbed(ours: Cell, row: dict[str, Cell]) -> Iterator[Verdict]:
    share = ours.median(lambda run: run["coverage"] / run["ceiling"] if run["ceiling"] else None)
    yield Verdict(f"{GOAL:.0%} of the ceiling", f"{share or 0:.1%}", (share or 0) >= GOAL)
    if rivals := [each.name for each in RIVALS if each.overcommits and each.name in row]:
        best = max(rivals, key=lambda name: row[name]["coverage"])
        lead = 100 * (ours["coverage"] - row[best]["coverage"])
        yield Verdict(
            "within 2 points of the best with overcommit", f"{lead:+.1f} on {best}", lead >= -2
        )


def judge(scenario: str, row: dict[str, Cell]) -> Iterator[Verdict]:
    """Leaves out the targets for which a set-up was not run."""
    if "ours" not in row:
        return
    ours = row["ours"]
    if scenario != "healthy":
        yield from _disturbed(ours, row)
    elif "stock" in row:
        yield from _healthy(ours, row["stock"])
