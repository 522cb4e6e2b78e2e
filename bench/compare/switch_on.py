# SPDX-License-Identifier: GPL-2.0-or-later
"""Puts a set-up's settings and jobs in place, in a host and its guests."""

from collections.abc import Sequence

from compare.setups import Setup
from harness.base import paths
from harness.loads.agent import Agent, set_thp, start_in_background
from harness.loads.repair import CGROUP
from harness.machines.emulated_host import EmulatedHost
from harness.machines.vm import Vm

COLLAPSE_JOB = ("collapse-job", "10")
COMPACT_JOB = ("write-job", "10", "/proc/sys/vm/compact_memory", "1")
RECLAIM_JOB = ("write-job", "10", f"{CGROUP}/memory.reclaim", "8M")
KDAMONDS = "/sys/kernel/mm/damon/admin/kdamonds"
NO_LIMIT = 2**32 - 1


def _start_damon(host: EmulatedHost, vms: Sequence[Vm]) -> None:
    """Once a second, it collapses each region of a QEMU that was seen in use."""
    context = "0/contexts/0"
    scheme = f"{context}/schemes/0"
    settings = {
        "nr_kdamonds": 1,
        "0/contexts/nr_contexts": 1,
        f"{context}/operations": "vaddr",
        f"{context}/targets/nr_targets": len(vms),
        **{f"{context}/targets/{index}/pid_target": vm.pid for index, vm in enumerate(vms)},
        f"{context}/schemes/nr_schemes": 1,
        f"{scheme}/action": "collapse",
        f"{scheme}/apply_interval_us": 1_000_000,
        f"{scheme}/access_pattern/sz/max": 1 << 50,
        f"{scheme}/access_pattern/nr_accesses/min": 1,
        f"{scheme}/access_pattern/nr_accesses/max": NO_LIMIT,
        f"{scheme}/access_pattern/age/max": NO_LIMIT,
        "0/state": "on",
    }
    for name, value in settings.items():
        host.write(f"{KDAMONDS}/{name}", value)


def in_host(host: EmulatedHost, setup: Setup, vms: Sequence[Vm]) -> None:
    for path, value in (setup.tuning | setup.host_tuning).items():
        host.write(path, value)
    if setup.job == "collapse":
        host.start([paths.HOSTPROBE, *COLLAPSE_JOB], host.new_path("job.log"))
    elif setup.job == "reclaim":
        host.start([paths.HOSTPROBE, *RECLAIM_JOB], host.new_path("job.log"))
    elif setup.job == "damon":
        _start_damon(host, vms)


def in_guest(vm: Vm, setup: Setup) -> None:
    set_thp(vm, setup.guest_thp)
    for path, value in setup.tuning.items():
        vm.shell.run(f"echo {value} >{path}")
    if job := {"collapse": COLLAPSE_JOB, "compact": COMPACT_JOB}.get(setup.job or ""):
        start_in_background(vm, f"hostprobe {' '.join(job)} >/dev/null 2>&1")
    start = {"promote": True} if setup.has_carrier_inside else {}
    for name, setting in (start | setup.properties).items():
        vm.set(name, setting)
    if setup.driver:
        vm.load_driver(setup.module_parameters)
    if setup.agent:
        Agent(vm)
