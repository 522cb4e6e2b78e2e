# SPDX-License-Identifier: GPL-2.0-or-later
"""Both carriers repair a guest without the driver, on a host that overcommits.

The settings are the defaults, except for EMULATED_GAIN. bench/repair.py measures the times.
"""

import signal

from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import repair
from harness.loads.sharing import held
from harness.machines import migration
from harness.machines.probe import FRAME_BYTES, HostProbe
from harness.peers.daemon import Daemon

PAGE_BYTES = 4096
KHUGEPAGED_SLEEP = "/sys/kernel/mm/transparent_hugepage/khugepaged/scan_sleep_millisecs"
# A collapse takes up to 50 times as long in the emulated host as on hardware. At the usual gain,
# the engine would rightly find that it does not pay until the observer has seen more use.
EMULATED_GAIN = "[device]\ngain-us-per-second = 20000\n"


class Cases:
    carrier = ""

    def guest(self, **options):
        return self.launch(**repair.without_driver(self.carrier, **options))

    def assert_repaired(self, story):
        for case, outcome in story:
            after = outcome.after.coverage
            self.log.info("%s: %.0f%% after %.1f s", case, 100 * after, outcome.seconds)
            self.assertLess(outcome.before.coverage, 0.6, case)
            self.assertGreaterEqual(after, 0.95, case)

    def puppet(self, **options):
        return self.qtest_guest(carrier=self.carrier, **options)

    def migrated_puppet(self, source, **options):
        target = self.puppet(args=migration.INCOMING, **options)
        migration.precopy(source, target)
        return target

    def test_reporting_and_migration(self):
        self.assert_repaired(repair.through_migrations(self.guest, self.discard))

    def discard(self, vm):
        self.finish(vm, check=False)

    def test_memfd(self):
        self.assert_repaired(repair.in_shared_memory(self.guest))

    def test_a_stopped_daemons_lease_lapses(self):
        daemon = Daemon(self.host, limit="12M", config="[daemon]\nlease-seconds = 4")
        vm, frames = self.puppet(daemon=daemon.runtime_dir), range(10, 26)
        probe = HostProbe(vm)
        wait_for(lambda: "nh" in probe.advice(), what="the budget")
        vm.fill(frames)
        wait_for(lambda: held([vm]) == [6], what="the budget to be used")

        # While the daemon runs, its budget outlasts the lease.
        rounds = daemon.ask("status")["rounds"]
        while daemon.ask("status")["rounds"] < rounds + 10:
            self.assertIn("nh", probe.advice())

        self.host.run(["kill", f"-{signal.SIGSTOP:d}", str(daemon.pid)])
        wait_for(lambda: probe.host_huge() >= set(frames), what="the lease to lapse")
        self.host.run(["kill", f"-{signal.SIGCONT:d}", str(daemon.pid)])
        wait_for(lambda: held([vm])[0] <= 6, what="the budget to be back")

    def test_stopped_ksm_and_swap(self):
        """:avocado: tags=emulated"""
        host = self.use_emulated_host(stock_qemu=True)
        # Only the engine can repair now, so the time limit is left to catch a hang.
        host.write(KHUGEPAGED_SLEEP, 3600_000)
        self.assert_repaired(repair.after_ksm_and_swap(host, self.guest, 240, EMULATED_GAIN))

    def test_gaps_of_unknown_history(self):
        """
        On Linux 6.12, a frame whose first page arrives as zeros ends up in base pages.

        :avocado: tags=emulated
        """
        host = self.use_emulated_host(memory_mib=1024, stock_qemu=True)
        host.write(KHUGEPAGED_SLEEP, 3600_000)
        vm, frames = self.migrated_puppet(self.puppet()), range(10, 18)
        splits = repair.vmstat(host, "thp_split_pmd")
        for frame in frames:
            vm.bus.do("memset", frame * FRAME_BYTES, 480 * PAGE_BYTES, 1)
        self.assertGreaterEqual(repair.vmstat(host, "thp_split_pmd") - splits, len(frames))
        probe = HostProbe(vm)
        wait_for(lambda: probe.host_huge() >= set(frames), what="written frames to be huge")

        # Of a balloon that came along, no more than 2% of the VM is filled.
        source, frames = self.puppet(balloon=True, memory_mib=128), range(4, 60)
        source.fill(frames)
        source.inflate([frame * 512 + page for frame in frames for page in range(48)])
        source.await_balloon()
        vm = self.migrated_puppet(source, balloon=True, memory_mib=128)
        self.await_state(vm, "limited", "may be a balloon's")
        filled = HostProbe(vm).host_huge() & set(frames)
        self.assertIn(48 * len(filled), range(1, 64 * 512 // 50 + 1))


class Device(Cases, VmTest):
    carrier = "device"


class Launcher(Cases, VmTest):
    carrier = "launcher"
