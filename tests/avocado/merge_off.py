# SPDX-License-Identifier: GPL-2.0-or-later
"""merge=off holds from a VM's first page on. KSM may scan only mappings that have the flag mg."""

import signal

from harness.base import paths
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.machines.launcher import launched
from harness.machines.probe import HostProbe
from harness.machines.process import Qemu, device_args
from harness.peers.daemon import Daemon

# As systemd's MemoryKSM=yes does
WITH_KSM = [str(paths.HOSTPROBE), "with-ksm"]


class MergeOff(VmTest):
    """:avocado: enable"""

    def qemu(self, *args, prefix=(), program=paths.QEMU):
        vm = Qemu(self.host, ["-S", "-accel", "tcg", *args], prefix=prefix, program=program)
        self._hosts.callback(vm.stop)
        return vm

    def is_mergeable(self, vm):
        return "mg" in HostProbe(vm).advice()

    def test_under_systemds_setting(self):
        no_advice = ("-machine", "mem-merge=off")
        self.assertTrue(self.is_mergeable(self.qemu(*no_advice, prefix=WITH_KSM)))
        for args in ((), no_advice):
            vm = self.qemu(*args, prefix=[*WITH_KSM, *launched("--merge=off")["prefix"]])
            self.assertFalse(self.is_mergeable(vm))
            vm = self.qemu(*args, *device_args("merge=off", None), prefix=WITH_KSM)
            self.assertFalse(self.is_mergeable(vm))

    def test_after_the_launcher_stands_down(self):
        prefix = launched("--merge=off")["prefix"]
        record = f"shift=auto,rr=record,rrfile={self.host.new_path('replay')}"
        at_once, later = self.qemu("-icount", record, prefix=prefix), self.qemu(prefix=prefix)
        later.qmp("device_add", driver="virtio-hugepage-pci", merge="all")
        for vm in (at_once, later):
            self.assertIn("standing down", vm.logs())
            self.assertFalse(self.is_mergeable(vm))

    def test_qemu_does_not_start_without_the_library(self):
        with self.assertRaisesRegex(RuntimeError, "cannot keep to --merge off"):
            self.qemu(prefix=[*launched("--merge=off")["prefix"], "env", "-i"])

    def test_until_the_daemon_answers(self):
        daemon = Daemon(self.host, config="[vm secret]\nname = secret\nmerge = off\n")
        prefix = launched(runtime_dir=daemon.runtime_dir)["prefix"]
        self.host.run(["kill", f"-{signal.SIGSTOP:d}", str(daemon.pid)])
        secret, other = (self.qemu("-name", name, prefix=prefix) for name in ("secret", "other"))
        self.assertEqual([self.is_mergeable(vm) for vm in (secret, other)], [False, False])

        self.host.run(["kill", f"-{signal.SIGCONT:d}", str(daemon.pid)])
        wait_for(lambda: self.is_mergeable(other), what="KSM to see the other VM")
        wait_for(lambda: len(daemon.ask("status")["vms"]) == 2, what="both reports")
        secret.qmp("device_add", driver="virtio-hugepage-pci", merge="all")
        self.assertFalse(self.is_mergeable(secret))

        daemon.kill()
        vm = self.qemu(prefix=prefix)
        wait_for(lambda: "cannot connect" in vm.logs(), what="the complaint")
        self.assertFalse(self.is_mergeable(vm))
