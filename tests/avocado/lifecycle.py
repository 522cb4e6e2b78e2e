# SPDX-License-Identifier: GPL-2.0-or-later
"""When the driver goes, its hints go too. The budget stays, and a new driver starts afresh."""

from harness.base import paths
from harness.base.channel import CommandError
from harness.base.paths import Kernel
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import scenarios
from harness.machines import initramfs
from harness.machines.machine import BOOT_SECONDS, BOOTED, KERNEL_OPTIONS
from harness.machines.probe import FRAME_BYTES, Probe
from harness.machines.vm import SMALL_MIB

BUDGET_FRAMES = 96
# With a driver, the device promotes a split frame within its next scan.
QUIET_SECONDS = 4
HEAP = ("alloc heap 32 huge", "hot heap")


def root_with(name, files=None, modules=()):
    kernel = Kernel.for_guests()
    return initramfs.build(name, kernel, initramfs.guest_files(kernel) | (files or {}), modules)


class Lifecycle(VmTest):
    """:avocado: enable"""

    def guest(self, **options):
        return self.boot(
            device=f"budget={BUDGET_FRAMES * FRAME_BYTES}", memory_mib=SMALL_MIB, **options
        )

    def aligned_guest(self, **options):
        vm = self.guest(**options)
        vm.workload.do(*HEAP)
        self.check_recovers(vm)
        return vm

    def check_recovers(self, vm):
        self.await_coverage(vm, 0.9)
        Probe(vm).split(frame for frame in vm.workload.frames("heap") if frame)
        self.await_coverage(vm, 0.9)

    def check_hints_expire(self, vm):
        wait_for(lambda: not vm.query()["driver"], what="the hints to expire")
        self.assertEqual(vm.query()["budget"], BUDGET_FRAMES)
        self.assertFalse(vm.query().keys() & {"guest-huge", "aligned", "booked"})

    def check_no_hints(self, vm):
        self.check_hints_expire(vm)
        # The host goes on alone, whatever the last map said of these frames.
        vm.set("budget", -1)
        wait_for(lambda: "budget" not in vm.query(), what="the budget to go")
        probe, frames = Probe(vm), {frame for frame in vm.workload.frames("heap") if frame}
        wait_for(lambda: frames <= probe.host_huge(), what="the heap to be backed")
        promotions = vm.query()["promotions"]
        probe.split(frames)
        wait_for(lambda: frames <= probe.host_huge(), what="the heap to be backed again")
        # The host's khugepaged may get to a few.
        wait_for(
            lambda: vm.query()["promotions"] >= promotions + len(frames) // 2,
            what="the device's count of promotions",
        )
        vm.set("budget", BUDGET_FRAMES * FRAME_BYTES)

    def check_budget(self, vm):
        vm.workload.do(f"alloc more {3 * BUDGET_FRAMES} huge")
        probe = Probe(vm)
        wait_for(lambda: len(probe.host_huge()) <= BUDGET_FRAMES, what="the budget")
        vm.workload.do("free more")

    def check_new_kernel(self, vm):
        vm.wait_for_boot()
        # Not the old heap: the boot may have zeroed frames of it, and those stay split.
        vm.workload.do(*HEAP)
        self.check_no_hints(vm)
        self.check_budget(vm)
        vm.workload.do("free heap")
        vm.load_driver()
        vm.workload.do(*HEAP)
        self.check_recovers(vm)

    def test_no_driver(self):
        vm = self.guest(driver=False)
        vm.workload.do(*HEAP)
        self.check_no_hints(vm)
        self.check_budget(vm)

    def test_unload(self):
        vm = self.aligned_guest()
        vm.unload_driver()
        self.check_no_hints(vm)
        self.check_budget(vm)
        vm.load_driver()
        self.check_recovers(vm)

    def test_reset(self):
        """:avocado: tags=slow"""
        vm = self.aligned_guest()
        self.assertEqual(vm.kernel_trouble(), [])
        vm.reset()
        self.check_new_kernel(vm)

    def test_kexec(self):
        """:avocado: tags=slow"""
        files = {
            "/bin/kexec": paths.WORKLOAD.with_name("kexec"),
            "/vmlinuz": Kernel.for_guests().image,
            "/initramfs": root_with("after-kexec"),
        }
        vm = self.aligned_guest(root=root_with("kexec", files))
        boots = vm.logs().count(BOOTED)
        vm.shell.send(f"kexec /vmlinuz /initramfs '{KERNEL_OPTIONS}' >/dev/console 2>&1")
        wait_for(
            lambda: vm.logs().count(BOOTED) > boots, seconds=BOOT_SECONDS, what="the new kernel"
        )
        self.assertNotRegex(vm.logs(), "giving up|Call Trace")
        self.check_new_kernel(vm)

    def test_suspend(self):
        """
        On a busy machine, the firmware now and then hangs on waking, also without our device.

        :avocado: tags=slow
        """
        vm = self.aligned_guest()
        vm.shell.run("echo deep >/sys/power/mem_sleep; (sleep 1; echo mem >/sys/power/state) &")
        wait_for(lambda: vm.qmp("query-status")["status"] == "suspended", what="the guest to sleep")
        # The device promotes nothing for a VM that does not run.
        self.check_hints_expire(vm)
        vm.qmp("system_wakeup")
        wait_for(lambda: vm.query()["driver"], what="the driver to wake")
        self.check_recovers(vm)
        self.check_budget(vm)

    def guest_with_bookings(self, **options):
        options |= {"memory_mib": SMALL_MIB, "prealloc": True, "driver": False}
        vm = self.boot(device="promote=off", **options)
        probe = scenarios.scatter_host_pages(vm)
        # Or the driver could book frames whose split it has yet to hear of.
        wait_for(lambda: vm.query()["host-huge"] <= len(probe.host_huge()) + 1, what="a scan")
        vm.load_driver()
        self.check_places(vm)
        return vm

    def check_places(self, vm):
        scenarios.await_bookings(vm, 32)
        wait_for(lambda: vm.driver_state()["hooked"] == "1", what="the redirect")
        vm.workload.do("alloc new 16 huge")
        self.assertEqual(Probe(vm).coverage("new"), 1)
        vm.workload.do("free new")

    def test_hibernate_with_bookings(self):
        """:avocado: tags=slow"""
        disk = self.host.new_path("swap")
        self.host.run(["truncate", "-s", "512M", disk])
        vm = self.guest_with_bookings(
            root=root_with("hibernate", modules=["virtio_blk"]),
            args=["-drive", f"file={disk},format=raw,if=virtio,cache=unsafe"],
        )
        vm.workload.do(*HEAP)
        # This writes the image, and restores it without a reboot in between.
        vm.shell.run(
            "modprobe -q virtio_blk; mkswap /dev/vda && swapon /dev/vda && cd /sys/power"
            " && cat /sys/block/vda/dev >resume && echo test_resume >disk"
            " && { (sleep 1; echo disk >state; echo woke $? >/dev/console) & }"
        )
        wait_for(lambda: "woke" in vm.logs(), seconds=BOOT_SECONDS, what="the guest to wake")
        self.assertIn("woke 0", vm.logs())
        self.check_places(vm)

    def test_the_device_is_unplugged_and_plugged(self):
        vm = self.guest_with_bookings()
        with self.assertRaises(CommandError):
            vm.shell.run("echo 0 >/proc/sys/kernel/ftrace_enabled")
        # These frames outlive first the device and then the module.
        vm.workload.do(*HEAP)

        vm.qmp("device_del", id="hugepage")
        wait_for(
            lambda: all(
                each["name"] != "hugepage" for each in vm.qmp("qom-list", path="peripheral")
            ),
            what="the unplug",
        )
        self.assertLess(vm.meminfo_mib("KReclaimable") - vm.meminfo_mib("SReclaimable"), 1)
        vm.qmp("device_add", driver="virtio-hugepage-pci", id="hugepage", promote=False)
        wait_for(lambda: vm.query()["driver"], what="the driver")
        self.check_places(vm)
        vm.unload_driver()
