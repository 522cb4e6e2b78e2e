# SPDX-License-Identifier: GPL-2.0-or-later
"""What scripts/bench runs"""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

from compare import jobs, plots, replay, results, rig, speed, tables
from compare.plan import plan
from compare.runner import runner
from compare.scenarios import SCENARIOS
from compare.setups import SETUPS
from harness.base import paths
from harness.machines.host import LocalHost
from harness.machines.vm import best_accel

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
    add("--jobs", type=int, default=1, metavar="N", help="runs at a time (default 1)")
    add("--output", type=Path, default=paths.BUILD / "bench", metavar="FOLDER")
    add("--resume", action="store_true", help="keep the runs that the folder has already")
    add("--replay", action="store_true", help="only replay the folder's maps on this machine's TLB")
    add("--speed", action="store_true", help="only measure throughput, which needs hardware KVM")
    options = parser.parse_args()
    if options.runs is not None and not 1 <= options.runs <= 100:
        parser.error("--runs must be from 1 to 100")
    if not 1 <= options.jobs <= 32:
        parser.error("--jobs must be from 1 to 32")
    options.seeds = range(1, (options.runs or (1 if options.quick else 3)) + 1)
    options.wants_speed = options.speed or not (options.setup or options.scenario or options.replay)
    options.setup = options.setup or (QUICK_SETUPS if options.quick else [])
    options.scenario = options.scenario or (QUICK_SCENARIOS if options.quick else [])
    return options


def compare(options: argparse.Namespace, found: dict[str, Any]) -> None:
    todo = plan(options.setup, options.scenario, options.seeds, found["runs"])
    conditions = {"commit": results.describe_commit(), "jobs": options.jobs}
    rig.fetch({SETUPS[step.setup].kernel for step in todo})
    print(f"Making {len(todo)} runs, of about three minutes each", flush=True)
    runs = jobs.run_all(todo, options.jobs, partial(runner, options.output / "stalled.log"))
    for number, run in enumerate(runs, 1):
        found["runs"].append(run | conditions)
        found.pop("replay", None)
        results.save(options.output / RESULTS, found)
        print(
            f"[{number}/{len(todo)}] {run['setup']}, {run['scenario']}, seed {run['seed']}: "
            f"{run['coverage']:.0%} of {run['ceiling']:.0%}, in {run['took_seconds']} s",
            flush=True,
        )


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
