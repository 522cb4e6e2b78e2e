# SPDX-License-Identifier: GPL-2.0-or-later
"""Memory that the host has taken back stays with the host."""

from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import scenarios, strain
from harness.loads.repair import CGROUP, IN_CGROUP, make_cgroup
from harness.loads.sharing import merged_mib, start_ksm
from harness.machines.probe import HostProbe, Probe
from harness.peers.qtest_guest import BASE, HOT, HUGE, Run


class Overcommit(VmTest):
    """:avocado: enable"""

    def test_balloon_and_free_page_reporting(self):
        vm = self.boot(driver=False)
        vm.load_driver("booking_timeout=3")
        probe = Probe(vm)

        def resident_mib():
            """Of guest RAM alone: under emulation, QEMU's own memory grows with the code run."""
            return probe.resident_pages(probe.frames) / 256

        idle = resident_mib()
        scenarios.allocate_heap(vm)
        self.assertGreaterEqual(scenarios.recover(vm, seconds=30).after.coverage, 0.95)

        # A budget keeps the host's khugepaged out, so any growth is the device's doing.
        vm.set("budget", 256 << 20)
        wait_for(lambda: "nh" in probe.advice(), what="the budget")
        vm.set("promote", False)
        probe.split_share(1)
        vm.workload.do("free heap", "free small")
        vm.balloon_to(512)
        wait_for(resident_mib, lambda mib: mib < idle + 40, what="the memory to go back")

        # Until the guest has reported its last free frame, and the host map shows that, the driver
        # may book one that has just gone back.
        def is_at_rest():
            before = resident_mib()
            vm.await_rounds(3)
            return not vm.driver_figure("booked") and resident_mib() == before

        wait_for(is_at_rest, what="free page reporting to finish")
        before = resident_mib()
        vm.set("promote", True)
        self.await_state(vm, "settled", "")
        vm.await_scans(3)
        self.log.info("Guest RAM: %.0f MiB idle, %.0f MiB now", idle, resident_mib())
        self.assertLess(resident_mib(), before + 2)

    def test_a_discard_races_a_collapse(self):
        vm = self.qtest_guest(device="x-rate=40,budget=0", balloon=True, memory_mib=512).drive()
        probe, frames = HostProbe(vm), range(10, 210)
        wait_for(lambda: "nh" in probe.advice(), what="the budget")
        vm.fill(frames)
        vm.report(Run(frames.start, len(frames), HUGE, HOT))
        wait_for(lambda: vm.query().get("guest-huge") == len(frames), what="the report")

        # The device works upwards and the balloon downwards, so they meet.
        vm.set("budget", 240 << 20)
        wait_for(lambda: probe.host_huge(), pause=0, what="the first promotion")
        vm.inflate([frame * 512 + 7 for frame in reversed(frames)])
        vm.await_balloon()
        vm.await_scans(3)
        self.assertEqual(probe.resident_pages(frames), len(frames) * 511)
        # It had budget left, and frames that it took for hot, when the balloon overtook it.
        self.assertEqual(vm.query()["guest-huge"], len(frames))
        self.assertIn(vm.query()["promotions"], range(1, 120))

    def test_a_balloon_among_hot_base_pages(self):
        vm = self.qtest_guest(device="budget=0", balloon=True).drive()
        probe, frames = HostProbe(vm), range(10, 42)
        wait_for(lambda: "nh" in probe.advice(), what="the budget")
        vm.fill(frames)
        vm.report(Run(frames.start, len(frames), BASE, HOT))
        whole, holed = frames[::2], frames[1::2]
        vm.inflate([frame * 512 + 7 for frame in holed])
        vm.await_balloon()
        # As a migration does, which turns the holes into zero pages
        for frame in holed[::2]:
            vm.bus.read((frame * 512 + 7) * 4096, 1)

        vm.set("budget", 128 << 20)
        self.await_state(vm, "settled", "sparse frames")
        self.assertEqual(probe.host_huge() & set(frames), set(whole))
        self.assertGreaterEqual(vm.query()["in-use"]["sparse"], len(holed) * 511 * 4096)

    def test_swap_and_a_full_cgroup(self):
        """:avocado: tags=emulated,slow"""
        host = self.use_emulated_host()
        make_cgroup(host)
        vm = self.boot(device="promote=off,merge=all", prefix=IN_CGROUP, driver=False)
        vm.load_driver("realign=0")
        vm.workload.do("alloc heap 128 twins")
        start_ksm(host)
        wait_for(lambda: merged_mib(vm, "heap") > 120, seconds=180, pause=2, what="KSM to merge")
        host.write("/sys/kernel/mm/ksm/run", 0)

        vm.workload.do("hot heap")
        vm.await_rounds(4)

        # Unmerging the heap would take 128 MiB, and have QEMU killed. The limit is newer than the
        # device's last scan.
        host.write(f"{CGROUP}/memory.max", int(host.read(f"{CGROUP}/memory.current")) + (96 << 20))
        vm.set("merge", "cold")
        vm.set("promote", True)
        wait_for(
            lambda: "its cgroup's memory limit" in vm.query()["reason"], what="the limit to be seen"
        )
        self.assertGreater(merged_mib(vm, "heap"), 120)
        self.assertIn("oom_kill 0", host.read(f"{CGROUP}/memory.events"))
        host.write(f"{CGROUP}/memory.max", "max")
        self.await_coverage(vm, 0.95, seconds=240)

        vm.workload.do("cold heap")
        vm.set("merge", "off")
        wait_for(lambda: vm.query()["in-use"]["aligned"] == 0, what="the heap to be idle")
        strain.add_swap(host.machine)
        # Or it would swap the pages in, as it does without the device.
        host.write("/sys/kernel/mm/transparent_hugepage/khugepaged/max_ptes_swap", 0)
        probe = Probe(vm)
        heap = probe.picture().region
        vm.set("promote", False)
        vm.await_scans(2)
        probe.page_out(heap[:32])
        probe.split(heap[32:])
        # Linux keeps a page that it cannot lock at once.
        swapped = {frame for frame in heap[:32] if probe.resident_pages([frame]) < 512}
        self.assertGreater(len(swapped), 16)
        vm.set("promote", True)
        self.await_coverage(vm, 0.5)
        vm.await_scans(3)
        self.assertEqual(probe.host_huge() & swapped, set())
