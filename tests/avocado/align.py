# SPDX-License-Identifier: GPL-2.0-or-later
"""The main job: a workload's huge pages become aligned."""

from harness.base.channel import CommandError
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import scenarios
from harness.machines.probe import Probe

# More than a host's khugepaged does by default in the time of a test
KHUGEPAGED_SLACK = 40
FRAME_AT_4G = 2048


class Recover(VmTest):
    """:avocado: enable"""

    def test_only_with_promotion(self):
        vm = self.boot(device="promote=off")
        scenarios.allocate_heap(vm)
        vm.shell.run("echo N >/sys/module/virtio_hugepage/parameters/realign")
        self.assertLess(scenarios.recover(vm, seconds=3).after.coverage, 0.6)

        vm.set("promote", True)
        self.await_coverage(vm, 0.95, seconds=30)
        self.assertGreaterEqual(scenarios.recover(vm, seconds=30, seed=2).after.coverage, 0.95)
        self.assertEqual(vm.query()["rejected-requests"], 0)

    def test_with_packed_rings_behind_an_iommu(self):
        vm = self.boot(
            device="packed=on,iommu_platform=on",
            machine="type=q35",
            args=["-device", "intel-iommu"],
            append="intel_iommu=on iommu.passthrough=0",
        )
        self.assertIn("DMA", vm.shell.run("cat /sys/kernel/iommu_groups/*/type"))
        scenarios.allocate_heap(vm)
        self.assertGreaterEqual(scenarios.recover(vm, seconds=30).after.coverage, 0.95)
        self.assertEqual(vm.query()["rejected-requests"], 0)

    def test_booked_frames_are_backed_once_the_guest_consumes(self):
        # A split drops the all-zero pages of free frames. Clearing them at the booking maps them
        # again, and without that the host leaves them alone as sparse.
        vm = self.boot(prealloc=True, append="init_on_alloc=1")
        probe = Probe(vm)
        vm.trace_bookings()
        probe.split_share(1)
        wait_for(lambda: vm.driver_state()["state"] == "scarce", what="the host map")
        vm.await_rounds(2)

        def backed_ahead(*taken):
            in_use = {frame for region in taken for frame in vm.workload.frames(region)}
            return len(probe.host_huge() & vm.traced_bookings().keys() - in_use)

        # The first burst shows demand, and the second takes frames booked for it.
        vm.workload.do("alloc first 64 huge")
        # A frame earns credit only if the device has seen it booked.
        wait_for(
            lambda: (vm.query()["booked"], int(vm.driver_state()["booked"])),
            lambda booked: booked[0] == booked[1] >= 24,
            seconds=60,
            what="the device to know of 24 bookings",
        )
        vm.workload.do("alloc second 48 huge")
        # Credit may halve meanwhile. The host's khugepaged makes eight huge pages in a pass.
        wait_for(
            lambda: backed_ahead("first", "second"),
            lambda frames: frames > 8,
            seconds=15,
            what="booked frames to become host-huge",
        )
        # Each of the 56 frames that the guest took can have earned one.
        self.assertLessEqual(backed_ahead("first", "second"), 56)


class Place(VmTest):
    """:avocado: enable"""

    def place_twice(self, **options):
        vm = self.boot(device="promote=off", prealloc=True, driver=False, **options)
        vm.load_driver("realign=0")
        probe = scenarios.book_scattered_frames(vm, 160)
        host_huge = len(probe.host_huge())

        scenarios.allocate_heap(vm)
        first = probe.picture()
        self.assertGreaterEqual(first.coverage, 0.9)

        vm.workload.do("free heap")
        scenarios.await_bookings(vm, 128)
        vm.workload.do("alloc more 96 base", "alloc heap 256 huge")
        self.assertGreaterEqual(probe.coverage(), 0.9)

        self.assertEqual(vm.query()["promotions"], 0)
        self.assertLess(len(probe.host_huge()), host_huge + KHUGEPAGED_SLACK)
        return first

    def test_low_memory(self):
        self.place_twice()

    def test_memory_above_4g(self):
        picture = self.place_twice(machine="max-ram-below-4g=512M")
        high = sum(frame >= FRAME_AT_4G for frame in picture.region)
        self.assertGreater(high, 16)
        self.assertLess(high, len(picture.region) - 16)


class Realign(VmTest):
    """:avocado: enable"""

    def misaligned_guest(self):
        vm = self.boot(device="promote=off", prealloc=True, driver=False)
        self.assertLess(scenarios.place(vm, delay=0).coverage, 0.6)
        return vm

    def test_with_the_redirect(self):
        vm = self.misaligned_guest()
        vm.load_driver()
        vm.shell.run("echo 1 >/sys/kernel/tracing/events/virtio_hugepage/enable")
        self.await_coverage(vm, 0.9)
        self.assertEqual(vm.driver_state()["mode"], "redirect")
        self.assertIn(
            "virtio_hugepage_realign: pfn=", vm.shell.run("cat /sys/kernel/tracing/trace")
        )

    def test_when_the_self_test_fails(self):
        vm = self.misaligned_guest()
        try:
            vm.shell.run("echo 0 >/proc/sys/kernel/ftrace_enabled")
        except CommandError:
            # Linux 7.3 no longer lets ftrace be turned off.
            vm.load_driver("redirect=0")
        else:
            vm.load_driver()
            self.assertIn("cannot redirect huge allocations", vm.shell.run("dmesg"))
        self.assertEqual(vm.driver_state()["mode"], "fallback")
        self.await_coverage(vm, 0.8)
