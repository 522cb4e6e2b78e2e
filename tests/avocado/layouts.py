# SPDX-License-Identifier: GPL-2.0-or-later
"""Every frame of guest RAM is managed, or counted with its cause."""

import json
import os
import random
import signal
import tempfile
from collections import Counter
from pathlib import Path

from harness.base import paths
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.machines import layouts
from harness.machines.launcher import CARRIER, launched
from harness.machines.probe import HostProbe, Probe
from harness.machines.process import Qemu, device_args
from harness.peers.daemon import Daemon
from harness.peers.qtest_guest import HOT, HUGE, Run

FRAMES = range(10, 26)


def odd_nodes(kind):
    return [
        word
        for node, name in enumerate("ab")
        for word in (
            *("-object", f"memory-backend-{kind},id={name},size=513M"),
            *("-numa", f"node,memdev={name},cpus={node}"),
        )
    ]


class Layouts(VmTest):
    """:avocado: disable"""

    def setUp(self):
        super().setUp()
        self.daemon = Daemon(self.host)
        self.disk = Path(self.enterContext(tempfile.TemporaryDirectory(dir=paths.BUILD)))

    def status_of(self, pid):
        vms = wait_for(
            lambda: [vm for vm in self.daemon.ask("status")["vms"] if vm["pid"] == pid],
            lambda vms: vms and vms[0]["frames"],
            pause=0.02,
            what="the VM's report",
        )
        return vms[0]

    def obstacles_of(self, pid):
        return {each["obstacle"]: each["frames"] for each in self.status_of(pid)["obstacles"]}

    def hot_guest(self, **options):
        vm = self.qtest_guest(daemon=self.daemon.runtime_dir, **options).drive()
        vm.fill(FRAMES)
        vm.report(Run(FRAMES.start, len(FRAMES), HUGE, HOT))
        return vm


class Generated(Layouts):
    """:avocado: enable"""

    def check(self, seed):
        layout = layouts.generate(seed, self.disk)
        device = device_args("", self.daemon.runtime_dir)
        vm = Qemu(self.host, ["-accel", "tcg", "-S", "-M", layout.machine, *layout.args, *device])
        try:
            expected = layouts.expected_obstacles(vm, layout)
            counts = layouts.count(expected)
            story = f"seed {seed}: {layout}"
            # The first report can be from before the board's reset, which changes the map.
            wait_for(lambda: self.obstacles_of(vm.pid), counts.__eq__, pause=0.02, what=story)
            self.assertEqual(vm.query()["unmanaged"], sum(counts.values()), story)

            runs = self.daemon.ask("map", str(vm.pid))["runs"]
            mapped = {run["first"] + index for run in runs for index in range(run["count"])}
            strays = {n for n, why in expected.items() if why in ("partial", "out-of-step")}
            self.assertEqual(mapped, expected.keys() - strays, story)
            for frame in random.Random(seed).sample(sorted(expected), 1) + sorted(strays)[-1:]:
                answer = self.daemon.ask("explain", str(vm.pid), str(frame))
                self.assertEqual(answer.get("obstacle"), expected[frame], story)
                self.assertNotEqual(answer["verdict"], "no-frame", story)
        finally:
            vm.stop()
        return Counter(expected.values())

    def check_all(self, count):
        seen = sum(map(self.check, range(count)), Counter())
        self.log.info("Frames of %d layouts: %s", count, seen)
        self.assertLessEqual({None, "partial", "out-of-step", "private-file", "disk-file"}, {*seen})

    def test_some(self):
        self.check_all(20)

    def test_500(self):
        """:avocado: tags=slow"""
        self.check_all(500)


class Device(Layouts):
    """:avocado: enable"""

    def test_odd_nodes_are_put_in_step(self):
        vm = self.boot(memory_mib=1026, args=["-smp", "sockets=2", *odd_nodes("ram")])
        vm.workload.do("alloc heap 600 huge", "hot heap")
        # One picture for both checks: a page has no frame while NUMA balancing moves it.
        picture = wait_for(Probe(vm).picture, lambda seen: seen.coverage == 1, what="full coverage")
        self.assertEqual({frame > 256 for frame in picture.region}, {False, True})
        info = vm.query()
        self.assertEqual((info["obstacles"]["out-of-step"], info["rejected-requests"]), (0, 0))

    def test_what_stays_out_of_step_is_named(self):
        args = ["-smp", "2", *odd_nodes("memfd")]
        vm = self.hot_guest(memory_mib=1026, args=args)
        vm.fill(range(300, 304))
        vm.report(Run(300, 4, HUGE, HOT))
        self.await_state(vm, "unsupported", "a multiple of 2 MiB")
        wait_for(lambda: vm.told_huge() >= set(FRAMES), what="the host map")
        info = vm.query()
        self.assertEqual((info["obstacles"]["out-of-step"], info["rejected-requests"]), (256, 0))
        self.assertEqual(info["promotion-failures"], 0)
        self.assertIn(
            "out of step", self.daemon.ctl("explain", str(vm.pid), "300").splitlines()[-1]
        )

    def test_a_legacy_transport_is_named(self):
        def microvm(*args):
            board = ["-accel", "qtest", "-M", "microvm,acpi=on,pcie=on"]
            return Qemu(self.host, [*board, *args, "-device", "virtio-hugepage-device"])

        vm = microvm()
        self.await_state(vm, "settled", "force-legacy=false")
        self.assertIn("force-legacy=false", vm.logs())
        vm = microvm("-global", "virtio-mmio.force-legacy=false")
        self.await_state(vm, "settled", "no guest driver has reported")
        self.assertEqual(vm.logs(), "")

    def test_settings_that_do_not_as_meant_get_a_warning(self):
        for properties, warning in {
            "virtio-id=45": "virtio-id=45 is assigned",
            "weight=300": "weight has no effect without a chardev",
        }.items():
            self.assertIn(warning, self.qtest_guest(device=properties).logs())
        self.assertEqual(self.qtest_guest(device="virtio-id=58").logs(), "")

    def test_the_weight_in_force_is_shown(self):
        vm = self.qtest_guest(**self.daemon.vm_options("vm", "weight=50,budget=64M"))

        def await_terms(*terms):
            keys = ("weight", "weight-in-force", "weight-source", "budget", "budget-source")
            wait_for(lambda: tuple(map(vm.query().get, keys)), terms.__eq__, what=str(terms))

        await_terms(50, 50, "vm", 32, "vm")
        self.daemon.reload("[vm all]\nname = *\nweight = 70\nbudget = 32M")
        await_terms(50, 70, "config", 16, "config")
        self.daemon.ctl("set", "vm", "weight=900", "budget=16M")
        await_terms(50, 900, "override", 8, "override")
        self.assertIn("weight in force: 900, from: override", vm.hmp("info virtio-hugepage"))


class Carriers(Layouts):
    """:avocado: enable"""

    def test_a_private_file_is_not_tried(self):
        backend = "memory-backend-file,id=ram,size=256M,mem-path=/dev/shm,share=off"
        for options in (
            {"args": ["-mem-path", "/dev/shm"]},
            {"args": ["-object", backend], "machine": "memory-backend=ram"},
        ):
            vm = self.hot_guest(**options)
            self.await_state(vm, "unsupported", "private mapping of a file")
            vm.await_scans(2)
            self.assertEqual(vm.query()["promotion-failures"], 0)
            self.assertGreaterEqual(self.obstacles_of(vm.pid)["private-file"], 127)
            self.assertIn("memory-backend-ram", self.status_of(vm.pid)["next_step"])

    def test_a_file_on_disk_is_named_as_the_cause(self):
        backend = f"memory-backend-file,id=ram,size=256M,mem-path={self.disk},share=on"
        vm = self.hot_guest(args=["-object", backend], machine="memory-backend=ram")
        self.await_state(vm, "unsupported", "a file outside tmpfs")
        vm.set("budget", 0)
        vm.await_scans(2)
        self.assertIn("a file outside tmpfs", vm.query()["reason"])
        self.assertEqual(vm.query()["promotion-failures"], 0)

    def test_device_memory_is_not_ram(self):
        for device in layouts.NOT_RAM:
            args = ["-m", "256,slots=2,maxmem=1G"]
            args += ["-object", "memory-backend-memfd,id=more,size=64M"]
            args += ["-device", device.format(id="more")]
            vm = self.qtest_guest(args=args, machine="nvdimm=on")
            wait_for(lambda vm=vm: vm.query()["frames"], what="the first report")
            vm.await_scans(1)
            self.assertEqual(vm.query()["frames"], 128, device)

    def run_with(self, **settings):
        """An older QEMU has an option for each."""
        if CARRIER == "launcher" and "-runas" in self.host.run([paths.STOCK_QEMU, "-help"]):
            older = {"user": "-runas", "chroot": "-chroot"}
            return [word for name, value in settings.items() for word in (older[name], value)]
        return ["-run-with", ",".join(f"{name}={value}" for name, value in settings.items())]

    def test_with_its_limits_hidden_ksm_gets_all(self):
        hide = 'mount -t tmpfs -o mode=0700 none /sys/fs/cgroup && exec "$@"'
        prefix = ["unshare", "--mount", "sh", "-c", hide, "sh"]
        vm = self.hot_guest(prefix=prefix, args=self.run_with(user="nobody"))
        self.await_state(vm, "unsupported", "may not read its cgroup")
        wait_for(lambda: self.status_of(vm.pid)["level"] == "short", what="the level")
        self.assertIn("mg", HostProbe(vm).advice())
        self.assertIn("SELinux", self.status_of(vm.pid)["next_step"])

    def test_it_promotes_in_an_empty_root(self):
        root = self.host.new_path("empty")
        root.mkdir(mode=0o700)
        vm = self.hot_guest(args=self.run_with(chroot=root, user="nobody"))
        self.assertEqual(Path(f"/proc/{vm.pid}/root").readlink(), root)
        probe = HostProbe(vm)
        vm.await_scans(1)
        probe.split(FRAMES)
        wait_for(lambda: probe.host_huge() >= set(FRAMES), what="the promotions")
        wait_for(lambda: vm.query()["state"] == "settled", what="it to settle")


class Launcher(Layouts):
    """:avocado: enable"""

    def test_what_is_out_of_step_under_kvm_is_named(self):
        """:avocado: tags=emulated,slow"""
        host = self.use_emulated_host(memory_mib=1024, stock_qemu=True)
        self.daemon = Daemon(host)
        how = launched(runtime_dir=self.daemon.runtime_dir)
        args = ["-accel", "kvm", "-S", "-m", "1026", "-smp", "2", *odd_nodes("ram")]
        vm = Qemu(host, args, prefix=how["prefix"], program=how["program"])
        wait_for(lambda: self.obstacles_of(vm.pid).get("out-of-step") == 256, what="the count")
        self.assertIn("multiple of 2 MiB", self.status_of(vm.pid)["next_step"])


class Doctor(VmTest):
    """:avocado: enable"""

    def stock(self, *args, **options):
        options.setdefault("program", paths.STOCK_QEMU)
        return Qemu(self.host, ["-accel", "tcg", "-S", "-m", "128", *args], **options)

    def examine(self, vm):
        """Its row, if it has one, and the findings about VMs"""
        report = json.loads(self.host.run([paths.CTL, "--json", "doctor"]))
        findings = [each["finding"] for each in report["checks"] if each["check"] == "vms"]
        return next((row for row in report["vms"] if row["pid"] == vm.pid), None), findings

    def test_it_finds_a_vm_by_any_name(self):
        renamed = self.host.new_path("hypervisor")
        renamed.symlink_to(paths.STOCK_QEMU)
        for options in ({}, {"program": renamed}):
            row, _ = self.examine(self.stock("-name", "win,process=win", **options))
            self.assertEqual((row["name"], row["ram_bytes"]), ("win", 128 << 20))

    def test_it_counts_only_guest_ram(self):
        for device in layouts.NOT_RAM:
            vm = self.stock(
                *("-m", "128,slots=2,maxmem=1G", "-M", "nvdimm=on", "-mem-prealloc"),
                *("-object", "memory-backend-memfd,id=more,size=64M,prealloc=on"),
                *("-device", device.format(id="more"), "-device", "VGA,romfile="),
            )
            row, _ = self.examine(vm)
            self.assertEqual((row["ram_bytes"], row["resident_bytes"]), (128 << 20,) * 2, device)

    def test_it_names_what_it_cannot_help(self):
        disk = self.enterContext(tempfile.TemporaryDirectory(dir=paths.BUILD))
        file = f"memory-backend-file,id=ram,size=128M,share=on,mem-path={disk}"
        for obstacle, vm in {
            "disk-file": self.stock("-object", file, "-M", "memory-backend=ram"),
            "thp-disabled": self.stock("-mem-prealloc", prefix=[paths.HOSTPROBE, "without-thp"]),
            "private-file": self.stock("-mem-prealloc", "-mem-path", "/dev/shm"),
        }.items():
            row, findings = self.examine(vm)
            self.assertEqual(row["obstacle"], obstacle)
            self.assertIn(f"a VM (pid {vm.pid}) cannot be helped: {row['reason']}", findings)

    def test_it_names_the_carrier_and_the_balloon(self):
        def await_row(vm, *expected):
            def row():
                return tuple(self.examine(vm)[0][key] for key in ("carrier", "balloon"))

            wait_for(row, expected.__eq__, what=str(expected))

        await_row(self.stock(), None, False)
        unnamed = ("-name", "debug-threads=off", "-device", "virtio-hugepage-pci")
        await_row(self.stock(*unnamed, program=paths.QEMU), "device", False)
        balloon = ("-device", '{"driver":"virtio-balloon-pci"}')
        vm = self.stock(*balloon, prefix=launched()["prefix"], program=paths.QEMU)
        await_row(vm, "launcher", True)
        vm.qmp("device_add", driver="virtio-hugepage-pci")
        await_row(vm, "device", True)

    def test_a_teardown_helper_is_no_second_vm(self):
        name = f"torn-{os.getpid()}"
        self.stock("-name", name, "-run-with", "async-teardown=on", program=paths.QEMU)
        report = json.loads(self.host.run([paths.CTL, "--json", "doctor"]))
        self.assertEqual([row["name"] for row in report["vms"]].count(name), 1)

    def test_a_vm_that_has_exited_has_no_row(self):
        vm = self.stock()
        os.kill(vm.pid, signal.SIGKILL)
        os.waitid(os.P_PID, vm.pid, os.WEXITED | os.WNOWAIT)
        self.assertIsNone(self.examine(vm)[0])
