# SPDX-License-Identifier: GPL-2.0-or-later
"""The launcher keeps out of guest RAM that QEMU write-protects or is still loading."""

import os

from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.machines.launcher import launched
from harness.machines.probe import HostProbe
from harness.machines.process import Qemu
from harness.peers.daemon import Daemon
from harness.peers.qtest_guest import HOT, HUGE, Run

FRAMES = range(8, 120)


class Snapshots(VmTest):
    """:avocado: enable"""

    def take(self, count):
        """Counts only the snapshots that were asked for before the last frame was promoted."""
        vm = self.qtest_guest(carrier="launcher").drive()
        probe = HostProbe(vm)
        vm.fill(FRAMES)
        vm.report(Run(FRAMES.start, len(FRAMES), HUGE, HOT))
        capability = {"capability": "background-snapshot", "state": True}
        vm.qmp("migrate-set-capabilities", capabilities=[capability])
        vm.qmp("migrate-set-parameters", max_bandwidth=1 << 40)

        def huge():
            return len(probe.host_huge().intersection(FRAMES))

        while count:
            probe.split(FRAMES)
            least = min(huge(), len(FRAMES) - 1)
            promoted = wait_for(huge, least.__lt__, pause=0, what="promotion to begin")
            vm.qmp("migrate", uri="exec:cat >/dev/null")
            wait_for(
                lambda: vm.qmp("query-migrate")["status"],
                "completed".__eq__,
                pause=0.02,
                what="the snapshot",
            )
            count -= promoted < len(FRAMES)

    def test_some(self):
        self.take(5)

    def test_100(self):
        """:avocado: tags=slow"""
        self.take(100)


class Restore(VmTest):
    """:avocado: enable"""

    def test_the_engine_pauses_until_the_vm_runs(self):
        if not os.access("/dev/kvm", os.W_OK):
            self.use_emulated_host(memory_mib=1024, stock_qemu=True)
        daemon, saved = Daemon(self.host), self.host.new_path("saved")
        how = launched(runtime_dir=daemon.runtime_dir)

        def start(*args):
            options = {"prefix": how["prefix"], "program": how["program"]}
            return Qemu(self.host, ["-accel", "kvm", "-S", *args], **options)

        def await_migrating(vm, expected):
            def migrating():
                statuses = [each for each in daemon.ask("status")["vms"] if each["frames"]]
                return ["migration" in each["reason"] for each in statuses if each["pid"] == vm.pid]

            wait_for(migrating, [expected].__eq__, what=f"migrating to be {expected}")

        source = start()
        await_migrating(source, False)
        source.qmp("migrate", uri=f"exec:cat >{saved}.new && mv {saved}.new {saved}")
        wait_for(lambda: saved.name in self.host.run(["ls", saved.parent]).split(), what="the save")
        target = start("-incoming", "defer")
        await_migrating(target, True)
        target.qmp("migrate-incoming", uri=f"exec:cat {saved}")
        wait_for(lambda: target.qmp("query-status")["status"] != "inmigrate", what="the restore")
        target.qmp("cont")
        await_migrating(target, False)
