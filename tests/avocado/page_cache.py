# SPDX-License-Identifier: GPL-2.0-or-later
"""Heat sees what the guest's kernel itself uses."""

from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import page_cache
from harness.loads.page_cache import CachedFile
from harness.loads.sharing import merged_mib, start_ksm
from harness.machines.probe import Probe
from harness.peers.daemon import Daemon

COLD, HOT = 1, 255


def await_heat(daemon, frames_by_heat):
    """Returns the heat of every frame, once those that are given have theirs."""

    def heats():
        return {
            frame: run["heat"]
            for run in daemon.ask("map", "vm")["runs"]
            for frame in range(run["first"], run["first"] + run["count"])
        }

    def reached(heat):
        return all(
            heat[frame] == wanted for wanted, frames in frames_by_heat.items() for frame in frames
        )

    return wait_for(heats, reached, seconds=120, pause=1, what=f"the heats {frames_by_heat}")


class Heat(VmTest):
    """:avocado: enable"""

    def boot_without_driver(self, daemon, append=""):
        # Debian's 7.3 samples memory by itself, which changes the flags that are compared here.
        options = daemon.vm_options("vm") | {"append": f"damon_stat.enabled=0 {append}"}
        return self.boot(root=page_cache.root_file_system(), driver=False, **options)

    def tells_read_from_unread(self, multi_generation):
        daemon = Daemon(self.host)
        vm = self.boot_without_driver(daemon)
        vm.shell.run(f"echo {'y' if multi_generation else 'n'} >{page_cache.MGLRU}")
        page_cache.mount(vm)
        hot, cold = CachedFile(vm, "hot", 64), CachedFile(vm, "cold", 64)
        # Empty files take some 64 MiB of slab.
        for folder in range(6):
            vm.shell.run(f"(mkdir /tmp/{folder} && cd /tmp/{folder} && seq 10000 | xargs touch)")
        flags = f"dd if=/proc/kpageflags bs=4096 skip={min(cold.whole_frames())} count=1"
        flags += " | od -An -v -tx8 | uniq -c"
        before = vm.shell.run(f"2>/dev/null {flags}")
        hot.keep_reading()
        vm.load_driver()

        self.assertGreater(min(len(hot.whole_frames()), len(cold.whole_frames())), 16)
        heat = await_heat(daemon, {COLD: cold.whole_frames(), HOT: hot.whole_frames()})
        self.assertGreater(list(heat.values()).count(None), vm.meminfo_mib("Slab") / 2 * 0.7)

        # The sampler leaves reclaim's view of the cold file as it found it.
        vm.unload_driver()
        self.assertEqual(vm.shell.run(f"2>/dev/null {flags}"), before)

    def test_classic_lru(self):
        self.tells_read_from_unread(False)

    def test_multi_generation_lru(self):
        self.tells_read_from_unread(True)

    def test_frames_with_a_reserved_part(self):
        """The kernel's image has such frames too, but KASLR decides what lands in its gaps."""
        reserved = range(128, 228)
        last_pages = ",".join(f"4K${(frame + 1) * 2048 - 4}K" for frame in reserved)
        daemon = Daemon(self.host)
        vm = self.boot_without_driver(daemon, f"memmap={last_pages}")
        page_cache.mount(vm)
        # The first file takes their free pages, and the second goes on to whole frames.
        hot, cold = CachedFile(vm, "hot", 64), CachedFile(vm, "cold", 256)
        shared = [frame for frame in reserved if hot.pages[frame] >= 64]
        self.assertGreater(min(len(shared), len(cold.whole_frames())), 16)
        vm.load_driver()

        heat = await_heat(daemon, {COLD: cold.whole_frames()})
        # The reserved part may be in use unseen.
        self.assertNotIn(COLD, [heat[frame] for frame in reserved])
        hot.keep_reading()
        await_heat(daemon, {HOT: shared})


class Ksm(VmTest):
    """
    :avocado: enable
    :avocado: tags=emulated
    """

    def test_page_cache_that_is_read_stays_backed(self):
        root = page_cache.root_file_system()
        host = self.use_emulated_host(guest_root=root)
        # The kernel then lies low, where the first file fills the gaps in its image.
        vm = self.boot(root=root, append="nokaslr")
        page_cache.mount(vm)
        hot, cold = CachedFile(vm, "hot", 64), CachedFile(vm, "cold", 64)
        vm.workload.do("alloc twins 64 twins")
        hot.keep_reading()
        probe, lowest = Probe(vm), [1.0]

        # Page cache has no heat before the second sample, and KSM can scan so small a VM sooner.
        start_ksm(host, pages=0)
        wait_for(
            lambda: probe.withheld(hot.pages),
            lambda share: share >= 0.99,
            seconds=120,
            pause=1,
            what="the hot file to be taken from KSM",
        )
        start_ksm(host)

        def merged():
            lowest.append(probe.backed(hot.pages))
            return merged_mib(vm, "twins") / 64, 1 - probe.backed(cold.pages)

        shares = wait_for(
            merged, lambda shares: min(shares) >= 0.8, seconds=400, pause=3, what="KSM to merge"
        )
        self.log.info("Hot file backed: %.3f at least. Merged: %s", min(lowest), shares)
        self.assertGreaterEqual(min(lowest), 0.95)
