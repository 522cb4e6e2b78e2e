# SPDX-License-Identifier: GPL-2.0-or-later
"""The driver sorts pages, so that the host can have cold and free frames back."""

from harness.base.paths import Kernel
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import density, page_cache, strain
from harness.loads.agent import (
    GENEROUS,
    PATIENCE,
    Agent,
    await_huge,
    huge_count,
    set_thp,
    start_in_background,
)
from harness.loads.density import HOT_ONE_IN, pages_of, resident_mib
from harness.loads.sharing import start_ksm
from harness.machines.host import LocalHost
from harness.machines.probe import Probe, locate
from harness.peers.fake_device import qtest_args
from harness.peers.level_teller import LevelTeller


class Pack(VmTest):
    """:avocado: enable"""

    def test_scattered_frees_go_back_to_the_host(self):
        vm = self.boot(root=density.root_file_system(), driver=False)
        vm.load_driver("pack=0")
        page_cache.mount(vm)
        vm.workload.do("alloc heap 128 huge", "hot heap")
        density.scatter_frees(vm)
        # Its pages fill some of the holes, and must not be dropped.
        file = page_cache.CachedFile(vm, "file", 16)
        vm.await_rounds(14)
        self.assertGreater(resident_mib(vm), 800)

        vm.set_parameter("pack", 1)
        # KASAN's shadow stays resident whatever the driver does.
        shadow_mib = Kernel.for_guests().memory_mib(1024) - 1024
        small = wait_for(
            lambda: resident_mib(vm),
            lambda mib: mib - shadow_mib <= 480 + 16,
            seconds=240,
            pause=2,
            what="the memory to go back",
        )
        self.log.info("%.0f MiB after %d packings", small, vm.driver_figure("packings"))
        self.assertGreaterEqual(Probe(vm).coverage(), 0.95)
        self.assertEqual(locate(vm, "file /mnt/file").total(), file.pages.total())

    def test_hot_pages_leave_the_frames_of_a_balloon(self):
        vm = self.boot(
            root=density.root_file_system(),
            memory_mib=640,
            reporting=False,
            args=["-device", "virtio-balloon-pci"],
            append="reporting=1",
            driver=False,
        )
        vm.load_driver("gather=0")
        vm.workload.do("alloc small 256 base", "sift small 4", "busy small 4", "stir small")
        # A budget keeps the host's khugepaged from refilling the balloon, as it does on stock.
        shadow_mib = Kernel.for_guests().memory_mib(640) - 640
        vm.set("budget", (256 + shadow_mib) << 20)
        left_mib = 640 + shadow_mib - 224
        vm.balloon_to(left_mib)
        probe, before = Probe(vm), resident_mib(vm)
        vm.await_rounds(4)
        self.assertLess(probe.backed(pages_of(vm, "small", 256)), 0.5)

        vm.set_parameter("gather", 1)
        wait_for(
            lambda: (probe.backed(pages_of(vm, "small", 256)), vm.driver_figure("gathered_pages")),
            lambda now: now[0] >= 0.9,
            seconds=300,
            pause=3,
            what="the hot pages to be backed",
        )
        self.assertEqual(vm.qmp("query-balloon")["actual"], left_mib << 20)
        self.assertLess(resident_mib(vm), before + 24)


class Gather(VmTest):
    """:avocado: enable"""

    def guest(self, parameters="", args=(), **options):
        channel = self.host.channel()
        vm = self.boot(
            root=density.root_file_system(),
            driver=False,
            args=[*qtest_args(channel), *args],
            carrier="device",
            **options,
        )
        vm.load_driver(parameters)
        set_thp(vm, "madvise")
        self.teller = LevelTeller(vm, channel)
        self.teller.take_over()
        return vm

    def test_each_kind_of_memory(self):
        vm = self.guest("gather=0")
        page_cache.mount(vm, 80)
        files = {"/mnt/read": "read", "/mnt/map": "map", "/tmp/read": "read", "/tmp/map": "map"}
        for path in files:
            vm.shell.run(f"dd if=/dev/urandom of={path} bs=1M count=32 2>/dev/null")
        vm.shell.run("sync")
        digests = vm.shell.run(f"md5sum {' '.join(files)}")
        pickers = [
            start_in_background(vm, f"picker {how} {path} {HOT_ONE_IN}")
            for path, how in files.items()
        ]
        density.mix_hot_with_cold(vm, 64)
        vm.workload.do("stir mixed", "alloc uniform 32 base", "busy uniform 1")
        uniform = pages_of(vm, "uniform", 32)

        def gathered():
            in_files = (locate(vm, f"file {path}", HOT_ONE_IN) for path in files)
            return density.gathered_shares([pages_of(vm, "mixed", 64, HOT_ONE_IN), *in_files])

        self.teller.tell("saving")
        vm.await_rounds(16)
        self.assertLess(max(gathered()), 0.2)
        vm.set_parameter("gather", 1)
        wait_for(
            gathered,
            lambda shares: min(shares) >= 0.8,
            seconds=400,
            pause=5,
            what="the hot pages to come together",
        )

        now = pages_of(vm, "uniform", 32)
        self.assertEqual({now[frame] for frame, pages in uniform.items() if pages == 512}, {512})
        vm.shell.run(f"kill {' '.join(map(str, pickers))}")
        self.assertEqual(vm.shell.run(f"md5sum {' '.join(files)}"), digests)

    def test_a_moving_hot_set_is_not_chased(self):
        """:avocado: tags=slow"""
        vm = self.guest()
        density.mix_hot_with_cold(vm, 128)
        self.teller.tell("saving")
        for turn in range(12):
            vm.workload.do(f"busy mixed {HOT_ONE_IN} {turn}")
            vm.await_rounds(20)
        moved, hot_set = vm.driver_figure("gathered_pages"), 128 * 256 // HOT_ONE_IN
        self.log.info("%d pages moved for 12 hot sets of %d", moved, hot_set)
        self.assertLess(moved, 3.5 * hot_set)

    def test_split_frames_are_booked_only_while_memory_is_ample(self):
        vm = self.guest("realign=0")
        for level in ("short", "saving"):
            self.teller.tell(level, split=512)
            vm.workload.do(f"alloc {level} 64 huge")
            vm.await_rounds(3)
            self.assertEqual(vm.driver_figure("bookings"), 0, level)
        self.teller.tell("ample", split=512)
        vm.workload.do("alloc ample 64 huge")
        wait_for(lambda: vm.driver_figure("bookings"), what="bookings")

    def test_samples_for_a_short_host_do_not_wait_for_slow_scans(self):
        # At 64 ns an instruction, a scan is as slow as one that waits for the host's swap.
        self.host = self.own(LocalHost("tcg"))
        slow = ["-icount", "shift=6"]
        vm = self.guest("gather=0", slow, cpus=1, memory_mib=14 << 10, reporting=False)
        density.mix_hot_with_cold(vm, 8)
        self.teller.tell("short", frames=8192)
        with strain.counting_calls(vm, "vh_scan", "vh_begin_walk") as calls:
            vm.set_parameter("gather", 1)
            wait_for(lambda: vm.driver_figure("gathered_pages"), seconds=240, what="gathering")
        self.log.info("%s", calls)
        self.assertGreater(calls["vh_begin_walk"], calls["vh_scan"])

    def test_a_short_host(self):
        vm = self.guest("drop_cache=0")
        agent = Agent(vm, GENEROUS)
        page_cache.mount(vm)
        vm.shell.run("truncate -s 64M /mnt/cold && cat /mnt/cold >/dev/null")
        hot = page_cache.CachedFile(vm, "hot", 16)
        hot.keep_reading()
        vm.workload.do("alloc sparse 32 plain", "busy sparse 16")
        await_huge(vm.workload, "sparse", 16)
        self.teller.tell("saving")

        # At saving, only well-used ranges are promoted, and none is split.
        vm.workload.do("alloc little 8 plain", "busy little 16")
        vm.workload.do("alloc much 4 plain", "busy much 1")
        await_huge(vm.workload, "much", 2)
        self.assertEqual([huge_count(vm.workload, name) for name in ("little", "sparse")], [0, 16])

        self.teller.tell("short")
        wait_for(lambda: not huge_count(vm.workload, "sparse"), seconds=PATIENCE, what="the splits")
        await_huge(vm.workload, "much", 2)
        cached = vm.meminfo_mib("Cached")
        vm.set_parameter("drop_cache", 1)
        wait_for(lambda: vm.meminfo_mib("Cached") < cached - 48, seconds=PATIENCE, what="the drop")
        self.assertEqual(locate(vm, "file /mnt/hot").total(), hot.pages.total())
        agent.stop()


class UnderKsm(VmTest):
    """
    :avocado: enable
    :avocado: tags=emulated,slow
    """

    def test_one_hot_page_in_16(self):
        root = density.root_file_system()
        host = self.use_emulated_host(guest_root=root)
        vm = self.boot(root=root)
        density.mix_hot_with_cold(vm, 128)
        start_ksm(host)
        wait_for(lambda: density.merged_mib(vm) > 0.85 * 128, seconds=400, pause=5, what="merging")
        wait_for(
            lambda: Probe(vm).backed(pages_of(vm, "mixed", 128, HOT_ONE_IN)) >= 0.95,
            seconds=120,
            pause=3,
            what="the hot pages to be backed",
        )
