# SPDX-License-Identifier: GPL-2.0-or-later
"""KSM runs in the emulated host, over memory that is full of duplicates."""

import re

from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads.sharing import allocate_twins, await_merged, merged_mib, start_ksm
from harness.machines.machine import two_nodes
from harness.machines.probe import HostProbe, Probe
from harness.peers.daemon import Daemon
from harness.peers.qtest_guest import COLD, HOST_BASE, HOT, HUGE, Run


class Ksm(VmTest):
    """
    :avocado: enable
    :avocado: tags=emulated
    """

    def lowest_coverage_until_merged(self, vm, region, mib):
        probe, coverages = Probe(vm), []

        def merged():
            coverages.append(probe.coverage())
            return merged_mib(vm, region)

        done = wait_for(merged, lambda now: now >= mib, seconds=400, pause=3, what="KSM to merge")
        self.log.info("%.0f MiB merged, at a coverage of %.3f or more", done, min(coverages))
        return min(coverages)

    def test_only_cold_memory_is_merged(self):
        host = self.use_emulated_host()
        vm = self.boot()
        allocate_twins(vm)
        start_ksm(host)
        await_merged(vm, "cold", 0.8 * 256, seconds=240)
        self.await_coverage(vm, 0.95)
        self.assertLess(merged_mib(vm, "heap"), 0.05 * 256)

        # The guest cannot tell which of its mergeable frames KSM has left whole.
        info = vm.query()
        self.assertLessEqual(vm.driver_figure("host_huge"), info["frames"] - info["mergeable"] + 8)
        # Nor does it take them for a shortage of huge pages.
        state = vm.driver_state()
        self.assertEqual((state["state"], state["bookings"]), ("healthy", "0"))

        vm.workload.do("hot cold")
        try:
            self.await_coverage(vm, 0.95, region="cold", seconds=300)
        finally:
            self.log.info("The engine says: %s", vm.query())

        vm.set("promote", False)
        vm.set("merge", "all")
        await_merged(vm, "heap", 16, seconds=240)
        vm.set("merge", "off")
        wait_for(lambda: merged_mib(vm, "heap") == 0, seconds=300, pause=3, what="the unmerge")

    def test_untouched_memory_does_not_pass_as_split(self):
        """The driver would book it, and so fill it."""
        host = self.use_emulated_host()
        vm = self.qtest_guest().drive()
        touched = range(1, 9)
        vm.fill(touched)
        wait_for(lambda: vm.told_huge() >= set(touched), what="the host map")
        start_ksm(host)
        wait_for(lambda: not vm.told_huge(), what="the device to notice KSM")
        self.assertEqual({vm.host_map[frame] for frame in touched}, {HOST_BASE})
        self.assertNotIn(HOST_BASE, [vm.host_map.get(frame) for frame in range(9, 128)])

    def test_heat_seen_by_the_host(self):
        """:avocado: tags=slow"""
        host = self.use_emulated_host()
        daemon = Daemon(host, config="[heat]\nobserve = damon\n")
        vm = self.boot(driver=False, **daemon.vm_options("no-driver"))
        allocate_twins(vm)
        wait_for(lambda: vm.query()["heat-source"] == "host", what="heat from the daemon")
        start_ksm(host)
        self.assertGreaterEqual(self.lowest_coverage_until_merged(vm, "cold", 0.8 * 256), 0.95)

    def test_a_vm_that_is_nearly_all_hot_loses_nothing(self):
        """:avocado: tags=slow"""
        host = self.use_emulated_host()
        vm = self.boot(memory_mib=1536)
        vm.workload.do("alloc heap 1322 twins", "alloc cold 32 twins", "hot heap")
        before = Probe(vm).coverage()
        start_ksm(host)
        self.assertGreaterEqual(self.lowest_coverage_until_merged(vm, "cold", 0.8 * 32), before)
        self.assertGreater(before, 0.95)

    def test_a_full_node_is_not_unmerged_into(self):
        host = self.use_emulated_host(memory_mib=1536, args=two_nodes(768, "0-1", "2"))
        # MemFree leaves out the per-CPU lists, which would hold 80 MiB of what KSM frees.
        host.write("/proc/sys/vm/percpu_pagelist_high_fraction", 1000)

        def on_second_node(mib, backend=""):
            ram = f"memory-backend-ram,id=ram,size={mib}M,policy=bind,host-nodes=1{backend}"
            return {"memory_mib": mib, "machine": "memory-backend=ram", "args": ["-object", ram]}

        def free_mib():
            text = host.read("/sys/devices/system/node/node1/meminfo")
            return int(re.findall(r"MemFree: +(\d+)", text)[0]) >> 10

        vm, frames = self.qtest_guest(**on_second_node(256)).drive(), range(4, 124)
        probe = HostProbe(vm)
        vm.fill(frames)
        vm.report(Run(frames.start, len(frames), HUGE, COLD))
        start_ksm(host)
        wait_for(
            lambda: probe.merged_pages(frames) > 0.99 * 512 * len(frames),
            seconds=240,
            pause=3,
            what="KSM to merge it all",
        )
        # A neighbour leaves too little for all of it. The first node has plenty.
        neighbour = on_second_node((free_mib() - 254) & ~1, ",prealloc=on")
        # With only the backend's merge=off, QEMU still offers it to KSM, which makes room again.
        neighbour["machine"] += ",mem-merge=off"
        self.qtest_guest(**neighbour)
        vm.report(Run(frames.start, len(frames), HUGE, HOT))
        wait_for(
            lambda: (vm.query()["merge-reason"], vm.query()["unmerges"], free_mib()),
            lambda now: "no memory to unmerge into" in now[0],
            seconds=120,
            what="unmerging to stop",
        )
        self.log.info("%d frames unmerged, %d MiB free", vm.query()["unmerges"], free_mib())
        self.assertIn(vm.query()["unmerges"], range(8, len(frames)))
        self.assertIn("oom_kill 0\n", host.read("/proc/vmstat"))
