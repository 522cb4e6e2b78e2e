# SPDX-License-Identifier: GPL-2.0-or-later
"""Advice about a VM's own settings and the daemon's, which needs no change to the host."""

import json
import shutil
import tempfile

from harness.advice_case import FRAMES, AdviceTest
from harness.base import paths
from harness.base.waiting import wait_for
from harness.loads import density
from harness.loads.agent import Agent, set_thp
from harness.machines.launcher import launched
from harness.machines.probe import HostProbe, Probe
from harness.peers.attach import Attach
from harness.peers.daemon import Daemon
from harness.peers.qtest_guest import BASE, HOT, Run

SMALL = 8


def backend(options):
    return {
        "args": ["-object", f"memory-backend-{options},id=ram,size=256M"],
        "machine": "memory-backend=ram",
    }


def two_nodes(mib):
    args = []
    for name in "ab":
        args += ["-object", f"memory-backend-memfd,id={name},size={mib}M"]
        args += ["-numa", f"node,memdev={name}"]
    return {"args": args, "memory_mib": 2 * mib}


class Settings(AdviceTest):
    """:avocado: enable"""

    def await_small(self, vm):
        wait_for(lambda: self.huge(vm) <= SMALL, what="the budget to be kept")
        return vm

    def test_promotion_is_off(self):
        vm = self.split(self.guest(device="promote=off"))
        with self.step("promote-property", vm):
            vm.set("promote", True)

        vm = self.split(self.guest(**self.launcher("--promote=off")))
        with self.step("promote-override", vm) as step:
            self.type_in(step.text, vm)

        vm = self.guest(prefix=[str(paths.HOSTPROBE), "without-thp"])
        with self.step("thp-disabled", vm) as step:
            self.assertIn("thp-disabled", self.fixes())
            step.vm = self.guest()

    def test_each_budget_is_raised_where_it_was_set(self):
        vm = self.await_small(self.guest(device="budget=16M"))
        with self.step("budget-property", vm):
            vm.set("budget", 128 << 20)

        vm = self.await_small(self.guest(**self.launcher("--budget=16M")))
        with self.step("budget-option", vm) as step:
            step.vm = self.guest(**self.launcher("--budget=128M"))

        self.daemon.reload("[vm all]\nname = *\nbudget = 16M")
        with self.step("budget-config", self.await_small(self.guest())):
            self.daemon.reload("[vm all]\nname = *\nbudget = 128M")

        vm = self.guest(**self.launcher())
        wait_for(lambda: self.status_of(vm), what="the VM's report")
        self.daemon.ctl("set", str(vm.pid), "budget=16M")
        with self.step("budget-override", self.await_small(vm)) as step:
            self.type_in(step.text, vm)

        self.daemon.reload("[shares]\nlimit = 16M")
        with self.step("raise-limit", self.await_small(self.guest())):
            self.daemon.reload("[shares]\nlimit = 128M")

    def test_ram_that_cannot_be_helped(self):
        with self.step(
            "private-file", self.split(self.guest(args=["-mem-path", "/dev/shm"]))
        ) as step:
            step.vm = self.split(self.guest(**backend("ram")))

        disk = self.enterContext(tempfile.TemporaryDirectory(dir=paths.BUILD))
        # Some file systems fault in huge pages, but not where the file is cached in base pages.
        self.host.run(["dd", "if=/dev/zero", f"of={disk}/ram", "bs=4K", "count=64K"])
        vm = self.guest(**backend(f"file,mem-path={disk}/ram,share=on"))
        with self.step("disk-file", vm) as step:
            step.vm = self.split(self.guest(**backend("memfd")))

        second = range(70, 102)
        with self.step("out-of-step", self.guest(second, **two_nodes(129)), second) as step:
            step.vm = self.guest(second, **two_nodes(130))

    def test_a_balloon_gets_its_cause_and_no_step(self):
        for carrier in ("device", "launcher"):
            vm = self.guest(balloon=True, carrier=carrier).drive()
            vm.report(Run(FRAMES.start, len(FRAMES), BASE, HOT))
            vm.inflate([frame * 512 + 7 for frame in FRAMES])
            vm.await_balloon()
            status = wait_for(
                lambda vm=vm: self.status_of(vm),
                lambda now: now.get("state") == "limited" and now["driver"],
                what="the state limited",
            )
            self.assertEqual((status["next_step"], status["unbacked_avoidable_bytes"]), (None, 0))
            self.assertIn("the guest gave back", self.daemon.ctl("status", str(vm.pid)))
            self.assertIn(": discarded: ", self.daemon.ctl("explain", str(vm.pid), str(FRAMES[-1])))
            (finding,) = (each for each in self.findings(vm) if each["check"] == "vms")
            self.assertEqual((finding["result"], finding["fix"]), ("pass", None))

    def test_doctor_tells_plain_vms_from_launched_ones(self):
        plain = self.split(self.guest(device=None))
        with self.fix("use-attach", plain):
            self.assertLess(self.huge(plain), 0.75 * len(FRAMES))
            self.assertRegex(self.doctor(), rf"(?s)REPAIRABLE.* {plain.pid} +6\dM")
            Attach(self.host, plain.pid, runtime_dir=self.daemon.runtime_dir)
            self.await_huge(plain)
        self.stop_guests()
        vm = self.split(self.guest(**self.launcher()))
        self.await_huge(vm)

        # Whatever holds a launched VM back, it is not the lack of the launcher.
        self.await_step(vm, "add-port")
        self.assertEqual(list(self.fixes(vm)), ["add-port"])
        self.daemon.ctl("set", str(vm.pid), "budget=16M")
        self.await_step(self.await_small(vm), "budget-override")
        self.assertEqual(list(self.fixes(vm)), ["budget-override"])

    def test_a_guest_that_keeps_what_it_has_freed(self):
        def resident_mib_after_a_job(vm):
            vm.workload.do("alloc job 256 huge", "free job")
            return density.resident_mib(vm)

        vm = self.boot(reporting=False, **self.daemon.vm_options("keeps"))
        kept = resident_mib_after_a_job(vm)
        with self.fix("report-free-pages", vm):
            wait_for(lambda: self.status_of(vm)["free_bytes"] >= 240 << 20, what="the free memory")
            self.finish(vm)
            vm = self.boot(reporting=True, **self.daemon.vm_options("reports"))
        resident_mib_after_a_job(vm)
        wait_for(lambda: density.resident_mib(vm) < kept - 200, what="the memory to go back")
        wait_for(lambda: self.status_of(vm)["returned_bytes"] >= 200 << 20, what="that figure")
        self.assertEqual(self.fixes(vm).get("report-free-pages"), None)

    def test_a_vm_that_the_daemon_does_not_know(self):
        """The figure is the limit, which only a connected VM keeps."""
        self.daemon.reload("[shares]\nlimit = 16M")
        vm = self.guest(daemon=None)
        with self.fix("connect-device", vm):
            self.await_huge(vm)
            self.stop_guests()
            vm = self.guest()
        self.await_small(vm)
        self.stop_guests()

        self.daemon.kill()
        self.host.scratch.chmod(0o755)
        vm = self.guest(args=["-run-with", "user=nobody"], **self.launcher())
        self.daemon.start()
        with self.fix("connect-launcher", vm):
            self.await_huge(vm)
            socket = self.daemon.runtime_dir / "vm.sock"
            self.host.run(["chown", "nobody", socket], as_root=True)
        self.await_small(vm)

    def test_a_mistake_in_the_configuration(self):
        self.daemon = Daemon(self.host, config="[shares]\nlimit = 16M")
        vm = self.await_small(self.guest())
        self.daemon.reload("[shares]\nlimit = 128 megs")
        with self.fix("correct-config"):
            self.assertLessEqual(self.huge(vm), SMALL)
            self.daemon.reload("[shares]\nlimit = 128M")
        self.await_huge(vm)

    def test_doctor_without_root(self):
        self.host.scratch.chmod(0o755)
        copy = shutil.copy(paths.CTL, self.host.scratch)
        nobody = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
        vm = self.guest(device=None)

        def huge_bytes():
            rows = json.loads(self.doctor("--json"))["vms"]
            return next(row["host_huge_bytes"] for row in rows if row["pid"] == vm.pid)

        self.doctor_command = [*nobody, copy]
        with self.fix("run-as-root", vm):
            (daemon,) = (each for each in self.findings() if each["check"] == "daemon")
            self.assertEqual((daemon["fix_id"], huge_bytes()), ("run-as-root", None))
            self.doctor_command = [copy]
        self.assertGreaterEqual(huge_bytes() >> 21, len(HostProbe(vm).host_huge()))


class Driver(AdviceTest):
    """
    :avocado: enable
    :avocado: tags=slow
    """

    def busy_vm(self, **options):
        """A guest under THP madvise, as Ubuntu's are, whose program asks for no huge pages"""
        vm = self.boot(driver=False, memory_mib=640, cpus=1, **options)
        set_thp(vm, "madvise")
        vm.workload.do("alloc heap 64 plain", "busy heap")
        self.assertLess(Probe(vm).coverage(), 0.1)
        return vm

    def install_packages(self, vm):
        vm.load_driver()
        Agent(vm)
        self.await_coverage(vm, 0.9, seconds=240)
        self.await_step(vm, None)
        self.finish(vm)

    def test_a_vm_with_the_device(self):
        vm = self.busy_vm(carrier="device", daemon=self.daemon.runtime_dir)
        with self.fix("install-driver", vm):
            self.await_step(vm, "install-driver")
            self.install_packages(vm)

    def test_a_launched_vm(self):
        vm = self.busy_vm(**launched(runtime_dir=self.daemon.runtime_dir))
        with self.fix("add-port", vm):
            self.await_step(vm, "add-port")
            self.finish(vm)
            vm = self.busy_vm(carrier="launcher", daemon=self.daemon.runtime_dir)
            self.await_step(vm, "install-driver")
            self.install_packages(vm)
