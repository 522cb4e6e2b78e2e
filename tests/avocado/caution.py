# SPDX-License-Identifier: GPL-2.0-or-later
"""The module blocks, drops and fills nothing that a stock guest would not."""

import os
import re
import subprocess
from pathlib import Path

from harness.base.channel import CommandError
from harness.base.paths import Kernel
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import page_cache, scenarios, stalls
from harness.loads.agent import Tenant
from harness.machines import initramfs
from harness.machines.probe import FRAME_BYTES, Probe
from harness.machines.vm import SMALL_MIB, TRACING
from harness.peers.daemon import Daemon

COLD = 1
GFP_COMP = 0x40000
# It asks ftrace for a function just as klp_patch_func() does, but replaces nothing.
LIVE_PATCH = """
#include <linux/ftrace.h>
#include <linux/module.h>

static char *function;
module_param(function, charp, 0);

static notrace void on_call(unsigned long ip, unsigned long parent_ip, struct ftrace_ops *ops,
                            struct ftrace_regs *regs) {}

static struct ftrace_ops ops = {
    .func = on_call,
    .flags = FTRACE_OPS_FL_IPMODIFY | FTRACE_OPS_FL_PERMANENT,
};

static int __init patch_init(void)
{
    return ftrace_set_filter(&ops, function, strlen(function), 1) ?:
           register_ftrace_function(&ops);
}

static void __exit patch_exit(void)
{
    unregister_ftrace_function(&ops);
}

module_init(patch_init);
module_exit(patch_exit);
MODULE_DESCRIPTION("Stands for a live patch");
MODULE_LICENSE("GPL");
MODULE_INFO(livepatch, "Y");
"""


def root_file_system(name="caution", files=None):
    kernel = Kernel.for_guests()
    files = initramfs.guest_files(kernel) | stalls.FILES | (files or {})
    modules = (*stalls.MODULES, *page_cache.MODULES, "kvm_amd", "kvm_intel", "virtio_balloon")
    return initramfs.build(name, kernel, files, modules)


class Compaction(VmTest):
    """:avocado: enable"""

    def scattered_guest(self):
        options = {"device": "promote=off", "prealloc": True, "memory_mib": SMALL_MIB}
        vm = self.boot(driver=False, root=root_file_system(), **options)
        vm.shell.run("sysctl -w vm.compaction_proactiveness=0 vm.watermark_boost_factor=0")
        scenarios.scatter_host_pages(vm)
        return vm

    def test_a_stalled_read_holds_nothing_up(self):
        vm = self.scattered_guest()
        # These huge pages will wait for frames, which makes compaction urgent.
        vm.workload.do("alloc heap 64 huge", "hot heap")
        stalled = stalls.StalledFile(vm, f"scatter {vm.meminfo_mib('MemAvailable') - 16:.0f}")
        try:
            vm.load_driver("compact_percent=50")
            vm.await_rounds(15)
            stacks = vm.shell.run("cat /proc/[0-9]*/stack 2>/dev/null; true")
            self.assertNotRegex(stacks, r"folio_wait_bit(.*\n){1,3}.*migrate_")
            vm.unload_driver()
        finally:
            stalled.close()

    def test_no_page_cache_is_dropped_ahead_of_demand(self):
        vm = self.scattered_guest()
        page_cache.mount(vm)
        vm.shell.run("truncate -s 128M /mnt/file && dd if=/mnt/file of=/dev/null bs=1M")
        cached = vm.meminfo_mib("Cached")
        # With these, the module compacts ahead of demand for as long as it can.
        vm.load_driver("compact_percent=50 compact_fmfi=0 pool_percent=90")
        vm.await_rounds(20)
        self.assertEqual(vm.driver_state()["state"], "scarce")
        self.assertGreater(vm.meminfo_mib("Cached"), cached - 1)


class Heat(VmTest):
    """:avocado: enable"""

    def test_dma_buffers_and_nested_vms_are_not_cold(self):
        daemon = Daemon(self.host)
        vm = self.boot(root=root_file_system(), memory_mib=SMALL_MIB, **daemon.vm_options("vm"))
        vm.shell.run("modprobe -q kvm_amd || modprobe kvm_intel")
        work, nested = vm.workload, Tenant(vm, "nested")
        nested.do("nest", "alloc ram 8 huge")
        work.do("alloc buffer 8 huge", "dma buffer", "alloc idle 8 huge")
        idle, unseen = work.frames("idle"), work.frames("buffer") + nested.frames("ram")

        def heats(frames):
            runs = daemon.ask("map", "vm")["runs"]
            return [
                r["heat"] for f in frames for r in runs if r["first"] <= f < r["first"] + r["count"]
            ]

        wait_for(lambda: heats(idle) == [COLD] * 4, seconds=120, pause=1, what="cold frames")
        self.assertEqual(heats(unseen), [None] * 8)


class Balloon(VmTest):
    """:avocado: enable"""

    def test_deflated_frames_are_not_booked(self):
        # Free page reporting would give the host those frames back, and so hide the growth.
        balloon = ["-device", "virtio-balloon-pci"]
        vm = self.boot(reporting=False, args=balloon, root=root_file_system())
        vm.shell.run("modprobe virtio_balloon")
        vm.workload.do("alloc freed 400 base kept 200 base", "free freed")
        for mib in (500, 1024):
            vm.balloon_to(mib)
            vm.await_rounds(3)
        probe = Probe(vm)
        before = probe.resident_pages(probe.frames)
        vm.workload.do("alloc job 200 huge", "hot job")
        vm.await_rounds(16)
        # A stock guest grows by the job's size, and some 10 MiB.
        grown = (probe.resident_pages(probe.frames) - before) / 256
        self.log.info("It grew by %d MiB: %s", grown, vm.driver_state())
        self.assertLess(grown, 200 + 32)


class Slow(VmTest):
    """
    :avocado: enable
    :avocado: tags=slow
    """

    def build_live_patch(self):
        folder, kernel = Path(self.workdir), Kernel.for_guests().image.parent
        (folder / "Kbuild").write_text("obj-m := patch.o\n")
        (folder / "patch.c").write_text(LIVE_PATCH)
        path = f"{kernel}/toolchain/usr/bin:{os.environ['PATH']}"
        make = ["make", "-C", (kernel / "headers").resolve(), f"M={folder}", "modules"]
        subprocess.run(make, env={"PATH": path}, check=True, capture_output=True)
        return folder / "patch.ko"

    def test_a_live_patch_loads_after_the_hook(self):
        root = root_file_system("live-patch", {"/patch.ko": self.build_live_patch()})
        vm = self.boot(device="promote=off", prealloc=True, memory_mib=SMALL_MIB, root=root)
        scenarios.book_scattered_frames(vm, 16)
        wait_for(lambda: vm.driver_figure("hooked"), what="the redirect")
        (allocator,) = re.findall(
            r"^(__alloc\w*pages\w*) ", vm.shell.run(f"cat {TRACING}/enabled_functions"), re.M
        )
        vm.shell.run("insmod /patch.ko function=si_meminfo && rmmod patch")
        state = vm.driver_state()
        self.assertEqual((state["mode"], state["hooked"]), ("redirect", "1"))
        vm.shell.run(f"insmod /patch.ko function={allocator}")
        self.assertEqual(vm.driver_state()["mode"], "fallback")

    def test_a_kdump_kernel_does_without_the_module(self):
        vm = self.boot(driver=False, memory_mib=256, append="elfcorehdr=0x1000")
        with self.assertRaisesRegex(CommandError, "No such device"):
            vm.load_driver()
        self.assertIn("a kdump kernel", vm.shell.run("dmesg"))

    def test_added_memory_is_claimed_in_base_pages(self):
        """A claim for a compound page leaks memory if virtio-mem isolates the frame's buddy.

        That race is too narrow to provoke, so this checks what the module asks for.
        """
        args = [
            *("-m", f"{SMALL_MIB},maxmem=2G", "-machine", "memory-backend=boot"),
            *("-object", f"memory-backend-ram,id=boot,size={SMALL_MIB}M,prealloc=on"),
            *("-object", "memory-backend-ram,id=added,size=256M"),
            *("-device", "virtio-mem-pci,memdev=added,prealloc=on,requested-size=256M"),
        ]
        online = "memhp_default_state=online_movable"
        # A guest that reports its free pages books no reserve.
        vm = self.boot(
            device="promote=off", args=args, append=online, driver=False, reporting=False
        )
        vm.shell.run("modprobe virtio_mem")
        wait_for(lambda: vm.meminfo_mib("MemTotal") > SMALL_MIB + 128, what="the added memory")
        added = vm.qmp("query-memory-devices")[0]["data"]["memaddr"] // FRAME_BYTES
        scenarios.scatter_host_pages(vm)
        probe = "p:claim alloc_contig_range_noprof pfn=$arg1:u64 gfp=$arg4:u32"
        vm.shell.run(f"echo '{probe}' >{TRACING}/kprobe_events")
        vm.shell.run(f"echo 1 >{TRACING}/events/kprobes/claim/enable")
        vm.load_driver("pool_percent=90")
        scenarios.await_bookings(vm, 64)
        vm.await_rounds(2)
        claims = re.findall(r"pfn=(\d+) gfp=(\d+)", vm.shell.run(f"cat {TRACING}/trace"))
        compound = {int(pfn) >> 9 >= added for pfn, gfp in claims if int(gfp) & GFP_COMP}
        self.assertTrue(any(int(pfn) >> 9 >= added for pfn, _ in claims))
        self.assertEqual(compound, {False})
