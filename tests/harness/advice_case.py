# SPDX-License-Identifier: GPL-2.0-or-later
"""The base of the tests that follow the advice of hugepagectl status and doctor.

tests/host/test_advice.py fails if some advice is named in no call of step() or fix().
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from harness.base import paths
from harness.base.channel import CommandError
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.machines.emulated_host import EmulatedHost
from harness.machines.launcher import launched
from harness.machines.probe import FRAME_BYTES, HostProbe
from harness.machines.process import Qemu
from harness.peers.daemon import Daemon
from harness.peers.qtest_guest import QtestGuest

FRAMES = range(10, 42)
PAGE_BYTES = 4096


@dataclass
class Step:
    """A test that restarts the VM puts the new one in `vm`."""

    text: str
    vm: Qemu


class AdviceTest(VmTest):
    """:avocado: disable"""

    def setUp(self) -> None:
        super().setUp()
        self._guests: list[QtestGuest] = []
        self.daemon = Daemon(self.host)
        self.doctor_command = [str(paths.CTL)]

    def tearDown(self) -> None:
        try:
            self.stop_guests()
        finally:
            super().tearDown()

    def move_to_emulated_host(self, **options: Any) -> EmulatedHost:
        self.stop_guests()
        host = self.use_emulated_host(**{"memory_mib": 1024, **options})
        # Otherwise khugepaged could be what makes a figure improve.
        host.write("/sys/kernel/mm/transparent_hugepage/khugepaged/scan_sleep_millisecs", 3600000)
        self.daemon = Daemon(host)
        return host

    def guest(self, frames: range = FRAMES, **options: Any) -> QtestGuest:
        """A guest with the device and no driver, which has written to `frames`"""
        options = {"daemon": self.daemon.runtime_dir, "carrier": "device", **options}
        vm = QtestGuest(self.host, **options)
        self._guests.append(vm)
        vm.fill(frames)
        return vm

    def launcher(self, *flags: str) -> dict[str, Any]:
        """What guest() needs for the launcher without a port"""
        prefix = launched(*flags, runtime_dir=self.daemon.runtime_dir)["prefix"]
        return {"device": None, "prefix": prefix}

    def stop_guests(self) -> None:
        while self._guests:
            vm = self._guests.pop()
            self.log.info("QEMU printed:\n%s", vm.logs())
            with suppress(CommandError):
                self.log.info("%s", self.daemon.ctl("explain", str(vm.pid)))
            vm.stop()

    def split(self, vm: QtestGuest, *, zero_page: bool = False) -> QtestGuest:
        """From Linux 6.12, a split frees a page of zeros, so the repair then needs memory."""
        for frame in FRAMES if zero_page else ():
            vm.bus.do("memset", frame * FRAME_BYTES + PAGE_BYTES, PAGE_BYTES, 0)
        HostProbe(vm).split(FRAMES)
        return vm

    def huge(self, vm: Qemu, frames: range = FRAMES) -> int:
        return len(HostProbe(vm).host_huge() & set(frames))

    def await_huge(self, vm: Qemu, frames: range = FRAMES) -> None:
        probe = HostProbe(vm)
        wait_for(
            lambda: len(probe.host_huge() & set(frames)),
            lambda huge: huge >= 0.9 * len(frames),
            seconds=180,
            what="the huge pages",
        )

    def status_of(self, vm: Qemu) -> dict[str, Any]:
        """It is empty until the VM has reported."""
        return next(
            (each for each in self.daemon.ask("status")["vms"] if each["pid"] == vm.pid), {}
        )

    def await_step(self, vm: Qemu, step_id: str | None) -> dict[str, Any]:
        return wait_for(
            lambda: self.status_of(vm),
            lambda status: bool(status) and status["next_step_id"] == step_id,
            seconds=180,
            what=f"the step {step_id}",
        )

    def type_in(self, command: str, vm: Qemu | None = None) -> None:
        """Runs advice that is a command, as it was printed but for the VM's name."""
        if vm:
            self.daemon.ctl(*(str(vm.pid) if w == "VM" else w for w in command.split()[1:]))
        else:
            self.assertIsInstance(self.host, EmulatedHost)
            self.host.run(["sh", "-c", command])

    @contextmanager
    def step(self, step_id: str, vm: Qemu, frames: range = FRAMES) -> Iterator[Step]:
        """The block follows this step of status. The page tables must show that it helps."""
        step = Step(self.await_step(vm, step_id)["next_step"], vm)
        printed = self.daemon.ctl("status", str(vm.pid))
        before = self.huge(vm, frames)
        self.log.info("With %d of %d frames huge:\n%s", before, len(frames), printed)
        self.assertLessEqual(before, 0.75 * len(frames), step_id)
        yield step
        self.await_huge(step.vm, frames)
        wait_for(
            lambda: self.status_of(step.vm).get("next_step_id", step_id) != step_id,
            what=f"the step {step_id} to go",
        )
        self.stop_guests()

    def doctor(self, *options: str) -> str:
        """Its exit status is 1 after a FAIL."""
        argv = [*self.doctor_command, f"--runtime-dir={self.daemon.runtime_dir}"]
        script = '"$@" doctor || [ $? = 1 ]'
        return self.host.run(["sh", "-c", script, "sh", *argv, *options], as_root=True)

    def findings(self, vm: Qemu | None = None) -> list[dict[str, Any]]:
        """With `vm`, only those that name it, since other tests' VMs may run beside it"""
        checks = json.loads(self.doctor("--json"))["checks"]
        return [each for each in checks if not vm or vm.pid in each.get("pids", ())]

    def fixes(self, vm: Qemu | None = None) -> dict[str, str]:
        return {each["fix_id"]: each["fix"] for each in self.findings(vm) if each["fix"]}

    @contextmanager
    def fix(self, fix_id: str, vm: Qemu | None = None) -> Iterator[str]:
        """The block follows this fix of doctor. The test must measure what that gains."""
        fixes = wait_for(lambda: self.fixes(vm), lambda now: fix_id in now, what=fix_id)
        self.log.info("Before %s:\n%s", fix_id, self.doctor())
        yield fixes[fix_id]
        wait_for(lambda: self.fixes(vm), lambda now: fix_id not in now, what=f"{fix_id} to go")
