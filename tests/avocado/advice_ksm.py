# SPDX-License-Identifier: GPL-2.0-or-later
"""Advice about memory that KSM has merged. Each test groups cases in one emulated host."""

import signal
from collections import Counter

from harness.advice_case import FRAMES, AdviceTest
from harness.base.waiting import wait_for
from harness.loads.sharing import KSM, start_ksm
from harness.machines.probe import FRAME_BYTES, HostProbe
from harness.peers.qtest_guest import BASE, COLD, HOT, HUGE, Run

# Used in three of the last eight samples: in use, but not hot
WARM = 0b11100000
KDAMONDS = "/sys/kernel/mm/damon/admin/kdamonds/nr_kdamonds"
DAMON_RECLAIM = "/sys/module/damon_reclaim/parameters/enabled"


class Ksm(AdviceTest):
    """
    :avocado: enable
    :avocado: tags=emulated
    """

    def await_merged(self, vm):
        probe = HostProbe(vm)
        wait_for(
            lambda: probe.merged_pages(FRAMES) > 0.95 * 512 * len(FRAMES),
            seconds=240,
            pause=1,
            what="KSM to merge the frames",
        )
        return vm

    def merged_guest(self, heat, **options):
        """Its driver calls the frames cold until KSM has merged them, and then gives `heat`."""
        vm = self.guest(**options).drive()
        vm.report(Run(FRAMES.start, len(FRAMES), BASE, COLD))
        self.await_merged(vm).report(Run(FRAMES.start, len(FRAMES), BASE, heat))
        return vm

    def test_merge_settings(self):
        start_ksm(self.move_to_emulated_host(stock_qemu=True))

        vm = self.merged_guest(HOT, device="merge=all")
        with self.step("merge-cold-property", vm):
            self.assertEqual(self.status_of(vm)["unbacked_avoidable_bytes"] >> 24, 0)
            vm.set("merge", "cold")

        vm = self.merged_guest(HOT, device="merge=all", carrier="launcher")
        with self.step("merge-cold-override", vm) as step:
            self.type_in(step.text, vm)

        vm = self.merged_guest(WARM)
        with self.step("merge-off-property", vm):
            vm.set("merge", "off")

        vm = self.merged_guest(WARM, carrier="launcher")
        with self.step("merge-off-override", vm) as step:
            self.type_in(step.text.partition(", run ")[2], vm)

    def test_caps(self):
        """:avocado: tags=slow"""
        host = self.move_to_emulated_host()
        start_ksm(host)
        self.daemon.reload("[device]\nmax-unmerged-percent = 5")
        with self.step("raise-max-unmerged", self.merged_guest(HOT)):
            self.daemon.reload("[device]\nmax-unmerged-percent = 50")

        self.daemon.reload("[device]\ncold-seconds = 1")
        host.write("/proc/sys/vm/overcommit_memory", 1)
        host.write("/proc/sys/vm/max_map_count", 1000)
        vm = self.guest(memory_mib=1024).drive()
        vm.report(*(Run(n, 1, HUGE, HOT if n % 2 else COLD) for n in range(2, 512)))
        probe, cold = HostProbe(vm), Counter(range(2, 512, 2))
        with self.fix("max-map-count") as fix:
            wait_for(lambda: probe.withheld(cold), lambda share: share > 0.3, what="the cap")
            self.type_in(fix)
        wait_for(lambda: probe.withheld(cold), lambda share: share < 0.05, what="KSM to see all")

    def read_until_huge(self, vm):
        """Reads make the frames hot, and unlike writes they unmerge nothing."""
        probe, size = HostProbe(vm), len(FRAMES) * FRAME_BYTES

        def read():
            vm.qmp("pmemsave", val=FRAMES.start * FRAME_BYTES, size=size, filename="/dev/null")
            return len(probe.host_huge() & set(FRAMES))

        wait_for(read, lambda huge: huge >= 0.9 * len(FRAMES), seconds=300, what="the huge pages")

    def await_observers_end(self):
        wait_for(
            lambda: (self.daemon.ask("status")["observer"], int(self.host.read(KDAMONDS))),
            (None, 0).__eq__,
            what="the observer to end",
        )

    def guest_without_heat(self):
        return self.await_merged(self.guest(**self.launcher()))

    def test_no_heat(self):
        """:avocado: tags=slow"""
        host = self.move_to_emulated_host()
        start_ksm(host)
        host.run(["rm", self.daemon.runtime_dir / "observer.sock"])

        vm = self.guest_without_heat()
        with self.step("enable-observer", vm), self.fix("enable-observer"):
            wait_for(
                lambda: self.status_of(vm)["unbacked_avoidable_bytes"] > 32 << 20,
                what="the engine to report what KSM has just split",
            )
            host.enable_observer(self.daemon.runtime_dir)
            self.read_until_huge(vm)

        self.daemon.reload("[heat]\nobserve = off")
        vm = self.guest_without_heat()
        with self.step("observe-auto", vm), self.fix("observe-auto"):
            self.daemon.reload("[heat]\nobserve = auto")
            self.read_until_huge(vm)

        self.await_observers_end()
        host.write(KDAMONDS, 1)
        vm = self.guest_without_heat()
        with self.step("stop-damon-user", vm), self.fix("stop-damon-user") as fix:
            self.type_in(fix.partition("then run ")[2])
            self.read_until_huge(vm)

        self.await_observers_end()
        host.write(DAMON_RECLAIM, "Y")
        vm = self.guest_without_heat()
        with self.step("free-damon", vm), self.fix("free-damon") as fix:
            self.type_in(fix)
            self.read_until_huge(vm)

        # After a crash its socket would stay, and keep a new VM from KSM.
        self.daemon.kill(signal.SIGTERM)
        vm = self.guest_without_heat()
        (heat,) = (each for each in self.findings() if each["check"] == "heat")
        self.assertEqual((heat["result"], heat["fix_id"]), ("warn", "start-daemon"))
        with self.fix("start-daemon"):
            self.assertEqual(self.huge(vm), 0)
            self.daemon.start()
            self.read_until_huge(vm)

    def test_doctor_beside_ksm(self):
        """:avocado: tags=slow"""
        host = self.move_to_emulated_host(stock_qemu=True)
        start_ksm(host)

        def finding():
            (ksm,) = (each for each in self.findings() if each["check"] == "ksm")
            return ksm["result"], ksm["fix_id"], ksm["finding"]

        plain = self.await_merged(self.guest(device=None))
        self.assertEqual(finding()[:2], ("warn", "use-launcher"))
        with self.fix("use-launcher"):
            self.assertEqual(self.huge(plain), 0)
            self.stop_guests()
            self.await_huge(self.merged_guest(HOT, carrier="launcher"))
        self.stop_guests()
        vm = self.guest_without_heat()
        self.assertEqual(finding()[:2], ("pass", None))

        host.write(f"{KSM}/run", 0)
        stopped = "KSM is stopped, and some pages are still merged"
        self.assertEqual(finding(), ("pass", None, stopped))
        wait_for(lambda: self.status_of(vm)["ksm_stopped"], what="the engine to notice")
        printed = self.daemon.ctl("status", str(vm.pid))
        self.assertIn(stopped, printed)
        self.assertNotIn("KSM sees all", printed)
