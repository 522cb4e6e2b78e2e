# SPDX-License-Identifier: GPL-2.0-or-later
"""The heat sampler costs little, and takes nothing from reclaim or from an isolated CPU."""

import time

from harness.base.paths import Kernel
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import scenarios, strain
from harness.loads.agent import Agent

# The host asks for heat only while it decides something, as under a budget.
WANTS_HEAT = "budget=1000M"
# Longer than heat lasts that is not renewed
COOLING_SECONDS = 30
# The module calls it once for each sample.
SAMPLE = "vh_begin_walk"


class Sampling(VmTest):
    """:avocado: enable"""

    def test_reclaim_keeps_a_working_set_without_the_idle_flag(self):
        vm = self.boot(**strain.vm_options(Kernel.find("6.1."), device=WANTS_HEAT, driver=True))
        # The heap has 98,304 pages.
        self.assertLess(strain.swap_ins_beside_a_stream(vm, 6), 1000)
        self.assertGreater(strain.vmstat(vm, "pgsteal_file"), 0, "reclaim never ran")

    def test_an_isolated_cpu_is_not_interrupted(self):
        vm = self.boot(**strain.vm_options(append=strain.ISOLATE, cpus=3))
        strain.spin_on_the_isolated_cpu(vm)
        vm.load_driver()
        Agent(vm)
        scenarios.allocate_heap(vm)
        before = strain.calls_between_cpus(vm)[strain.ISOLATED_CPU]
        scenarios.scatter_host_pages(vm)
        self.await_coverage(vm, 0.9)
        vm.await_rounds(12)
        self.assertEqual(strain.calls_between_cpus(vm)[strain.ISOLATED_CPU], before)

    def test_a_cpu_that_keeps_its_tick_stops_all_booking(self):
        vm = self.boot(**strain.vm_options(append="isolcpus=1", driver=True))
        scenarios.scatter_host_pages(vm)
        wait_for(lambda: vm.driver_state()["state"] == "scarce", what="the host map")
        vm.await_rounds(2)
        self.assertEqual(vm.driver_state()["mode"], "report-only")
        self.assertEqual(vm.driver_figure("bookings"), 0)
        self.assertIn("not nohz_full", vm.shell.run("dmesg"))
        vm.unload_driver()
        vm.load_driver("spare_isolated=0")
        scenarios.await_bookings(vm, 64)

    def test_heat_is_sampled_only_when_it_is_needed(self):
        vm = self.boot(prealloc=True)
        vm.workload.do("alloc heap 64 huge", "hot heap", "alloc idle 512 huge")
        Agent(vm)

        def in_use_mib():
            return vm.query()["in-use"]["aligned"] >> 20

        # Memory whose heat is unknown counts as in use.
        vm.await_rounds(12)
        with strain.counting_calls(vm, SAMPLE) as calls:
            vm.await_rounds(COOLING_SECONDS)
        # These are for the agent's surveys.
        self.assertLessEqual(calls[SAMPLE], 3)
        self.assertGreaterEqual(in_use_mib(), 512)
        vm.set("budget", 1022 << 20)
        wait_for(in_use_mib, lambda mib: 60 <= mib < 128, what="the idle memory to cool")
        vm.set_parameter("sample_heat", 0)
        wait_for(in_use_mib, lambda mib: mib >= 512, what="heat to be unknown again")

    def test_stable_heat_is_sampled_less_often(self):
        vm = self.boot(**strain.vm_options(device=WANTS_HEAT, driver=True))
        vm.workload.do("alloc heap 128 huge", "hot heap")

        def samples_in_16_seconds():
            with strain.counting_calls(vm, SAMPLE) as calls:
                time.sleep(16)
            return calls[SAMPLE]

        self.assertGreaterEqual(samples_in_16_seconds(), 5)
        wait_for(samples_in_16_seconds, (2).__eq__, seconds=120, what="a sample in 8 s")
        self.assertGreaterEqual(vm.query()["in-use"]["aligned"], 120 << 20)
        vm.workload.do("cold heap")
        wait_for(lambda: vm.query()["in-use"]["aligned"] < 32 << 20, what="the heap to cool")

    def test_a_process_whose_mmap_lock_is_busy_stays_hot(self):
        vm = self.boot(device=WANTS_HEAT)
        vm.workload.do("alloc heap 128 huge", "hot heap")
        vm.await_rounds(6)
        vm.workload.do("contend on")
        for _ in range(COOLING_SECONDS // 3):
            vm.await_rounds(3)
            self.assertGreaterEqual(vm.query()["in-use"]["aligned"], 120 << 20)
        vm.workload.do("contend off", "cold heap")
        wait_for(lambda: vm.query()["in-use"]["aligned"] < 32 << 20, what="the heap to cool")

    def test_idle_forked_workers_do_not_slow_it_down(self):
        vm = self.boot(**strain.vm_options(memory_mib=2048))
        strain.fork_idle_workers(vm, 120, 512)
        scenarios.allocate_base_heap(vm, 128)
        scenarios.scatter_host_pages(vm)
        vm.load_driver()
        Agent(vm)
        self.await_coverage(vm, 0.95)

    def test_idle_processes_are_not_walked(self):
        vm = self.boot(**strain.vm_options(device=WANTS_HEAT, driver=True))
        strain.fork_idle_workers(vm, 10, 256)
        vm.await_rounds(5)
        with strain.counting_calls(vm, SAMPLE, "vh_sample_table") as calls:
            vm.await_rounds(8)
        self.assertGreater(calls[SAMPLE], 1)
        # Each has 128 page tables. Their parent has a thread that wakes, so it is walked.
        self.assertLess(calls["vh_sample_table"] / calls[SAMPLE], 2 * 128)

    def test_memory_that_has_long_been_hot_costs_few_flushes(self):
        vm = self.boot(**strain.vm_options(device=WANTS_HEAT, driver=True, cpus=1))
        vm.workload.do("alloc heap 64 huge", "hot heap")
        with strain.counting_calls(vm, SAMPLE, "vh_flush_user_tlb") as calls:
            # Polling would start processes in the guest, whose new memory needs flushes too.
            # A stalled driver fails the lower bound.
            time.sleep(50)
        self.log.info("%s", calls)
        # The first six samples flush, and then one in five.
        self.assertGreater(calls["vh_flush_user_tlb"], 6)
        self.assertLess(calls["vh_flush_user_tlb"], calls[SAMPLE] * 2 / 3)
