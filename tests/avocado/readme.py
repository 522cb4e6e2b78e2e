# SPDX-License-Identifier: GPL-2.0-or-later
"""The README's steps and the guide's removal, typed as they are written into a whole Debian.

That system is the emulated KVM host. It has Debian's kernel, QEMU, libvirt, AppArmor and ksmtuned,
or Incus, all at their default settings. The packages are those for Debian 12, on Debian 13 too.
distributions.py runs the README's first command, which builds them.
"""

import json
import random
import re
import shlex
import time

from harness import manual
from harness.base import paths
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.libvirt import debian_host
from harness.libvirt.debian_host import PATIENCE, STOCK_EMULATOR, DebianHost
from harness.libvirt.debian_root import DebianRoot, build_packages, build_released_packages
from harness.libvirt.domain import domain_xml
from harness.loads import repair, scenarios, servers
from harness.loads.postgres import Postgres
from harness.loads.server_domain import ServerDomain, add_server_files
from harness.loads.sharing import KSM, PAGES_PER_MIB
from harness.machines.probe import FRAME_BYTES, HostProbe, locate
from harness.machines.process import kib_field

FIRST_STEPS = "../README.md#Try it on your own VM"
NEXT_STEPS = "../README.md#Next steps"
REMOVAL = "guide/install.md#Remove the launcher"
CHECKOUT = "/srv/virtio-hugepage"
OBSERVER = "virtio-hugepage-observer.socket"
PAGES_PER_FRAME = 512
# 123 MiB, which each guest reads once and then keeps in its page cache
COLD_FILE = f"{servers.ROOT}/jvm/../lib/modules"


class Walkthrough(VmTest):
    timeout = 3 * 3600

    def prepare(self, release, packages=debian_host.LIBVIRT):
        """Returns a root that has the README's build, and the packages that apt will ask for."""
        build, self.install_command, *self.other_commands = manual.commands(FIRST_STEPS)
        program, *parts = build.split()
        self.assertEqual(program, "scripts/build-packages")
        repository = build_packages("12", *parts)
        debian = self.own(DebianRoot(release))
        debian_host.install(debian, packages)
        debian.copy_in(repository / "tools", f"{CHECKOUT}/build/packages/tools")
        debian.run(f"cd {CHECKOUT}; {self.install_command} --yes --download-only")
        return debian

    def boot_host(self, debian, memory_mib):
        self.host = host = self.own(DebianHost(debian, memory_mib))
        self._hosts.callback(lambda: self.log.info("The host printed:\n%s", host.machine.logs()))
        self.log.info("%s", host.sh("uname -r; dpkg-query -W | grep -E 'qemu|libvirt0|ksm|incus'"))

    def type_in(self, command):
        return manual.type_in(self.host.machine.shell, command, CHECKOUT)

    def install_and_attach(self, *names):
        """The VMs are running."""
        for command in (self.install_command, *self.other_commands):
            self.type_in(command)
        wait_for(
            lambda: json.loads(self.host.sh("hugepagectl --json status"))["vms"],
            lambda vms: {vm["name"] for vm in vms if vm["carrier"] == "attach"} == set(names),
            seconds=PATIENCE,
            pause=2,
            what="attach to find the VMs",
        )

    def ram_address(self, pid, mib):
        found = re.findall(r"^(\w+)-(\w+) rw", self.host.read(f"/proc/{pid}/maps"), re.MULTILINE)
        spans = [range(int(start, 16), int(end, 16)) for start, end in found]
        (ram,) = (span for span in spans if len(span) == mib << 20)
        return ram.start

    def assert_a_split_is_repaired(self, pid, address, frames):
        def coverage():
            marks = self.host.sh(f"{paths.HOSTPROBE} map {pid} {address} {frames}")
            return marks.count("H") / frames

        wait_for(coverage, lambda now: now >= repair.GOAL, seconds=300, what="the first repair")
        chosen = random.Random(1).sample(range(frames), round(scenarios.SPLIT_SHARE * frames))
        addresses = " ".join(str(address + frame * FRAME_BYTES) for frame in chosen)
        # Attach stands still meanwhile, so that the split can be measured.
        self.host.sh("systemctl kill --signal=STOP virtio-hugepage-attach")
        self.host.sh(f"{paths.HOSTPROBE} split {pid} {addresses}")
        before = coverage()
        self.assertLess(before, 0.6)
        start = time.monotonic()
        self.host.sh("systemctl kill --signal=CONT virtio-hugepage-attach")
        after = wait_for(coverage, lambda now: now >= repair.GOAL, what="the repair")
        seconds = time.monotonic() - start
        self.log.info("coverage: %.2f, and %.2f after %.1f s", before, after, seconds)
        self.type_in("hugepagectl status")

    def switch_to_the_launcher(self, *names):
        """The domains are running. They end up shut off, with the README's emulator."""
        (line,) = manual.blocks(NEXT_STEPS, "xml")
        editor = shlex.join(["sed", "-i", f"s,<emulator>.*,{line.strip()},"])
        for name in names:
            self.type_in(f"EDITOR={shlex.quote(editor)} virsh edit {name}")
            self.host.virsh("destroy", name)

    def is_launched(self, name):
        maps = self.host.sh(f"cat /proc/$(cat /run/libvirt/qemu/{name}.pid)/maps")
        return paths.LAUNCHER_LIBRARY.name in maps

    def assert_confined_and_managed(self, *names):
        for name in names:
            self.assertIn("(enforcing)", self.host.virsh("dominfo", name))
            self.assertTrue(self.is_launched(name))
        wait_for(
            lambda: json.loads(self.host.sh("hugepagectl --json status"))["vms"],
            lambda vms: (
                {vm["name"] for vm in vms if vm["state"] not in (None, "unsupported")} == set(names)
            ),
            seconds=PATIENCE,
            pause=2,
            what="the VMs' reports",
        )

    def assert_no_denials(self):
        self.assertEqual(self.host.denials(), [])
        logs = self.host.sh("cat /var/log/libvirt/qemu/*.log")
        self.assertNotRegex(logs, "not allowed to read|standing down")

    def remove(self):
        for command in manual.commands(REMOVAL):
            self.type_in(command)
        self.host.sh(f"! test -e /usr/bin/{paths.LAUNCHER.name}")
        # libvirt reads what it has stored only when it starts.
        self.host.sh("systemctl restart libvirtd")
        for name in self.host.virsh("list", "--name").split():
            wait_for(
                lambda name=name: self.host.virsh("domcontrol", name).strip() == "ok",
                seconds=PATIENCE,
                what=f"libvirt to reconnect to {name}",
            )


class WholeHost(Walkthrough):
    """
    :avocado: enable
    :avocado: tags=slow,emulated
    """

    HOST_MIB = 6144
    GUEST_MIB = 768

    def test(self):
        debian = self.prepare("13")
        add_server_files(debian)
        self.boot_host(debian, self.HOST_MIB)
        for step in (
            self.adopt_the_launcher,
            self.start_databases,
            self.save_and_restore,
            self.locate_memory,
            self.fill_the_host,
            self.await_both_goals,
            self.snapshot_remove_and_revert,
        ):
            self.log.info("step: %s", step.__name__)
            step()

    def adopt_the_launcher(self):
        self.vms = [ServerDomain(self.host, name, self.GUEST_MIB) for name in ("db1", "db2")]
        # Paused, because booting them twice would only take time.
        for vm in self.vms:
            vm.virsh("start", "--paused")
        self.install_and_attach("db1", "db2")
        self.switch_to_the_launcher("db1", "db2")
        for vm in self.vms:
            vm.virsh("start")
        for vm in self.vms:
            vm.attach()
        self.assert_confined_and_managed("db1", "db2")

    def start_databases(self):
        self.databases = [Postgres(vm) for vm in self.vms]
        for vm in self.vms:
            vm.shell.run(f"cat {COLD_FILE} >/dev/null", PATIENCE)
        for db in self.databases:
            db.warm_up()

    def save_and_restore(self):
        vm = self.vms[1]
        vm.virsh("save", "/srv/db2.saved")
        self.host.virsh("restore", "/srv/db2.saved")
        vm.attach()
        self.assert_confined_and_managed("db1", "db2")

    def locate_memory(self):
        """For each guest, its hot buffers and its cold duplicates.

        Looking touches the pages, so it happens once, before KSM starts.
        """
        self.moved_before = self.pages_moved()
        self.memory = [
            (db.buffers(), locate(vm, f"file {COLD_FILE}"))
            for vm, db in zip(self.vms, self.databases, strict=True)
        ]
        for hot, cold in self.memory:
            self.assertGreater(min(hot.total(), cold.total()), 100 * PAGES_PER_MIB)

    def pages_moved(self):
        """How many pages the two guests have migrated or reclaimed"""
        counters = "grep -E '^(pgmigrate_success|pgsteal_file) ' /proc/vmstat"
        return sum(int(count) for vm in self.vms for count in vm.shell.run(counters).split()[1::2])

    def free_mib(self):
        """As ksmtuned counts it"""
        meminfo = self.host.read("/proc/meminfo")
        return sum(kib_field(meminfo, name) for name in ("MemFree", "Buffers", "Cached")) >> 10

    def ksm(self, name):
        return int(self.host.read(f"{KSM}/{name}"))

    def fill_the_host(self):
        """ksmtuned runs KSM while less than a fifth of memory is free. This leaves a tenth."""
        wait_for(lambda: not self.ksm("run"), seconds=PATIENCE, what="ksmtuned's first look")
        xml = domain_xml(
            "tenants",
            STOCK_EMULATOR,
            memory_mib=self.free_mib() - self.HOST_MIB // 10,
            kind="kvm",
            top="<memoryBacking><nosharepages/><allocation mode='immediate'/></memoryBacking>",
        )
        self.host.virsh("create", "--paused", "/dev/stdin", stdin=xml)
        wait_for(lambda: self.ksm("run"), seconds=PATIENCE, pause=2, what="ksmtuned to start KSM")

    @staticmethod
    def merged(probe, pages):
        """A lower bound: whatever else lies in the same frames is taken to have merged first."""
        whole = [frame for frame, count in pages.items() if count == PAGES_PER_FRAME]
        in_others = sum(
            max(probe.merged_pages([frame]) - (PAGES_PER_FRAME - count), 0)
            for frame, count in pages.items()
            if count < PAGES_PER_FRAME
        )
        return (probe.merged_pages(whole) + in_others) / pages.total()

    def await_both_goals(self):
        probes = [HostProbe(vm) for vm in self.vms]
        first_scan = self.ksm("full_scans")

        def measure():
            pairs = list(zip(probes, self.memory, strict=True))
            now = {
                "merged": [self.merged(probe, cold) for probe, (_, cold) in pairs],
                "backed": [probe.backed(hot) for probe, (hot, _) in pairs],
                "running": self.ksm("run"),
                "scans": self.ksm("full_scans") - first_scan,
                "free_mib": self.free_mib(),
            }
            self.log.info("%s", now)
            return now

        def is_met(now):
            # KSM merges a page the second time that it sees it.
            has_had_its_chance = now["running"] and now["scans"] >= 2
            return has_had_its_chance and min(now["backed"]) >= 0.95 and min(now["merged"]) >= 0.8

        try:
            wait_for(measure, is_met, seconds=1800, pause=15, what="both goals")
        finally:
            self.type_in("hugepagectl status; hugepagectl status db1; hugepagectl status db2")
            self.type_in("hugepagectl doctor")
        # The memory must still be where we found it, to within 1%.
        self.assertLess(self.pages_moved() - self.moved_before, PAGES_PER_MIB)
        self.assert_no_denials()
        self.host.virsh("destroy", "tenants")

    def snapshot_remove_and_revert(self):
        for db in self.databases:
            db.verify()
        vm, db = self.vms[0], self.databases[0]
        self.vms[1].virsh("destroy")
        vm.shell.run("echo before >/note")
        vm.virsh("snapshot-create-as", "kept")
        vm.shell.run("echo after >/note")
        self.remove()
        self.assertEqual(vm.shell.run("cat /note"), "after\n")
        vm.virsh("destroy")

        vm.virsh("snapshot-revert", "kept")
        vm.attach()
        self.assertFalse(self.is_launched("db1"))
        self.assertEqual(vm.shell.run("cat /note"), "before\n")
        db.verify()
        self.assertEqual(vm.kernel_trouble(), [])


class Installing(Walkthrough):
    """VMs that stay paused are enough for these.

    :avocado: enable
    :avocado: tags=slow,emulated
    """

    NAMES = ("snapshot", "managed", "saved")
    MIB = 64

    def start_domains(self):
        for name in self.NAMES:
            disk = f"/var/lib/libvirt/images/{name}.qcow2"
            self.host.sh(f"qemu-img create -f qcow2 {disk} 1M")
            devices = f"""<disk type='file'><driver name='qemu' type='qcow2'/>
                <source file='{disk}'/><target dev='vda'/></disk>"""
            self.host.define(
                domain_xml(name, STOCK_EMULATOR, memory_mib=self.MIB, kind="kvm", devices=devices)
            )
            self.host.virsh("start", "--paused", name)

    def assert_attach_repairs(self, name):
        """The guest never runs, so the test writes its data. A split would free all-zero pages."""
        pid = int(self.host.read(f"/run/libvirt/qemu/{name}.pid"))
        address, frames = self.ram_address(pid, self.MIB), self.MIB // 2
        where = f"of=/proc/{pid}/mem bs={FRAME_BYTES} seek={address // FRAME_BYTES} count={frames}"
        self.host.sh(f"yes | dd {where} iflag=fullblock conv=notrunc")
        self.assert_a_split_is_repaired(pid, address, frames)

    def adopt_the_launcher(self):
        self.start_domains()
        self.install_and_attach(*self.NAMES)
        self.assert_attach_repairs(self.NAMES[0])
        self.switch_to_the_launcher(*self.NAMES)
        for name in self.NAMES:
            self.host.virsh("start", "--paused", name)
        self.assert_confined_and_managed(*self.NAMES)
        self.assert_no_denials()
        self.host.sh(f"systemctl is-enabled {OBSERVER} && systemctl is-active {OBSERVER}")

    def assert_only_needed_files_are_readable(self):
        profile = "libvirt-" + self.host.virsh("domuuid", self.NAMES[0]).strip()

        def may_read(path):
            self.host.read(path)
            answer = self.host.sh(f"aa-exec -p {profile} cat {shlex.quote(path)} 2>&1; true")
            return "Permission denied" not in answer

        scope = self.host.sh("find /sys/fs/cgroup/machine* -name '*qemu*saved*'").strip()
        self.assertTrue(may_read(f"{scope}/memory.max"))
        self.assertTrue(may_read("/sys/kernel/mm/transparent_hugepage/khugepaged/max_ptes_none"))
        self.assertFalse(may_read(f"{scope}/memory.stat"))
        self.assertFalse(may_read("/sys/fs/cgroup/system.slice/memory.current"))
        wait_for(
            lambda: "".join(self.host.denials()),
            lambda denials: "system.slice/memory.current" in denials,
            what="AppArmor's log",
        )
        self.assertNotIn("memory.stat", "".join(self.host.denials()))

    def assert_removal_loses_nothing(self):
        virsh = self.host.virsh
        virsh("snapshot-create-as", "snapshot", "with-memory")
        virsh("destroy", "snapshot")
        virsh("snapshot-create-as", "snapshot", "shut-off")
        virsh("managedsave", "managed")
        virsh("save", "saved", "/srv/elsewhere")
        # Now only an image that libvirt knows nothing of names the emulator for this one.
        virsh("undefine", "saved")
        self.remove()

        self.assertIn(f">{STOCK_EMULATOR}<", virsh("dumpxml", "snapshot"))
        for snapshot in ("shut-off", "with-memory"):
            virsh("snapshot-revert", "snapshot", snapshot)
        virsh("start", "managed")
        virsh("restore", "/srv/elsewhere")
        # A VM that had booted afresh would be running.
        self.assertCountEqual(virsh("list", "--state-paused", "--name").split(), self.NAMES)
        self.assertFalse(any(map(self.is_launched, self.NAMES)))
        self.host.sh("! grep -r virtio-hugepage /etc/apparmor.d --exclude-dir=libvirt")

    def assert_installing_again_brings_the_launcher_back(self):
        self.type_in(self.install_command)
        self.host.virsh("destroy", "snapshot")
        self.host.virsh("start", "--paused", "snapshot")
        self.assert_confined_and_managed("snapshot")

    def test_debian_12(self):
        self.boot_host(self.prepare("12"), 1024)
        self.adopt_the_launcher()
        self.assert_only_needed_files_are_readable()
        self.assert_removal_loses_nothing()

    def test_debian_13_after_an_upgrade(self):
        debian = self.prepare("13")
        debian.copy_in(build_released_packages(), "/srv/old")
        debian.run("apt-get install -y /srv/old/virtio-hugepage-host_0.2.0_*.deb")
        self.boot_host(debian, 1024)
        self.host.sh(f"! systemctl is-enabled {OBSERVER}")
        self.adopt_the_launcher()
        self.assert_only_needed_files_are_readable()
        self.assert_removal_loses_nothing()
        self.assert_installing_again_brings_the_launcher_back()

    def test_libvirt_arrives_later_on_debian_12(self):
        """No system boots for this one."""
        repository = build_packages("12", "tools")
        debian = self.own(DebianRoot("12"))
        debian.copy_in(repository / "tools", "/srv/debs")
        debian.run("apt-get install -y /srv/debs/virtio-hugepage-host_*.deb")
        debian.run("apt-get install -y apparmor libvirt-daemon-system")
        rules = debian.run("apparmor_parser --preprocess /etc/apparmor.d/libvirt/TEMPLATE.qemu")
        self.assertIn(f"/usr/bin/{paths.LAUNCHER.name} rmix,", rules)


class Incus(Walkthrough):
    """The guest is paused in its firmware. QEMU's loader puts the data into its memory.

    :avocado: enable
    :avocado: tags=slow,emulated
    """

    GUEST_MIB = 768
    DATA_ADDRESS = 256 << 20
    DATA_FRAMES = 64

    def create_vm(self):
        sh = self.host.sh
        settings = f"-c limits.memory={self.GUEST_MIB}MiB -c security.secureboot=false"
        sh(f"incus storage create pool dir && incus create --empty --vm vm1 -s pool {settings}")
        # The VM's profile lets it read its own folder.
        data = "/var/lib/incus/virtual-machines/vm1/data"
        sh(f"yes | head -c {self.DATA_FRAMES * FRAME_BYTES} >{data}")
        loader = f"-device loader,file={data},addr={self.DATA_ADDRESS},force-raw=on"
        sh(f"incus config set vm1 raw.qemu='{loader}'")

    def start_vm(self):
        """Returns its QEMU's process ID, and the address of its RAM there."""
        # TCG can abort while a nested guest runs this firmware.
        self.host.sh("incus start vm1 && incus pause vm1")
        pid = int(re.findall(r"PID: (\d+)", self.host.sh("incus info vm1"))[0])
        self.assertRegex(self.host.read(f"/proc/{pid}/attr/current"), r"^incus-.*\(enforce\)")
        return pid, self.ram_address(pid, self.GUEST_MIB)

    def test(self):
        self.boot_host(self.prepare("13", "incus ovmf qemu-utils qemu-system-modules-spice"), 3072)
        self.create_vm()
        _, address = self.start_vm()
        self.install_and_attach("vm1")
        # The default memfd is aligned only by chance.
        if address % FRAME_BYTES:
            wait_for(
                lambda: self.host.sh("hugepagectl status"),
                lambda status: re.search("vm1 +unsupported .* out of step", status),
                what="status to name the obstacle",
            )

        self.host.sh("incus stop --force vm1")
        (advice,) = manual.commands("guide/attach.md#Incus")
        self.type_in(advice)
        pid, address = self.start_vm()
        self.assert_a_split_is_repaired(pid, address + self.DATA_ADDRESS, self.DATA_FRAMES)
        self.assertEqual(self.host.denials("incus"), [])
