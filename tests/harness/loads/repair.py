# SPDX-License-Identifier: GPL-2.0-or-later
"""What an overcommitted host does to a guest without the driver, and how soon it is repaired.

Each story yields its cases by name. `start` takes Vm's options, and starts a guest.
"""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from harness.base.waiting import wait_for
from harness.loads import scenarios, strain
from harness.loads.scenarios import Outcome
from harness.loads.sharing import KSM, merged_mib, start_ksm
from harness.machines import migration
from harness.machines.emulated_host import EmulatedHost
from harness.machines.host import Host
from harness.machines.launcher import launched
from harness.machines.probe import Probe
from harness.machines.vm import Vm
from harness.peers.daemon import Daemon

Start = Callable[..., Vm]
Story = Iterator[tuple[str, Outcome]]

GOAL = 0.95
# At its defaults, khugepaged repairs a fifth of the heap in this time.
SECONDS = 30
CGROUP = "/sys/fs/cgroup/vm"
IN_CGROUP = ["sh", "-c", f'echo $$ >{CGROUP}/cgroup.procs; exec "$@"', "sh"]


def without_driver(carrier: str, daemon: Path | None = None, **options: Any) -> dict[str, Any]:
    """Vm's options for that carrier. A launched guest gets no port."""
    if carrier == "device":
        return {"carrier": carrier, "daemon": daemon, **options}
    own = launched(runtime_dir=daemon) if daemon else launched()
    return options | own | {"prefix": [*options.get("prefix", ()), *own["prefix"]]}


def vmstat(host: Host, name: str) -> int:
    return int(re.findall(rf"^{name} (\d+)", host.read("/proc/vmstat"), re.MULTILINE)[0])


def make_cgroup(host: EmulatedHost) -> None:
    host.write("/sys/fs/cgroup/cgroup.subtree_control", "+memory")
    host.run(["mkdir", CGROUP])


def _split(vm: Vm, seconds: float = SECONDS) -> Outcome:
    probe = Probe(vm)
    wait_for(probe.coverage, lambda now: now >= GOAL, what="the heap to be aligned")
    return scenarios.recover(vm, seconds=seconds)


def _report_free_pages(vm: Vm) -> None:
    vm.workload.do("alloc gone 256 huge")
    frames = {frame for frame in vm.workload.frames("gone") if frame is not None}
    vm.workload.do("free gone")
    probe = Probe(vm)
    wait_for(
        lambda: probe.resident_pages(frames) < 512 * len(frames) / 2,
        what="the guest to report its free pages",
    )


def through_migrations(start: Start, stop: Callable[[Vm], None]) -> Story:
    vm = start().boot(driver=False)
    _report_free_pages(vm)
    scenarios.allocate_heap(vm)
    yield "with free page reporting", _split(vm)

    source, vm = vm, start(args=migration.INCOMING)
    migration.precopy(source, vm)
    stop(source)
    yield "after precopy", _split(vm)

    image = vm.host.new_path("saved")
    migration.save(vm, image)
    stop(vm)
    vm = start(args=migration.INCOMING)
    migration.restore(vm, image)
    yield "after a restore from a file", _split(vm)


def in_shared_memory(start: Start) -> Story:
    backend = ["-object", "memory-backend-memfd,id=ram,size=1G"]
    vm = start(machine="memory-backend=ram", args=backend).boot(driver=False)
    scenarios.allocate_heap(vm)
    yield "with memfd RAM", _split(vm)


def after_ksm_and_swap(
    host: EmulatedHost, start: Start, seconds: float = SECONDS, config: str = ""
) -> Story:
    make_cgroup(host)
    daemon = Daemon(host, config=config)
    vm = start(daemon=daemon.runtime_dir, prefix=IN_CGROUP, memory_mib=640).boot(driver=False)
    vm.workload.do("alloc cold 8 twins")
    start_ksm(host)
    wait_for(lambda: merged_mib(vm, "cold") > 4, seconds=240, pause=2, what="KSM to merge")
    # That is how ksmtuned stops it.
    host.write(f"{KSM}/run", 0)
    vm.workload.do("alloc heap 256 huge", "hot heap")
    yield "after KSM has stopped", _split(vm, seconds)

    probe = Probe(vm)
    strain.add_swap(host.machine)
    vm.workload.do("busy heap")
    # Less than half of the heap fits, whatever else reclaim takes.
    host.write(f"{CGROUP}/memory.high", "120M")
    swapped = wait_for(
        probe.picture, lambda now: now.coverage < 0.5, seconds=240, what="the heap to be in swap"
    )
    host.write(f"{CGROUP}/memory.high", "max")
    yield "after a limit that caused swapping", scenarios.watch(probe, swapped, GOAL, seconds)
