# SPDX-License-Identifier: GPL-2.0-or-later
"""Advice about the host's kernel and its memory. Each test groups cases in one emulated host."""

import re
from pathlib import Path

from harness.advice_case import FRAMES, AdviceTest
from harness.base import paths
from harness.base.paths import Kernel
from harness.base.waiting import wait_for
from harness.loads.sharing import fragment
from harness.machines.probe import HostProbe, kvm_huge_pages
from harness.machines.process import Qemu, kib_field

THP = "/sys/kernel/mm/transparent_hugepage"
CGROUP = "/sys/fs/cgroup/machine.slice"
IN_CGROUP = ["sh", "-c", f'echo $$ >{CGROUP}/cgroup.procs; exec "$@"', "sh"]
MEMFD = {
    "args": ["-object", "memory-backend-memfd,id=ram,size=256M"],
    "machine": "memory-backend=ram",
}
WITH_IOMMU = ["-machine", "q35", "-device", "intel-iommu,intremap=on", "-device", "edu,addr=10"]
VFIO = {"driver": "vfio-pci", "host": "00:10.0", "addr": "8"}
OLD_LAUNCHER = paths.BUILD / "release/build/bin/virtio-hugepage-run"
# It lets the engine run, but not read its cgroup.
PROFILE = """
@{{PROC}}=/proc/
@{{pid}}=[0-9]*
@{{run}}=/run/
profile vm flags=(attach_disconnected) {{
  network, signal, unix, ptrace (readby, tracedby),
  /{{lib,lib64,usr}}/** mr,
  {build}/** mr,
  /**/qemu-system-x86_64 ixmr,
  /{{dev,tmp}}/** rw,
  /{{proc,sys/kernel,sys/devices}}/** r,
  {rules}
}}
"""


class Host(AdviceTest):
    """
    :avocado: enable
    :avocado: tags=emulated
    """

    def test_settings(self):
        self.move_to_emulated_host()
        self.thp_is_off()
        self.shared_memory_is_not_huge()
        self.a_cgroup_is_tight()
        self.khugepaged_refills_a_balloon()
        self.kvm_is_not_loaded()

    def thp_is_off(self):
        self.host.write(f"{THP}/enabled", "never")
        with self.step("enable-thp", self.guest()) as step, self.fix("enable-thp") as fix:
            self.assertEqual(step.text, fix)
            self.type_in(fix)

        self.host.write(f"{THP}/hugepages-2048kB/enabled", "never")
        vm = self.guest(**self.launcher())
        with self.step("enable-thp-2m", vm) as step, self.fix("enable-thp-2m") as fix:
            self.assertEqual(step.text, fix)
            self.type_in(fix)

    def assert_only_new_frames_fault_in_huge(self, vm):
        later = range(FRAMES.stop, FRAMES.stop + 8)
        vm.fill(later)
        self.assertEqual((self.huge(vm), self.huge(vm, later)), (0, len(later)))
        self.stop_guests()

    def shared_memory_is_not_huge(self):
        self.host.write(f"{THP}/shmem_enabled", "deny")
        with self.step("shmem-denied", self.guest(**MEMFD)) as step:
            self.type_in(step.text)

        self.host.write(f"{THP}/shmem_enabled", "never")
        self.assertNotIn("shmem", self.fixes())
        vm = self.guest(device=None, **MEMFD)
        with self.fix("shmem", vm) as fix:
            self.type_in(fix)
        self.assert_only_new_frames_fault_in_huge(vm)

        self.host.write(f"{THP}/hugepages-2048kB/shmem_enabled", "never")
        vm = self.guest(device=None, **MEMFD)
        with self.fix("shmem-2m", vm) as fix:
            self.type_in(fix)
        self.assert_only_new_frames_fault_in_huge(vm)

    def make_cgroup(self):
        self.host.write("/sys/fs/cgroup/cgroup.subtree_control", "+memory")
        self.host.run(["mkdir", CGROUP])

    def split_with_no_memory(self, vm, status):
        """The engine must know of the shortage first, or it would repair the split at once."""
        wait_for(lambda: self.status_of(vm), status, what="the engine to see the shortage")
        return self.split(vm, zero_page=True)

    def a_cgroup_is_tight(self):
        self.make_cgroup()
        vm = self.guest(prefix=IN_CGROUP)
        used = int(self.host.read(f"{CGROUP}/memory.current"))
        self.host.write(f"{CGROUP}/memory.high", used + (32 << 20))
        self.split_with_no_memory(vm, lambda status: status.get("cgroup_tight"))
        with self.step("raise-cgroup-limit", vm):
            self.assertIn(": no-memory: ", self.daemon.ctl("explain", str(vm.pid), str(FRAMES[0])))
            self.await_state(vm, "limited", "its cgroup's memory limit")
            self.host.write(f"{CGROUP}/memory.high", "512M")
            self.await_state(vm, "settled", "")

    def resident_after_ballooning(self, vm):
        """Balloons three quarters of each frame, and lets khugepaged see all of them."""

        def scans():
            return int(self.host.read(f"{THP}/khugepaged/full_scans"))

        vm.inflate([frame * 512 + page for frame in FRAMES for page in range(128, 512)])
        vm.await_balloon()
        goal = scans() + 2
        self.host.write(f"{THP}/khugepaged/scan_sleep_millisecs", 10)
        wait_for(lambda: scans() >= goal, seconds=180, what="khugepaged")
        self.host.write(f"{THP}/khugepaged/scan_sleep_millisecs", 3600000)
        return HostProbe(vm).resident_pages(FRAMES)

    def khugepaged_refills_a_balloon(self):
        vm = self.guest(balloon=True, **self.launcher())
        with self.fix("max-ptes-none", vm) as fix:
            self.assertEqual(self.resident_after_ballooning(vm), 512 * len(FRAMES))
            self.type_in(fix)
        self.assertEqual(self.resident_after_ballooning(vm), 128 * len(FRAMES))
        self.stop_guests()

    def kvm_is_not_loaded(self):
        self.host.run(["rmmod", "kvm_amd"])
        with self.fix("load-kvm"):
            self.host.run(["modprobe", "kvm_amd"])
        vm = Qemu(self.host, ["-accel", "kvm", "-S", "-m", "16"])
        self.assertTrue(vm.qmp("query-kvm")["enabled"])
        vm.stop()

        self.host.run(["sh", "-c", "rmmod kvm_amd && modprobe kvm_amd npt=0"])
        with self.fix("npt"):
            self.host.run(["sh", "-c", "rmmod kvm_amd && modprobe kvm_amd npt=1"])
        self.assertIn(
            "Nested Paging enabled", self.host.run(["dmesg"]).split("Paging disabled")[-1]
        )

    def test_memory_is_short(self):
        """:avocado: tags=slow"""
        self.move_to_emulated_host()
        self.no_memory_is_spare()
        self.free_memory_is_scattered()
        self.no_huge_page_can_be_made()

    def no_memory_is_spare(self):
        vm = self.guest(device="promote=off")
        kib = kib_field(self.host.read("/proc/meminfo"), "MemAvailable") - (40 << 10)
        self.host.run(["sh", "-c", "mkdir /hog && mount -t tmpfs -o size=100% none /hog"])
        self.host.run(["fallocate", "-l", f"{kib}K", "/hog/file"])
        self.split(vm, zero_page=True).set("promote", True)
        with self.step("free-memory", vm):
            self.host.run(["rm", "/hog/file"])

    def free_frames(self):
        rows = re.findall(r"zone +(?:DMA32|Normal)(.*)", self.host.read("/proc/buddyinfo"))
        return sum(int(row.split()[9]) + 2 * int(row.split()[10]) for row in rows)

    def free_memory_is_scattered(self):
        self.host.write("/proc/sys/vm/compaction_proactiveness", 0)
        log = self.host.new_path("fragmenter.log")
        pid = self.host.start(["/bin/fragmenter"], log)
        wait_for(lambda: "ready" in self.host.read(log), seconds=300, what="the fragmenter")
        with self.fix("compact") as fix:
            before = self.free_frames()
            self.type_in(fix)
        self.assertGreater(self.free_frames(), before + 64)
        self.host.kill(pid)

    def no_huge_page_can_be_made(self):
        neighbour = Qemu(self.host, ["-accel", "qtest", "-m", "128", "-mem-prealloc"])
        fragment(self.host)
        with self.step("free-huge-pages", self.guest()):
            neighbour.stop()

    def test_a_security_policy_hides_the_limits(self):
        """:avocado: tags=slow"""
        host = self.move_to_emulated_host(
            append="security=apparmor", programs=[paths.APPARMOR_PARSER]
        )
        host.run(["mount", "-t", "securityfs", "none", "/sys/kernel/security"])

        def load_profile(rules):
            host.write("/tmp/profile", PROFILE.format(build=paths.BUILD, rules=rules))
            host.run([paths.APPARMOR_PARSER, "--skip-cache", "--replace", "/tmp/profile"])

        self.make_cgroup()
        load_profile("")
        confined = ["sh", "-c", 'echo exec vm >/proc/self/attr/apparmor/exec && exec "$@"', "sh"]
        vm = self.guest(prefix=[*IN_CGROUP, *confined])
        self.split_with_no_memory(vm, lambda status: status.get("limits_hidden"))
        wait_for(
            lambda: self.status_of(vm)["unbacked_no_memory_bytes"], what="the split to be seen"
        )
        with self.step("allow-reading", vm):
            load_profile(f'include "{paths.APPARMOR_RULES}"')

    def test_pinned_memory(self):
        """:avocado: tags=slow"""
        host = self.move_to_emulated_host(args=WITH_IOMMU, append="intel_iommu=on")
        host.machine.shell.run("modprobe vfio_iommu_type1 && modprobe vfio_pci ids=1234:11e8")
        vm = self.split(self.guest(device="promote=off"))
        vm.qmp("device_add", **VFIO)
        self.await_state(vm, "pinned", "VFIO")
        vm.set("promote", True)
        with self.step("hugetlbfs", vm) as step:
            self.stop_guests()
            host.write("/proc/sys/vm/nr_hugepages", 128)
            backend = ["-object", "memory-backend-memfd,id=ram,size=256M,hugetlb=on"]
            step.vm = self.guest(args=backend, machine="memory-backend=ram")
            step.vm.qmp("device_add", **VFIO)

    def test_a_kernel_that_is_too_old(self):
        """:avocado: tags=slow"""
        self.move_to_emulated_host(kernel=Kernel.find("6.1."))
        vm = self.split(self.guest())
        with self.fix("newer-kernel") as fix:
            self.assertEqual(self.await_step(vm, "newer-kernel")["next_step"], fix)
            smaps = self.host.read(f"/proc/{vm.pid}/smaps_rollup")
            self.assertLess(kib_field(smaps, "AnonHugePages"), 1024 * len(FRAMES))
            self.move_to_emulated_host()
        self.await_huge(self.split(self.guest()))

    def test_the_nx_mitigation(self):
        """:avocado: tags=slow"""
        host = self.move_to_emulated_host(memory_mib=1536)
        host.write("/sys/module/kvm/parameters/nx_huge_pages", "force")
        vm = self.boot(device=None, memory_mib=256, cpus=1)

        def mapped():
            vm.workload.do("touch heap")
            stats = vm.qmp("query-stats", target="vm")[0]["stats"]
            (small,) = (each["value"] for each in stats if each["name"] == "pages_4k")
            self.log.info("KVM maps %d huge and %d base pages", kvm_huge_pages(vm), small)
            return small

        vm.workload.do("alloc heap 16 plain")
        with self.fix("nx") as fix:
            before = mapped()
            self.type_in(fix.partition(": ")[2])
        # Either change empties KVM's page tables, so that is not what makes the difference.
        without = mapped()
        host.write("/sys/module/kvm/parameters/nx_huge_pages", "force")
        self.assertLess(without, min(before, mapped()) / 2)

    def test_an_old_engine(self):
        """:avocado: tags=slow"""
        self.host.run([paths.ROOT / "scripts/steps/release", "programs"])
        library = OLD_LAUNCHER.with_name(Path(paths.LAUNCHER_LIBRARY).name)
        self.move_to_emulated_host(programs=[OLD_LAUNCHER, library])

        def split_after_a_discard_elsewhere(options):
            vm = self.guest(range(FRAMES.start, FRAMES.stop + 1), balloon=True, **options)
            vm.inflate([FRAMES.stop * 512])
            vm.await_balloon()
            wait_for(
                lambda: self.status_of(vm).get("unbacked_bytes"), what="the discard to be seen"
            )
            return self.split(vm, zero_page=True)

        old = self.launcher()
        old["prefix"][0] = str(OLD_LAUNCHER)
        vm = split_after_a_discard_elsewhere(old)
        wait_for(lambda: self.status_of(vm)["unbacked_sparse_bytes"] > 32 << 20, what="the split")
        with self.step("upgrade-engine", vm) as step, self.fix("upgrade-engine", vm):
            self.assertRegex(self.daemon.ctl("status"), r"no-driver .* launcher +<0\.3\.0 ")
            self.stop_guests()
            step.vm = split_after_a_discard_elsewhere(self.launcher())
            self.assertEqual(self.status_of(step.vm)["outdated"], 0)
