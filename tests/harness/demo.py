# SPDX-License-Identifier: GPL-2.0-or-later
"""What scripts/demo runs: cases without and with the device, or with --stock the launcher."""

import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from harness.base import paths
from harness.loads import scenarios
from harness.machines import launcher
from harness.machines.emulated_host import EmulatedHost
from harness.machines.host import Host, LocalHost
from harness.machines.probe import Picture, Probe
from harness.machines.vm import Vm, best_accel
from harness.report import running

RECOVER_SECONDS = 10
MAP_COLUMNS = 32
COLOUR = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
# (holds the heap, is host-huge): the mark, its colour, and its meaning
MARKS = {
    (True, True): ("#", "1;32", "heap, aligned"),
    (True, False): ("x", "1;31", "heap, on host base pages"),
    (False, True): ("o", "34", "other, host-huge"),
    (False, False): (".", "2", "other"),
}


@dataclass(frozen=True)
class Row:
    stage: str
    picture: Picture
    note: str = ""


def say(text: str) -> None:
    print(text, flush=True)


def recover(vm: Vm) -> list[Row]:
    say("    allocating a hot heap of 256 MiB among 192 MiB of base pages")
    scenarios.allocate_heap(vm)
    whole = Probe(vm).picture()
    say(f"    splitting 60% of the host's huge pages, and watching for up to {RECOVER_SECONDS} s")
    outcome = scenarios.recover(vm, seconds=RECOVER_SECONDS, goal=1)
    return [
        Row("before the split", whole),
        Row("just after it", outcome.before),
        Row("in the end", outcome.after, f"after {outcome.seconds:.1f} s"),
    ]


def place(vm: Vm) -> list[Row]:
    say("    leaving a random 40% of RAM host-huge, and allocating the heap 5 s later")
    first = scenarios.place(vm)
    say("    freeing it, taking 96 MiB of base pages, and allocating a new one")
    return [Row("first heap", first), Row("second heap", scenarios.reuse(vm))]


@dataclass(frozen=True)
class Case:
    title: str
    steps: Callable[[Vm], list[Row]]
    options: dict[str, Any]
    prealloc: bool = False


CASES = [
    Case("Recover: the host splits a VM's huge pages", recover, {}),
    Case(
        "Place: the host has few huge pages, and makes no more",
        place,
        {"device": "promote=off"},
        True,
    ),
]


def run(host: Host, case: Case, label: str, options: dict[str, Any]) -> list[Row]:
    say(f"  booting a 1 GiB guest {label}")
    with running(host, prealloc=case.prealloc, **options) as vm:
        rows = case.steps(vm)
    say("    the guest's data is intact, and its log is clean")
    return rows


def paint(key: tuple[bool, bool]) -> str:
    mark, colour, _ = MARKS[key]
    return f"\033[{colour}m{mark}\033[0m" if COLOUR else mark


def map_lines(picture: Picture) -> list[str]:
    heap = set(picture.region)
    cells = [paint((frame in heap, frame in picture.host_huge)) for frame in picture.ram]
    cells += " " * (-len(cells) % MAP_COLUMNS)
    return ["".join(cells[at : at + MAP_COLUMNS]) for at in range(0, len(cells), MAP_COLUMNS)]


def show(case: Case, stock: list[Row], ours: list[Row]) -> None:
    def cell(row: Row) -> str:
        return f"{row.picture.coverage:4.0%} {row.note}"

    say(f"\n{case.title}\n")
    say(f"  {'coverage':20}{'stock':22}virtio-hugepage")
    for left, right in zip(stock, ours, strict=True):
        say(f"  {left.stage:20}{cell(left):22}{cell(right)}".rstrip())
    say(f"\n  {'stock':{MAP_COLUMNS + 4}}virtio-hugepage")
    for lines in zip(map_lines(stock[-1].picture), map_lines(ours[-1].picture), strict=True):
        say("  " + "    ".join(lines).rstrip())


def compare(host: Host, case: Case, stock_qemu: bool) -> tuple[Case, list[Row], list[Row]]:
    if stock_qemu:
        plain = run(host, case, f"on {paths.STOCK_QEMU}", launcher.PLAIN)
        return case, plain, run(host, case, "on the same, launched", launcher.launched())
    without = run(host, case, "without the device", {"device": None})
    return case, without, run(host, case, "with the device", case.options)


def choose_host(stock_qemu: bool) -> Host:
    local = LocalHost(best_accel())
    if os.geteuid():
        say("Splitting another process's huge pages needs root, so sudo may ask for a password.")
    if shortcoming := local.shortcoming():
        local.close()
        say(f"This machine cannot be the host: {shortcoming}.")
        if stock_qemu:
            sys.exit("Without --stock, the demo can use an emulated host.")
        say("Using KVM inside an emulated host, which needs no root.")
        return EmulatedHost()
    if local.accel == "kvm":
        say("Using KVM.")
    else:
        say("Using TCG, because KVM cannot boot a guest here. The host's huge pages are real.")
    say("Root serves only to split our own VMs' huge pages. No host setting is changed.")
    return local


def main() -> None:
    start = time.monotonic()
    results = []
    stock_qemu = "--stock" in sys.argv
    with choose_host(stock_qemu) as host:
        # Placing needs the driver, and so the device.
        for case in CASES[:1] if stock_qemu else CASES:
            say(f"\n{case.title}")
            results.append(compare(host, case, stock_qemu))
    for result in results:
        show(*result)
    say("\n  " + "   ".join(f"{paint(key)} {MARKS[key][2]}" for key in MARKS))
    say("\nEach mark is 2 MiB of guest RAM. Coverage is the share of the heap that both kernels")
    say("map with a huge page, read from their page tables. It is no measure of speed.")
    say(f"The demo took {time.monotonic() - start:.0f} s.")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
