# SPDX-License-Identifier: GPL-2.0-or-later
"""The guest's driver on the distribution's QEMU, by way of the serial port."""

from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import scenarios
from harness.machines import migration
from harness.machines.launcher import Launch
from harness.machines.probe import HostProbe, Probe
from harness.peers.daemon import Daemon
from harness.peers.qtest_guest import HOT, HUGE, Run

# With these, only the driver can align a heap, and only by placing it.
PLACING = {"carrier": "launcher", "device": "promote=off", "prealloc": True}


class Port(VmTest):
    """:avocado: enable"""

    def placing_vm(self):
        vm = self.boot(driver=False, **PLACING)
        vm.load_driver("realign=0")
        scenarios.book_scattered_frames(vm, 160, seconds=180)
        scenarios.allocate_heap(vm)
        coverage = Probe(vm).coverage()
        self.log.info("%.0f%% of the heap was placed", 100 * coverage)
        self.assertGreaterEqual(coverage, 0.9)
        return vm

    def await_both_maps(self, vm):
        wait_for(lambda: vm.query().get("guest-huge", 0) >= 128, what="the guest map")
        probe = Probe(vm)
        probe.split_share(1)
        wait_for(lambda: vm.driver_figure("host_huge") < 64, what="news of the split")
        probe.collapse(probe.picture().region)
        wait_for(lambda: vm.driver_figure("host_huge") >= 128, what="news of the huge pages")

    def test_placement_outlasts_either_end(self):
        vm = self.placing_vm()
        vm.stop_relay()
        wait_for(lambda: not vm.query()["driver"], seconds=5, what="the relay's farewell")
        vm.start_relay()
        self.await_both_maps(vm)
        vm.stop_relay("KILL")
        vm.start_relay()
        self.await_both_maps(vm)

        target = self.launch(args=migration.INCOMING, **PLACING)
        migration.precopy(vm, target)
        self.finish(vm, check=False)
        self.await_both_maps(target)

    def test_placement_under_kvm(self):
        """:avocado: tags=emulated,slow"""
        self.use_emulated_host(stock_qemu=True)
        self.placing_vm()

    def test_a_device_takes_over(self):
        """:avocado: tags=slow"""
        launch = Launch(self.host, "", None)
        *port, last = launch.args
        args = ["-device", "virtio-serial-pci,id=more", *port, f"{last},bus=more.0"]
        vm = self.boot(device=None, prefix=launch.prefix, args=args)
        launch.attach(vm.pid)
        vm.shell.run("insmod /virtio_hugepage.ko")
        vm.start_relay()
        scenarios.allocate_heap(vm)
        wait_for(lambda: launch.query().get("guest-huge", 0) >= 128, what="the map on the port")

        vm.qmp("device_add", driver="virtio-hugepage-pci", id="hugepage", promote=False)
        self.await_both_maps(vm)
        vm.stop_relay()
        vm.unload_driver()

    def test_the_daemons_settings_outlast_it(self):
        config = "[daemon]\nlease-seconds = 1\n[vm all]\nname = *\npromote = no\nmerge = off\n"
        daemon = Daemon(self.host, config=config)
        vm = self.qtest_guest(carrier="launcher", **daemon.vm_options("puppet")).drive()
        probe, frames = HostProbe(vm), range(10, 110)
        wait_for(lambda: vm.query().get("merge") == "off", what="the configured merge")
        vm.fill(frames)
        vm.report(Run(frames.start, len(frames), HUGE, HOT))

        daemon.kill()
        probe.split(frames)
        vm.await_scans(4)
        self.assertNotIn("mg", probe.advice())
        self.assertLess(len(probe.host_huge() & set(frames)), 50)

        daemon.start()
        vm.set("promote", True)
        vm.set("merge", "all")
        wait_for(lambda: probe.host_huge() >= set(frames), seconds=20, what="the promotions")
        wait_for(lambda: "mg" in probe.advice(), what="the new merge")
