# SPDX-License-Identifier: GPL-2.0-or-later
"""The driver makes free host-huge frames in a guest that has none."""

from harness.base.paths import Kernel
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import fragmentation, scenarios, strain
from harness.peers.fake_device import qtest_args
from harness.peers.level_teller import LevelTeller

# Long enough for two samples of heat, and for the grace that a new huge page gets
QUIET_SECONDS = 5
# Between the 5 s after which a frame is rated again, and the longest back-off of 16 s
REST_SECONDS = 10
LIMIT_SECONDS = 180


class Compact(VmTest):
    """:avocado: enable"""

    def scattered_guest(self, kernel=None):
        vm = self.boot(driver=False, **fragmentation.vm_options(kernel))
        return vm, scenarios.scatter_host_pages(vm)

    def align_only_with_compaction(self, vm, probe):
        vm.workload.do("alloc heap 256 huge", "hot heap")
        vm.load_driver("compact_percent=0")
        vm.await_rounds(QUIET_SECONDS)
        picture = probe.picture()
        self.assertLess(picture.coverage, 0.8)
        vm.set_parameter("compact_percent", 50)
        self.await_coverage(vm, 0.9 * fragmentation.ceiling(picture), seconds=LIMIT_SECONDS)

    def among_movable_fragments(self, kernel=None):
        vm, probe = self.scattered_guest(kernel)
        fragments = fragmentation.Fragments(vm)
        fragments.cool()
        self.assertGreater(fragmentation.fmfi(vm), 0.9)
        self.align_only_with_compaction(vm, probe)
        self.assertEqual(fragments.moved_and_wrong()[1], 0)

    def test_movable_fragments(self):
        self.among_movable_fragments()

    def test_movable_fragments_on_6_1(self):
        """:avocado: tags=slow"""
        self.among_movable_fragments(Kernel.find("6.1."))

    def test_movable_fragments_on_7_3(self):
        """:avocado: tags=slow"""
        self.among_movable_fragments(Kernel.find("7.3."))

    def test_page_cache(self):
        """:avocado: tags=slow"""
        vm, probe = self.scattered_guest()
        fragmentation.fill_page_cache(vm)
        self.assertGreater(vm.meminfo_mib("Cached"), 700)
        self.align_only_with_compaction(vm, probe)
        self.assertGreater(vm.meminfo_mib("Cached"), 300)

    def test_ahead_of_demand_but_not_hot_pages(self):
        vm, probe = self.scattered_guest()
        fragments = fragmentation.Fragments(vm)
        vm.load_driver("realign=0 compact_percent=50")
        wait_for(lambda: vm.driver_state()["state"] == "scarce", what="the host map")
        vm.await_rounds(QUIET_SECONDS)
        self.assertEqual(fragments.moved_and_wrong(), (0, 0))

        fragments.cool()
        scenarios.await_bookings(vm, 40, seconds=LIMIT_SECONDS)
        vm.workload.do("alloc heap 64 huge")
        self.assertGreaterEqual(probe.coverage(), 0.9)
        moved, wrong = fragments.moved_and_wrong()
        self.assertGreater(moved, 0)
        self.assertEqual(wrong, 0)

    def test_a_guest_with_only_base_pages_counts_as_having_the_driver(self):
        vm = self.boot(driver=False, **fragmentation.vm_options())
        fragmentation.Fragments(vm)
        vm.load_driver()
        self.assertEqual(vm.query()["heat-source"], "guest")

    def test_nothing_is_made_or_kept_ahead_of_demand_for_a_short_host(self):
        channel, split = self.host.channel(), 300
        options = fragmentation.vm_options() | {"args": qtest_args(channel), "carrier": "device"}
        vm = self.boot(driver=False, **options)
        fragmentation.Fragments(vm).cool()
        vm.load_driver("realign=0 gather=0 compact_percent=50 booking_timeout=1")
        teller = LevelTeller(vm, channel)
        teller.take_over()
        teller.tell("saving", split)
        wait_for(lambda: vm.driver_figure("compactions"), seconds=LIMIT_SECONDS, what="compaction")

        teller.tell("short", split)
        wait_for(lambda: not vm.driver_figure("booked"), what="the reserve to go")
        compactions = vm.driver_figure("compactions")
        vm.await_rounds(QUIET_SECONDS)
        self.assertEqual(vm.driver_figure("compactions"), compactions)

    def test_unmovable_fragments_are_given_up(self):
        """:avocado: tags=slow"""
        vm, probe = self.scattered_guest()
        vm.workload.do("alloc heap 256 huge", "hot heap")
        fragmentation.pin_fragments(vm)
        vm.load_driver()
        self.assertEqual(vm.driver_state()["mode"], "redirect")

        def effort():
            """Not compact_ms: a futile attempt can end within one tick of the scheduler."""
            with (
                strain.counting(vm, r"pgmigrate_\w+") as migrations,
                strain.counting_calls(vm, "vh_read_contents") as calls,
            ):
                vm.await_rounds(REST_SECONDS)
            return calls["vh_read_contents"] + migrations[0]

        wait_for(effort, what="a first attempt")
        wait_for(lambda: not effort(), seconds=LIMIT_SECONDS, what="compaction to back off")
        self.assertLess(probe.coverage(), 0.9, "it should still have had a reason to try")
