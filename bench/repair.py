# SPDX-License-Identifier: GPL-2.0-or-later
"""How soon each carrier repairs a guest without the driver, on a host that overcommits."""

from contextlib import ExitStack
from functools import partial
from typing import Any

from harness.loads import repair
from harness.machines.emulated_host import EmulatedHost
from harness.machines.host import Host, LocalHost
from harness.machines.vm import Vm, best_accel
from harness.report import figure


def start(vms: ExitStack, host: Host, carrier: str, **options: Any) -> Vm:
    options = repair.without_driver(carrier, **options)
    vm = Vm(host, zero_pages=True, reporting=True, **options)
    vms.callback(vm.disconnect)
    return vm


def show(carrier: str, story: repair.Story) -> None:
    for case, outcome in story:
        before, after = outcome.before.coverage, outcome.after.coverage
        figure(f"{carrier}, {case}", f"{before:.0%} to {after:.0%} in {outcome.seconds:.1f} s")


def main() -> None:
    accel = best_accel()
    for carrier in ("device", "launcher"):
        for story in (partial(repair.through_migrations, stop=Vm.stop), repair.in_shared_memory):
            with LocalHost(accel) as host, ExitStack() as vms:
                show(carrier, story(partial(start, vms, host, carrier)))
        with EmulatedHost(stock_qemu=True) as emulated, ExitStack() as vms:
            in_host = partial(start, vms, emulated, carrier)
            show(carrier, repair.after_ksm_and_swap(emulated, in_host))


if __name__ == "__main__":
    main()
