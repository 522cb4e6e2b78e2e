# SPDX-License-Identifier: GPL-2.0-or-later
"""KSM runs in the emulated host, over memory that is full of duplicates."""

from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads.sharing import allocate_twins, merged_mib, start_ksm
from harness.machines.probe import Probe
from harness.peers.daemon import Daemon
from harness.peers.qtest_guest import HOST_BASE


class Ksm(VmTest):
    """
    :avocado: enable
    :avocado: tags=emulated
    """

    def await_merged(self, vm, region, mib):
        wait_for(
            lambda: merged_mib(vm, region),
            lambda merged: merged >= mib,
            seconds=240,
            pause=3,
            what=f"KSM to merge {mib} MiB of {region}",
        )

    def test_only_cold_memory_is_merged(self):
        host = self.use_emulated_host()
        vm = self.boot()
        allocate_twins(vm)
        start_ksm(host)
        self.await_merged(vm, "cold", 0.8 * 256)
        self.await_coverage(vm, 0.95)
        self.assertLess(merged_mib(vm, "heap"), 0.05 * 256)

        # The guest cannot tell which of its mergeable frames KSM has left whole.
        info = vm.query()
        self.assertLessEqual(vm.driver_figure("host_huge"), info["frames"] - info["mergeable"] + 8)

        vm.workload.do("hot cold")
        self.await_coverage(vm, 0.95, region="cold", seconds=300)

        vm.set("promote", False)
        vm.set("merge", "all")
        self.await_merged(vm, "heap", 16)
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
        config = "[heat]\nobserve = damon\n[device]\ncold-seconds = 5\n"
        daemon = Daemon(host, config=config)
        vm = self.boot(driver=False, **daemon.vm_options("no-driver"))
        allocate_twins(vm)
        wait_for(lambda: vm.query()["heat-source"] == "host", what="heat from the daemon")
        start_ksm(host)
        self.await_merged(vm, "cold", 128)
        self.assertGreater(Probe(vm).coverage(), 0.8)
