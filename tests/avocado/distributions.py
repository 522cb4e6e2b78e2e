# SPDX-License-Identifier: GPL-2.0-or-later
"""From the source to a repaired VM, in each way that docs/guide/install.md has.

Each test builds and installs in a fresh Debian root, which cannot see the checkout. Its source is
the last commit, so changes that are not committed take no part.
"""

import json
import os
import time

from harness import glibc_floor, manual
from harness.base import paths
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.libvirt.debian_root import DebianRoot, build_packages
from harness.loads import repair, scenarios
from harness.machines.launcher import PLAIN
from harness.machines.probe import Probe

SOURCE = "/srv/virtio-hugepage"
UBUNTU = 'NAME="Ubuntu"\nID=ubuntu\nID_LIKE=debian\nVERSION_ID="24.04"\n'
HOST_PROGRAMS = (
    "/usr/bin/hugepagectl",
    "/usr/bin/virtio-hugepage-attach",
    "/usr/bin/virtio-hugepage-run",
    "/usr/sbin/virtio-hugepage-observer",
    "/usr/sbin/virtio-hugepaged",
)
AGENT = "/usr/sbin/virtio-hugepage-agent"


def clocks():
    """Real time, and the CPU time of the commands that have ended"""
    times = os.times()
    return time.monotonic(), times.children_user + times.children_system


class FromSource(VmTest):
    """
    :avocado: enable
    :avocado: tags=slow
    """

    timeout = 3600

    def prepare(self, release):
        """A VM runs on plain QEMU, and nothing of ours is installed."""
        self.debian = self.own(DebianRoot(release))
        self.debian.run("echo 'APT::Get::Assume-Yes true;' >/etc/apt/apt.conf.d/yes")
        self.vm = self.boot(driver=False, args=["-name", "vm1"], **PLAIN)
        scenarios.allocate_heap(self.vm)
        self.start = clocks()

    def note_time(self, step):
        real, cpu = (now - then for now, then in zip(clocks(), self.start, strict=True))
        self.log.info("%.0f s, and %.0f s of CPU time, until after: %s", real, cpu, step)

    def type_in(self, *commands):
        for command in commands:
            self.debian.run(f"cd {SOURCE}; {command}")
            self.note_time(command)

    def clone(self):
        self.host.run(["git", "clone", f"file://{paths.ROOT}", self.debian.path(SOURCE)])

    def start_program(self, *argv):
        self.host.start(self.debian.beside_our_processes(*argv), self.host.new_path("log"))

    def ctl(self, *arguments):
        return self.host.run(self.debian.beside_our_processes("hugepagectl", *arguments))

    def assert_attach_repairs(self):
        probe = Probe(self.vm)
        probe.split_share(scenarios.SPLIT_SHARE)
        before = probe.picture()
        self.start_program("virtio-hugepage-attach", str(self.vm.pid))
        outcome = scenarios.watch(probe, before, repair.GOAL, repair.SECONDS)
        self.note_time(f"the repair from {before.coverage:.0%} to {outcome.after.coverage:.0%}")
        self.assertLess(before.coverage, 0.6)
        self.assertGreaterEqual(outcome.after.coverage, repair.GOAL)

    def assert_status_shows_it(self):
        """No systemd runs here, so the daemon has no observer and leaves DAMON alone."""
        self.debian.run("mkdir -p /run/virtio-hugepage")
        self.start_program("virtio-hugepaged")
        wait_for(self.debian.path("/run/virtio-hugepage/admin.sock").exists, what="the daemon")
        wait_for(
            lambda: json.loads(self.ctl("--json", "status"))["vms"],
            lambda vms: [(vm["carrier"], vm["state"]) for vm in vms] == [("attach", "settled")],
            what="the VM to settle",
        )
        self.log.info("$ hugepagectl status\n%s", self.ctl("status"))

    def assert_programs_run(self, *programs):
        (library,) = self.debian.root.glob(f"usr/lib*/**/{paths.LAUNCHER_LIBRARY.name}")
        for path in (library, *map(self.debian.path, programs)):
            self.assertEqual(glibc_floor.problems(path), [])
        for program in programs:
            self.assertRegex(self.debian.run(f"{program} --help"), "(?i)usage")
        self.assertIn(library.name, self.debian.run("virtio-hugepage-run cat /proc/self/maps"))

    def test_packages_on_a_system_that_is_not_called_debian(self):
        self.prepare("12")
        self.debian.run(f"echo '{UBUNTU}' >/etc/os-release")
        self.clone()
        build, install, *_ = manual.commands("../README.md#Try it on your own VM")
        self.type_in(build, install)
        self.assert_attach_repairs()
        self.assert_status_shows_it()
        self.assert_programs_run(*HOST_PROGRAMS)
        self.type_in("! test -e build/packaging", "ls build/packages/tools/*-guest_*.deb")

    def test_meson_install(self):
        """Debian 13's glibc has newer versions of strtol() and sscanf(), which must stay unused."""
        self.prepare("13")
        self.clone()
        self.type_in(*manual.commands("guide/install.md#Other systems"))
        self.assert_attach_repairs()
        self.assert_status_shows_it()
        self.assert_programs_run(*HOST_PROGRAMS, AGENT)

    def test_rpms_from_a_source_archive(self):
        """Debian's rpm knows of no installed package, so it cannot check dependencies."""
        self.prepare("12")
        archive = self.debian.path("/srv/source.tar")
        self.host.run(["git", "-C", paths.ROOT, "archive", "--output", archive, "HEAD"])
        self.debian.run(f"mkdir {SOURCE}; tar -C {SOURCE} -xf /srv/source.tar")
        dependencies, *_ = manual.commands("guide/install.md#Other systems")
        self.type_in(
            f"{dependencies} rpm systemd dkms linux-headers-cloud-amd64",
            # It needs no privilege once the dependencies are there.
            "chown -R nobody .; setpriv --reuid nobody scripts/build-packages rpm",
            "rpm --install --nodeps build/packages/rpm/*-host-*.rpm",
        )
        self.assert_attach_repairs()
        self.assert_status_shows_it()
        run = self.debian.run
        run("getent passwd virtio-hugepage && systemctl is-enabled virtio-hugepaged.socket")
        run("! systemctl is-enabled virtio-hugepage-attach")

        self.type_in("rpm --install --nodeps build/packages/rpm/*-guest-* build/*/rpm/*-dkms-*")
        self.assert_programs_run(*HOST_PROGRAMS, AGENT)
        self.assertIn("x86_64: installed", run("dkms status virtio-hugepage"))
        run("rpm --erase --nodeps $(rpm --query --all 'virtio-hugepage*')")
        self.assertEqual(run("find /etc /usr /var/lib/dkms -name '*virtio?hugepage*'"), "")


class Dkms(VmTest):
    """Debian's headers stand in for other kernels, under other names.

    :avocado: enable
    :avocado: tags=slow
    """

    timeout = 3600
    FIT = "5.14.0-vendor"

    def add_kernel(self, name, edit="true"):
        """Does what a kernel's package does, which fails if DKMS's hook fails."""
        script = f"""
            cp -a {self.headers} /usr/src/{name}; cd /usr/src/{name}; {edit}
            mkdir /lib/modules/{name}; ln -s $PWD /lib/modules/{name}/build
            /etc/kernel/postinst.d/dkms {name} 2>&1"""
        self.log.info("%s", self.debian.run(script))

    def assert_features_decide(self, release):
        self.debian = debian = self.own(DebianRoot(release))
        debian.copy_in(build_packages("12", "tools") / "tools", "/srv/debs")
        debian.run("apt-get install -y dkms linux-headers-cloud-amd64")
        self.headers = debian.run("realpath /lib/modules/*/build; rm -r /lib/modules/*").strip()
        no_maple_tree = r"sed -i '/\smas_find\s/d' Module.symvers"
        self.add_kernel("6.97.0-earlier", no_maple_tree)
        debian.run("apt-get install -y /srv/debs/virtio-hugepage-dkms_*.deb")

        self.add_kernel(self.FIT)
        self.add_kernel("6.98.0-later", no_maple_tree)
        self.add_kernel("6.99.0-later", "sed -i /CONFIG_TRANSPARENT_HUGEPAGE=/d .config")
        self.assertRegex(debian.run("dkms status"), rf"\A\S+, {self.FIT}, x86_64: installed\n\Z")

    def test_debian_12(self):
        self.assert_features_decide("12")

    def test_debian_13(self):
        self.assert_features_decide("13")
