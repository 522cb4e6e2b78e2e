# SPDX-License-Identifier: GPL-2.0-or-later
"""The base of the avocado tests."""

import logging
import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

from avocado import Test

from harness.base.waiting import wait_for
from harness.machines.emulated_host import EmulatedHost
from harness.machines.host import Host, LocalHost
from harness.machines.probe import Probe
from harness.machines.process import Qemu
from harness.machines.vm import Vm, best_accel, start_booted
from harness.peers.qtest_guest import QtestGuest

SomeHost = TypeVar("SomeHost", bound=Host)


class VmTest(Test):  # type: ignore[misc]
    """At the end of a test, every guest that still runs must be unharmed.

    Time limits in tests only catch a hang. How fast things are is for bench/ to say.
    """

    timeout = 900

    def setUp(self) -> None:
        # Avocado takes much CPU time to pass each line on.
        logging.getLogger("qemu.qmp").setLevel(logging.INFO)
        self._hosts = ExitStack()
        self._vms: list[Vm] = []
        local = self.own(LocalHost(best_accel()))
        if shortcoming := local.shortcoming():
            self.fail(f"this machine cannot run the VM tests: {shortcoming}")
        self.host: Host = local

    def own(self, host: SomeHost) -> SomeHost:
        """Closes the host when the test ends."""
        self._hosts.enter_context(host)
        return host

    def use_emulated_host(self, **options: Any) -> EmulatedHost:
        """From here on, VMs run under real KVM, on a host whose settings may be changed."""
        self.host = host = self.own(EmulatedHost(**options))
        self._hosts.callback(lambda: self.log.info("The host printed:\n%s", host.machine.logs()))
        return host

    def _start(self, start: Callable[..., Vm], options: dict[str, Any]) -> Vm:
        """Like a real guest, it has all-zero pages and reports its free pages.

        The options may say otherwise. Reporting would undo a preallocation.
        """
        preallocated = options.get("prealloc") or "prealloc=on" in str(options.get("args"))
        realistic: dict[str, Any] = {"zero_pages": True, "reporting": not preallocated}
        self._vms.append(start(self.host, **realistic | options))
        return self._vms[-1]

    def launch(self, **options: Any) -> Vm:
        """Starts a VM on self.host from its firmware, and does not wait for it."""
        return self._start(Vm, options)

    def boot(self, *, driver: bool = True, **options: Any) -> Vm:
        """The guest may come from a saved one, which the engine takes for a migration."""
        return self._start(start_booted, options).boot(driver=driver)

    def qtest_guest(self, **options: Any) -> QtestGuest:
        """Starts a guest without a CPU on self.host. Its QEMU must last until the test ends."""
        qtest_guest = QtestGuest(self.host, **options)
        self._hosts.callback(qtest_guest.stop)
        self._hosts.callback(qtest_guest.qmp, "query-status")
        self._hosts.callback(lambda: self.log.info("QEMU printed:\n%s", qtest_guest.logs()))
        return qtest_guest

    def finish(self, vm: Vm, *, check: bool = True) -> None:
        self._vms.remove(vm)
        try:
            if check:
                self.assertEqual(vm.workload.bad_pages(), 0, "the guest's data has changed")
                if vm.kernel_trouble():
                    self.log.error("The guest's log:\n%s", vm.shell.run("dmesg"))
                    self.fail(f"the guest's kernel complained: {vm.kernel_trouble()[0]}")
        finally:
            self.log.info("QEMU and its console printed:\n%s", vm.logs())
            vm.stop()

    def await_coverage(
        self, vm: Vm, goal: float, *, region: str = "heap", seconds: float = 60
    ) -> float:
        probe = Probe(vm)
        return wait_for(
            lambda: probe.coverage(region),
            lambda coverage: coverage >= goal,
            seconds=seconds,
            what=f"a coverage of {goal:.0%}",
        )

    def await_state(self, vm: Qemu, state: str, reason: str) -> None:
        wait_for(
            vm.query,
            lambda info: info["state"] == state and reason in info["reason"],
            what=f"the state {state}",
        )

    def tearDown(self) -> None:
        if self.status != "PASS" and isinstance(self.host, EmulatedHost):
            with suppress(OSError):
                self.log.info("QEMU's threads:\n%s", self.host.qemu_stacks())
        with self._hosts, ExitStack() as vms:
            for vm in list(self._vms):
                vms.callback(self.finish, vm)
        # Avocado does not do this, as unittest would.
        self.doCleanups()
        # For scripts/test, which shows the CPU time of this process and its children
        self.whiteboard = f"{sum(os.times()[:4]):.0f}"
