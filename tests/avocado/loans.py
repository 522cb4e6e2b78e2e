# SPDX-License-Identifier: GPL-2.0-or-later
"""Extra memory is a loan, and a collapse has a price for others."""

import random
import re
import time

from harness.base import paths
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads.repair import CGROUP, IN_CGROUP, make_cgroup, vmstat
from harness.loads.sharing import KSM, fragment, merged_mib, start_ksm
from harness.machines.launcher import CARRIER, PLAIN, dropping_privileges, launched
from harness.machines.probe import FRAME_BYTES, HostProbe
from harness.machines.process import kib_field
from harness.machines.vm import TRACING
from harness.peers.daemon import Daemon
from harness.peers.qtest_guest import COLD, HOT, HUGE, Run

THP = "/sys/kernel/mm/transparent_hugepage"
POOL = "/proc/sys/vm/nr_hugepages"
STALL_MINUTES = 3
FRAMES = range(4, 124)


class Loans(VmTest):
    """
    :avocado: enable
    :avocado: tags=emulated
    """

    def merge_under_a_limit(self, **options):
        vm, merged = self.qtest_guest(prefix=IN_CGROUP, **options).drive(), FRAMES[:70]
        probe = HostProbe(vm)
        vm.fill(merged)
        vm.report(Run(merged.start, len(merged), HUGE, COLD))
        start_ksm(self.host, pages=20_000)
        wait_for(
            lambda: probe.merged_pages(merged) > 0.99 * 512 * len(merged),
            seconds=240,
            what="KSM to merge it all",
        )
        self.host.write(f"{KSM}/run", 0)
        limit = int(self.host.read(f"{CGROUP}/memory.current")) + (150 << 20)
        self.host.write(f"{CGROUP}/memory.max", limit)

        vm.report(Run(merged.start, len(merged), HUGE, HOT))
        vm.await_scans(3)
        self.assertGreater(probe.merged_pages(merged), 0.99 * 512 * len(merged))
        self.await_state(vm, "limited", "its cgroup's memory limit")
        vm.fill(FRAMES[70:], 2)
        self.assertGreater(probe.merged_pages(merged), 0.99 * 512 * len(merged))
        self.assertEqual(vmstat(self.host, "oom_kill"), 0)

        self.host.write(f"{CGROUP}/memory.max", "max")
        wait_for(lambda: probe.host_huge() >= set(merged), seconds=240, what="the loan")

    def test_nothing_is_unmerged_under_a_limit_in_reach(self):
        make_cgroup(self.use_emulated_host(memory_mib=1024))
        self.merge_under_a_limit(args=dropping_privileges(CARRIER))

    def test_a_budget_that_never_binds_does_not_fight_ksm(self):
        host = self.use_emulated_host(memory_mib=1024)
        vm, frames = self.qtest_guest(device="budget=200M"), FRAMES[:4]
        probe = HostProbe(vm)
        # Linux cannot collapse a frame that maps one merged page twice.
        for frame in frames:
            vm.bus.write(frame * FRAME_BYTES, random.Random(1).randbytes(FRAME_BYTES))
        scans = int(host.read(f"{KSM}/full_scans"))
        start_ksm(host, pages=20_000)
        wait_for(lambda: int(host.read(f"{KSM}/full_scans")) >= scans + 3, what="KSM's passes")
        # At this pace, KSM cannot make up for a collapse.
        start_ksm(host, pages=10)
        vm.await_scans(6)
        self.assertGreater(probe.merged_pages(frames), 0.99 * 512 * len(frames))

    def test_freed_zero_pages_stay_free_if_khugepaged_may_fill_none(self):
        host = self.use_emulated_host(memory_mib=1024)
        host.write(f"{THP}/khugepaged/max_ptes_none", 0)
        vm, frames = self.qtest_guest(), FRAMES[:32]
        for frame in frames:
            vm.bus.do("memset", frame * FRAME_BYTES, 280 * 4096, 1)
        probe = HostProbe(vm)
        vm.await_scans(2)
        probe.split(frames)
        vm.await_scans(3)
        self.assertEqual(probe.host_huge() & set(frames), set())

        host.write(f"{THP}/khugepaged/scan_sleep_millisecs", 3600_000)
        host.write(f"{THP}/khugepaged/max_ptes_none", 511)
        wait_for(lambda: probe.host_huge() >= set(frames), what="the repair")

    def test_a_short_host_gets_its_memory_back(self):
        """:avocado: tags=slow"""
        host = self.use_emulated_host(memory_mib=2048, stock_qemu=True)

        def guest_under_ksm(**options):
            vm = self.boot(memory_mib=640, **options)
            vm.workload.do("alloc heap 256 twins", "busy heap 16")
            start_ksm(host, pages=20_000)
            return vm

        stock, began = guest_under_ksm(**PLAIN), time.monotonic()
        goal = 0.95 * wait_for(
            lambda: merged_mib(stock, "heap"), lambda mib: mib > 250, seconds=240, what="KSM"
        )
        self.log.info("stock has merged after %.0f s", time.monotonic() - began)
        host.write(f"{KSM}/run", 0)
        self.finish(stock, check=False)

        daemon = Daemon(host)
        vm = guest_under_ksm(**launched(runtime_dir=daemon.runtime_dir))
        wait_for(lambda: daemon.ask("status")["vms"][0]["heat_source"] == "host", what="heat")
        self.await_coverage(vm, 0.95, seconds=240)

        began = time.monotonic()
        while (available := kib_field(host.read("/proc/meminfo"), "MemAvailable") >> 10) > 56:
            host.write(POOL, int(host.read(POOL)) + (available - 48) // 2)
        wait_for(lambda: merged_mib(vm, "heap") >= goal, seconds=240, what="KSM to merge")
        self.log.info("merged after %.0f s", time.monotonic() - began)

        host.write(POOL, 0)
        host.write(f"{KSM}/run", 0)
        began = time.monotonic()
        self.await_coverage(vm, 0.95, seconds=400)
        self.log.info("backed after %.0f s", time.monotonic() - began)


class Price(VmTest):
    """
    :avocado: enable
    :avocado: tags=emulated
    """

    def split_puppet(self):
        vm = self.qtest_guest(device="promote=off")
        vm.fill(FRAMES)
        HostProbe(vm).split(FRAMES)
        return vm

    def call_interrupts_of_first_cpu(self):
        return int(re.findall(r"CAL: +(\d+)", self.host.read("/proc/interrupts"))[0])

    def interrupts_a_second(self, seconds):
        before = self.call_interrupts_of_first_cpu()
        time.sleep(seconds)
        return (self.call_interrupts_of_first_cpu() - before) / seconds

    def test_isolated_cpus_are_spared(self):
        """:avocado: tags=slow"""
        host = self.use_emulated_host(memory_mib=1024)
        vm = self.split_puppet()
        # isolcpus leaves these threads on the boot CPU, and an operator would move them.
        for pid in host.run(["pidof", "rcu_preempt", "khugepaged"]).split():
            host.run(["taskset", "-p", "6", pid])
        host.start(["taskset", "1", "sh", "-c", "while :; do :; done"], host.new_path("log"))
        probe = HostProbe(vm)
        host.write(f"{THP}/khugepaged/scan_sleep_millisecs", 1000)
        wait_for(lambda: probe.host_huge() & set(FRAMES), what="khugepaged to reach the frames")
        # A new setting wakes khugepaged, which then works three times in this window.
        host.write(f"{THP}/khugepaged/scan_sleep_millisecs", 10_000)
        by_khugepaged = self.interrupts_a_second(29)

        host.write(f"{THP}/khugepaged/scan_sleep_millisecs", 3600_000)
        time.sleep(2)
        vm.set("promote", True)
        by_us = self.interrupts_a_second(29)
        self.log.info("interrupts a second: khugepaged %.2f, ours %.2f", by_khugepaged, by_us)
        self.assertGreater(vm.query()["promotions"], 0)
        self.assertLessEqual(by_us, by_khugepaged)

    def test_a_stall_stops_collapses(self):
        host = self.use_emulated_host(memory_mib=1024, programs=[paths.HOG])
        vm, log = self.split_puppet(), host.new_path("hog.log")
        host.start([paths.HOG, "0"], log)
        wait_for(lambda: "spinning" in host.read(log), what="the real-time task")
        vm.set("promote", True)
        self.await_state(vm, "promoting", "would stall the VM")

    def test_at_most_one_collapse_a_minute_stalls(self):
        """:avocado: tags=slow"""
        host = self.use_emulated_host(memory_mib=1024, programs=[paths.HOG])
        vm = self.split_puppet()
        host.write(f"{THP}/khugepaged/scan_sleep_millisecs", 3600_000)
        # The kernel lists each call that takes over 100 ms.
        host.write(f"{TRACING}/set_ftrace_filter", "madvise_collapse")
        host.write(f"{TRACING}/tracing_thresh", 100_000)
        host.write(f"{TRACING}/current_tracer", "function_graph")
        hog = ["sh", "-c", f"while :; do {paths.HOG} 0 & sleep 2; kill $!; done"]
        log = host.new_path("hog.log")
        host.start(hog, log)
        wait_for(lambda: "spinning" in host.read(log), what="the real-time task")
        vm.set("promote", True)
        for _ in range(STALL_MINUTES * 12 - 1):
            HostProbe(vm).split(FRAMES)
            time.sleep(5)
        stalls = re.findall(r"([\d.]+) us .*madvise_collapse", host.read(f"{TRACING}/trace"))
        self.log.info("The stalls took %s microseconds", stalls)
        self.assertIn(len(stalls), range(1, STALL_MINUTES + 1))

    def test_nothing_is_compacted_against_the_hosts_setting(self):
        """:avocado: tags=slow"""
        host = self.use_emulated_host(memory_mib=1024)
        vm = self.split_puppet()
        fragment(host)
        host.write(f"{THP}/defrag", "never")
        host.write(f"{THP}/khugepaged/defrag", 0)
        stalls = vmstat(host, "compact_stall")
        vm.set("promote", True)
        wait_for(lambda: vm.query()["promotion-failures"] >= 3, what="some tries")
        # One try may show that a free block is the kernel's own, as for atomic allocations.
        self.assertLessEqual(vmstat(host, "compact_stall") - stalls, 1)
        stalls = vmstat(host, "compact_stall")
        host.write(f"{THP}/defrag", "madvise")
        wait_for(lambda: vmstat(host, "compact_stall") > stalls, what="a try that compacts")
