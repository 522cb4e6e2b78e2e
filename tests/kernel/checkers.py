# SPDX-License-Identifier: GPL-2.0-or-later
"""What only the debug kernel can show."""

from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import scenarios
from harness.machines.vm import SMALL_MIB


class Checkers(VmTest):
    """:avocado: enable"""

    def tearDown(self):
        try:
            # Lockdep turns itself off at its first finding, and when its tables are full.
            self.assertRegex(self.vm.shell.run("cat /proc/lockdep_stats"), r"debug_locks: +1")
        finally:
            super().tearDown()

    def guest(self):
        self.vm = self.boot(device="promote=off", memory_mib=SMALL_MIB, prealloc=True, driver=False)
        scenarios.scatter_host_pages(self.vm)
        return self.vm

    def test_the_module_is_built_with_them(self):
        vm = self.guest()
        self.assertIn("KernelAddressSanitizer initialized", vm.shell.run("dmesg"))
        self.assertIn("__asan_report_load8", vm.shell.run("strings /virtio_hugepage.ko"))
        self.assertEqual(vm.shell.run("sysctl -n vm.mem_profiling").strip(), "1")
        vm.load_driver("adapt_period=1")
        wait_for(lambda: vm.driver_figure("timeout_ms") != 30000, what="a new time-out")
        self.assertIn("schedule_lock", vm.shell.run("grep schedule /proc/lockdep"))

    def test_unload_under_churn(self):
        vm = self.guest()
        vm.workload.do("churn on")
        for cycle in range(6):
            vm.load_driver()
            if cycle % 2:
                wait_for(lambda: vm.driver_figure("placements"), pause=0.05, what="a placement")
            vm.unload_driver()
        vm.workload.do("churn off")

    def test_out_of_memory(self):
        vm = self.guest()
        vm.load_driver()
        scenarios.await_bookings(vm, 32)
        vm.shell.run(
            f"! dd if=/dev/zero of=/dev/null bs={int(vm.meminfo_mib('MemTotal'))}M count=1"
        )
        self.assertEqual(vm.driver_figure("booked"), 0)
        log = vm.shell.run("dmesg -c")
        self.assertIn("Killed process", log)
        self.assertNotRegex(log, "WARNING:|BUG:")
