# SPDX-License-Identifier: GPL-2.0-or-later
"""The pool holds what is needed and no more, and goes before anything else does."""

from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import scenarios, strain
from harness.machines.probe import FRAME_BYTES, Probe


class Booking(VmTest):
    """:avocado: enable"""

    def guest(self, parameters="", bookings=160, **options):
        vm = self.boot(**strain.vm_options(**options))
        scenarios.scatter_host_pages(vm)
        vm.load_driver(parameters)
        scenarios.await_bookings(vm, bookings)
        return vm

    def test_a_child_cgroup_keeps_its_page_cache(self):
        vm = self.guest()
        with strain.counting(vm, "pgalloc_dma") as last_resort:
            self.assertEqual(strain.pages_lost_by_a_child_cgroup(vm, 700), 0)
        # Once allocations reach that zone, the pool has to win a race against reclaim.
        self.assertEqual(last_resort, [0])
        self.assertGreater(vm.driver_figure("yields"), 32)

    def test_no_allocation_goes_to_another_node(self):
        vm = self.guest(bookings=240, memory_mib=1536, args=strain.TWO_NODES)
        self.assertEqual(strain.pages_spilled_to_another_node(vm, 560), 0)
        self.assertGreater(vm.driver_figure("yields"), 32)

    def test_the_reserve_is_bounded_and_stays(self):
        vm = self.guest("reserve_mib=64 booking_timeout=1", bookings=32)
        vm.await_rounds(4)
        wait_for(lambda: vm.driver_figure("booked"), (32).__eq__, what="just the reserve")
        # Some 180 frames could be booked. The shell's own huge pages take a few.
        self.assertLess(vm.driver_figure("bookings"), 64)
        vm.workload.do("alloc heap 256 huge", "hot heap")
        self.await_coverage(vm, 0.95)

    def test_pinned_and_locked_heaps_are_left_alone(self):
        vm = self.boot(**strain.vm_options())
        probe, heaps = scenarios.scatter_host_pages(vm), ("pin", "lock")
        for how in heaps:
            vm.workload.do(f"alloc {how} 128 huge", f"hot {how}", f"{how} {how}")
            self.assertLess(probe.coverage(how), 0.7)
        before = list(map(vm.workload.frames, heaps))
        vm.load_driver("reserve_mib=0 booking_timeout=1")
        wait_for(lambda: vm.driver_state()["state"] == "scarce", what="the host map")
        vm.await_rounds(10)
        self.assertEqual(list(map(vm.workload.frames, heaps)), before)
        self.assertEqual(vm.driver_figure("bookings"), 0)

    def test_a_poisoned_frame_is_not_handed_out(self):
        vm = self.boot(**strain.vm_options(driver=True))
        vm.trace_bookings()
        scenarios.book_scattered_frames(vm, 160)
        vm.await_rounds(3)
        booked = vm.traced_bookings().keys() & Probe(vm).host_huge()
        frame = min(booked)
        address = frame * FRAME_BYTES + 300 * 4096
        vm.shell.run(f"echo {address} >/sys/devices/system/memory/hard_offline_page; dmesg -c")
        vm.workload.do("alloc heap 512 huge")
        heap = set(vm.workload.frames("heap"))
        self.assertGreater(len(heap & booked), 0.9 * len(booked))
        self.assertNotIn(frame, heap)

    def test_the_atomic_reserve_is_left_alone(self):
        vm = self.boot(**strain.vm_options())
        strain.fill_the_atomic_reserve(vm)
        reserved = strain.atomic_reserve_frames(vm)
        self.assertGreater(reserved, 1)
        Probe(vm).split_share(0.2)
        vm.load_driver("reserve_mib=1024 pool_percent=90")
        scenarios.await_bookings(vm, 256)
        vm.await_rounds(3)
        self.assertEqual(strain.atomic_reserve_frames(vm), reserved)

    def test_the_maps_go_on_while_a_booking_is_held_up(self):
        vm = self.boot(**strain.vm_options(driver=True))
        hog = strain.hog_cpu(vm, 1)
        scenarios.scatter_host_pages(vm)
        wait_for(lambda: vm.driver_state()["state"] == "scarce", what="the host map")
        before = vm.query()["guest-huge"]
        vm.workload.do("alloc heap 128 huge")
        wait_for(lambda: vm.query()["guest-huge"] >= before + 60, seconds=15, what="a new map")
        self.assertEqual(vm.driver_figure("bookings"), 0, "nothing was held up")
        vm.shell.run(f"kill -KILL {hog}")
        scenarios.await_bookings(vm, 64)

    def test_rounds_and_an_unplug_go_on_while_ftrace_is_held_up(self):
        # An idle CPU would leave its timers to the hogged one, and SRCU's work would starve there.
        vm = self.guest("booking_timeout=1", append="nohz=off")
        vm.set_parameter("reserve_mib", 0)
        wait_for(lambda: vm.driver_figure("booked") == 0, what="the pool to empty")
        hog = strain.hog_cpu(vm, 1)

        def is_held_up():
            return "unregister_ftrace_function" in vm.shell.run("cat /proc/[0-9]*/stack; true")

        wait_for(is_held_up, what="the redirect's removal")
        vm.await_rounds(3)
        vm.qmp("device_del", id="hugepage")
        wait_for(lambda: '"hugepage"' not in vm.hmp("info pci"), what="the unplug")
        self.assertTrue(is_held_up())
        vm.shell.run(f"kill -KILL {hog}")
