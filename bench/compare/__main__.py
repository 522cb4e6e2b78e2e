# SPDX-License-Identifier: GPL-2.0-or-later
"""What scripts/bench runs"""

import argparse
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from compare import measure, plots, replay, results, speed, tables
from compare.plan import Step, plan
from compare.rig import Rig
from compare.scenarios import SCENARIOS
from compare.setups import SETUPS, HostKernel
from harness.base import paths
from harness.machines.host import LocalHost
from harness.machines.vm import best_accel
from harness.report import Stopwatch

QUICK_SETUPS = ["stock", "tuned", "ours"]
QUICK_SCENARIOS = ["reused"]
RESULTS = "results.json"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description="Compares virtio-hugepage with its alternatives.",
        epilog="scripts/bench NAME... runs the benchmarks of single parts, from bench/NAME.py.",
    )
    add = parser.add_argument
    add("--quick", action="store_true", help="three set-ups in one scenario, once")
    add("--setup", action="append", choices=SETUPS, metavar="NAME", help=", ".join(SETUPS))
    add("--scenario", action="append", choices=SCENARIOS, metavar="NAME", help=", ".join(SCENARIOS))
    add("--runs", type=int, metavar="N", help="of each, with the seeds 1 to N (default 3)")
    add("--output", type=Path, default=paths.BUILD / "bench", metavar="FOLDER")
    add("--resume", action="store_true", help="keep the runs that the folder has already")
    add("--replay", action="store_true", help="only replay the folder's maps on this machine's TLB")
    add("--speed", action="store_true", help="only measure throughput, which needs hardware KVM")
    options = parser.parse_args()
    if options.runs is not None and not 1 <= options.runs <= 100:
        parser.error("--runs must be from 1 to 100")
    options.seeds = range(1, (options.runs or (1 if options.quick else 3)) + 1)
    options.wants_speed = options.speed or not (options.setup or options.scenario or options.replay)
    options.setup = options.setup or (QUICK_SETUPS if options.quick else [])
    options.scenario = options.scenario or (QUICK_SCENARIOS if options.quick else [])
    return options


def run_step(rig: Rig, step: Step, options: argparse.Namespace) -> results.Run:
    rig.setup = SETUPS[step.setup]
    try:
        run = measure.run(rig, step.scenario, step.seed)
    except OSError:
        (options.output / "stalled.log").write_text(rig.post_mortem())
        raise
    rig.pause()
    return run


def run_steps(options: argparse.Namespace, found: dict[str, Any], todo: list[Step]) -> None:
    """Takes each step off `todo` once its run is saved."""
    commit = results.describe_commit()
    rigs: dict[HostKernel, Rig] = {}
    with ExitStack() as stack:
        while todo:
            step, setup, clock = todo[0], SETUPS[todo[0].setup], Stopwatch()
            print(f"[{len(todo)} left] {step.setup}, {step.scenario}, seed {step.seed}", end=": ")
            sys.stdout.flush()
            if setup.kernel not in rigs:
                rigs[setup.kernel] = stack.enter_context(Rig(setup))
            run = run_step(rigs[setup.kernel], step, options)
            found["runs"].append(run | {"commit": commit})
            found.pop("replay", None)
            results.save(options.output / RESULTS, found)
            todo.pop(0)
            print(f"{run['coverage']:.0%} of {run['ceiling']:.0%}, in {clock}", flush=True)


def compare(options: argparse.Namespace, found: dict[str, Any]) -> None:
    """An emulated host can lock up. Its run is then repeated, once, and the results say so."""
    todo = plan(options.setup, options.scenario, options.seeds, found["runs"])
    stalled = None
    while todo:
        try:
            run_steps(options, found, todo)
        except OSError as error:
            if stalled == todo[0]:
                raise
            stalled = todo[0]
            found.setdefault("repeated", []).append(stalled)
            print(f"stalled ({error}); see stalled.log. Starting the host again.")


def add_replay(found: dict[str, Any]) -> None:
    with LocalHost() as host:
        if shortcoming := host.shortcoming():
            raise SystemExit(f"error: cannot replay here: {shortcoming}")
    found["replay"] = replay.measure(found["runs"])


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
    file, machine = options.output / RESULTS, results.describe_machine()
    found: dict[str, Any] = {"version": results.VERSION, "machine": machine, "runs": []}
    try:
        options.output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SystemExit(f"error: cannot write to {options.output}: {error.strerror}") from error
    if options.replay:
        found = results.load(file)
    elif file.exists() and options.resume:
        found = results.resume(file, machine)
    elif file.exists():
        file.replace(file.with_name("results.old.json"))

    if options.replay:
        add_replay(found)
    elif not options.speed:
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
