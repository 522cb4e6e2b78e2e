# SPDX-License-Identifier: GPL-2.0-or-later
"""A VM moves between QEMUs, to a file and back, and to a snapshot."""

from harness.base.paths import STOCK_QEMU
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import scenarios
from harness.loads.sharing import held
from harness.machines import migration
from harness.machines.migration import INCOMING
from harness.machines.probe import Probe
from harness.peers.daemon import Daemon


class Migration(VmTest):
    """:avocado: enable"""

    def busy_vm(self, **options):
        vm = self.boot(**options)
        scenarios.allocate_heap(vm)
        return vm

    def assert_works(self, vm):
        """The driver never saw a reset, yet both maps cross again."""
        wait_for(lambda: vm.query().get("guest-huge", 0) >= 128, what="the guest map")
        self.await_coverage(vm, 0.9)
        self.assertGreaterEqual(scenarios.recover(vm, seconds=60).after.coverage, 0.95)
        wait_for(
            lambda: len(Probe(vm).host_huge()) - vm.driver_figure("host_huge"),
            lambda unknown: 0 <= unknown < 48,
            what="the host map",
        )

    def test_cancel_precopy_and_postcopy(self):
        first = self.busy_vm()
        doomed = self.launch(args=INCOMING)
        migration.begin(first, doomed, bandwidth=1 << 20)
        # The launcher hears of it from KVM, so kvm.py shows its pause.
        if not first.launch:
            self.await_state(first, "paused", "dirty logging")
            probe = Probe(first)
            probe.split_share(1)
            first.await_scans(2)
            self.assertLess(probe.coverage(), 0.2)
        first.qmp("migrate_cancel")
        migration.await_status(first, "cancelled")
        self.finish(doomed, check=False)
        self.await_coverage(first, 0.9)

        second = self.launch(args=INCOMING)
        migration.precopy(first, second)
        self.finish(first, check=False)
        self.assert_works(second)

        # Postcopy brings base pages, and ends by advising all RAM anew.
        third = self.launch(device="budget=300M", args=INCOMING)
        migration.begin_postcopy(second, third)
        third.await_scans(2)
        info = third.query()
        self.assertEqual((info["state"], info["promotions"]), ("paused", 0))
        migration.finish_postcopy(second, third)
        self.finish(second, check=False)
        self.await_coverage(third, 0.9)
        third.workload.do("alloc more 128 huge")
        self.assertLessEqual(held([third])[0], 150)

    def test_save_restore_and_snapshot(self):
        daemon = Daemon(self.host, limit="64M")
        first = self.busy_vm(**daemon.vm_options("first"))
        wait_for(lambda: held([first]) == [32], what="the budget")
        saved = self.host.new_path("saved")
        migration.save(first, saved)
        self.finish(first, check=False)

        # The budget stays behind.
        vm = self.launch(args=["-name", "first", *INCOMING])
        migration.restore(vm, saved)
        self.assert_works(vm)
        self.assertNotIn("budget", vm.query())

        image = self.host.new_path("image")
        image.touch()
        vm.qmp("blockdev-add", driver="file", node_name="file", filename=str(image))
        vm.qmp(
            "blockdev-create", job_id="job", options={"driver": "qcow2", "file": "file", "size": 0}
        )
        wait_for(lambda: vm.qmp("query-jobs")[0]["status"] == "concluded", what="the image")
        vm.qmp("blockdev-add", driver="qcow2", node_name="image", file="file")
        self.assertEqual(vm.hmp("savevm before"), "")
        vm.workload.do("free heap")
        wait_for(lambda: vm.query()["guest-huge"] < 64, what="the heap to go")
        self.assertEqual(vm.hmp("loadvm before"), "")
        self.assert_works(vm)

    def test_unplug_and_move_to_stock_qemu(self):
        common = {"machine": "type=pc-i440fx-7.2", "cpus": 1}
        same = ["-cpu", "qemu64", "-m", "1024"]
        vm = self.busy_vm(device="budget=64M,merge=off", args=same, **common)
        wait_for(lambda: held([vm]) == [32], what="the budget")
        probe = Probe(vm)
        # Each collapse lifts the advice from its frames for a moment.
        self.await_state(vm, "capped", "")
        wait_for(lambda: probe.advice() & {"hg", "nh", "mg"} == {"nh"}, what="the device's advice")
        vm.qmp("device_del", id="hugepage")
        wait_for(lambda: probe.advice() & {"hg", "nh", "mg"} == {"hg", "mg"}, what="QEMU's advice")

        stock = self.launch(device=None, program=STOCK_QEMU, args=[*same, *INCOMING], **common)
        self.assertNotIn("virtio-hugepage", stock.hmp("device_add help"))
        migration.precopy(vm, stock)
        self.finish(vm, check=False)
        self.assertEqual(len(stock.workload.frames("heap")), scenarios.HEAP_FRAMES)
