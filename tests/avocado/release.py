# SPDX-License-Identifier: GPL-2.0-or-later
"""Today's parts with those of the last release, and with those of the default pair."""

import shutil

from harness.base import paths
from harness.base.paths import Kernel
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.libvirt.debian_root import DebianRoot, build_packages, build_released_packages
from harness.loads import scenarios
from harness.loads.agent import Agent
from harness.loads.sharing import held
from harness.machines import initramfs, migration
from harness.peers.daemon import Daemon

STEP = paths.ROOT / "scripts/steps/release"
RELEASE = paths.BUILD / "release/build"
OLD_QEMU = RELEASE / "bin/qemu-system-x86_64"
SAME_BOARD = "type=pc-i440fx-10.0"


class Mixed(VmTest):
    """:avocado: disable"""

    timeout = 3600

    def assert_recovers(self, vm):
        outcome = scenarios.recover(vm, seconds=60)
        self.assertLess(outcome.before.coverage, 0.6)
        self.assertGreaterEqual(outcome.after.coverage, 0.95)

    def assert_migrates_from(self, program, **options):
        vm = self.boot(program=program, machine=SAME_BOARD, **options)
        scenarios.allocate_heap(vm)
        target = self.launch(machine=SAME_BOARD, args=migration.INCOMING, **options)
        migration.precopy(vm, target)
        self.finish(vm, check=False)
        self.assertEqual(target.workload.bad_pages(), 0)
        wait_for(lambda: target.query().get("aligned", 0) >= 120, what="the driver's new map")
        self.await_coverage(target, 0.95)
        self.assert_recovers(target)


class Release(Mixed):
    """
    :avocado: enable
    :avocado: tags=slow
    """

    def setUp(self):
        super().setUp()
        self.host.run(["flock", paths.BUILD / "release.lock", STEP])

    def assert_works(self, **options):
        daemon = Daemon(self.host)
        options |= daemon.vm_options("mixed", "promote=off")
        vm = self.boot(prealloc=True, driver=False, **options)
        probe = scenarios.scatter_host_pages(vm)
        vm.load_driver("realign=0")
        scenarios.await_bookings(vm, 160)
        scenarios.allocate_heap(vm)
        self.assertGreaterEqual(probe.coverage(), 0.9)
        vm.set("promote", True)
        self.await_coverage(vm, 0.95)
        self.assert_recovers(vm)
        daemon.ctl("set", "mixed", "budget=128M")
        wait_for(lambda: 56 <= held([vm])[0] <= 64, what="the budget")
        self.assertIn("aligned", daemon.ctl("map", "mixed"))
        self.assertEqual(vm.query()["rejected-requests"], 0)

    def test_its_device_and_driver_with_the_new_daemon(self):
        kernel = Kernel.default()
        old = RELEASE / "guest" / kernel.release / "virtio_hugepage.ko"
        root = initramfs.with_driver("release", kernel, old)
        self.assert_works(program=OLD_QEMU, kernel=kernel, root=root)

    def test_its_module_is_refused_by_the_new_agent(self):
        kernel = Kernel.default()
        old = RELEASE / "guest" / kernel.release / "virtio_hugepage.ko"
        vm = self.boot(kernel=kernel, root=initramfs.with_driver("release", kernel, old))
        self.assertIn("then reload the module or reboot", Agent(vm).log())

    def test_a_vm_migrates_from_it(self):
        self.assert_migrates_from(OLD_QEMU)


class Pairs(Mixed):
    """
    :avocado: enable
    :avocado: tags=slow
    """

    def test_a_vm_migrates_from_the_default_pair(self):
        self.host.run(["env", "-u", "VHP_PAIR", paths.ROOT / "scripts/steps/qemu"])
        # With or without us, virtio-serial does not get from 10.0.13 to 11.1.4.
        self.assert_migrates_from(paths.BUILD / "bin/qemu-system-x86_64", uarts=True)


class Upgrade(VmTest):
    """
    :avocado: enable
    :avocado: tags=slow
    """

    timeout = 3600

    def test_the_configuration_is_kept(self):
        repository = build_packages("13", "tools")
        debian = self.own(DebianRoot())
        shutil.copytree(build_released_packages(), debian.path("/srv/old"))
        shutil.copytree(repository / "tools", debian.path("/srv/new"))
        debian.run("apt-get install -y linux-headers-cloud-amd64 dkms")
        debian.run("apt-get install -y /srv/old/*.deb")

        folder = "/etc/virtio-hugepage"
        stored = {
            f"{folder}/virtio-hugepaged.conf": "daemon-0.2.0.conf",
            f"{folder}/agent.conf": "agent-0.2.0.conf",
            f"{folder}/profile-0.2.0.csv": "profile-0.2.0.csv",
        }
        for path, name in stored.items():
            shutil.copy(paths.ROOT / "tests/compat" / name, debian.path(path))
        read = "hugepagectl check-config | grep -v '^#'; virtio-hugepage-agent check-config"
        before = debian.run(read)

        debian.run("apt-get install -y /srv/new/*.deb")
        versions = debian.run("dpkg-query -Wf '${Version}\\n' 'virtio-hugepage-[dgh]*'").split()
        (version,) = set(versions)
        self.assertNotEqual(version, "0.2.0")
        self.assertRegex(
            debian.run("dkms status"), rf"\Avirtio-hugepage/{version}, .*installed\n\Z"
        )
        for path, name in stored.items():
            original = paths.ROOT / "tests/compat" / name
            self.assertEqual(debian.path(path).read_bytes(), original.read_bytes())
        self.assertLessEqual(set(before.splitlines()), set(debian.run(read).splitlines()))
