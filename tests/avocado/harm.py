# SPDX-License-Identifier: GPL-2.0-or-later
"""The driver takes nothing from the guest that the guest needs."""

from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import scenarios

PARAMETERS = "/sys/module/virtio_hugepage/parameters"


class Harm(VmTest):
    """:avocado: enable"""

    def guest_with_bookings(self, **options):
        vm = self.boot(device="promote=off", prealloc=True, **options)
        available = vm.meminfo_mib("MemAvailable")
        scenarios.book_scattered_frames(vm, 160)
        # Linux takes its low watermark, some 50 MiB, off what is reclaimable.
        self.assertGreater(vm.meminfo_mib("MemAvailable"), available - 96)
        return vm

    def test_a_healthy_host_is_left_alone(self):
        vm = self.boot()
        scenarios.allocate_heap(vm)
        self.await_coverage(vm, 0.95)
        wait_for(lambda: vm.query()["aligned"] >= 120, what="the heap's report")
        state = vm.driver_state()
        self.assertEqual(
            (state["state"], state["bookings"], state["hooked"]), ("healthy", "0", "0")
        )
        self.assertLessEqual(vm.query()["promotions"], 2)

    def test_the_pool_yields_to_base_pages(self):
        vm = self.guest_with_bookings()
        # Under KASAN, the next step outlasts the usual time-out.
        vm.set_parameter("booking_timeout", 600)
        vm.workload.do("alloc most 700 base")
        # No OOM notifier yet: the shrinker did this.
        self.assertGreater(vm.driver_figure("booked"), 0)
        self.assertGreater(vm.driver_figure("yields"), 32)
        vm.workload.do("alloc rest 128 base")

    def test_the_last_frames_go_before_a_process_does(self):
        vm = self.guest_with_bookings()
        vm.shell.run("! dd if=/dev/zero of=/dev/null bs=950M count=1")
        self.assertEqual(vm.driver_figure("booked"), 0)
        self.assertIn("Killed process", vm.shell.run("dmesg -c"))

    def test_bookings_time_out_and_come_back_on_demand(self):
        vm = self.guest_with_bookings()
        free = vm.free_mib()
        vm.set_parameter("reserve_mib", 0)
        vm.shell.run(f"echo 3 >{PARAMETERS}/booking_timeout")
        wait_for(lambda: vm.driver_figure("booked") == 0, seconds=20, what="the time-out")
        self.assertGreater(vm.free_mib(), free + 250)
        wait_for(lambda: vm.driver_state()["hooked"] == "0", what="the redirect to go")

        vm.shell.run(f"echo 30 >{PARAMETERS}/booking_timeout")
        vm.workload.do("alloc heap 64 huge", "hot heap")
        self.await_coverage(vm, 0.9)

        # Bookings now expire faster than they are made, as in a very slow guest. Replacing them
        # must not keep the demand alive.
        vm.set_parameter("booking_timeout", 0)
        vm.workload.do("alloc burst 128 huge")
        wait_for(lambda: vm.driver_state()["hooked"] == "0", seconds=90, what="booking to end")

    def test_load_and_unload_under_churn(self):
        vm = self.boot(device="promote=off", prealloc=True, driver=False)
        scenarios.scatter_host_pages(vm)
        free = vm.free_mib()
        vm.workload.do("churn on")
        for cycle in range(30):
            vm.load_driver()
            # Every other time, unload in the middle of the first bookings.
            if cycle % 2:
                wait_for(lambda: vm.driver_figure("placements"), pause=0.05, what="a placement")
            vm.unload_driver()
        vm.workload.do("churn off")
        # A frame lost in every other cycle would be 30 MiB.
        wait_for(vm.free_mib, lambda mib: mib > free - 16, what="the memory to come back")
        self.assertLess(vm.meminfo_mib("KReclaimable") - vm.meminfo_mib("SReclaimable"), 1)
