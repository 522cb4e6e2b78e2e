# SPDX-License-Identifier: GPL-2.0-or-later
"""The observer on real kernels, for guests without the driver. The daemon has no setting."""

import re

from harness.base.paths import Kernel
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads.heat import KDAMONDS, idle_tracking_kernel, observers, withheld
from harness.loads.repair import without_driver
from harness.loads.sharing import KSM, await_merged, merged_mib, start_ksm
from harness.machines.probe import HostProbe, Probe, kvm_huge_pages
from harness.peers.daemon import Daemon

HEAP_MIB = 128
OFF = "[heat]\nobserve = off\n"


class Heat(VmTest):
    """
    :avocado: enable
    :avocado: tags=emulated
    """

    timeout = 2400

    def set_up(self, carrier="device", config="", kernel=None):
        host = self.use_emulated_host(kernel=kernel, stock_qemu=carrier == "launcher")
        self.daemon = Daemon(host, config=config)
        options = without_driver(carrier, self.daemon.runtime_dir, memory_mib=640)
        return self.boot(driver=False, **options)

    def allocate(self, vm):
        vm.workload.do(f"alloc heap {HEAP_MIB} twins", f"alloc cold {HEAP_MIB} twins", "hot heap")

    def tells_used_frames_from_idle_ones(self, daemon, tracker):
        vm = self.qtest_guest(daemon=daemon.runtime_dir, memory_mib=64)
        used, idle = range(4, 8), range(8, 16)
        vm.fill([*used, *idle])

        def heats():
            for frame in used:
                vm.bus.do("writeb", frame << 21, 1)
            runs = daemon.ask("map", str(vm.pid))["runs"]
            return {run["first"] + i: run["heat"] for run in runs for i in range(run["count"])}

        wait_for(lambda: daemon.ask("status")["vms"], what="the daemon to hear of the VM")
        wait_for(
            heats,
            lambda heat: (
                all((heat[frame] or 0) > 128 for frame in used)
                and all(heat[frame] == 1 for frame in idle)
            ),
            seconds=240,
            what="the frames' heat",
        )
        self.assertEqual(daemon.ask("status")["observer"], tracker)
        return vm

    def test_asking_for_the_map_starts_it(self):
        host = self.use_emulated_host()
        vm = self.tells_used_frames_from_idle_ones(Daemon(host), "damon")
        self.assertGreaterEqual(len(HostProbe(vm).host_huge()), 12)

    def test_the_advice_frees_damon_from_its_statistics(self):
        """:avocado: tags=slow"""
        host = self.use_emulated_host(kernel=Kernel.find("7.3."))
        daemon = Daemon(host)
        self.qtest_guest(daemon=daemon.runtime_dir, memory_mib=64, args=["-name", "first"])
        start_ksm(host, pages=0)
        error = wait_for(lambda: daemon.ask("status")["observer_error"], what="an error")
        host.run(["sh", "-c", re.findall("damon_stat .* run '(.*?)'", error)[0]])
        self.tells_used_frames_from_idle_ones(daemon, "damon")

    def keeps_hot_memory_huge(self, vm, tracker):
        self.allocate(vm)
        host, probe = self.host, Probe(vm)
        wait_for(lambda: not observers(host), seconds=240, what="no observer to run")

        # KSM scans nothing yet. bench/observer.py measures the race between the two.
        start_ksm(host, pages=0)
        wait_for(lambda: withheld(vm) >= 0.95, what="the heap to be withheld from KSM")
        self.assertEqual(self.daemon.ask("status")["observer"], tracker)
        start_ksm(host)
        await_merged(vm, "cold", 0.8 * HEAP_MIB, seconds=400)
        self.assertGreaterEqual(probe.coverage(), 0.95)

        host.write(f"{KSM}/run", 2)
        wait_for(lambda: not observers(host), seconds=240, pause=2, what="the observer to exit")

    def test_hot_memory_stays_huge_under_ksm(self):
        """:avocado: tags=slow"""
        self.keeps_hot_memory_huge(self.set_up("launcher"), "damon")
        self.assertEqual(self.host.read(KDAMONDS).strip(), "0")

    def test_hot_memory_stays_huge_with_idle_page_tracking(self):
        """:avocado: tags=slow"""
        self.keeps_hot_memory_huge(self.set_up(kernel=idle_tracking_kernel()), "idle-pages")

    def test_sparse_use_of_merged_frames_is_found(self):
        """The heap's reader reads one page in 64.

        :avocado: tags=slow
        """
        vm = self.set_up(config=OFF)
        self.allocate(vm)
        probe = Probe(vm)
        start_ksm(self.host)
        await_merged(vm, "cold", 0.95 * HEAP_MIB, seconds=400)
        wait_for(lambda: probe.coverage() < 0.1, seconds=400, pause=3, what="KSM to split the heap")

        self.daemon.reload("")
        wait_for(lambda: self.daemon.ask("status")["observer"], what="the observer")
        vm.workload.do("touch cold")
        self.await_coverage(vm, 0.95, seconds=600)
        self.assertGreaterEqual(merged_mib(vm, "cold"), 0.95 * HEAP_MIB)
        self.assertEqual(withheld(vm, "cold"), 0)

    def test_sparse_use_is_found_with_idle_page_tracking(self):
        """This method sees only unmerged pages, so the pages in use are all different.

        :avocado: tags=slow
        """
        host = self.use_emulated_host(kernel=idle_tracking_kernel())
        daemon = Daemon(host, config=OFF)
        vm = self.qtest_guest(daemon=daemon.runtime_dir, memory_mib=64)
        probe, used, idle = HostProbe(vm), range(4, 8), range(8, 16)
        frames = [*used, *idle]

        def pages_of(some):
            return [(frame << 21) + (page << 12) for frame in some for page in range(37, 512, 64)]

        def huge_after_reading():
            for address in pages_of(used):
                vm.bus.do("readq", address)
            return probe.host_huge() & set(frames)

        vm.fill(frames)
        for address in pages_of(frames):
            vm.bus.do("writeq", address, address)
        start_ksm(host)
        wait_for(
            lambda: probe.merged_pages(frames) == 504 * len(frames),
            seconds=240,
            what="KSM to merge",
        )
        self.assertEqual(huge_after_reading(), set())

        daemon.reload("")
        wait_for(huge_after_reading, set(used).__eq__, seconds=240, what="the used frames")
        self.assertEqual(probe.merged_pages(idle), 504 * len(idle))
        self.assertEqual(daemon.ask("status")["observer"], "idle-pages")

    def test_kvm_drops_a_huge_frame_before_it_is_called_cold(self):
        """That flushes the TLB. The emulated CPU keeps no entry for long, so KVM is the witness.

        :avocado: tags=slow
        """
        vm = self.set_up()
        vm.workload.do(f"alloc heap {HEAP_MIB} huge")
        vm.qmp("stop")
        probe = Probe(vm)
        huge = probe.host_huge()
        self.assertGreaterEqual(kvm_huge_pages(vm), HEAP_MIB // 2)

        def is_all_cold():
            runs = self.daemon.ask("map", str(vm.pid))["runs"]
            return all(run["heat"] == 1 for run in runs if run["host"] == "huge")

        wait_for(is_all_cold, seconds=240, pause=2, what="the heap to be cold")
        self.assertEqual((kvm_huge_pages(vm), probe.host_huge()), (0, huge))
        vm.qmp("cont")
