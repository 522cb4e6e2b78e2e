# SPDX-License-Identifier: GPL-2.0-or-later
"""The launcher from our packages, with Debian's QEMU and libvirt. See docs/guide/launcher.md."""

import json
from contextlib import closing
from pathlib import Path

from harness.base import paths
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.libvirt.debian_root import DebianRoot, build_packages
from harness.libvirt.domain import Domain
from harness.loads import scenarios
from harness.machines import initramfs
from harness.machines.launcher import PORT_NAME

EMULATOR = Path("/usr/bin/virtio-hugepage-run-qemu-system-x86_64")
CHANNEL = f"<channel type='unix'><target type='virtio' name='{PORT_NAME}'/></channel>"
DISK = """<disk type='file'><driver name='qemu' type='raw' cache='unsafe'/>
    <source file='/srv/disk'/><target dev='vda'/></disk>"""
HOST = "qemu-system-x86 libvirt-daemon-system libvirt-clients"
GUEST = "systemd-sysv udev dkms linux-image-cloud-amd64 linux-headers-cloud-amd64"
UNITS = "virtio-hugepage-relay virtio-hugepage-agent"
PATIENCE = 300


class StockPackages(VmTest):
    """
    :avocado: enable
    :avocado: tags=slow
    """

    timeout = 3600

    def install(self, release, packages, *ours):
        repository = build_packages(release, "tools")
        # The root has no /dev/kvm.
        self.host.accel = "tcg"
        self.debian = debian = self.own(DebianRoot(release))
        debian.copy_in(repository / "tools", "/srv/debs")
        files = " ".join(f"/srv/debs/virtio-hugepage-{name}_*.deb" for name in ours)
        debian.run(f"apt-get install -y {packages} {files}")

    def assert_recovers(self, vm):
        def aligned():
            vms = json.loads(self.debian.run("hugepagectl --json status"))["vms"]
            return [(each["carrier"], (each["aligned"] or 0) >= 120) for each in vms]

        self.await_coverage(vm, 0.95, seconds=PATIENCE)
        outcome = scenarios.recover(vm, seconds=60)
        self.log.info("%.0f%% after %.1f s", 100 * outcome.after.coverage, outcome.seconds)
        self.assertLess(outcome.before.coverage, 0.6)
        self.assertGreaterEqual(outcome.after.coverage, 0.95)
        wait_for(aligned, [("launcher", True)].__eq__, seconds=PATIENCE, what="the guest's map")

    def live_through_a_save(self, vm):
        user = self.debian.run("id -u libvirt-qemu").strip()
        self.assertEqual((vm.process_status("Uid"), vm.process_status("Seccomp")), (user, "2"))
        scenarios.allocate_heap(vm)
        self.assert_recovers(vm)
        vm.virsh("managedsave")
        vm.start()
        self.assert_recovers(vm)
        self.assertEqual((vm.workload.bad_pages(), vm.kernel_trouble()), (0, []))
        vm.virsh("destroy")

    def start_domain(self, devices="", **boot):
        self.log.info("%s", self.debian.run("dpkg-query -W qemu-system-x86 libvirt0"))
        self.debian.start_daemons()
        options = {"emulator": EMULATOR, "devices": CHANNEL + devices}
        vm = Domain(self.debian, self.host, "guest", **options, **boot)
        self.own(closing(vm))
        vm.start()
        return vm

    def run_a_small_guest(self):
        kernel = paths.Kernel.default()
        vm = self.start_domain(kernel=kernel.image, initramfs=initramfs.for_guest(kernel))
        vm.shell.run("insmod /virtio_hugepage.ko")
        vm.shell.run(f"virtio-hugepage-agent relay /dev/ports/{PORT_NAME} >/dev/console 2>&1 &")
        self.live_through_a_save(vm)

    def run_a_copy_of_itself(self, append=""):
        """In which nothing but the packages starts the driver"""
        debian = self.debian
        debian.serve_ports()
        debian.make_image("/srv/disk")
        release = debian.run("ls /lib/modules").strip()
        vm = self.start_domain(
            DISK,
            kernel=debian.path(f"/boot/vmlinuz-{release}"),
            initramfs=debian.path(f"/boot/initrd.img-{release}"),
            append="root=/dev/vda rw systemd.default_timeout_start_sec=600 " + append,
        )
        wait_for(
            lambda: vm.shell.run(f"systemctl is-active {UNITS} || true").split(),
            ["active", "active"].__eq__,
            seconds=PATIENCE,
            pause=1,
            what="the relay and the agent",
        )
        self.live_through_a_save(vm)

    def test_debian_12(self):
        self.install("12", f"{HOST} {GUEST}", "host", "guest", "dkms")
        # QEMU 7.2's TCG can miss it when another CPU patches the kernel's code.
        self.run_a_copy_of_itself("nr_cpus=1")

    def test_debian_13(self):
        self.install("13", f"{HOST} {GUEST}", "host", "guest", "dkms")
        self.run_a_copy_of_itself()

    def test_debian_13_with_backports(self):
        self.install("13", "", "host")
        self.debian.run(f"apt-get install -y -t {self.debian.add_backports()} {HOST}")
        self.run_a_small_guest()
