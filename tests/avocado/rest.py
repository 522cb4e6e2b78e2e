# SPDX-License-Identifier: GPL-2.0-or-later
"""The module and the agent sleep while there is nothing to do, and work in short slices."""

import time

from harness.base.paths import Kernel
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import scenarios, schedule, strain
from harness.loads.agent import GENEROUS, Agent, await_huge, set_thp
from harness.machines.host import LocalHost

# Longer than the 32 s between two rounds of a driver at rest
WINDOW_SECONDS = 60


class Rest(VmTest):
    """:avocado: enable"""

    def resting_guest(self, *commands):
        vm = self.boot()
        set_thp(vm, "madvise")
        agent = Agent(vm, GENEROUS)
        vm.workload.do("alloc heap 128 huge", *commands)

        def wakeups():
            with schedule.tracing(vm, agent.pid) as activity:
                time.sleep(WINDOW_SECONDS)
            self.log.info("%d wake-ups in %d s", activity.wakeups, WINDOW_SECONDS)
            return activity.wakeups

        # The intervals take this long to grow.
        time.sleep(45)
        wait_for(wakeups, lambda count: 0 < count <= WINDOW_SECONDS / 5, seconds=150, what="rest")

        return vm, agent

    def test_an_idle_guest(self):
        vm, agent = self.resting_guest()
        # Each limit here is shorter than the time-out that would otherwise wake them.
        before = vm.query()["guest-huge"]
        vm.workload.do("alloc more 64 huge")
        wait_for(lambda: vm.query()["guest-huge"] >= before + 30, seconds=10, what="a new map")
        vm.workload.do("alloc plain 8 plain", "busy plain")
        wait_for(lambda: "promote pid" in agent.log(), seconds=25, what="a promotion")
        await_huge(vm.workload, "plain", 4)
        agent.stop()

    def test_a_busy_guest(self):
        vm, agent = self.resting_guest("busy heap")
        set_thp(vm, "never")
        wait_for(lambda: "set to never" in agent.log(), seconds=10, what="the new setting")
        vm.unload_driver()
        wait_for(lambda: "waiting for" in agent.log(), seconds=10, what="the driver's absence")
        vm.load_driver()
        wait_for(lambda: agent.log().count("set to never") == 2, seconds=15, what="the driver")
        agent.stop()


class Slices(VmTest):
    """:avocado: enable"""

    def test_a_long_walk_sleeps_and_lets_rounds_through(self):
        """The time of a slice is for bench/guest.py to say."""
        # The guest's clock counts instructions, so a busy machine cannot lengthen a slice.
        self.host = self.own(LocalHost("tcg"))
        clock = ["-icount", "shift=0" if Kernel.for_guests().has_kasan else "shift=3"]
        vm = self.boot(**strain.vm_options(memory_mib=2048, cpus=1, args=clock))
        set_thp(vm, "madvise")
        vm.workload.do("alloc heap 1536 base")
        strain.fork_idle_workers(vm, 40, 128)
        vm.load_driver()
        with (
            strain.counting_calls(vm, "vh_begin_walk", "vh_walk_processes") as calls,
            schedule.tracing(vm) as activity,
        ):
            verdicts = vm.shell.run("virtio-hugepage-agent explain --samples 2 $(pidof workload)")
        self.log.info("%s in %d slices", calls, len(activity.slices_ms))
        self.assertGreater(calls["vh_walk_processes"], calls["vh_begin_walk"])
        self.assertGreater(activity.wakeups, sum(activity.slices_ms) / 10)
        # A walk that was resumed lists each range once.
        addresses = [line.split()[0] for line in verdicts.splitlines() if line.startswith("0x")]
        self.assertGreaterEqual(len(addresses), 768)
        self.assertEqual(len(addresses), len(set(addresses)))

    def test_the_cpu_credit_bounds_rebooking(self):
        """:avocado: tags=slow"""
        vm = self.boot(**strain.vm_options())
        scenarios.scatter_host_pages(vm)
        # Each booking ends at once, and the churn keeps up the demand for more.
        vm.load_driver("booking_timeout=0 reserve_mib=0")
        vm.workload.do("churn on")

        def cpu_share():
            start = time.monotonic()
            with schedule.tracing(vm) as activity:
                time.sleep(8)
                seconds = time.monotonic() - start
            self.log.info("%.0f ms in %.1f s", sum(activity.slices_ms), seconds)
            return sum(activity.slices_ms) / 1000 / seconds

        vm.await_rounds(40)
        self.assertLess(cpu_share(), 0.33)
        vm.workload.do("churn off")
