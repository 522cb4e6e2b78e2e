# SPDX-License-Identifier: GPL-2.0-or-later
"""Hosts and backends that differ from the plain case."""

import mmap
import re
from pathlib import Path

from harness.base import paths
from harness.base.paths import Kernel
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads.sharing import held
from harness.machines.emulated_host import THP
from harness.machines.launcher import CARRIER
from harness.machines.machine import two_nodes
from harness.machines.probe import HostProbe
from harness.machines.process import Qemu
from harness.peers.daemon import Daemon
from harness.peers.qtest_guest import ACPI_EJECT_PORT, COLD, HOT, HUGE, Run

FRAMES = range(10, 26)
# The emulated host gets a real IOMMU driver, and a device to hand to a guest.
WITH_IOMMU = ["-machine", "q35", "-device", "intel-iommu,intremap=on", "-device", "edu,addr=10"]
# What QEMU needs without the device
PROFILE = """
@{{PROC}}=/proc/
@{{pid}}=[0-9]*
@{{run}}=/run/
profile {name} flags=(attach_disconnected) {{
  network, signal, unix, ptrace (readby, tracedby),
  /{{lib,lib64,usr}}/** mr,
  {build}/** mr,
  /**/qemu-system-x86_64 ix,
  /{{dev,tmp}}/** rw,
  {rules}
}}
"""
TWO_NODES = two_nodes(1536, "0-1", "2")


class Hosts(VmTest):
    """:avocado: enable"""

    def test_nodes_and_hugetlbfs(self):
        """:avocado: tags=emulated,slow"""
        host = self.use_emulated_host(args=TWO_NODES)
        # Emulation makes moving pages look dear, so count gains for longer.
        daemon = Daemon(host, config="[device]\nhorizon-seconds = 86400\n")
        options = daemon.vm_options("bound")
        options["args"] += ["-object", "memory-backend-ram,id=ram,size=1G,policy=bind,host-nodes=1"]
        vm = self.boot(machine="memory-backend=ram", **options)

        vm.workload.do("alloc old 64 huge", "alloc heap 64 huge", "hot old")
        wait_for(lambda: daemon.ask("status")["vms"][0]["nodes"], what="the first report")
        daemon.ctl("set", "bound", "budget=64M")
        wait_for(lambda: held([vm])[0] <= 32, seconds=180, what="the budget")
        self.await_coverage(vm, 0.9, region="old", seconds=180)

        # The heap takes the other region's huge pages, which are vacated for it.
        vm.workload.do("cold old", "hot heap")
        self.await_coverage(vm, 0.9, seconds=180)
        self.assertLessEqual(held([vm])[0], 32)
        nodes = daemon.ask("status")["vms"][0]["nodes"]
        self.assertEqual([node["node"] for node in nodes if node["held"]], [1])
        (ram,) = re.findall(r".* bind:1 .*", host.read(f"/proc/{vm.pid}/numa_maps"))
        self.assertNotIn("N0=", ram)
        self.finish(vm)

        host.write("/proc/sys/vm/nr_hugepages", 160)
        backend = ["-object", "memory-backend-memfd,id=ram,size=320M,hugetlb=on"]
        vm = self.launch(
            device="budget=2M", memory_mib=320, machine="memory-backend=ram", args=[*backend, "-S"]
        )
        info = wait_for(vm.query, lambda info: info["state"] == "static", what="the state static")
        self.assertEqual((info["host-huge"], info["static-huge"], info["demotions"]), (160, 160, 0))
        self.finish(vm, check=False)

    def hot_puppet(self, **options):
        """16 hot frames, which the host has split"""
        vm = self.qtest_guest(**options).drive()
        vm.fill(FRAMES)
        HostProbe(vm).split(FRAMES)
        vm.report(Run(FRAMES.start, len(FRAMES), HUGE, HOT))
        return vm

    def await_huge(self, vm, frames):
        probe = HostProbe(vm)
        wait_for(lambda: probe.host_huge() - {0} >= set(frames), what="the huge pages")

    def assert_left_alone(self, vm):
        vm.await_scans(3)
        info = vm.query()
        self.assertEqual((info["promotions"], info["promotion-failures"]), (0, 0))

    def assert_stands_down(self, cause, **options):
        vm = self.qtest_guest(**options)
        vm.fill(FRAMES)
        (line,) = vm.logs().splitlines()
        self.assertIn("standing down", line)
        self.assertIn(cause, line)

    def test_shared_memory(self):
        backend = ["-object", "memory-backend-memfd,id=ram,size=256M"]
        vm = self.hot_puppet(machine="memory-backend=ram", args=backend)
        # Splitting a shared huge page unmaps it, and the engine may have made some by then.
        vm.fill(FRAMES)
        self.await_huge(vm, FRAMES)
        self.assertIn("shared memory", vm.query()["merge-reason"])
        vm.set("budget", 0)
        wait_for(lambda: held([vm]) == [0], what="the budget")
        vm.set("budget", 64 << 20)
        self.await_huge(vm, FRAMES)

        # This process plays virtiofsd.
        (memfd,) = (
            fd for fd in Path(f"/proc/{vm.pid}/fd").iterdir() if "memfd" in str(fd.readlink())
        )
        with memfd.open("r+b") as file, mmap.mmap(file.fileno(), 0) as ram:
            self.assertEqual(set(ram[FRAMES.start << 21 : FRAMES.stop << 21 : 4096]), {1})
            vm.set("budget", 0)
            self.await_state(vm, "capped", "another process")

    def test_libvirts_seccomp_filter(self):
        sandbox = "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"
        vm = self.hot_puppet(device="budget=32M", args=["-sandbox", sandbox])
        self.await_huge(vm, FRAMES)
        # Making way for other frames takes every system call that the device has.
        vm.fill(range(40, 56))
        vm.report(Run(FRAMES.start, len(FRAMES), HUGE, COLD), Run(40, 16, HUGE, HOT))
        self.await_huge(vm, range(40, 56))

    def test_thp_disabled_for_the_process(self):
        vm = self.hot_puppet(prefix=[str(paths.HOSTPROBE), "without-thp"])
        self.await_state(vm, "disabled", "for this process")
        self.assert_left_alone(vm)

    def test_a_confidential_guest_is_refused(self):
        sev = ["-object", "sev-guest,id=sev,cbitpos=47,reduced-phys-bits=1"]
        with self.assertRaisesRegex(RuntimeError, "virtio-hugepage cannot serve a confidential"):
            self.qtest_guest(machine="confidential-guest-support=sev", args=sev)

    def test_record_and_replay_is_refused(self):
        record = f"shift=auto,rr=record,rrfile={self.host.new_path('replay')}"
        with self.assertRaisesRegex(RuntimeError, "does not support record/replay"):
            Qemu(self.host, ["-accel", "tcg", "-icount", record, "-device", "virtio-hugepage-pci"])

    def test_a_kernel_that_is_too_old(self):
        """:avocado: tags=emulated,slow"""
        self.use_emulated_host(memory_mib=1024, kernel=Kernel.find("6.1."))
        if CARRIER == "launcher":
            self.assert_stands_down("PAGEMAP_SCAN (Linux 6.7)")
            return
        vm = self.qtest_guest().drive()
        vm.fill(FRAMES)
        vm.report(Run(FRAMES.start, len(FRAMES), HUGE, HOT))
        self.await_state(vm, "unsupported", "PAGEMAP_SCAN (Linux 6.7)")
        self.assertNotIn("host-huge", vm.query())
        self.assert_left_alone(vm)

    def test_vfio(self):
        """:avocado: tags=emulated,slow"""
        host = self.use_emulated_host(memory_mib=1024, args=WITH_IOMMU, append="intel_iommu=on")
        host.machine.shell.run("modprobe vfio_iommu_type1 && modprobe vfio_pci ids=1234:11e8")
        vm = self.hot_puppet(device="promote=off")
        vm.qmp("device_add", driver="vfio-pci", id="edu", host="00:10.0", addr="8")
        self.await_state(vm, "pinned", "VFIO")
        before = HostProbe(vm).host_huge()
        vm.set("promote", True)
        vm.set("budget", 8 << 20)
        self.assert_left_alone(vm)
        self.assertEqual(HostProbe(vm).host_huge(), before)
        wait_for(lambda: vm.told_huge() == before, what="the host map")

        vm.set("budget", 1 << 30)
        vm.qmp("device_del", id="edu")
        vm.bus.do("outl", ACPI_EJECT_PORT, 1 << 8)
        self.await_huge(vm, FRAMES)

    def test_locked_memory(self):
        """:avocado: tags=emulated,slow"""
        host = self.use_emulated_host(memory_mib=1024)
        host.write(THP, "never")
        daemon = Daemon(host)
        options = daemon.vm_options("locked")
        options["args"] += ["-overcommit", "mem-lock=on"]
        vm = self.qtest_guest(**options).drive()
        vm.report(Run(FRAMES.start, len(FRAMES), HUGE, HOT))
        host.write(THP, "madvise")
        self.await_huge(vm, FRAMES)
        wait_for(lambda: vm.query()["promotions"] >= 8, what="the device's part in that")
        vm.set("budget", 0)
        self.await_state(vm, "capped", "locked")
        self.assertEqual(vm.query()["demotions"], 0)
        wait_for(lambda: daemon.ask("status")["vms"][0]["irrevocable"], what="the daemon to know")

    def test_apparmor(self):
        """:avocado: tags=emulated,slow"""
        host = self.use_emulated_host(
            memory_mib=1024, append="security=apparmor", programs=[paths.APPARMOR_PARSER]
        )
        host.machine.shell.run("mount -t securityfs none /sys/kernel/security")
        daemon = Daemon(host, runtime_dir=Path("/run/virtio-hugepage"))

        def confined(rules):
            name = host.new_path("profile")
            host.write(str(name), PROFILE.format(name=name.name, build=paths.BUILD, rules=rules))
            host.run([paths.APPARMOR_PARSER, "--skip-cache", name])
            enter = f'echo exec {name.name} >/proc/self/attr/apparmor/exec && exec "$@"'
            return ["sh", "-c", enter, "sh"]

        denial = "/proc/self/pagemap: Permission denied"
        if CARRIER == "launcher":
            self.assert_stands_down(denial, prefix=confined(""))
        else:
            vm = self.hot_puppet(prefix=confined(""))
            self.await_state(vm, "unsupported", denial)
            self.assertIn(f"not allowed to read {THP}", vm.logs())

        rules = f'include "{paths.APPARMOR_RULES}"'
        vm = self.hot_puppet(prefix=confined(rules), **daemon.vm_options("confined"))
        self.await_huge(vm, FRAMES)
        wait_for(vm.is_linked, what="the link")
        self.assertEqual(vm.logs(), "")
