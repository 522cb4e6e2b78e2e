# SPDX-License-Identifier: GPL-2.0-or-later
"""Moves a VM from one QEMU to another."""

from harness.base.waiting import wait_for
from harness.machines.process import Qemu

INCOMING = ["-incoming", "defer"]
SECONDS = 400
UNLIMITED = 1 << 34


def await_status(vm: Qemu, goal: str) -> None:
    info = wait_for(
        lambda: vm.qmp("query-migrate"),
        lambda info: info.get("status") in (goal, "failed"),
        seconds=SECONDS,
        pause=0.05,
        what=f"the migration to be {goal}",
    )
    if info["status"] != goal:
        raise RuntimeError(f"the migration failed: {info}")


def await_running(vm: Qemu) -> None:
    wait_for(lambda: vm.qmp("query-status")["running"], seconds=SECONDS, what="the VM to run")


def begin(source: Qemu, target: Qemu, bandwidth: int = UNLIMITED) -> None:
    """The target must have been started with INCOMING."""
    uri = f"unix:{source.host.new_path('migration')}"
    target.qmp("migrate-incoming", uri=uri)
    source.qmp("migrate-set-parameters", max_bandwidth=bandwidth, downtime_limit=5000)
    source.qmp("migrate", uri=uri)


def precopy(source: Qemu, target: Qemu) -> None:
    begin(source, target)
    await_status(source, "completed")
    await_running(target)


def begin_postcopy(source: Qemu, target: Qemu) -> None:
    """The target runs, and gets little more than the pages that it asks for."""
    for vm in (source, target):
        vm.qmp(
            "migrate-set-capabilities", capabilities=[{"capability": "postcopy-ram", "state": True}]
        )
    source.qmp("migrate-set-parameters", max_postcopy_bandwidth=16 << 20)
    begin(source, target, bandwidth=1 << 20)
    await_status(source, "active")
    source.qmp("migrate-start-postcopy")
    await_status(target, "postcopy-active")


def finish_postcopy(source: Qemu, target: Qemu) -> None:
    source.qmp("migrate-set-parameters", max_postcopy_bandwidth=0)
    await_status(target, "completed")


def save(vm: Qemu, path: object) -> None:
    vm.qmp("migrate-set-parameters", max_bandwidth=UNLIMITED)
    vm.qmp("migrate", uri=f"exec:cat >{path}")
    await_status(vm, "completed")


def restore(vm: Qemu, path: object) -> None:
    vm.qmp("migrate-incoming", uri=f"exec:cat {path}")
    await_running(vm)
