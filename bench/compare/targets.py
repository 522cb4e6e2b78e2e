# SPDX-License-Identifier: GPL-2.0-or-later
"""What virtio-hugepage aims for, and whether the results reach it"""

from collections.abc import Iterator
from typing import NamedTuple

from compare.results import Cell, backed, cpu_at_rest, cpu_percent, of_workload
from compare.setups import RIVALS

Row = dict[str, Cell]
POINTS = 0.02
KSM_COVERAGE = 0.98
KSM_SAVINGS = 0.85
HEALTHY_CPU_POINTS = 0.3
# The scenarios whose guests have idle or free memory that the host may take back
WITH_SPARE_MEMORY = ("skewed-ksm", "scattered-frees")
OF_CEILING = 0.95


class Verdict(NamedTuple):
    target: str
    measured: str
    met: bool


def rivals_in(row: Row) -> list[str]:
    """Those that allow overcommit"""
    return [each.name for each in RIVALS if each.overcommits and each.name in row]


def best_rival(row: Row) -> str | None:
    """Of those that are about level in coverage, the one that takes the least CPU"""
    if not (rivals := rivals_in(row)):
        return None
    top = max(row[name]["coverage"] for name in rivals)
    level = [name for name in rivals if row[name]["coverage"] >= top - POINTS]
    return min(level, key=lambda name: row[name][cpu_percent])


def _healthy(ours: Cell, stock: Cell) -> Iterator[Verdict]:
    lead = ours["coverage"] - stock["coverage"]
    yield Verdict("coverage within 1% of stock", f"{lead:+.1%}", lead >= -0.01)
    more = ours["memory_mib"] / stock["memory_mib"] - 1
    yield Verdict("memory within 1% of stock", f"{more:+.1%}", more <= 0.01)
    own, other = ours.median(cpu_at_rest), stock.median(cpu_at_rest)
    if own is not None and other is not None:
        yield Verdict(
            f"CPU at rest within {HEALTHY_CPU_POINTS} points of stock",
            f"{own:.2f}%; stock {other:.2f}%",
            own <= other + HEALTHY_CPU_POINTS,
        )


def _each_workload(ours: Cell, row: Row) -> Iterator[Verdict]:
    """Each figure is set against whichever rival does best in it."""
    for workload in ours.workloads:
        for name in ("coverage", "backed"):
            figure = of_workload(workload, name)
            best, rival = max((row[rival][figure], rival) for rival in rivals_in(row))
            yield Verdict(
                f"{workload}: {name} within 2 points of the best",
                f"{ours[figure]:.0%}; {rival} {best:.0%}",
                ours[figure] >= best - POINTS,
            )


def _costs(ours: Cell, name: str, rival: Cell) -> Iterator[Verdict]:
    own, other = ours[cpu_percent], rival[cpu_percent]
    yield Verdict("no more CPU", f"{own:.1f}%; {name} {other:.1f}%", own <= other)
    resting, theirs_resting = ours.median(cpu_at_rest), rival.median(cpu_at_rest)
    if resting is not None and theirs_resting is not None:
        measured = f"{resting:.1f}%; {name} {theirs_resting:.1f}%"
        yield Verdict("at most half the CPU at rest", measured, resting <= theirs_resting / 2)
    for what, ranks in ours.latencies_us.items():
        theirs = rival.latencies_us[what]
        if tail := max(ranks.keys() & theirs.keys() - {"count", "p50"}, default=None):
            measured = f"{ranks[tail]:,.0f} µs; {name} {theirs[tail]:,.0f} µs"
            yield Verdict(f"{what}: no longer {tail}", measured, ranks[tail] <= theirs[tail])


def _base_pages(ours: Cell, name: str, rival: Cell) -> Verdict:
    """What the host has no huge pages for counts against neither."""
    own, other = (
        max(min(cell["ceiling"], ours["ceiling"]) - cell[backed], 0) for cell in (ours, rival)
    )
    return Verdict(
        "at most half as much in host base pages",
        f"{own:.0%}; {name} {other:.0%}",
        own <= max(other / 2, POINTS),
    )


def _density(ours: Cell, stock: Cell) -> Verdict:
    less = 1 - ours["memory_mib"] / stock["memory_mib"]
    return Verdict("a quarter less memory than stock", f"{less:.0%} less", less >= 0.25)


def _ceiling(ours: Cell) -> Verdict:
    return Verdict(
        f"{OF_CEILING:.0%} of the ceiling",
        f"{ours['coverage']:.0%} of {ours['ceiling']:.0%}",
        ours["coverage"] >= OF_CEILING * ours["ceiling"],
    )


def _savings(ours: Cell, stock: Cell) -> Verdict:
    saved, possible = ours["merged_mib"], stock["merged_mib"]
    return Verdict(
        f"{KSM_COVERAGE:.0%} coverage with {KSM_SAVINGS:.0%} of stock's savings",
        f"{ours['coverage']:.0%}, with {saved:.0f} of {possible:.0f} MiB",
        ours["coverage"] >= KSM_COVERAGE and saved >= KSM_SAVINGS * possible,
    )


def _unbeaten(ours: Cell, row: Row) -> Verdict:
    better = [
        name
        for name in (each.name for each in RIVALS if each.name in row)
        if row[name]["coverage"] > ours["coverage"] and row[name]["memory_mib"] < ours["memory_mib"]
    ]
    return Verdict("no rival has more coverage in less memory", ", ".join(better), not better)


def judge(scenario: str, row: Row) -> Iterator[Verdict]:
    """Leaves out the targets for which a set-up was not run."""
    rival = best_rival(row)
    if "ours" not in row or not rival:
        return
    ours = row["ours"]
    yield _unbeaten(ours, row)
    if scenario != "healthy":
        yield from _each_workload(ours, row)
        yield _base_pages(ours, rival, row[rival])
        yield from _costs(ours, rival, row[rival])
    elif "stock" in row:
        yield from _healthy(ours, row["stock"])
    if scenario in WITH_SPARE_MEMORY and "stock" in row:
        yield _density(ours, row["stock"])
    if scenario == "scattered":
        yield _ceiling(ours)
    if scenario == "ksm" and "stock" in row:
        yield _savings(ours, row["stock"])
