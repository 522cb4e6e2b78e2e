# SPDX-License-Identifier: GPL-2.0-or-later
"""The driver follows memory that comes and goes, and its bookings keep none from going."""

from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import scenarios
from harness.machines.launcher import CARRIER
from harness.machines.probe import FRAME_BYTES, Probe

ADDED_FRAMES = 256
BLOCK_FRAMES = 64
BOOT_RAM = [
    *("-m", "768,slots=1,maxmem=2G", "-machine", "memory-backend=boot"),
    *("-object", "memory-backend-ram,id=boot,size=768M,prealloc=on"),
]
VIRTIO_MEM = [
    *("-object", "memory-backend-ram,id=added,size=512M"),
    *("-device", "virtio-mem-pci,id=plugged,memdev=added,prealloc=on"),
]


class Hotplug(VmTest):
    """:avocado: enable"""

    def guest(self, zone, *args):
        # Only KVM tells the launcher where added memory lies.
        if CARRIER == "launcher":
            self.use_emulated_host()
        vm = self.boot(
            # In a busy emulated host, each of a booking's IPIs waits for the scheduler.
            cpus=1 if CARRIER == "launcher" else 2,
            device="promote=off",
            args=[*BOOT_RAM, *args],
            append=f"memhp_default_state=online_{zone}",
            driver=False,
        )
        # No booking ends of itself.
        vm.load_driver("booking_timeout=3600")
        return vm, wait_for(lambda: vm.driver_figure("frames"), what="the first scan")

    def await_frames(self, vm, frames):
        wait_for(
            lambda: vm.driver_figure("frames"),
            lambda now: now == frames,
            seconds=180,
            what=f"the driver to count {frames} frames",
        )

    def add_dimm(self, vm):
        size = ADDED_FRAMES * FRAME_BYTES
        # The first blocks are booked as soon as they are online.
        vm.trace_bookings()
        vm.qmp("object-add", qom_type="memory-backend-ram", id="added", size=size, prealloc=True)
        vm.qmp("device_add", driver="pc-dimm", id="dimm", memdev="added")

    def book_added_memory(self, vm, boot_frames):
        """Returns its frames, once some are booked in each of its blocks."""
        self.await_frames(vm, boot_frames + ADDED_FRAMES)
        (device,) = (each["data"] for each in vm.qmp("query-memory-devices"))
        first = device.get("memaddr", device.get("addr")) // FRAME_BYTES
        added = range(first, first + ADDED_FRAMES)
        scenarios.scatter_host_pages(vm)
        wait_for(
            lambda: [frame // BLOCK_FRAMES for frame in vm.traced_bookings() if frame in added],
            lambda blocks: len(blocks) >= 64 and len(set(blocks)) == ADDED_FRAMES // BLOCK_FRAMES,
            what="bookings in the new memory",
        )
        return added

    def place_heap_in(self, vm, added):
        # It is larger than all that is host-huge elsewhere.
        vm.workload.do("alloc first 300 huge", "alloc heap 32 huge", "hot heap", "free first")
        self.await_coverage(vm, 0.9)
        self.assertTrue(set(vm.workload.frames("heap")) & set(added))

    def check_without(self, vm, gone):
        self.await_coverage(vm, 0.9)
        self.assertFalse(set(vm.workload.frames("heap")) & set(gone))
        # A message may cross the unplug, but the driver does not go on naming those frames.
        rejected = vm.query()["rejected-requests"]
        vm.unload_driver()
        vm.load_driver()
        vm.await_rounds(4)
        self.assertEqual(vm.query()["rejected-requests"], rejected)

    def test_a_dimm_comes_and_goes(self):
        vm, boot_frames = self.guest("movable")
        self.add_dimm(vm)
        added = self.book_added_memory(vm, boot_frames)
        self.place_heap_in(vm, added)

        vm.qmp("device_del", id="dimm")
        wait_for(lambda: not vm.qmp("query-memory-devices"), seconds=180, what="the unplug")
        vm.qmp("object-del", id="added")
        self.await_frames(vm, boot_frames)
        self.check_without(vm, added)

        self.add_dimm(vm)
        self.book_added_memory(vm, boot_frames)

    def test_blocks_outside_zone_movable_go_offline(self):
        vm, boot_frames = self.guest("kernel")
        self.add_dimm(vm)
        added = self.book_added_memory(vm, boot_frames)
        vm.await_rounds(2)
        offline = vm.shell.run(
            f"for block in {' '.join(str(n // BLOCK_FRAMES) for n in added[::BLOCK_FRAMES])}; do"
            " echo offline 2>/dev/null >/sys/devices/system/memory/memory$block/state"
            " && echo $block; done; true"
        ).split()
        # The kernel's own allocations hold a block or two.
        self.assertGreaterEqual(len(offline), 2)
        self.await_frames(vm, boot_frames + ADDED_FRAMES - BLOCK_FRAMES * len(offline))
        # It has explained why the others failed.
        log = vm.shell.run("dmesg -c")
        self.assertNotRegex(log, "WARNING:|BUG:")

    def resize(self, vm, frames):
        vm.qmp("qom-set", path="plugged", property="requested-size", value=frames * FRAME_BYTES)
        wait_for(
            lambda: vm.qmp("qom-get", path="plugged", property="size") // FRAME_BYTES,
            lambda plugged: plugged == frames,
            seconds=180,
            what=f"{frames} plugged frames",
        )

    def test_virtio_mem_grows_and_shrinks(self):
        vm, boot_frames = self.guest("movable", *VIRTIO_MEM)
        vm.shell.run("modprobe -q virtio_mem; true")
        vm.trace_bookings()
        self.resize(vm, ADDED_FRAMES)
        added = self.book_added_memory(vm, boot_frames)
        self.place_heap_in(vm, added)
        scenarios.await_bookings(vm, 128)

        # The last block stays online, with most of it unplugged.
        kept = 10
        self.resize(vm, kept)
        self.await_frames(vm, boot_frames + kept)
        vm.set("promote", True)
        vm.workload.do("alloc more 128 huge", "hot more")
        self.await_coverage(vm, 0.9, region="more")
        probe = Probe(vm)
        unplugged = [frame for frame in added if not probe.resident_pages([frame])]
        self.assertEqual(len(unplugged), ADDED_FRAMES - kept)
        self.check_without(vm, unplugged)
        self.assertEqual(probe.resident_pages(unplugged), 0)

        self.resize(vm, ADDED_FRAMES)
        self.await_frames(vm, boot_frames + ADDED_FRAMES)
