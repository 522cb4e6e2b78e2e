# SPDX-License-Identifier: GPL-2.0-or-later
"""On each kernel, a frame from the pool is what the page allocator would have given."""

import re

from harness.base.paths import Kernel
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import scenarios, strain
from harness.loads.agent import Agent
from harness.machines import initramfs
from harness.machines.machine import two_nodes
from harness.machines.probe import FRAME_BYTES, Probe
from harness.machines.vm import TRACING

NODE_FRAMES = 256
HEAP_MIB = 64
CGROUP = "/sys/fs/cgroup/tenant"
# Both CPUs are on node 0, so only a cpuset sends the workload to node 1.
TWO_NODES = two_nodes(512, "0-1", backend="prealloc=on")


def forced(outcome):
    """A file system whose module has one of the VH_FORCE_* switches of compat.c"""
    kernel = Kernel.find("6.12.")
    name = f"forced-{outcome}"
    return initramfs.with_driver(name, kernel, kernel.driver.with_stem(name))


class Kernels(VmTest):
    """:avocado: enable"""

    def is_zeroed(self, vm, frame):
        dump = self.host.new_path("frame")
        vm.qmp("pmemsave", val=frame * FRAME_BYTES, size=FRAME_BYTES, filename=str(dump))
        return dump.read_bytes() == bytes(FRAME_BYTES)

    def unzeroed_bookings(self, vm, parameters):
        """Seen from the host, since a fault may clear the frame again and hide a leak."""
        vm.workload.do("alloc secret 128 huge")
        secret = set(vm.workload.frames("secret")) - {None}
        vm.workload.do("free secret")
        self.assertFalse(self.is_zeroed(vm, min(secret)))

        vm.load_driver(f"realign=0 booking_timeout=600 pool_percent=0 {parameters}")
        vm.trace_bookings()
        vm.shell.run(f"echo 1 >{TRACING}/events/virtio_hugepage/enable")
        vm.set_parameter("pool_percent", 50)
        scenarios.book_scattered_frames(vm, 150)
        reused = secret & set(vm.traced_bookings())
        self.assertTrue(reused)
        unzeroed = {frame for frame in reused if not self.is_zeroed(vm, frame)}
        # A frame that has left the pool meanwhile holds its new user's data.
        trace = vm.shell.run(f"cat {TRACING}/trace")
        left = re.findall(r"_(?:place|parcel|release): pfn=(\w+)", trace)
        left = {int(pfn, 16) >> 9 for pfn in left}
        self.assertTrue(reused - left)
        return sorted(unzeroed - left)

    def charged_huge_mib(self, vm):
        stat = vm.shell.run(f"cat {CGROUP}/memory.stat")
        return int(re.findall(r"^anon_thp (\d+)", stat, re.MULTILINE)[0]) >> 20

    def check_heap_on_node(self, vm, node):
        vm.shell.run(f"echo {node} >{CGROUP}/cpuset.mems")
        vm.workload.do(f"alloc heap {HEAP_MIB} huge")
        picture = Probe(vm).picture()
        self.assertGreaterEqual(picture.coverage, 0.9)
        self.assertEqual({frame // NODE_FRAMES for frame in picture.region}, {node})
        # The kernel's own count of PMD mappings, which also checks our probe on 6.1
        self.assertGreaterEqual(self.charged_huge_mib(vm), HEAP_MIB - 2)
        self.assertGreaterEqual(int(vm.shell.run(f"cat {CGROUP}/memory.current")) >> 20, HEAP_MIB)
        vm.workload.do("free heap")
        self.assertLess(int(vm.shell.run(f"cat {CGROUP}/memory.current")) >> 20, HEAP_MIB // 2)

    def check_pool(self, series, **options):
        vm = self.boot(
            **options,
            kernel=Kernel.find(series),
            device="promote=off",
            driver=False,
            args=TWO_NODES,
            # Or the kernel would clear each frame for us.
            append="init_on_alloc=0",
        )
        # Base pages at matching offsets must come zeroed.
        self.assertEqual(self.unzeroed_bookings(vm, "offsets=1"), [])
        vm.unload_driver()
        vm.load_driver("realign=0 booking_timeout=600")
        scenarios.await_bookings(vm, 150)
        wait_for(lambda: vm.driver_figure("hooked"), what="the redirect")
        self.assertEqual(vm.driver_state()["mode"], "redirect")

        vm.shell.run(
            "echo +memory +cpuset >/sys/fs/cgroup/cgroup.subtree_control"
            f" && mkdir {CGROUP} && pidof workload >{CGROUP}/cgroup.procs"
        )
        self.check_heap_on_node(vm, 1)
        self.check_heap_on_node(vm, 0)
        vm.unload_driver()

    def test_init_on_alloc_gets_zeroed_frames(self):
        vm = self.boot(device="promote=off", prealloc=True, driver=False, append="init_on_alloc=1")
        self.assertEqual(self.unzeroed_bookings(vm, ""), [])

    def test_frames_are_not_zeroed_for_a_fault_that_does_it_anyway(self):
        vm = self.boot(device="promote=off", prealloc=True, driver=False, append="init_on_alloc=0")
        self.assertNotEqual(self.unzeroed_bookings(vm, ""), [])

    def test_6_1(self):
        self.check_pool("6.1.")

    def test_6_12(self):
        self.check_pool("6.12.")

    def test_6_12_forced_to_join_base_pages(self):
        """As 6.2 to 6.11 must"""
        self.check_pool("6.12.", root=forced("BASE_PAGES"))

    def test_a_kernel_that_cannot_join_them_stands_down(self):
        options = strain.vm_options(Kernel.find("6.12."), root=forced("NO_JOIN"), driver=True)
        vm = self.boot(**options)
        scenarios.scatter_host_pages(vm)
        wait_for(lambda: vm.driver_state()["state"] == "scarce", what="the host map")
        with strain.counting_calls(vm, "start_isolate_page_range") as calls:
            scenarios.allocate_heap(vm)
            Agent(vm)
            vm.await_rounds(5)
        self.assertEqual(calls["start_isolate_page_range"], 0)
        self.assertEqual(vm.driver_state()["mode"], "report-only")
        self.assertIn("does not hand a freed frame out again", vm.shell.run("dmesg"))
        self.assertGreaterEqual(vm.query()["guest-huge"], scenarios.HEAP_FRAMES)

    def test_7_3(self):
        """:avocado: tags=slow"""
        self.check_pool("7.3.")
