# SPDX-License-Identifier: GPL-2.0-or-later
"""The distribution's own QEMU, through virtio-hugepage-run. VHP_STOCK_QEMU picks another."""

import os
import signal
import subprocess
import time
from pathlib import Path

from harness.base import paths
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import scenarios
from harness.loads.sharing import allocate_twins, await_shares, held, merged_mib, start_ksm
from harness.machines import migration
from harness.machines.launcher import PLAIN, Launch, launched
from harness.machines.machine import two_nodes
from harness.machines.probe import HostProbe, Probe
from harness.machines.process import Qemu
from harness.peers.daemon import Daemon
from harness.peers.qtest_guest import HOT, HUGE, Run

SANDBOX = "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"
ENGINE = "virtio-hugepage\n"
UUID = "6f1c1d0e-2b3a-4c5d-8e9f-0a1b2c3d4e5f"


class Guest(VmTest):
    """:avocado: enable"""

    def assert_recovers(self, vm):
        outcome = scenarios.recover(vm, seconds=30)
        self.log.info("%.0f%% after %.1f s", 100 * outcome.after.coverage, outcome.seconds)
        self.assertLess(outcome.before.coverage, 0.6)
        self.assertGreaterEqual(outcome.after.coverage, 0.95)

    def test_recovery_and_shares(self):
        daemon = Daemon(self.host)
        vm = self.boot(
            args=["-name", "guest=plain,,old", "-uuid", UUID, "-sandbox", SANDBOX],
            **launched(runtime_dir=daemon.runtime_dir),
        )
        scenarios.allocate_heap(vm)
        self.assert_recovers(vm)
        (status,) = daemon.ask("status")["vms"]
        seen = [status[key] for key in ("name", "uuid", "pid", "carrier", "frames")]
        self.assertEqual(seen, ["plain,old", UUID, vm.pid, "launcher", 512])
        self.assertIn("launcher", daemon.ctl("status"))

        daemon.kill()
        daemon.start()
        daemon.reload("[shares]\nlimit = 256M\n")
        rival = self.qtest_guest(**daemon.vm_options("rival", "weight=300")).drive()
        rival.fill(range(4, 124))
        rival.report(Run(4, 120, HUGE, HOT))
        await_shares([vm, rival], [32, 96])

    def test_a_budget_holds(self):
        vm = self.boot(**launched("--budget", "128M"))
        scenarios.allocate_heap(vm)
        wait_for(lambda: 56 <= held([vm])[0] <= 64, what="the budget")
        vm.await_scans(3)
        self.assertIn(held([vm])[0], range(56, 65))

    def test_it_is_adopted_and_dropped_by_migration(self):
        """:avocado: tags=slow"""
        vm = self.boot(**PLAIN)
        scenarios.allocate_heap(vm)
        for options, postcopy in (
            (launched(), False),
            (PLAIN, True),
            (launched(), True),
            (PLAIN, False),
        ):
            target = self.launch(args=migration.INCOMING, **options)
            if postcopy:
                migration.begin_postcopy(vm, target)
                time.sleep(3)
                migration.finish_postcopy(vm, target)
            else:
                vm.qmp(
                    "migrate-set-capabilities",
                    capabilities=[{"capability": "postcopy-ram", "state": False}],
                )
                migration.precopy(vm, target)
            self.finish(vm, check=False)
            vm = target
            self.assertEqual(vm.workload.bad_pages(), 0)
            if options is not PLAIN:
                self.await_coverage(vm, 0.95)
                self.assert_recovers(vm)

    def test_a_balloon_is_not_refilled(self):
        """:avocado: tags=slow"""
        vm = self.boot(prealloc=True, args=["-device", "virtio-balloon-pci"], **launched())
        vm.shell.run("modprobe virtio_balloon")
        scenarios.allocate_heap(vm)
        probe = Probe(vm)
        probe.split_share(1)
        vm.balloon_to(768)
        self.await_coverage(vm, 0.95)
        vm.await_scans(3)
        self.assertLessEqual(probe.resident_pages(probe.frames), 768 * 256)

    def test_under_kvm_with_ksm(self):
        """:avocado: tags=emulated,slow"""
        host = self.use_emulated_host(stock_qemu=True)
        daemon = Daemon(host, config="[heat]\nobserve = damon\n")
        vm = self.boot(**launched(runtime_dir=daemon.runtime_dir))
        allocate_twins(vm)
        self.assert_recovers(vm)
        runs = daemon.ask("map", str(vm.pid))["runs"]
        self.assertEqual((runs[0]["first"], runs[-1]["first"] + runs[-1]["count"]), (1, 512))

        wait_for(lambda: daemon.ask("status")["vms"][0]["heat_source"] == "host", what="heat")
        start_ksm(host)
        wait_for(lambda: merged_mib(vm, "cold") >= 205, seconds=400, pause=3, what="KSM to merge")
        self.assertGreaterEqual(Probe(vm).coverage(), 0.95)


class Process(VmTest):
    """:avocado: enable"""

    def stopped_vm(self, *args, flags=(), program=paths.STOCK_QEMU, launcher=True):
        prefix = launched(*flags)["prefix"] if launcher else []
        vm = Qemu(self.host, ["-S", "-accel", "tcg", *args], prefix=prefix, program=program)
        self._hosts.callback(vm.stop)
        return vm

    def has_engine(self, pid):
        names = Path(f"/proc/{pid}/task").glob("*/comm")
        return ENGINE in [name.read_text() for name in names]

    def test_only_guest_ram_counts(self):
        daemon = Daemon(self.host)
        vm = self.stopped_vm(
            *("-m", "256M,slots=2,maxmem=1G", "-machine", "memory-backend=ram"),
            *("-object", "memory-backend-memfd,id=ram,size=256M,prealloc=on"),
            *("-device", "VGA,vgamem_mb=64,romfile="),
            flags=[f"--runtime-dir={daemon.runtime_dir}"],
        )

        def await_frames(count):
            wait_for(
                lambda: [status["frames"] for status in daemon.ask("status")["vms"]],
                [count].__eq__,
                what=f"{count} frames",
            )

        await_frames(128)
        wait_for(lambda: held([vm])[0] == 127, what="shared memory to be huge")
        vm.qmp("object-add", qom_type="memory-backend-ram", id="more", size=128 << 20)
        await_frames(192)
        vm.qmp("object-del", id="more")
        await_frames(128)

    def test_descriptors_and_signals_are_as_without_it(self):
        def traits(vm):
            vm.qmp("query-status")
            folder = Path(f"/proc/{vm.pid}")
            status = (folder / "status").read_text().splitlines()
            signals = [line for line in status if line.startswith(("SigBlk", "SigIgn", "SigCgt"))]
            return len(os.listdir(folder / "fd")), signals

        vm = self.stopped_vm()
        wait_for(lambda: self.has_engine(vm.pid), what="the engine")
        self.assertEqual(traits(vm), traits(self.stopped_vm(launcher=False)))

        def engine_has_the_log():
            log = Path(f"/proc/{vm.pid}/fd/2").readlink()
            tasks = Path(f"/proc/{vm.pid}/task").iterdir()
            (engine,) = (task for task in tasks if (task / "comm").read_text() == ENGINE)
            return log in [(engine / f"fd/{number}").readlink() for number in range(3)]

        wait_for(lambda: not engine_has_the_log(), what="the engine to let go of QEMU's log")

    def test_it_lets_go_of_a_port_that_it_cannot_use(self):
        """
        Without KVM's slots, it cannot tell where two backends lie.

        :avocado: tags=slow
        """
        port = Launch(self.host, "", Path("/nonexistent")).args
        nodes = two_nodes(128, "0")
        vm = self.stopped_vm("-m", "256", *nodes, "-device", "virtio-serial-pci", *port)

        def is_connected():
            names = {each["label"]: each["filename"] for each in vm.qmp("query-chardev")}
            return not names["port"].startswith("disconnected")

        wait_for(is_connected, what="the early connection")
        wait_for(lambda: not is_connected(), seconds=90, pause=1, what="the end of it")

    def test_it_stands_down_for_the_device(self):
        vm = self.stopped_vm(flags=["--budget=0"], program=paths.QEMU)
        probe = HostProbe(vm)
        wait_for(lambda: "nh" in probe.advice(), what="the budget")
        vm.qmp("device_add", driver="virtio-hugepage-pci")
        self.assertNotIn("nh", probe.advice())
        self.assertEqual(
            vm.logs(), "virtio-hugepage-run: standing down: the VM has the virtio-hugepage device\n"
        )

    def test_it_stands_down_for_record_and_replay(self):
        vm = self.stopped_vm("-icount", f"shift=auto,rr=record,rrfile={self.host.new_path('rr')}")
        self.assertIn("standing down: record and replay", vm.logs())
        self.assertFalse(self.has_engine(vm.pid))

    def test_daemonize_lets_go_of_its_parent(self):
        pid_file = self.host.new_path("pid")
        options = ["-S", "-nodefaults", "-display", "none", "-daemonize", "-pidfile", pid_file]
        self.host.run([*launched()["prefix"], paths.STOCK_QEMU, *options])
        pid = int(pid_file.read_text())
        self._hosts.callback(os.kill, pid, signal.SIGKILL)
        self.assertTrue(self.has_engine(pid))

    def test_arguments_and_exit_status(self):
        def run(*argv):
            done = subprocess.run(argv, capture_output=True, text=True, check=False)
            return done.returncode, done.stdout + done.stderr

        script = 'echo "$@"; exit 7'
        self.assertEqual(
            run(paths.LAUNCHER, "/bin/sh", "-c", script, "-", "--weight", "--", "--help"),
            (7, "--weight -- --help\n"),
        )
        for argv, status, cause in (
            (["--weight", "0", "/bin/true"], 125, "--weight: '0' is not"),
            (["--merge=hot", "/bin/true"], 125, "not one of: cold, all, off"),
            ([], 125, "name the QEMU"),
            (["/nonexistent"], 127, "No such file"),
        ):
            code, text = run(paths.LAUNCHER, *argv)
            self.assertEqual((code, cause in text), (status, True), text)
