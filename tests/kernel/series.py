# SPDX-License-Identifier: GPL-2.0-or-later
"""Our kernel series, under the checkers. scripts/test --kernel-series builds its kernels."""

import re

from harness.base import paths
from harness.base.paths import Kernel
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import growth, scenarios
from harness.loads.agent import THP, Agent
from harness.loads.growth import Grower
from harness.machines import initramfs
from harness.machines.vm import SMALL_MIB

CGROUPS = "/sys/fs/cgroup"
# For each of the collapser's cases, what becomes of each collapse
OUTCOMES = {
    "full": "kept",
    "holes": "kept",
    "zero_pages": "kept",
    "khugepaged": "kept",
    "discarded": "copied",
    "lazily_freed": "kept",
    "locked": "copied",
    "shared": "copied",
    "once_shared": "kept",
    "then_forked": "kept",
    "moved": "kept",
    "shifted": "copied",
    "partly_unmapped": "",
    "then_partly_unmapped": "kept",
    "in_a_pipe": "refused kept",
    "pinned": "refused kept kept",
    "swapped": "copied",
    "then_swapped": "kept",
    "other_cgroup": "copied",
    "then_other_cgroup": "kept",
    "abandoned": "",
    "race": "",
}


class Series(VmTest):
    """:avocado: enable"""

    timeout = 3600

    def swap_disk(self):
        disk = self.host.new_path("swap")
        self.host.run(["truncate", "-s", "64M", disk])
        return ["-drive", f"file={disk},format=raw,if=virtio,cache=unsafe"]

    def check_lockdep_is_alive(self, vm):
        self.assertRegex(vm.shell.run("cat /proc/lockdep_stats"), r"debug_locks: +1")

    def test_a_random_heap_is_promoted_in_place(self):
        vm = self.boot(**growth.vm_options(Kernel("debug-series")))
        probe = growth.prepare(vm, "booking_timeout=600")
        state = vm.driver_state()
        self.assertEqual((state["mode"], state["collapse"]), ("native", "in-place"))
        # The checkers make a collapse slow, which must not decide the test.
        Agent(vm, "[agent]\ncpu-percent = 100\ngain-us-per-second = 40000\n")
        # They also make each page take milliseconds. bench/in_place.py has a heap of full size.
        grower = Grower(vm, 32)
        ranges = wait_for(
            grower.ranges,
            lambda ranges: growth.coverage(ranges, probe) >= 0.9,
            pause=3,
            what="the heap to be aligned",
        )
        coverage, kept = growth.coverage(ranges, probe), growth.kept_share(ranges)
        self.log.info("%.0f%% aligned, %.0f%% in place", 100 * coverage, 100 * kept)
        self.assertGreaterEqual(kept, 0.95)
        grower.stop()

        # Huge faults go through the hook too.
        scenarios.await_bookings(vm, 64)
        vm.workload.do("alloc heap 64 huge")
        self.assertEqual(probe.coverage(), 1)
        vm.unload_driver()
        self.check_lockdep_is_alive(vm)

    @staticmethod
    def counters(vm):
        """Those that a collapse must leave as it found them, once its process has gone"""
        vm.shell.run("cat /proc/sys/vm/stat_refresh")
        names = "nr_isolated_anon|nr_isolated_file|nr_anon_transparent_hugepages|nr_mlock"
        return vm.shell.run(f"grep -E '^({names}) ' /proc/vmstat")

    def test_what_processes_do_to_their_memory(self):
        options = {"memory_mib": SMALL_MIB, "args": self.swap_disk(), "append": "page_owner=on"}
        vm = self.boot(**growth.vm_options(Kernel("debug-series"), **options))
        growth.prepare(vm, "booking_timeout=600", frames=64)
        vm.shell.run(
            "mkswap /dev/vda && swapon /dev/vda && mount -t debugfs debug /sys/kernel/debug"
            f" && echo 100 >{THP}/khugepaged/scan_sleep_millisecs && cd {CGROUPS}"
            " && echo +memory >cgroup.subtree_control && mkdir first second; cd /"
        )
        before = self.counters(vm)

        for case, expected in OUTCOMES.items():
            outcome = " ".join(vm.shell.run(f"collapser {case}").split())
            self.assertEqual(outcome, expected, f"{case}, with {vm.driver_state()}")

        vm.unload_driver()
        vm.shell.run("swapoff /dev/vda")
        wait_for(lambda: self.counters(vm), lambda now: now == before, what="the counters")
        for name in ("first", "second"):
            wait_for(
                lambda name=name: vm.shell.run(f"head -n 1 {CGROUPS}/{name}/memory.stat"),
                lambda line: line == "anon 0\n",
                what="the cgroup's charge to go",
            )
        # A cgroup that a page still refers to stays dying for ever.
        for name in ("first", "second"):
            vm.shell.run(f"echo 1G >{CGROUPS}/{name}/memory.reclaim; rmdir {CGROUPS}/{name}")
        wait_for(
            lambda: vm.shell.run(f"cat {CGROUPS}/cgroup.stat"),
            lambda stat: "nr_dying_descendants 0" in stat,
            what="the cgroups to be freed",
        )
        self.check_lockdep_is_alive(vm)

    def selftest(self, name, *, driver):
        kernel = Kernel(name)
        root = initramfs.for_guest(kernel, {"/bin/khugepaged": paths.BUILD / "linux/khugepaged"})
        # One case holds 512 huge pages. With less room, any kernel passes it only by luck.
        options = growth.vm_options(kernel, root=root, args=self.swap_disk(), memory_mib=1536)
        vm = self.boot(**options)
        if driver:
            growth.prepare(vm, "booking_timeout=600")
        vm.shell.run("mkswap /dev/vda && swapon /dev/vda")
        output = vm.shell.run("khugepaged all:anon; echo status $?", 1700)
        self.log.info("On %s:\n%s", name, output)
        if driver:
            self.assertGreater(vm.driver_figure("parcels"), 0)
        self.finish(vm)
        # It prints a dot for each time that it waits, and redraws its progress.
        return [re.sub(r"\.\.\.+", "...", line.split("\r")[-1]) for line in output.split("\n")]

    def test_the_kernels_own_selftest(self):
        stock = self.selftest("debug-stock", driver=False)
        self.assertGreater(sum("OK" in line for line in stock), 60)
        self.assertEqual(self.selftest("debug-series", driver=True), stock)
