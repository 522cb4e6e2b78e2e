# SPDX-License-Identifier: GPL-2.0-or-later
"""How frames come into the pool, and how they leave it unused."""

from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import scenarios, strain
from harness.machines.probe import Probe

FRAME_AT_4G = 2048
DIMM = [
    *("-m", "1024,slots=1,maxmem=2G"),
    *("-object", "memory-backend-ram,id=dimm,size=256M,prealloc=on"),
    *("-device", "pc-dimm,memdev=dimm"),
]
DIMM_BLOCKS = "/sys/devices/system/memory/memory32 /sys/devices/system/memory/memory33"


class Pool(VmTest):
    """:avocado: enable"""

    def kicks_for_freed_huge_pages(self, vm):
        """How often the allocator's hook wakes the driver while huge pages are freed"""
        scenarios.await_bookings(vm, 160)
        wait_for(lambda: vm.driver_figure("hooked"), what="the hooks")
        vm.workload.do("alloc some 16 huge")
        frames = set(vm.workload.frames("some"))
        vm.await_rounds(2)
        vm.trace_bookings()
        with strain.counting_calls(vm, "vh_kick_later") as calls:
            vm.workload.do("free some")
            wait_for(lambda: frames & vm.traced_bookings().keys(), what="a booking")
        return calls["vh_kick_later"]

    def test_freed_huge_pages_go_back_in_the_bucket(self):
        """bench/booking.py measures how much sooner they do than with the scans alone."""
        vm = self.boot(device="promote=off", prealloc=True, driver=False)
        probe = scenarios.scatter_host_pages(vm)
        vm.load_driver("realign=0 booking_timeout=600 watch_frees=0")
        self.assertEqual(self.kicks_for_freed_huge_pages(vm), 0)
        vm.unload_driver()

        vm.load_driver("realign=0 booking_timeout=600")
        self.assertGreater(self.kicks_for_freed_huge_pages(vm), 0)
        scenarios.allocate_heap(vm)
        self.assertGreaterEqual(probe.coverage(), 0.9)
        self.assertGreaterEqual(scenarios.reuse(vm).coverage, 0.9)

    def test_only_a_pool_that_runs_low_wakes_the_driver(self):
        vm = self.boot(device="promote=off", prealloc=True, driver=False)
        scenarios.scatter_host_pages(vm)
        vm.load_driver("realign=0 watch_frees=0")
        scenarios.await_bookings(vm, 160)
        wait_for(lambda: vm.driver_figure("hooked"), what="the hooks")

        def kicks(command):
            with strain.counting_calls(vm, "vh_kick_later") as calls:
                vm.workload.do(command)
            return calls["vh_kick_later"]

        self.assertEqual(kicks("alloc few 16 huge"), 0)
        self.assertGreater(kicks("alloc many 320 huge"), 0)

    def test_bookings_that_the_host_splits_make_way(self):
        vm = self.boot(device="promote=off", prealloc=True, driver=False)
        vm.load_driver("realign=0 booking_timeout=600 pool_percent=30")
        probe = Probe(vm)
        vm.trace_bookings()
        probe.split_share(0.1)
        scenarios.await_bookings(vm, 140)
        vm.await_rounds(2)

        first = set(vm.traced_bookings())
        probe.split(first)
        wait_for(lambda: len(vm.traced_bookings().keys() - first) >= 128, what="other bookings")
        vm.workload.do("alloc heap 256 huge")
        self.assertGreaterEqual(probe.coverage(), 0.9)

    def test_bookings_do_not_keep_memory_online(self):
        vm = self.boot(
            device="promote=off",
            prealloc=True,
            args=DIMM,
            append="memhp_default_state=online_movable",
        )
        vm.set_parameter("booking_timeout", 600)
        vm.trace_bookings()
        scenarios.scatter_host_pages(vm)

        def await_bookings_in_dimm():
            wait_for(
                lambda: sum(frame >= FRAME_AT_4G for frame in vm.traced_bookings()) >= 24,
                what="bookings in the DIMM",
            )

        def set_dimm(state):
            # Offlining would try for ever to move a booked frame.
            vm.shell.run(
                f"timeout 60 sh -ec 'for b in {DIMM_BLOCKS}; do echo {state} >$b/state; done'"
            )

        await_bookings_in_dimm()
        set_dimm("offline")
        vm.trace_bookings()
        scenarios.await_bookings(vm, 64)
        vm.workload.do("alloc heap 64 huge")
        self.assertLess(max(vm.workload.frames("heap")), FRAME_AT_4G)
        set_dimm("online_movable")
        await_bookings_in_dimm()

    def test_the_time_out_keeps_a_trial_that_raised_coverage(self):
        """:avocado: tags=slow"""
        vm = self.boot(device="promote=off", prealloc=True, driver=False)
        scenarios.scatter_host_pages(vm)
        vm.workload.do("alloc heap 256 huge", "hot heap")
        vm.load_driver("realign=0")
        # The first period is to measure a guest that has settled.
        scenarios.await_bookings(vm, 64)
        vm.await_rounds(6)
        vm.set_parameter("adapt_period", 8)
        wait_for(lambda: vm.driver_figure("timeout_ms") == 33000, pause=0.1, what="the first trial")
        self.assertNotEqual(vm.driver_state()["timeout_signal"], "none")

        # Coverage rises within that trial, so the next one starts from its value.
        vm.set("promote", True)
        following = wait_for(
            lambda: vm.driver_figure("timeout_ms"), lambda ms: ms != 33000, what="the next trial"
        )
        self.assertEqual(following, 36300)
        vm.set_parameter("adapt_period", 0)
        wait_for(lambda: vm.driver_state()["timeout_signal"] == "none", what="the tuner to stop")
        self.assertEqual(vm.driver_figure("timeout_ms"), 30000)
