# SPDX-License-Identifier: GPL-2.0-or-later
"""How soon real programs get their huge pages. Under emulation it shows no speed-up."""

import time
from contextlib import ExitStack

from harness.loads import scenarios, servers
from harness.loads.agent import THP, Agent
from harness.loads.postgres import Postgres
from harness.loads.rivals import LIMIT, Rivals
from harness.machines.host import Host
from harness.machines.probe import Probe
from harness.peers.daemon import Daemon
from harness.report import figure, follow, run_parts, running

# Longer than the heat lasts that setting a run up leaves behind
SETTLE_SECONDS = 45


def recover_database(host: Host, label: str, device: str | None, driver: bool) -> None:
    with running(host, driver=driver, **servers.vm_options(device=device)) as vm:
        db, probe = Postgres(vm), Probe(vm)
        db.warm_up()
        memories = db.buffers(), db.page_cache()
        time.sleep(SETTLE_SECONDS)
        probe.split_share(scenarios.SPLIT_SHARE)
        follow(f"PostgreSQL backed, {label}", lambda: min(map(probe.backed, memories)), 0.95, 10)
        db.verify()


def backed(host: Host) -> None:
    recover_database(host, "stock", None, False)
    recover_database(host, "no driver", "", False)
    recover_database(host, "driver", "", True)
    for label, device in (("stock", None), ("no driver", "")):
        with running(host, device=device, driver=False) as vm:
            scenarios.allocate_heap(vm)
            outcome = scenarios.recover(vm, seconds=10)
            figure(
                f"heap coverage, {label}",
                f"{outcome.after.coverage:.1%} after {outcome.seconds:.1f} s",
            )


def align_buffers(host: Host, label: str, split: float) -> None:
    with running(host, **servers.vm_options()) as vm:
        vm.shell.run(f"echo advise >{THP}/shmem_enabled")
        db = Postgres(vm)
        backends = db.warm_up()
        Probe(vm).split_share(split)
        Agent(vm)
        follow(f"buffers' coverage, {label}", lambda: min(map(db.coverage, backends)), 0.9, 30)
        (late,) = db.start_load(1)
        follow("  in a later backend", lambda: db.coverage(late), 0.9, 30)
        db.verify()


def buffers(host: Host) -> None:
    align_buffers(host, "healthy host", 0)
    align_buffers(host, "all split", 1)


def limit(host: Host) -> None:
    daemon = Daemon(host, config=LIMIT)
    with ExitStack() as vms:
        rivals = Rivals(daemon, lambda **options: vms.enter_context(running(host, **options)))
        time.sleep(SETTLE_SECONDS)
        samples = []
        for _ in range(30):
            samples.append(rivals.backed())
            time.sleep(1)
        for name, values in zip(("database", "JVM"), zip(*samples, strict=True), strict=True):
            figure(f"under the limit, {name} backed", f"{min(values):.1%} to {max(values):.1%}")
        daemon.reload("")
        follow("limit lifted, both backed", lambda: min(rivals.backed()), 0.95, 10)
        rivals.verify()


def promote_heap(host: Host, parameters: str) -> None:
    with running(host, memory_mib=2560, driver=False) as vm:
        vm.load_driver(parameters)
        scenarios.allocate_base_heap(vm, 1024)
        before = vm.rss_mib()
        Agent(vm)
        follow(f"1 GiB heap's coverage, {parameters}", Probe(vm).coverage, 0.95, 60)
        time.sleep(10)
        after = vm.rss_mib()
        figure(
            "  host RSS 10 s later", f"{before:.0f} to {after:.0f} MiB, {after / before - 1:+.1%}"
        )


def growth(host: Host) -> None:
    for parameters in ("recycle=1", "recycle=0", "recycle=1 offsets=1", "recycle=0 offsets=1"):
        promote_heap(host, parameters)


def idle(host: Host) -> None:
    for label, device, driver in (
        ("stock", None, False),
        ("no driver", "", False),
        ("all", "", True),
    ):
        with running(host, device=device, driver=driver) as vm:
            if driver:
                Agent(vm)
            time.sleep(SETTLE_SECONDS)
            figure(f"idle RSS, {label}", f"{vm.rss_mib():.0f} MiB")


if __name__ == "__main__":
    run_parts(backed, buffers, limit, growth, idle)
