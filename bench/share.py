# SPDX-License-Identifier: GPL-2.0-or-later
"""How VMs share huge pages, under a limit and under real scarcity, and what KSM merges.

Arguments choose among limit, scarcity and ksm; without any, all run.
"""

import sys
import time
from contextlib import ExitStack, suppress
from typing import Any

from harness.base.waiting import wait_for
from harness.loads import scenarios
from harness.loads.sharing import (
    allocate_twins,
    await_shares,
    fragment,
    held,
    keep_only_the_heap,
    merged_mib,
    moved_frames,
    start_ksm,
)
from harness.machines.emulated_host import EmulatedHost
from harness.machines.host import LocalHost
from harness.machines.probe import Probe
from harness.machines.vm import Vm, best_accel
from harness.peers.daemon import Daemon
from harness.report import Stopwatch, figure, running

SCARCITY_SECONDS = 60
KSM_SECONDS = 90


def limit() -> None:
    with LocalHost(best_accel()) as host, ExitStack() as stack:
        daemon = Daemon(host, limit="256M")

        def busy_vm(name: str, weight: int) -> Vm:
            vm = stack.enter_context(running(host, **daemon.vm_options(name, f"weight={weight}")))
            scenarios.allocate_heap(vm)
            return vm

        def settle(name: str, vms: list[Vm], shares: list[float], clock: Stopwatch) -> None:
            await_shares(vms, shares)
            took = str(clock)
            time.sleep(3)
            figure(name, f"{held(vms)}, within 5% after {took}")

        first = busy_vm("first", 100)
        await_shares([first], [128])
        clock = Stopwatch()
        late = busy_vm("late", 300)
        settle("weights 100 and 300, from the latecomer's start", [first, late], [32, 96], clock)
        figure("the latecomer's coverage", f"{Probe(late).coverage():.0%}")
        figure("frames moved in the next minute", str(moved_frames([first, late], 60)))

        first.set("weight", 300)
        late.set("weight", 100)
        settle("the weights swapped", [first, late], [96, 32], Stopwatch())
        clock = Stopwatch()
        vms = [late, busy_vm("third", 200), first]
        settle("weights 100, 200 and 300", vms, [128 / 6, 128 / 3, 128 / 2], clock)

        clock = Stopwatch()
        first.workload.do("cold heap")
        wait_for(lambda: held([first])[0] < 50, what="the idle VM to give pages up")
        took = str(clock)
        time.sleep(5)
        figure("the VM of weight 300 idle", f"{held(vms)}, moving after {took}")


def scarcity(*, stock: bool) -> None:
    with EmulatedHost(2048) as host:
        daemon = Daemon(host)

        def options(name: str) -> dict[str, Any]:
            return {"cpus": 1, **({"device": None} if stock else daemon.vm_options(name))}

        with running(host, **options("first")) as first:
            scenarios.allocate_heap(first)
            keep_only_the_heap(first)
            fragment(host)
            before = held([first])
            with running(host, **options("late")) as late:
                scenarios.allocate_heap(late)
                clock = Stopwatch()
                with suppress(TimeoutError):
                    wait_for(
                        lambda: held([first, late]),
                        lambda now: now[1] >= 0.45 * sum(now),
                        seconds=SCARCITY_SECONDS,
                        pause=2,
                        what="the late VM's half",
                    )
                took = str(clock)
                time.sleep(10)
                figure(
                    f"real scarcity, {'stock' if stock else 'device'}",
                    f"{before}, then {held([first, late])}; waited {took} for 45%",
                )


def ksm(*, stock: bool) -> None:
    label = f"KSM, {'stock' if stock else 'device'}"
    with EmulatedHost() as host, running(host, device=None if stock else "") as vm:
        allocate_twins(vm)
        clock, end = Stopwatch(), time.monotonic() + KSM_SECONDS
        start_ksm(host)
        wait_for(lambda: merged_mib(vm, "cold") >= 128, seconds=KSM_SECONDS, pause=2, what="KSM")
        figure(f"{label}: half of the cold memory merged after", str(clock))
        time.sleep(max(0, end - time.monotonic()))
        probe = Probe(vm)
        figure(f"{label}: coverage after {KSM_SECONDS} s", f"{probe.coverage():.0%}")
        figure(f"{label}: cold memory merged", f"{merged_mib(vm, 'cold'):.0f} of 256 MiB")
        if not stock:
            clock = Stopwatch()
            vm.workload.do("hot cold")
            wait_for(lambda: probe.coverage("cold") >= 0.95, what="the cold region to align")
            figure(f"{label}: turned hot, and 95% aligned after", str(clock))


def main() -> None:
    parts = sys.argv[1:] or ["limit", "scarcity", "ksm"]
    if "limit" in parts:
        limit()
    for stock in (False, True):
        if "scarcity" in parts:
            scarcity(stock=stock)
        if "ksm" in parts:
            ksm(stock=stock)


if __name__ == "__main__":
    main()
