# SPDX-License-Identifier: GPL-2.0-or-later
"""Attach repairs VMs that were started without us, from outside their processes."""

import time

from harness.base import paths
from harness.base.channel import CommandError
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import repair, scenarios
from harness.loads.sharing import held
from harness.machines.launcher import PLAIN, dropping_privileges
from harness.machines.probe import FRAME_BYTES, HostProbe, Probe
from harness.peers.attach import NO_DAEMON, Attach, command
from harness.peers.daemon import Daemon

FRAMES = range(10, 42)
VMM_FRAMES = 64
THP = "/sys/kernel/mm/transparent_hugepage"


class Repair(VmTest):
    def attached_guest(self, **options):
        vm = self.launch(**PLAIN, **options)
        Attach(self.host, vm.pid)
        return vm

    def assert_repaired(self, case, outcome):
        after = outcome.after.coverage
        self.log.info("%s: %.0f%% after %.1f s", case, 100 * after, outcome.seconds)
        self.assertLess(outcome.before.coverage, 0.6, case)
        self.assertGreaterEqual(after, 0.95, case)

    def test_a_vm_that_was_split_before_attach_came(self):
        vm = self.boot(driver=False, **PLAIN)
        scenarios.allocate_heap(vm)
        probe = Probe(vm)
        probe.split_share(scenarios.SPLIT_SHARE)
        before = probe.picture()
        Attach(self.host, vm.pid)
        self.assert_repaired("before", scenarios.watch(probe, before, 0.95, repair.SECONDS))
        self.assert_repaired("after", scenarios.recover(vm, seconds=repair.SECONDS, seed=2))

    def test_reporting_and_migration(self):
        """:avocado: tags=slow"""
        story = repair.through_migrations(
            self.attached_guest, lambda vm: self.finish(vm, check=False)
        )
        for case, outcome in story:
            self.assert_repaired(case, outcome)


class Puppets(VmTest):
    def puppet(self, **options):
        vm = self.qtest_guest(device=None, **options)
        vm.fill(FRAMES)
        return vm, HostProbe(vm)

    def await_huge(self, probe, frames):
        wait_for(lambda: probe.host_huge() >= set(frames), what="the repair")

    def test_holes_are_never_filled(self):
        vm, probe = self.puppet(balloon=True)
        early, late, whole = FRAMES[:4], FRAMES[4:8], FRAMES[8:]
        vm.inflate([frame * 512 for frame in early])
        vm.await_balloon()
        probe.split(whole)
        Attach(self.host, vm.pid)
        self.await_huge(probe, whole)

        vm.inflate([frame * 512 for frame in late])
        vm.await_balloon()
        probe.split(whole)
        self.await_huge(probe, whole)
        # khugepaged may get to one of them, as it would on stock.
        self.assertLessEqual(len(probe.host_huge() & {*early}), 1)
        self.assertLessEqual(len(probe.host_huge() & {*late}), 1)

    def test_the_daemon_treats_it_like_any_vm(self):
        daemon = Daemon(self.host)
        vm, probe = self.puppet(args=["-name", "outside"])
        advice = probe.advice()
        attach = Attach(self.host, vm.pid, runtime_dir=daemon.runtime_dir)
        (status,) = wait_for(lambda: daemon.ask("status")["vms"], what="the daemon to hear of it")
        self.assertEqual(
            [status[key] for key in ("name", "pid", "carrier")], ["outside", vm.pid, "attach"]
        )
        self.assertIn("cannot steer KSM", status["merge_reason"])
        with self.assertRaisesRegex(CommandError, "takes the launcher or the device"):
            daemon.ctl("set", "outside", "merge=off")

        daemon.ctl("set", "outside", "budget=20M")
        wait_for(lambda: held([vm])[0] <= 10, what="the budget to be kept")
        daemon.ctl("set", "outside", "budget=none")
        self.await_huge(probe, FRAMES)

        attach.kill()
        wait_for(lambda: not daemon.ask("status")["vms"], what="the VM to leave")
        self.assertEqual(probe.advice(), advice)

    def test_it_follows_a_hot_plug_and_leaves_for_a_device(self):
        vm, _ = self.puppet(args=["-m", "256M,slots=1,maxmem=1G"])
        attach = Attach(self.host, vm.pid)
        vm.qmp("object-add", **{"qom-type": "memory-backend-ram", "id": "more", "size": 128 << 20})
        vm.qmp("device_add", driver="pc-dimm", memdev="more")
        first = vm.qmp("query-memory-devices")[0]["data"]["addr"] // FRAME_BYTES
        frames = range(first, first + 32)
        vm.fill(frames)
        probe = HostProbe(vm)
        probe.split(frames)
        self.await_huge(probe, frames)

        vm.qmp("device_add", driver="virtio-hugepage-pci", id="hugepage")
        vm.fill(range(first + 32, first + 40))
        attach.await_line(f"leaving pid {vm.pid}: it has the device")

    def test_it_lets_go_of_a_backend_that_is_replaced(self):
        vm, probe = self.puppet(args=["-m", "256M,slots=1,maxmem=1G"])
        memfd = {"qom-type": "memory-backend-memfd", "size": 128 << 20}
        vm.qmp("object-add", id="old", **memfd)
        attach = Attach(self.host, vm.pid)

        def open_memfds():
            script = f"stat -Lc %i $(find /proc/{attach.pid}/fd -lname '/memfd:*') 2>&-; true"
            return self.host.run(["sh", "-c", script], as_root=True).split()

        old = wait_for(open_memfds, what="attach to open the backend")
        vm.qmp("object-del", id="old")
        vm.qmp("object-add", id="new", **memfd)
        probe.split(FRAMES)
        wait_for(open_memfds, lambda now: now and now != old, what="the old one to be closed")

    def test_refusals(self):
        plain, _ = self.puppet()
        Attach(self.host, plain.pid)
        device, launched = (self.qtest_guest(carrier=each) for each in ("device", "launcher"))
        launched.query()
        sleeper = self.host.start(["sleep", "600"], self.host.new_path("log"))
        for target, cause in {
            plain.pid: "it is attached already",
            device.pid: "it has the device",
            launched.pid: "it has the launcher",
            sleeper: "neither runs a KVM guest nor is a QEMU",
            2**31 - 1: "No such process",
            "web": "PID: 'web'",
            "--": "either PIDs or --all",
        }.items():
            with self.assertRaisesRegex(CommandError, cause):
                self.host.run(command(self.host, f"--runtime-dir={NO_DAEMON}", str(target)))
        with self.assertRaisesRegex(CommandError, "not permitted: run as root"):
            self.host.run(command(self.host, str(plain.pid), capabilities="-sys_nice"))

    def test_another_users_vm_in_a_memfd(self):
        ram = ["-object", "memory-backend-memfd,id=ram,size=256M", *dropping_privileges("device")]
        vm, probe = self.puppet(machine="memory-backend=ram", args=ram)
        Attach(self.host, vm.pid)
        self.await_huge(probe, FRAMES)
        probe.split(FRAMES)
        self.await_huge(probe, FRAMES)


class All(VmTest):
    """
    :avocado: enable
    :avocado: tags=emulated
    """

    def start_vmm(self, *arguments):
        log = self.host.new_path("vmm.log")
        pid = self.host.start([paths.VMM, *arguments], log)
        return pid, int(wait_for(lambda: self.host.read(log), what="the VMM's RAM"))

    def huge_frames(self, pid, address):
        argv = [paths.HOSTPROBE, "map", str(pid), str(address), str(VMM_FRAMES)]
        return self.host.run(argv).count("H")

    def test_it_finds_any_vmm_now_and_later(self):
        programs = [paths.ATTACH, paths.VMM]
        host = self.use_emulated_host(memory_mib=1024, programs=programs, stock_qemu=True)
        # Without advice, neither faults nor khugepaged then make a huge page.
        host.write(f"{THP}/enabled", "madvise")
        early, launched = self.start_vmm(), self.qtest_guest(carrier="launcher")
        launched.query()
        self.assertEqual(self.huge_frames(*early), 0)

        attach = Attach(host)
        wait_for(lambda: self.huge_frames(*early) == VMM_FRAMES, what="the first VM's repair")
        attach.await_line(f"pid {launched.pid}: it has the launcher")

        # By now searches are 16 s apart, so only KVM's announcement is quicker.
        time.sleep(16)
        late = self.start_vmm("shared")
        attach.await_line(f"attached to pid {late[0]} ", seconds=10)
        wait_for(lambda: self.huge_frames(*late) == VMM_FRAMES, what="the second VM's repair")

        host.kill(late[0])
        attach.await_line(f"leaving pid {late[0]}")
        self.assertEqual(attach.log().count("it has the launcher"), 1)
