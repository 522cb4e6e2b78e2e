# SPDX-License-Identifier: GPL-2.0-or-later
"""A device that lies to the driver, breaks the protocol, or is something else altogether."""

import random
import time

from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import scenarios
from harness.machines.vm import SMALL_MIB
from harness.peers.fake_device import FAILED, FakeDevice, qtest_args
from harness.peers.qtest_guest import FLAG_RESET, HEADER, HOST_BASE, HOST_HUGE, RUN, Run, pack
from harness.peers.qtest_virtio import Bus

MAGIC = 0x47504856
VIRTIO_ID_BLOCK = 2
DRIVER = "/sys/bus/virtio/drivers/virtio_hugepage"
BUFFERS = 8
# From here on there is RAM that the kernel, at its usual address, does not keep for itself.
SOME_FRAME = 150
NOT_RAM = 1 << 16

NO_HEADER, TOO_MANY = "has no header", "has too many runs"
BAD_RUN, BAD_QUEUE = "out of order or out of range", "a queue is broken"
ONE_RUN = pack([Run(1, 1, HOST_HUGE)])
OFFENCES = {
    "nothing written": (NO_HEADER, lambda host: host.send(ONE_RUN, 0)),
    "half a header": (NO_HEADER, lambda host: host.send(ONE_RUN, 8)),
    "half a run": (TOO_MANY, lambda host: host.send(ONE_RUN, len(ONE_RUN) - 8)),
    "runs past the buffer": (TOO_MANY, lambda host: host.send(HEADER.pack(1, 0, 256), 1 << 20)),
    "a size that wraps": (TOO_MANY, lambda host: host.send(HEADER.pack(1, 0, 1 << 28))),
    "overlap": (BAD_RUN, lambda host: host.send(pack([Run(8, 8, 2), Run(15, 1, 2)]))),
    "a run that wraps": (BAD_RUN, lambda host: host.send(pack([Run(2**64 - 1, 2, 2)]))),
    "endless memory": ("no memory", lambda host: host.send(pack([Run(0, 2**32 - 1, 2)]))),
    "a buffer past the ring": (BAD_QUEUE, lambda host: host.use(1 << 16, 16)),
    "a buffer never offered": (BAD_QUEUE, lambda host: host.use(BUFFERS + 1, 16)),
}


def new_map(*runs, flags=FLAG_RESET):
    return HEADER.pack(1, flags, len(runs)) + b"".join(RUN.pack(*run) for run in runs)


def busy_ticks(vm):
    """The time in the guest's kernel, and all time, both for one CPU"""
    ticks = [int(word) for word in vm.shell.run("head -n 1 /proc/stat").split()[1:9]]
    return ticks[2], sum(ticks) / 2


class BadDevice(VmTest):
    """:avocado: enable"""

    def guest(self):
        channel = self.host.channel()
        vm = self.boot(
            device="promote=off",
            memory_mib=SMALL_MIB,
            prealloc=True,
            driver=False,
            args=qtest_args(channel),
            append="nokaslr",
        )
        return vm, Bus(channel.connection)

    def await_host_huge(self, vm, frames):
        wait_for(lambda: vm.driver_figure("host_huge") == frames, what=f"{frames} host-huge frames")

    def check_gives_up(self, vm, device, reason):
        wait_for(
            vm.driver_state,
            lambda now: (now["state"], now["booked"], now["hooked"]) == ("broken", "0", "0"),
            what=f"the driver to give up: {reason}",
        )
        self.assertTrue(device.status() & FAILED)
        complaints = vm.shell.run("dmesg | grep 'giving up on the device'").splitlines()
        self.assertIn(reason, complaints[-1])
        vm.unload_driver()
        return len(complaints)

    def test_what_the_protocol_lets_pass(self):
        vm, bus = self.guest()
        vm.load_driver()
        host = FakeDevice(vm, bus).host_queue
        first = SOME_FRAME
        host.send(new_map(Run(first, 10, HOST_HUGE)))
        self.await_host_huge(vm, 10)

        host.send(HEADER.pack(0xFFFF, FLAG_RESET, 2**32 - 1))
        host.send(new_map(Run(first, 2, 0xFF), Run(first + 2, 0, HOST_BASE), flags=0xFFFC))
        host.send(pack([Run(NOT_RAM, 8, HOST_HUGE)]))
        host.send(pack([Run(first + 20, 5, HOST_HUGE, heat=0xFF)]), length=2**32 - 1)
        self.await_host_huge(vm, 10 - 2 + 5)
        self.assertNotEqual(vm.driver_state()["state"], "broken")
        vm.unload_driver()

    def test_each_offence_ends_the_exchange(self):
        vm, bus = self.guest()
        scenarios.scatter_host_pages(vm)
        vm.workload.do("alloc heap 32 huge", "hot heap")
        for count, (name, (reason, commit)) in enumerate(OFFENCES.items(), 1):
            self.log.info("The offence: %s", name)
            vm.load_driver()
            scenarios.await_bookings(vm, 16)
            device = FakeDevice(vm, bus)
            commit(device.host_queue)
            self.assertEqual(self.check_gives_up(vm, device, reason), count)
        self.assertLess(vm.meminfo_mib("KReclaimable") - vm.meminfo_mib("SReclaimable"), 1)

        # The real device finds a buffer without a size, and asks for a reset.
        vm.load_driver()
        device = FakeDevice(vm, bus, silence=False)
        wait_for(lambda: device.host_queue.offered() == BUFFERS, what="a full host queue")
        device.host_queue.empty_buffers()
        scenarios.scatter_host_pages(vm, seed=2)
        self.check_gives_up(vm, device, "it needs a reset")

    def test_lies_and_floods(self):
        """:avocado: tags=slow"""
        vm, bus = self.guest()
        vm.load_driver()
        device = FakeDevice(vm, bus)
        host, dice = device.host_queue, random.Random(1)

        # The guest queue is never served here, and the map is new every few seconds.
        vm.workload.do("alloc heap 64 huge", "hot heap", "churn on")

        def lie():
            before = vm.driver_figure("realignments")
            host.send(new_map(*(Run(n, 1, dice.choice((1, 2))) for n in range(1, 256))))
            wait_for(lambda: vm.driver_figure("realignments") > before, what="a move")

        for _ in range(4):
            lie()
        vm.workload.do("churn off", "cold heap")
        self.assertEqual(vm.workload.bad_pages(), 0)

        def flood(seconds):
            end, sent = time.monotonic() + seconds, 0
            while time.monotonic() < end:
                device.guest_queue.discard()
                for _ in range(host.offered()):
                    host.send(new_map(Run(NOT_RAM, 16384, HOST_HUGE)))
                    sent += 1
                time.sleep(0.005)
            return sent

        # The driver does not rest after its first slow round, so let two go by.
        warm_up = []
        wait_for(
            lambda: warm_up.append(flood(5)) or sum(warm_up) >= 3 * BUFFERS,
            seconds=180,
            what="two rounds",
        )
        before = busy_ticks(vm)
        wait_for(lambda: flood(10) >= BUFFERS, seconds=180, what="the driver to keep listening")
        busy, passed = (now - then for now, then in zip(busy_ticks(vm), before, strict=True))
        self.log.info("The flood took %.1f%% of a CPU", 100 * busy / passed)
        self.assertLess(busy / passed, 0.2)
        self.assertNotEqual(vm.driver_state()["state"], "broken")
        vm.unload_driver()

    def test_another_device_has_the_id(self):
        """A disk's size is where our magic and version are, so it can pose as any of them."""
        args = []
        for name, sectors in enumerate((MAGIC + 1 | 1 << 32, MAGIC | 2 << 32, MAGIC | 1 << 32)):
            args += ["-blockdev", f"null-co,node-name=d{name},size={sectors * 512},read-zeroes=on"]
            args += ["-device", f"virtio-blk-pci,drive=d{name}"]
        vm = self.boot(device=None, memory_mib=256, args=args)
        vm.shell.run(
            "for disk in /sys/bus/virtio/drivers/virtio_blk/virtio*; do"
            " [ ! -e $disk ] || echo ${disk##*/} >${disk%/*}/unbind; done"
        )
        vm.shell.run(f"insmod /virtio_hugepage.ko virtio_id={VIRTIO_ID_BLOCK}")

        found = vm.shell.run(f"find {DRIVER} /dev -name 'virtio[-0-9]*'")
        self.assertEqual(found.split(), ["/dev/virtio-hugepage-relay"])
        log = vm.shell.run("dmesg")
        self.assertEqual(log.count("the device speaks version 2"), 1)
        self.assertEqual(log.count("the device speaks version"), 1)
        # Only the third gets as far as the sizes of huge pages.
        self.assertEqual(log.count("our huge pages have 0x200000 bytes"), 1)
        vm.unload_driver()
