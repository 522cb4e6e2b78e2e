# SPDX-License-Identifier: GPL-2.0-or-later
"""What scripts/bench runs"""

import argparse
import sys
from pathlib import Path
from typing import Any

from compare import measure, plots, results, speed, tables
from compare.rig import Rig
from compare.scenarios import SCENARIOS
from compare.setups import SETUPS, Setup
from harness.base import paths
from harness.machines.host import LocalHost
from harness.machines.vm import best_accel
from harness.report import Stopwatch

QUICK_SETUPS = ["stock", "tuned", "ours"]
QUICK_SCENARIOS = ["reused", "balloon"]
RESULTS = "results.json"

Step = tuple[Setup, str, int]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description="Compares virtio-hugepage with its alternatives.",
        epilog="scripts/bench NAME... runs the benchmarks of single parts, from bench/NAME.py.",
    )
    add = parser.add_argument
    add("--quick", action="store_true", help="three set-ups in two scenarios, once")
    add("--setup", action="append", choices=SETUPS, metavar="NAME", help=", ".join(SETUPS))
    add("--scenario", action="append", choices=SCENARIOS, metavar="NAME", help=", ".join(SCENARIOS))
    add("--runs", type=int, metavar="N", help="of each, with the seeds 1 to N (default 3)")
    add("--output", type=Path, default=paths.BUILD / "bench", metavar="FOLDER")
    add("--resume", action="store_true", help="keep the runs that the folder has already")
    add("--speed", action="store_true", help="only measure throughput, which needs hardware KVM")
    options = parser.parse_args()
    if options.runs is not None and not 1 <= options.runs <= 100:
        parser.error("--runs must be from 1 to 100")
    options.seeds = range(1, (options.runs or (1 if options.quick else 3)) + 1)
    options.wants_speed = options.speed or not (options.setup or options.scenario)
    options.setup = options.setup or (QUICK_SETUPS if options.quick else SETUPS)
    options.scenario = options.scenario or (QUICK_SCENARIOS if options.quick else SCENARIOS)
    return options


def plan(options: argparse.Namespace, done: list[results.Run]) -> list[Step]:
    have = {(run["setup"], run["scenario"], run["seed"]) for run in done}
    return [
        (setup, scenario, seed)
        for setup in SETUPS.values()
        for scenario in setup.only_in or SCENARIOS
        for seed in options.seeds
        if setup.name in options.setup and scenario in options.scenario
        if (setup.name, scenario, seed) not in have
    ]


def run_on_one_rig(options: argparse.Namespace, found: dict[str, Any], todo: list[Step]) -> None:
    """Takes steps off `todo` for as long as they need the same kind of RAM."""
    with Rig(todo[0][0]) as rig:
        while todo and todo[0][0].ram == rig.setup.ram:
            rig.setup, scenario, seed = todo[0]
            print(f"[{len(todo)} left] {rig.setup.name}, {scenario}, seed {seed}", end=": ")
            sys.stdout.flush()
            clock = Stopwatch()
            try:
                run = measure.run(rig, scenario, seed, quick=options.quick)
            except OSError:
                (options.output / "stalled.log").write_text(rig.post_mortem())
                raise
            found["runs"].append(run)
            results.save(options.output / RESULTS, found)
            todo.pop(0)
            print(f"{run['coverage']:.0%} of {run['ceiling']:.0%}, in {clock}")


def compare(options: argparse.Namespace, found: dict[str, Any]) -> None:
    """An emulated host can lock up. Its run is then repeated, once, and the results say so."""
    todo = plan(options, found["runs"])
    stalled = None
    while todo:
        try:
            run_on_one_rig(options, found, todo)
        except OSError as error:
            if stalled == todo[0]:
                raise
            stalled = setup, scenario, seed = todo[0]
            found.setdefault("repeated", []).append([setup.name, scenario, seed])
            print(f"stalled ({error}); see stalled.log. Starting the host again.")


def add_speed(options: argparse.Namespace, found: dict[str, Any]) -> None:
    if best_accel() != "kvm":
        return
    with LocalHost("kvm") as host:
        if shortcoming := host.shortcoming():
            raise SystemExit(f"error: cannot measure throughput here: {shortcoming}")
        sizes = speed.Sizes(512, 128, 2) if options.quick else speed.Sizes()
        print(f"Measuring throughput, in a guest of {sizes.guest_mib} MiB", flush=True)
        found["speed"] = speed.measure(
            host, speed.possible_setups(host, sizes), sizes, options.seeds
        )


def main() -> None:
    options = parse_options()
    file = options.output / RESULTS
    found = {"version": results.VERSION, "machine": results.describe_machine(), "runs": []}
    try:
        options.output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SystemExit(f"error: cannot write to {options.output}: {error.strerror}") from error
    if file.exists() and options.resume:
        found = results.load(file)
    elif file.exists():
        file.replace(file.with_name("results.old.json"))

    if not options.speed:
        compare(options, found)
    if options.wants_speed and "speed" not in found:
        add_speed(options, found)
    results.save(file, found)
    (options.output / "results.md").write_text(text := tables.render(found))
    plots.draw_all(found, options.output)
    print(f"\n{text}\nThe results, these tables and the plots are in {options.output}")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        raise SystemExit("\nStopped. --resume goes on from the last finished run.") from None
