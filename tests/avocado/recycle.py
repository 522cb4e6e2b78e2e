# SPDX-License-Identifier: GPL-2.0-or-later
"""The agent's promotions do not make the VM larger on the host."""

from harness.base.paths import Kernel
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import scenarios
from harness.loads.agent import Agent
from harness.machines.probe import Probe


def resident_mib(vm):
    """Guest RAM without the slab if KASAN keeps freed objects there.

    QEMU's own memory is left out too: TCG's translated code can grow by more than promotions add.
    """
    probe = Probe(vm)
    slab = vm.meminfo_mib("SUnreclaim") if Kernel.for_guests().has_kasan else 0
    return probe.resident_pages(probe.frames) / 256 - slab


class Recycle(VmTest):
    """:avocado: enable"""

    def growth_mib(self, vm):
        # A barely used heap is not worth a collapse where those are slow, as under KASAN.
        vm.workload.do("busy heap")
        before = resident_mib(vm)
        slab = vm.meminfo_mib("SUnreclaim")
        Agent(vm)
        self.await_coverage(vm, 0.95, seconds=240)
        self.log.info("The slab grew by %.0f MiB", vm.meminfo_mib("SUnreclaim") - slab)
        return resident_mib(vm) - before

    def test_on_a_healthy_host(self):
        vm = self.boot(memory_mib=2560)
        scenarios.allocate_base_heap(vm, 1024)
        size = resident_mib(vm)
        self.assertLessEqual(self.growth_mib(vm), 0.08 * size)
        self.assertEqual(vm.driver_state()["state"], "healthy")
        wait_for(
            vm.driver_state,
            lambda state: (state["booked"], state["hooked"]) == ("0", "0"),
            what="the driver to step back",
        )

    def test_where_the_host_has_split_everything(self):
        vm = self.boot()
        scenarios.allocate_base_heap(vm, 256)
        Probe(vm).split_share(1)
        self.assertLess(self.growth_mib(vm), 128)

    def test_without_recycling(self):
        vm = self.boot()
        vm.set_parameter("recycle", 0)
        scenarios.allocate_base_heap(vm, 256)
        self.assertGreater(self.growth_mib(vm), 192)
