# SPDX-License-Identifier: GPL-2.0-or-later
"""Cold frames go to the host's swap before the kernel picks hot ones."""

from harness.base import paths
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import strain
from harness.loads.repair import CGROUP, IN_CGROUP, make_cgroup, vmstat
from harness.machines.probe import FRAME_BYTES, HostProbe
from harness.peers.attach import Attach
from harness.peers.daemon import Daemon
from harness.peers.qtest_guest import COLD, HOT, HUGE, Run

HOT_FRAMES, COLD_FRAMES = range(4, 24), range(24, 64)
MEMFD = {
    "machine": "memory-backend=ram",
    "args": ["-object", "memory-backend-memfd,id=ram,size=256M"],
}


class Paging(VmTest):
    """
    :avocado: enable
    :avocado: tags=emulated
    """

    def guest(self, name, **options):
        vm = self.qtest_guest(daemon=self.daemon.runtime_dir, **options).drive()
        vm.fill([*HOT_FRAMES, *COLD_FRAMES], 7)
        probe = HostProbe(vm)
        wait_for(lambda: probe.host_huge() >= set(HOT_FRAMES), what=f"the huge pages of {name}")
        vm.report(
            Run(HOT_FRAMES.start, len(HOT_FRAMES), HUGE, HOT),
            Run(COLD_FRAMES.start, len(COLD_FRAMES), HUGE, COLD),
        )
        return vm, probe

    def test_under_a_limit_and_ahead_of_it(self):
        host = self.use_emulated_host(memory_mib=1024)
        make_cgroup(host)
        strain.add_swap(host.machine)
        self.daemon = Daemon(host, config="[device]\ncold-seconds = 2\n")

        vm, probe = self.guest("the limited VM", prefix=IN_CGROUP, device="page-out=off")
        host.write(f"{CGROUP}/memory.max", int(host.read(f"{CGROUP}/memory.current")) + (4 << 20))
        vm.await_scans(4)
        self.assertEqual(vmstat(host, "pswpout"), 0)
        vm.set("page-out", "short")
        wait_for(lambda: vmstat(host, "pswpout") >= 2 * 512, what="cold frames to go")
        vm.await_scans(3)
        gone = set(COLD_FRAMES) - probe.host_huge()
        self.assertLess(len(gone), len(COLD_FRAMES) / 2)
        self.assertLessEqual(set(HOT_FRAMES), probe.host_huge())
        self.assertIn("max 0\n", host.read(f"{CGROUP}/memory.events"))
        (status,) = self.daemon.ask("status")["vms"]
        self.assertEqual(status["paged_out_bytes"], len(gone) * FRAME_BYTES)

        # A frame that warms up is huge again, although the limit is still near.
        frame = min(gone)
        self.assertEqual(vm.bus.read(frame * FRAME_BYTES, 1 << 20), bytes([7]) * (1 << 20))
        vm.report(Run(frame, 1, HUGE, HOT))
        wait_for(lambda: frame in probe.host_huge(), what="the frame to come back")

        before = vmstat(host, "pswpout")
        vm, probe = self.guest("the VM on a memfd", device="page-out=always", **MEMFD)
        wait_for(
            lambda: vmstat(host, "pswpout") - before >= 512 * len(COLD_FRAMES),
            what="all cold frames to go",
        )
        self.assertLessEqual(set(HOT_FRAMES), probe.host_huge())
        self.assertEqual(vm.bus.read(COLD_FRAMES[-1] * FRAME_BYTES, 4096), bytes([7]) * 4096)

    def test_attach_pages_out_all_but_a_locked_vm(self):
        """:avocado: tags=slow"""
        host = self.use_emulated_host(memory_mib=1024, programs=[paths.ATTACH])
        strain.add_swap(host.machine)
        daemon = Daemon(host, config="[device]\ncold-seconds = 2\n")
        locked = self.qtest_guest(
            device=None, args=["-name", "locked", "-overcommit", "mem-lock=on"]
        )
        plain = self.qtest_guest(device=None, args=["-name", "plain"])
        plain.fill(COLD_FRAMES, 7)
        Attach(host, locked.pid, plain.pid, runtime_dir=daemon.runtime_dir)
        wait_for(lambda: len(daemon.ask("status")["vms"]) == 2, what="both VMs")
        for name in ("locked", "plain"):
            daemon.ctl("set", name, "page-out=always")
        wait_for(
            lambda: vmstat(host, "pswpout") >= 512 * len(COLD_FRAMES),
            seconds=120,
            what="all cold frames to go",
        )
        paged = {vm["name"]: vm["paged_out_bytes"] for vm in daemon.ask("status")["vms"]}
        self.assertEqual(paged["locked"], 0)
        self.assertEqual(plain.bus.read(COLD_FRAMES[-1] * FRAME_BYTES, 4096), bytes([7]) * 4096)
