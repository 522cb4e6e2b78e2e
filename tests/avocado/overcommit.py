# SPDX-License-Identifier: GPL-2.0-or-later
"""Memory that the host has taken back stays with the host."""

import time

from harness import scenarios
from harness.case import VmTest
from harness.probe import HostProbe, Probe
from harness.puppet import BASE, HOT, HUGE, Run
from harness.sharing import merged_mib, start_ksm
from harness.waiting import wait_for

CGROUP = "/sys/fs/cgroup/vm"
IN_CGROUP = ["sh", "-c", f'echo $$ >{CGROUP}/cgroup.procs; exec "$@"', "sh"]


class Overcommit(VmTest):
    """:avocado: enable"""

    def test_balloon_and_free_page_reporting(self):
        vm = self.boot(args=["-device", "virtio-balloon-pci,free-page-reporting=on"], driver=False)
        vm.shell.run("modprobe virtio_balloon")
        vm.load_driver("booking_timeout=3")
        idle = vm.rss_mib()
        scenarios.allocate_heap(vm)
        self.assertGreaterEqual(scenarios.recover(vm, seconds=30).after.coverage, 0.95)

        # The balloon takes the heap's frames while the device still has them as hot and split.
        Probe(vm).split_share(1)
        vm.workload.do("free heap", "free small")
        vm.balloon_to(512)
        wait_for(vm.rss_mib, lambda rss: rss < idle + 64, what="the memory to go back")
        promotions = vm.query()["promotions"]
        time.sleep(3)
        self.assertEqual(vm.query()["promotions"], promotions)
        # A pass of the host's khugepaged may fill eight frames.
        self.assertLess(vm.rss_mib(), idle + 64 + 24)

    def test_a_discard_races_a_collapse(self):
        vm = self.puppet(device="x-rate=0,budget=0", balloon=True).drive()
        probe, frames = HostProbe(vm), range(10, 110)
        wait_for(lambda: "nh" in probe.advice(), what="the budget")
        vm.fill(frames)
        vm.report(Run(frames.start, len(frames), HUGE, HOT))
        wait_for(lambda: vm.query().get("guest-huge") == len(frames), what="the report")

        # The device works upwards and the balloon downwards, so they meet.
        vm.set("budget", 220 << 20)
        wait_for(lambda: probe.host_huge(), pause=0, what="the first promotion")
        vm.inflate([frame * 512 + 7 for frame in reversed(frames)])
        vm.await_balloon()
        time.sleep(3)
        self.assertEqual(probe.resident_pages(frames), len(frames) * 511)

    def test_a_balloon_among_hot_base_pages(self):
        vm = self.puppet(device="budget=0", balloon=True).drive()
        probe, frames = HostProbe(vm), range(10, 42)
        wait_for(lambda: "nh" in probe.advice(), what="the budget")
        vm.fill(frames)
        vm.report(Run(frames.start, len(frames), BASE, HOT))
        whole, holed = frames[::2], frames[1::2]
        vm.inflate([frame * 512 + 7 for frame in holed])
        vm.await_balloon()
        # As a migration does, which turns the holes into zero pages
        for frame in holed[::2]:
            vm.bus.read((frame * 512 + 7) * 4096, 1)

        vm.set("budget", 128 << 20)
        self.await_state(vm, "settled", "sparse frames")
        self.assertEqual(probe.host_huge() & set(frames), set(whole))
        self.assertGreaterEqual(vm.query()["in-use"]["sparse"], len(holed) * 511 * 4096)

    def test_swap_and_a_full_cgroup(self):
        """:avocado: tags=emulated,slow"""
        host = self.use_emulated_host()
        host.write("/sys/fs/cgroup/cgroup.subtree_control", "+memory")
        host.run(["mkdir", CGROUP])
        vm = self.boot(device="promote=off,merge=all", prefix=IN_CGROUP, driver=False)
        vm.load_driver("realign=0")
        vm.workload.do("alloc heap 128 twins")
        start_ksm(host)
        wait_for(lambda: merged_mib(vm, "heap") > 120, seconds=180, pause=2, what="KSM to merge")
        host.write("/sys/kernel/mm/ksm/run", 0)

        vm.workload.do("hot heap")
        time.sleep(4)

        # Unmerging the heap would take 128 MiB, and have QEMU killed. The limit is newer than the
        # device's last scan.
        host.write(f"{CGROUP}/memory.max", int(host.read(f"{CGROUP}/memory.current")) + (96 << 20))
        vm.set("merge", "cold")
        vm.set("promote", True)
        wait_for(lambda: merged_mib(vm, "heap") < 120, what="the room that there is to be used")
        time.sleep(10)
        self.assertGreater(merged_mib(vm, "heap"), 64)
        self.assertIn("oom_kill 0", host.read(f"{CGROUP}/memory.events"))
        host.write(f"{CGROUP}/memory.max", "max")
        self.await_coverage(vm, 0.95, seconds=240)

        vm.workload.do("cold heap")
        vm.set("merge", "off")
        host.machine.shell.run(
            "modprobe zram && echo 1G >/sys/block/zram0/disksize"
            " && mkswap /dev/zram0 && swapon /dev/zram0"
        )
        # Or it would swap the pages in, as it does without the device.
        host.write("/sys/kernel/mm/transparent_hugepage/khugepaged/max_ptes_swap", 0)
        probe = Probe(vm)
        heap = probe.picture().region
        vm.set("promote", False)
        time.sleep(2)
        probe.page_out(heap[:32])
        probe.split(heap[32:])
        # Linux keeps a page that it cannot lock at once.
        swapped = {frame for frame in heap[:32] if probe.resident_pages([frame]) < 512}
        self.assertGreater(len(swapped), 16)
        vm.set("promote", True)
        self.await_coverage(vm, 0.5)
        time.sleep(3)
        self.assertEqual(probe.host_huge() & swapped, set())
