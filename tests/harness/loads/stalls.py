# SPDX-License-Identifier: GPL-2.0-or-later
"""Ways to make a guest's processes wait."""

from harness.base import paths
from harness.base.waiting import wait_for
from harness.loads.agent import Tenant, start_in_background
from harness.machines.vm import Vm

FILES = {"/bin/staller": paths.BUILD / "meson/tests/programs/staller"}
MODULES = ("fuse",)


class StalledFile:
    """A file whose reads never end. tests/programs/staller.c lists the uses."""

    def __init__(self, vm: Vm, use: str) -> None:
        self._vm = vm
        log = "/tmp/staller"
        vm.shell.run(f"modprobe -q fuse; : >{log}")
        self._pid = start_in_background(vm, f"staller /stalled {use} >>{log} 2>&1")
        answer = wait_for(lambda: vm.shell.run(f"cat {log}"), seconds=180, what="the staller")
        if not answer.startswith("ready"):
            raise RuntimeError(answer)

    def close(self) -> None:
        self._vm.shell.run(f"kill {self._pid}; wait {self._pid} 2>/dev/null; true")


def stall_on_memory(vm: Vm) -> Tenant:
    """Raises the guest's memory pressure (PSI) until the tenant is closed."""
    tenant = Tenant(vm, "throttled")
    tenant.join_cgroup()
    tenant.limit(1, "high")
    tenant.send("alloc heap 64 base")
    return tenant
