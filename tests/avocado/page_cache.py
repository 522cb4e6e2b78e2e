# SPDX-License-Identifier: GPL-2.0-or-later
"""Heat sees what the guest's kernel itself uses."""

from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import page_cache
from harness.loads.page_cache import CachedFile
from harness.loads.sharing import merged_mib, start_ksm
from harness.machines.probe import Probe
from harness.peers.daemon import Daemon

COLD = 1


class Heat(VmTest):
    """:avocado: enable"""

    def tells_read_from_unread(self, multi_generation):
        daemon = Daemon(self.host)
        # Debian's 7.3 samples memory by itself, which changes the flags that are compared here.
        options = daemon.vm_options("vm") | {"append": "damon_stat.enabled=0"}
        vm = self.boot(root=page_cache.root_file_system(), driver=False, **options)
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

        def heats():
            return {
                frame: run["heat"]
                for run in daemon.ask("map", "vm")["runs"]
                for frame in range(run["first"], run["first"] + run["count"])
            }

        self.assertGreater(min(len(hot.whole_frames()), len(cold.whole_frames())), 16)
        heat = wait_for(
            heats,
            lambda heat: (
                {heat[frame] for frame in cold.whole_frames()} == {COLD}
                and {heat[frame] for frame in hot.whole_frames()} == {255}
            ),
            seconds=120,
            pause=1,
            what="one file to be hot and the other cold",
        )
        self.assertGreater(list(heat.values()).count(None), vm.meminfo_mib("Slab") / 2 * 0.7)

        # The sampler leaves reclaim's view of the cold file as it found it.
        vm.unload_driver()
        self.assertEqual(vm.shell.run(f"2>/dev/null {flags}"), before)

    def test_classic_lru(self):
        self.tells_read_from_unread(False)

    def test_multi_generation_lru(self):
        self.tells_read_from_unread(True)


class Ksm(VmTest):
    """
    :avocado: enable
    :avocado: tags=emulated
    """

    def test_page_cache_that_is_read_stays_backed(self):
        root = page_cache.root_file_system()
        host = self.use_emulated_host(guest_root=root)
        vm = self.boot(root=root)
        page_cache.mount(vm)
        hot, cold = CachedFile(vm, "hot", 64), CachedFile(vm, "cold", 64)
        vm.workload.do("alloc twins 64 twins")
        hot.keep_reading()
        start_ksm(host)

        probe, lowest = Probe(vm), [1.0]

        def merged():
            lowest.append(probe.backed(hot.pages))
            return merged_mib(vm, "twins") / 64, 1 - probe.backed(cold.pages)

        shares = wait_for(
            merged, lambda shares: min(shares) >= 0.8, seconds=400, pause=3, what="KSM to merge"
        )
        self.log.info("Hot file backed: %.3f at least. Merged: %s", min(lowest), shares)
        self.assertGreaterEqual(min(lowest), 0.95)
