# SPDX-License-Identifier: GPL-2.0-or-later
"""The <hugepage> device, through the patched libvirt daemon and virsh."""

import pwd
import shutil
from contextlib import closing
from xml.etree import ElementTree

from harness.base import paths
from harness.base.paths import STOCK_QEMU
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.libvirt.client import LibvirtError
from harness.libvirt.domain import Domain, domain_xml
from harness.libvirt.libvirtd import QEMU_GROUP, QEMU_USER, Libvirtd
from harness.loads import scenarios
from harness.machines import initramfs
from harness.machines.probe import Probe
from harness.peers import link
from harness.peers.daemon import Daemon

DEVICE = "<hugepage model='virtio'/>"
LIMIT_FRAMES = 512
RIVAL_WEIGHT = 1500
SECCOMP_FILTER = "2"
PATIENCE = 120
# For the probe's monitor commands, and for restoring a guest that has the host's CPU model
TAINTS_OF_THE_TEST = {
    "custom monitor control commands issued",
    "potentially unsafe use of host CPU passthrough",
}


def element(vm, *flags):
    return ElementTree.fromstring(vm.virsh("dumpxml", *flags)).find("devices/hugepage")


class LifeCycle(VmTest):
    """:avocado: enable"""

    def test(self):
        self.daemon = Daemon(self.host, limit=f"{2 * LIMIT_FRAMES}M")
        self.socket = self.daemon.runtime_dir / "vm.sock"
        for folder in (self.host.scratch, self.daemon.runtime_dir):
            folder.chmod(0o755)
        shutil.chown(self.socket, group=QEMU_GROUP)
        self.libvirt = self.own(Libvirtd(f'hugepage_socket = "{self.socket}"\n'))
        kernel = paths.Kernel.default()
        vm = Domain(
            self.libvirt,
            self.host,
            "guest",
            emulator=paths.QEMU,
            kernel=kernel.image,
            initramfs=initramfs.for_guest(kernel),
            devices="<hugepage model='virtio' weight='100' merge='off' promote='on'>"
            "<budget unit='GiB'>1</budget></hugepage>",
        )
        self.own(closing(vm))
        try:
            for step in (
                self.round_trip,
                self.start,
                self.change_weight,
                self.change_budget,
                self.change_page_out,
                self.restart_libvirt,
                self.save_and_restore,
                self.detach,
                self.attach,
            ):
                self.log.info("step: %s", step.__name__)
                step(vm)
            self.assertEqual(vm.workload.bad_pages(), 0)
            self.assertEqual(vm.kernel_trouble(), [])
            self.assertLessEqual(set(self.libvirt.taints(vm.name)), TAINTS_OF_THE_TEST)
        finally:
            self.log.info(
                "%s\n%s\n%s", vm.console(), self.daemon.log(), self.libvirt.log.read_text()
            )

    def await_stats(self, vm, **expected):
        wait_for(
            vm.stats,
            lambda stats: all(stats.get(name) == value for name, value in expected.items()),
            seconds=PATIENCE,
            what=f"domstats to show {expected}",
        )

    def assert_recovers(self, vm, seed):
        self.await_stats(vm, driver="yes", daemon="yes")
        self.await_coverage(vm, 0.95, seconds=PATIENCE)
        promotions = int(vm.stats()["promotions"])
        outcome = scenarios.recover(vm, seconds=PATIENCE, seed=seed)
        self.log.info("coverage: %.2f to %.2f", outcome.before.coverage, outcome.after.coverage)
        self.assertLess(outcome.before.coverage, 0.6)
        self.assertGreaterEqual(outcome.after.coverage, 0.95)
        wait_for(lambda: int(vm.stats()["promotions"]) > promotions, what="the device's own count")
        wait_for(
            vm.stats,
            lambda stats: int(stats["backed_aligned_bytes"]) > 8 * int(stats["unbacked_bytes"]),
            what="domstats to show the heap as backed",
        )

    def round_trip(self, vm):
        device = element(vm)
        self.assertEqual(
            device.attrib, {"model": "virtio", "weight": "100", "merge": "off", "promote": "on"}
        )
        self.assertEqual(device.findtext("budget"), str(1 << 20))
        self.assertEqual(device.find("address").get("type"), "pci")
        first = vm.virsh("dumpxml")
        vm.virsh("undefine")
        self.libvirt.virsh("define", "--validate", "/dev/stdin", stdin=first)
        self.assertEqual(vm.virsh("dumpxml"), first)

    def start(self, vm):
        vm.start()
        self.assertEqual(vm.process_status("Uid"), str(pwd.getpwnam(QEMU_USER).pw_uid))
        self.assertEqual(int(vm.process_status("CapEff"), 16), 0)
        self.assertEqual(vm.process_status("Seccomp"), SECCOMP_FILTER)
        self.assertIn("resourcecontrol=deny", self.host.read(f"/proc/{vm.pid}/cmdline"))
        self.await_stats(vm, state="settled", driver="no", daemon="yes", merge="off")
        vm.shell.run("insmod /virtio_hugepage.ko")
        scenarios.allocate_heap(vm)
        self.assertEqual(self.libvirt.taints(vm.name), [])
        self.assert_recovers(vm, seed=1)

    def change_weight(self, vm):
        """A weight counts only against another VM's, so a simulated one wants all there is."""
        with closing(link.Link.connect(self.socket)) as rival:
            rival.greet(link.Hello(name=b"rival"))
            wants = link.NodeReport(demand=LIMIT_FRAMES, active=LIMIT_FRAMES)
            rival.send(link.Type.REPORT, link.Report(weight=RIVAL_WEIGHT), [wants])
            for weight in (100, 300):
                vm.change_device(
                    "update", f"<hugepage model='virtio' weight='{weight}'/>", "--live"
                )
                share = LIMIT_FRAMES * weight // (weight + RIVAL_WEIGHT)
                self.await_stats(vm, weight=str(weight), budget=str(share))
                self.await_stats(
                    vm, weight_in_force=str(weight), weight_source="vm", budget_source="share"
                )
                self.await_huge_pages(vm, share)
        self.assertEqual(element(vm).get("weight"), "300")
        self.assertEqual(element(vm, "--inactive").get("weight"), "100")

    def await_huge_pages(self, vm, budget):
        probe = Probe(vm)
        wait_for(
            lambda: len(probe.host_huge()),
            lambda frames: 0.9 * budget <= frames <= budget,
            seconds=PATIENCE,
            what=f"the page tables to show {budget} huge pages",
        )

    def change_budget(self, vm):
        capped = "<hugepage model='virtio' weight='300'><budget unit='MiB'>96</budget></hugepage>"
        vm.change_device("update", capped, "--live")
        self.await_huge_pages(vm, 48)
        vm.change_device("update", "<hugepage model='virtio' weight='300'/>", "--live")
        self.await_coverage(vm, 0.95, seconds=PATIENCE)

    def change_page_out(self, vm):
        self.await_stats(vm, page_out="short")
        vm.change_device(
            "update", "<hugepage model='virtio' weight='300' pageOut='off'/>", "--live"
        )
        self.await_stats(vm, page_out="off")
        self.assertEqual(element(vm).get("pageOut"), "off")
        vm.change_device("update", "<hugepage model='virtio' weight='300'/>", "--live")
        self.await_stats(vm, page_out="short")
        sizes = ("hot", "cold", "free", "returned", "swapped", "paged_out")
        wait_for(
            vm.stats,
            lambda stats: all(f"memory.{size}" in stats for size in sizes),
            what="domstats to show the sizes of memory",
        )

    def restart_libvirt(self, vm):
        before = ElementTree.tostring(element(vm))
        self.libvirt.restart()
        self.await_stats(vm, driver="yes", daemon="yes", weight="300")
        self.assertEqual(ElementTree.tostring(element(vm)), before)
        vm.change_device("update", "<hugepage model='virtio' weight='400'/>", "--live")
        self.await_stats(vm, weight="400")

    def save_and_restore(self, vm):
        pid = vm.pid
        vm.virsh("managedsave")
        vm.start()
        self.assertNotEqual(vm.pid, pid)
        self.await_stats(vm, weight="400")
        self.assert_recovers(vm, seed=2)

    def detach(self, vm):
        vm.change_device("detach", DEVICE, "--live", "--config")
        wait_for(lambda: element(vm) is None, seconds=PATIENCE, what="the guest to let go")
        self.assertIsNone(element(vm, "--inactive"))
        self.assertEqual(vm.stats(), {})
        self.assertNotIn("0x1079", vm.shell.run("cat /sys/bus/pci/devices/*/device"))
        wait_for(lambda: not self.daemon.ask("status")["vms"], what="the daemon to lose the VM")

    def attach(self, vm):
        vm.change_device("attach", "<hugepage model='virtio' weight='500'/>", "--live", "--config")
        self.assertEqual(element(vm, "--inactive").get("weight"), "500")
        self.await_stats(vm, weight="500")
        self.assert_recovers(vm, seed=3)
        with self.assertRaisesRegex(LibvirtError, "single hugepage device|already"):
            vm.change_device("attach", DEVICE, "--live")


class Refusals(VmTest):
    """:avocado: enable"""

    def test(self):
        libvirt = self.own(Libvirtd())
        self.pretend_sev(libvirt)
        unshared = "<memoryBacking><nosharepages/></memoryBacking>"
        sev = "<launchSecurity type='sev-snp'><policy>0x30000</policy></launchSecurity>"

        def device(attributes):
            return f"<hugepage model='virtio' {attributes}/>"

        for cause, emulator, devices, top in (
            ("'weight' .* Zero is not permitted", paths.QEMU, device("weight='0'"), ""),
            ("weight '10001' must be in range", paths.QEMU, device("weight='10001'"), ""),
            ("attribute 'merge' .* 'hot'", paths.QEMU, device("merge='hot'"), ""),
            ("attribute 'pageOut' .* 'on'", paths.QEMU, device("pageOut='on'"), ""),
            ("only a single hugepage device", paths.QEMU, DEVICE * 2, ""),
            ("'cold' conflicts with <nosharepages/>", paths.QEMU, device("merge='cold'"), unshared),
            ("'all' conflicts with <nosharepages/>", paths.QEMU, device("merge='all'"), unshared),
            ("hugepage device cannot be used with launch security", paths.QEMU, DEVICE, sev),
            ("hugepage device is not supported by this QEMU binary", STOCK_QEMU, DEVICE, ""),
        ):
            with self.assertRaisesRegex(LibvirtError, cause):
                libvirt.define(domain_xml("refused", emulator, devices=devices, top=top))
        self.assertEqual(libvirt.virsh("list", "--all", "--name").split(), [])

        # Without the mistake, the same domains are fine.
        libvirt.define(domain_xml("plain", paths.QEMU, devices=DEVICE, top=unshared))
        libvirt.define(domain_xml("off", paths.QEMU, devices=device("merge='off'"), top=unshared))
        libvirt.define(domain_xml("stock", STOCK_QEMU))
        libvirt.define(domain_xml("confidential", paths.QEMU, top=sev))
        self.check_stored_xml(libvirt)

    def check_stored_xml(self, libvirt):
        stored = ElementTree.parse(paths.ROOT / "tests/compat/domain-0.2.0.xml").getroot()
        stored.set("type", "qemu")
        stored.find("devices/emulator").text = str(paths.QEMU)
        libvirt.define(ElementTree.tostring(stored, encoding="unicode"))
        now = ElementTree.fromstring(libvirt.virsh("dumpxml", "database")).find("devices/hugepage")
        self.assertEqual(now.attrib, stored.find("devices/hugepage").attrib)
        self.assertEqual(now.find("driver").attrib, {"iommu": "on", "packed": "on"})
        self.assertEqual(now.findtext("budget"), str(12 << 20))

    def pretend_sev(self, libvirt):
        """On a host without SEV, libvirt refuses it before it looks at any device."""
        libvirt.virsh("domcapabilities", "--emulatorbin", paths.QEMU, "--virttype", "qemu")
        libvirt.stop()
        for cache in libvirt.directory.glob("var/cache/libvirt/qemu/capabilities/*.xml"):
            cache.write_text(
                cache.read_text().replace("<flag ", "<flag name='sev-snp-guest'/><flag ", 1)
            )
        libvirt.start()
