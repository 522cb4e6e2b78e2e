# SPDX-License-Identifier: GPL-2.0-or-later
"""Base pages go to their own offsets in booked frames, also on a stock kernel."""

from itertools import pairwise

from harness.base.paths import Kernel
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import growth, scenarios
from harness.loads.agent import Agent, set_thp
from harness.loads.growth import Grower, held_mib
from harness.machines.probe import HostProbe
from harness.machines.vm import SMALL_MIB


class Offsets(VmTest):
    """:avocado: enable"""

    def guest(self, parameters, kernel=None):
        # Or the kernel would clear each frame for us.
        vm = self.boot(**growth.vm_options(kernel, memory_mib=SMALL_MIB, append="init_on_alloc=0"))
        return vm, growth.prepare(vm, parameters, frames=80)

    def homes(self, vm, mib, **options):
        grower = Grower(vm, mib, **options)
        homes = [each.home for each in grower.ranges()]
        grower.stop()
        return homes

    def check_placement(self, kernel=None):
        vm, probe = self.guest("offsets=1", kernel)
        host_huge = probe.host_huge()
        for order in ("random", "brk"):
            self.assertLessEqual(set(self.homes(vm, 16, order=order)), host_huge)

        # Memory that may not become huge takes no frame.
        opened = vm.driver_figure("parcels")
        vm.workload.do("alloc small 8 base", "thp off", "alloc other 8 plain", "thp on")
        self.assertEqual(vm.driver_figure("parcels"), opened)

        # The workload checks that its new pages read as zeros.
        vm.workload.do("alloc heap 32 plain", "hot heap")
        self.assertGreaterEqual(vm.driver_figure("parcels"), opened + 16)
        Agent(vm)
        self.await_coverage(vm, 0.9)

        vm.workload.do("alloc sparse 8 plain/100")
        vm.unload_driver()
        self.assertLess(held_mib(vm), 1)
        vm.load_driver("offsets=0")
        wait_for(lambda: vm.driver_state()["hooked"] == "1", what="the redirect")
        self.assertEqual(set(self.homes(vm, 16)), {None})

    def test_placement(self):
        self.check_placement()

    def test_placement_on_6_1(self):
        """:avocado: tags=slow"""
        self.check_placement(Kernel.find("6.1."))

    def test_placement_on_7_3(self):
        """:avocado: tags=slow"""
        self.check_placement(Kernel.find("7.3."))

    def test_a_vma_keeps_one_offset_where_a_run_fits(self):
        """:avocado: tags=slow"""
        vm = self.boot(**growth.vm_options(memory_mib=SMALL_MIB))
        probe = HostProbe(vm)
        long_run = range(100, 140)
        probe.split(frame for frame in probe.host_huge() if frame % 2 and frame not in long_run)
        set_thp(vm, "madvise")
        vm.load_driver("offsets=1 pool_percent=80")
        wait_for(lambda: self.is_settled(vm), what="the bookings")

        homes = self.homes(vm, 32, pages=8)
        self.assertEqual({later - earlier for earlier, later in pairwise(homes)}, {1})
        # No run fits this one, so it is cut into parts.
        homes = self.homes(vm, 128, pages=8)
        self.assertLessEqual(set(homes), probe.host_huge())
        self.assertEqual(len(set(homes)), len(homes))

    @staticmethod
    def is_settled(vm):
        before = vm.driver_figure("booked")
        vm.await_rounds(2)
        return vm.driver_figure("booked") == before > 100

    def test_unused_parts_go_back(self):
        vm, _ = self.guest("offsets=1 booking_timeout=600")

        def leave_parts(name):
            vm.workload.do(f"alloc {name} 32 plain/16")
            wait_for(lambda: vm.driver_figure("unfilled_pages") >= 16 * 496, what="reservations")

        def await_return(when):
            wait_for(lambda: not vm.driver_figure("unfilled_pages"), what=f"their return {when}")

        leave_parts("first")
        vm.workload.do("free first")
        await_return("once they are deserted")

        leave_parts("second")
        # Each pass of the shrinkers takes half.
        vm.shell.run("for pass in $(seq 10); do echo 2 >/proc/sys/vm/drop_caches; done")
        wait_for(lambda: vm.driver_figure("unfilled_pages") < 512, what="the shrinker")

        scenarios.await_bookings(vm, 32)
        leave_parts("third")
        vm.set_parameter("reserve_mib", 0)
        vm.set_parameter("booking_timeout", 2)
        await_return("at the time-out")
        wait_for(lambda: held_mib(vm) < 1, what="the kernel to count them as free")
