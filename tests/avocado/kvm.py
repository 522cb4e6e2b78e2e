# SPDX-License-Identifier: GPL-2.0-or-later
"""The device under real KVM, in the emulated host."""

from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import scenarios
from harness.machines.emulated_host import THP
from harness.machines.probe import Probe, kvm_huge_pages


class Kvm(VmTest):
    """
    :avocado: enable
    :avocado: tags=emulated
    """

    def split_heap(self, vm):
        probe = Probe(vm)
        probe.split(probe.picture().region[:77])
        return probe

    def assert_stays_split(self, vm):
        promotions = vm.query()["promotions"]
        probe = self.split_heap(vm)
        vm.await_scans(4)
        self.assertLess(probe.coverage(), 0.55)
        self.assertEqual(vm.query()["promotions"], promotions)

    def test_recover_and_pause(self):
        host = self.use_emulated_host()
        vm = self.boot(device="promote=off", driver=False)
        vm.load_driver("realign=0")
        scenarios.allocate_heap(vm)
        self.await_coverage(vm, 0.95)

        whole = kvm_huge_pages(vm)
        self.split_heap(vm)
        split = kvm_huge_pages(vm)
        self.assertLess(split, whole - 64)
        vm.set("promote", True)
        self.await_coverage(vm, 0.95)
        wait_for(lambda: kvm_huge_pages(vm) >= split + 64, what="KVM to map the heap huge")
        # The launcher cannot read KVM's counters.
        if not vm.launch:
            wait_for(lambda: vm.query()["kvm-huge"] == kvm_huge_pages(vm), what="the same count")

        # A migration that never ends
        vm.qmp("migrate-set-parameters", max_bandwidth=1 << 16)
        vm.qmp("migrate", uri="exec:cat >/dev/null")
        self.await_state(vm, "paused", "dirty logging")
        wait_for(lambda: kvm_huge_pages(vm) == 0, what="the EPT to lose its huge pages")
        if not vm.launch:
            wait_for(lambda: vm.query()["kvm-huge"] == 0, what="the device to count none")
        self.assert_stays_split(vm)
        vm.qmp("migrate_cancel")
        self.await_coverage(vm, 0.95)
        wait_for(lambda: kvm_huge_pages(vm) >= 120, what="KVM to map the heap huge again")

        host.write(THP, "never")
        self.await_state(vm, "disabled", "set to never")
        self.assert_stays_split(vm)
        host.write(THP, "madvise")
        self.await_coverage(vm, 0.95)
