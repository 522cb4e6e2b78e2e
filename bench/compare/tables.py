# SPDX-License-Identifier: GPL-2.0-or-later
"""The results as Markdown tables"""

import statistics
from collections.abc import Iterable, Sequence
from typing import Any

from compare.arithmetic import RANKS, ratio_interval
from compare.replay import BASELINE
from compare.results import Cell, Figure, cells, cpu_at_rest, cpu_percent, of_workload
from compare.setups import SETUPS
from compare.targets import judge

NO_SPEED_UP = (
    "No speed-up is shown, because the guests ran under emulation. An emulator has a TLB of its "
    "own, in software, which gains nothing from huge pages. Run this where KVM works, "
    "or see --replay."
)
WORKLOADS = ("heap", "redis", "memcached", "jvm", "postgres")
REPLAY_GOAL = 0.98


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _show(value: float | None, spec: str) -> str:
    return "" if value is None else format(value, spec)


def _spread(cell: Cell, figure: Figure, scale: float = 1, spec: str = ".0f") -> str:
    if not (values := cell.values(figure)):
        return ""
    numbers = cell[figure], min(values), max(values)
    middle, low, high = (format(each * scale, spec) for each in numbers)
    return middle if low == high else f"{middle} ({low}-{high})"


def _main_row(name: str, cell: Cell) -> list[str]:
    runs, steady = len(cell.runs), sum(cell.values("steady"))
    by_vm = zip(*(run["coverage_by_vm"] for run in cell.runs), strict=True)
    each_vm = [f"{100 * statistics.median(values):.0f}" for values in by_vm]
    return [
        name,
        str(runs),
        _spread(cell, "coverage", 100),
        " and ".join(each_vm) if len(each_vm) > 1 else "",
        f"{cell['ceiling']:.0%}",
        _spread(cell, "settled_seconds") if steady == runs else f"{runs - steady} not steady",
        _spread(cell, "memory_mib"),
        _spread(cell, "merged_mib") if cell["merged_mib"] else "",
        _spread(cell, lambda run: run.get("swap_ins") or None),
        _spread(cell, cpu_percent, spec=".1f"),
        _spread(cell, lambda run: sum(run["cpu_percent_before"].values()), spec=".1f"),
        _spread(cell, cpu_at_rest, spec=".1f"),
    ]


def _workload_row(name: str, cell: Cell) -> list[str]:
    figures = (of_workload(w, each) for w in cell.workloads for each in ("coverage", "backed"))
    return [name, *(_spread(cell, figure, 100) for figure in figures)]


def _latency_row(name: str, cell: Cell) -> list[str]:
    def text(latency: dict[str, float]) -> str:
        times = (latency.get(f"p{rank}") for rank in RANKS)
        shown = ("-" if us is None else f"{us / 1000:.1f}" for us in times)
        return f"{', '.join(shown)} of {latency['count']:.0f}"

    return [name, *map(text, cell.latencies_us.values())]


def _scenario(name: str, row: dict[str, Cell]) -> list[str]:
    main = [
        *("set-up", "runs", "coverage, %", "by VM", "ceiling", "settled after, s", "memory, MiB"),
        *("merged, MiB", "swap-ins", "CPU, %", "CPU before, %", "CPU at rest, %"),
    ]
    any_cell = next(iter(row.values()))
    shares = [title for each in any_cell.workloads for title in (f"{each}: coverage", "backed")]
    times = [f"{each}: p50, p95, p99 in ms" for each in any_cell.latencies_us]
    return [
        f"## {name}",
        _table(main, (_main_row(*each) for each in row.items())),
        _table(["set-up", *shares], (_workload_row(*each) for each in row.items())),
        _table(["set-up", *times], (_latency_row(*each) for each in row.items())),
    ]


def _cpu_by_thread(by_scenario: dict[str, dict[str, Cell]]) -> list[str]:
    ours = {name: row["ours"] for name, row in by_scenario.items() if "ours" in row}
    parts = sorted(
        {part for cell in ours.values() for run in cell.runs for part in run["cpu_percent"]}
    )

    def text(cell: Cell, part: str) -> str:
        return f"{statistics.median(run['cpu_percent'].get(part, 0) for run in cell.runs):.1f}"

    rows = ([name, *(text(cell, part) for part in parts)] for name, cell in ours.items())
    return ["## Our CPU by thread", _table(["percent of a CPU", *parts], rows)] if ours else []


def replay(found: dict[str, Any]) -> str:
    by_cell: dict[tuple[str, str], dict[str, list[float]]] = {}
    for each in found["series"]:
        by_cell.setdefault((each["scenario"], each["setup"]), {})[each["workload"]] = each["rates"]
    bases = by_cell.pop(BASELINE)

    def text(setup: str, rates: list[float], base: list[float]) -> str:
        mean, low, high = ratio_interval(rates, base)
        verdict = " met" if low >= REPLAY_GOAL else " MISSED" if high < REPLAY_GOAL else " open"
        return f"{100 * mean:.0f} ({100 * low:.0f}-{100 * high:.0f})" + verdict * (setup == "ours")

    order = list(SETUPS)
    rows = [
        [*key, *(text(key[1], by_cell[key][name], base) for name, base in bases.items())]
        for key in sorted(by_cell, key=lambda key: (key[0], order.index(key[1])))
    ]
    absolute = [*BASELINE, *(f"{statistics.median(each):,.0f} a second" for each in bases.values())]
    return (
        f"Native, over {found['mib']} MiB, on {found['machine']['cpu']}: throughput in percent of "
        "that with hugetlbfs's map, and its 95% interval. This varies one layer of a real machine, "
        f"and is no measurement of our VM. Our target is {REPLAY_GOAL:.0%}; it is open where the "
        "interval spans that.\n\n"
    ) + _table(["scenario", "set-up", *bases], [absolute, *rows])


def speed(results: dict[str, Any]) -> str:
    if not results.get("speed") or results["speed"]["emulated"]:
        return NO_SPEED_UP
    rows = []
    for state, row in cells(results["speed"]["runs"]).items():
        for name, cell in row.items():
            rates = [
                f"{cell[each]:,.0f} ({cell[each] / row['stock'][each]:.2f}x)" for each in WORKLOADS
            ]
            misses = _show(cell.median("tlb_misses_per_1000"), ".1f") or "no counter"
            rows.append([state, name, f"{cell['coverage']:.0%}", *rates, misses])
    header = ["host", "set-up", "coverage", *(f"{each}, a second" for each in WORKLOADS)]
    return _table([*header, "TLB misses in 1,000 reads"], rows)


def _conditions(results: dict[str, Any]) -> str:
    runs = results["runs"]
    commits = ", ".join(dict.fromkeys(run["commit"] for run in runs))
    repeated = [f"{run['setup']} in {run['scenario']}" for run in runs if run.get("repeated")]
    return (
        "Medians, with the range of the runs. Times and latencies are those of an emulated host. "
        f"Measured at commit {commits}, with up to {max(run.get('jobs', 1) for run in runs)} runs "
        f"at a time on {results['machine']['cpus']} CPUs ({results['machine']['cpu']}). "
        f"Started again after the emulated host stalled: {', '.join(repeated) or 'no run'}."
    )


def render(results: dict[str, Any]) -> str:
    by_scenario = cells(results["runs"])
    verdicts = [
        [name, verdict.target, verdict.measured, "met" if verdict.met else "MISSED"]
        for name, row in by_scenario.items()
        for verdict in judge(name, row)
    ]
    parts = ["# Benchmark results"]
    if results["runs"]:
        parts.append(_conditions(results))
    parts += [part for each in by_scenario.items() for part in _scenario(*each)]
    if verdicts:
        parts += ["## Targets", _table(["scenario", "target", "measured", ""], verdicts)]
    parts += _cpu_by_thread(by_scenario)
    if "replay" in results:
        parts += ["## Replay", replay(results["replay"])]
    return "\n\n".join([*parts, "## Speed", speed(results)]) + "\n"
