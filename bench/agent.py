# SPDX-License-Identifier: GPL-2.0-or-later
"""What the guest's agent gains and costs. Under emulation it shows no speed-up.

Arguments choose among heap, bloat, once and quota; without any, all run.
"""

import sys
import time

from harness.base.waiting import wait_for
from harness.loads import redis, scenarios
from harness.loads.agent import Agent, huge_count, set_thp
from harness.machines.host import Host, LocalHost
from harness.machines.vm import best_accel
from harness.report import figure, running

HEAP_SECONDS = 30
IDLE_SECONDS = 15
BLOAT_SECONDS = 25
ONCE_SECONDS = 20


def heap(host: Host) -> None:
    for label, device in (("stock", None), ("agent", "promote=off")):
        with running(host, device=device, prealloc=True) as vm:
            probe = scenarios.scatter_host_pages(vm)
            agent = Agent(vm) if device else None
            vm.workload.do("alloc heap 256 base", "hot heap", "advise heap huge")
            outcome = scenarios.watch(probe, probe.picture(), 0.9, HEAP_SECONDS)
            figure(
                f"{label}: base-page heap",
                f"{outcome.after.coverage:.0%} after {outcome.seconds:.1f} s",
            )
            if agent:
                time.sleep(max(0, HEAP_SECONDS - outcome.seconds))
                figure(f"{label}: after {HEAP_SECONDS} s", f"{probe.coverage():.0%}")
                working = agent.cpu_seconds()
                time.sleep(IDLE_SECONDS)
                idle = (agent.cpu_seconds() - working) / IDLE_SECONDS
                figure(f"{label}: CPU time, then share of a CPU", f"{working:.2f} s, {idle:.2%}")


def bloat(host: Host) -> None:
    with running(host, device="promote=off", prealloc=True, **redis.vm_options()) as vm:
        scenarios.scatter_host_pages(vm)
        for mode, with_agent in (("never", False), ("madvise", True), ("always", False)):
            set_thp(vm, mode)
            agent = Agent(vm) if with_agent else None
            server = redis.Redis(vm)
            time.sleep(BLOAT_SECONDS)
            figure(
                f"Redis, THP {mode}{' and agent' * with_agent}: RSS, hot coverage",
                f"{server.rss_mib():.1f} MiB, {server.hot_coverage():.0%}",
            )
            if wrong := server.wrong_keys():
                raise RuntimeError(f"{wrong} keys are wrong")
            server.stop()
            if agent:
                agent.stop()


def once(host: Host) -> None:
    with running(host) as vm:
        set_thp(vm, "madvise")
        Agent(vm)
        vm.workload.do("alloc heap 16 plain", "hot heap", "once on")
        time.sleep(ONCE_SECONDS)
        laps, huge = vm.workload.do("once off")
        figure("touched once: huge pages met", f"{huge} in {laps} laps of 8 ranges")
        figure("a hot heap beside it: huge pages", f"{huge_count(vm.workload, 'heap')} of 8")


def quota(host: Host) -> None:
    with running(host, memory_mib=2560, prealloc=True) as vm:
        set_thp(vm, "madvise")
        config = "promotions-per-second = 1024\ngain-us-per-second = 4000\ncpu-percent = 1\n"
        agent = Agent(vm, f"[agent]\n{config}")
        vm.workload.do("alloc heap 2048 plain", "hot heap")
        # It starts with a hundredth of five minutes.
        wait_for(lambda: agent.cpu_seconds() >= 3, seconds=120, what="its savings to go")
        time.sleep(2)
        spent = agent.cpu_seconds()
        time.sleep(IDLE_SECONDS)
        share = (agent.cpu_seconds() - spent) / IDLE_SECONDS
        figure("cpu-percent = 1, with work left: share of a CPU", f"{share:.2%}")


def main() -> None:
    parts = {"heap": heap, "bloat": bloat, "once": once, "quota": quota}
    if unknown := set(sys.argv[1:]) - parts.keys():
        sys.exit(f"no part named {', '.join(unknown)}; there are {', '.join(parts)}")
    with LocalHost(best_accel()) as host:
        figure("accelerator", host.accel)
        for name in sys.argv[1:] or parts:
            parts[name](host)


if __name__ == "__main__":
    main()
