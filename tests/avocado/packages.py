# SPDX-License-Identifier: GPL-2.0-or-later
"""The Debian packages, from installing them to purging them, as docs/guide/install.md has it.

One fresh Debian root is the host. A copy of it is the guest, which boots with systemd and
AppArmor, and so also stands in for a real host. Of the checkout, only the workload, the probe
and the guest of the stock libvirt take part.
"""

import json
import re
import shlex
import shutil
from contextlib import closing
from pathlib import Path

from harness import manual
from harness.base import paths
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.libvirt.debian_root import SCRIPT, DebianRoot, build_packages
from harness.libvirt.domain import Domain, domain_xml
from harness.loads import scenarios
from harness.loads.agent import THP, write_file
from harness.machines import initramfs

QEMU = Path("/usr/bin/qemu-system-x86_64-hugepage")
DEVICE = "<hugepage model='virtio'/>"
AGENT = "virtio-hugepage-agent"
OURS = "virtio-hugepage-host virtio-hugepage-qemu virtio-hugepage-guest virtio-hugepage-dkms"
DEBIANS = (
    "systemd-sysv udev dbus apparmor dkms linux-image-cloud-amd64 linux-headers-cloud-amd64 "
    "libvirt-daemon-system libvirt-clients ovmf qemu-utils postgresql redis-server"
)
REPOSITORY = "/usr/local/share/virtio-hugepage-debs"
PIN_FILE = "/etc/apt/preferences.d/virtio-hugepage"
PIN = "Package: src:libvirt\nPin: version *+hugepage*\nPin-Priority: 1001\n"
REBUILT = "dpkg-query -W | awk '$2 ~ /[+]hugepage/ { print $1 \"/trixie\" }'"
# By default, apt keeps a library that we brought if another package would like to have it.
AUTOREMOVE = (
    "--autoremove -o APT::AutoRemove::RecommendsImportant=false"
    " -o APT::AutoRemove::SuggestsImportant=false"
)
PATIENCE = 300
# Removal leaves these as links to Debian's QEMU.
EMULATORS = (str(QEMU), "/usr/bin/virtio-hugepage-run-qemu-system-x86_64")
# What apt, libvirt and the test itself leave
NOT_OURS = re.compile(r"/(srv|tmp|root|run|var/(log|cache|lib/(apt|libvirt))|etc/libvirt)(/|$)")
OUR_NAMES = re.compile(r"virtio.hugepage|hugepagectl|x86_64-hugepage")
# What virt-manager and virt-install give a VM
USUAL_DEVICES = """
    <disk type='file'><driver name='qemu' type='qcow2' cache='none' io='native'/>
      <source file='/srv/empty.qcow2'/><target dev='vda'/></disk>
    <interface type='user'><model type='virtio'/></interface>
    <interface type='user'><model type='e1000e'/></interface>
    <graphics type='spice'><listen type='socket'/></graphics>
    <graphics type='vnc'><listen type='socket'/></graphics>
    <video><model type='qxl'/></video>
    <sound model='ich9'/>
    <redirdev bus='usb' type='spicevmc'/>
    <input type='tablet' bus='usb'/>
    <rng model='virtio'><backend model='random'>/dev/urandom</backend></rng>"""


class Packages(VmTest):
    """
    :avocado: enable
    :avocado: tags=slow
    """

    # The first run builds QEMU and libvirt.
    timeout = 4 * 3600

    def test(self):
        self.repository = build_packages("13")
        # The root has no /dev/kvm.
        self.host.accel = "tcg"
        self.debian = self.own(DebianRoot())
        for step in (
            self.install_debian,
            self.install,
            self.use_stock_libvirt,
            self.start_usual_domain,
            self.upgrade_libvirt,
            self.boot_guest,
            self.plug_again,
            self.install_in_running_guest,
            self.do_main_job,
            self.use_units,
            self.use_apparmor,
            self.follow_the_manual,
            self.purge_under_systemd,
            self.purge,
            self.run_lintian,
        ):
            self.log.info("step: %s", step.__name__)
            step()

    def install_debian(self):
        debian = self.debian
        debian.run(f"apt-get install -y {DEBIANS}")
        debian.serve_ports()
        debian.run("systemctl disable postgresql redis-server")
        debian.drop_desktop_profiles()

        shutil.copytree(self.repository, debian.path(REPOSITORY))
        source = f"deb [trusted=yes] file:{REPOSITORY} ./\n"
        debian.path("/etc/apt/sources.list.d/virtio-hugepage.list").write_text(source)
        debian.run("apt-get update")
        self.files_before = debian.files()

    def install(self):
        debian = self.debian
        debian.run(f"apt-get install -y {OURS}")
        self.release = debian.run("ls /lib/modules").strip()
        self.assertIn(f"{self.release}, x86_64: installed", debian.run("dkms status"))
        self.assertIn("DKMS", debian.run(f"modinfo -k {self.release} -F signer virtio_hugepage"))
        debian.start_daemons()

    def assert_recovers(self, vm):
        def reported():
            return json.loads(self.debian.run(f"hugepagectl --json status {vm.name}"))

        scenarios.allocate_heap(vm)
        self.await_coverage(vm, 0.95, seconds=PATIENCE)
        outcome = scenarios.recover(vm, seconds=PATIENCE)
        self.log.info("coverage: %.2f to %.2f", outcome.before.coverage, outcome.after.coverage)
        self.assertLess(outcome.before.coverage, 0.6)
        self.assertGreaterEqual(outcome.after.coverage, 0.95)
        wait_for(
            lambda: reported()["vms"][0],
            lambda status: status["promotions"] > 0 and (status["aligned"] or 0) >= 120,
            seconds=PATIENCE,
            what="hugepagectl to show it",
        )
        self.assertEqual(vm.workload.bad_pages(), 0)
        self.assertEqual(vm.kernel_trouble(), [])

    def use_stock_libvirt(self):
        self.assertNotIn("hugepage", self.debian.run("dpkg-query -W libvirt0"))
        example = self.debian.path("/usr/share/doc/virtio-hugepage-host/examples/stock-libvirt.xml")
        passed = re.search("<qemu:commandline>.*</qemu:commandline>", example.read_text(), re.S)
        kernel = paths.Kernel.default()
        vm = Domain(
            self.debian,
            self.host,
            "stock",
            emulator=QEMU,
            kernel=kernel.image,
            initramfs=initramfs.for_guest(kernel),
            top=passed[0],
        )
        with closing(vm):
            vm.start()
            vm.shell.run("insmod /virtio_hugepage.ko")
            self.assert_recovers(vm)
            weight = {"path": "hugepage0", "property": "weight", "value": 400}
            vm.virsh(
                "qemu-monitor-command", json.dumps({"execute": "qom-set", "arguments": weight})
            )
            answer = json.loads(vm.virsh("qemu-monitor-command", "query-virtio-hugepage"))
            self.assertEqual(answer["return"]["weight"], 400)
            vm.virsh("destroy")

    def start_usual_domain(self):
        self.debian.run("qemu-img create -f qcow2 /srv/empty.qcow2 1G")
        xml = domain_xml("usual", QEMU, devices=USUAL_DEVICES)
        xml = xml.replace("<os>", "<os firmware='efi'>")
        self.debian.define(xml.replace("'usb' model='none'", "'usb' model='qemu-xhci'"))
        self.debian.virsh("start", "usual")
        self.assertEqual(self.debian.virsh("domstate", "usual").strip(), "running")
        self.debian.virsh("destroy", "usual")

    def upgrade_libvirt(self):
        self.debian.path(PIN_FILE).write_text(PIN)
        self.debian.run(
            "start-stop-daemon --stop --retry 120 --pidfile /run/libvirtd.pid\n"
            "apt-get install -y libvirt-daemon-system libvirt-clients\n"
            "libvirtd --daemon"
        )
        capabilities = self.debian.virsh("domcapabilities", "--emulatorbin", QEMU)
        self.assertIn("<hugepage supported='yes'>", capabilities)

    def await_unit(self, unit, state):
        wait_for(
            lambda: self.guest.run(f"systemctl is-active {unit} || true").strip(),
            lambda now: now == state,
            seconds=PATIENCE,
            pause=1,
            what=f"{unit} to be {state}",
        )

    def boot_guest(self):
        self.debian.make_image("/srv/disk")
        self.vm = Domain(
            self.debian,
            self.host,
            "guest",
            emulator=QEMU,
            kernel=self.debian.path(f"/boot/vmlinuz-{self.release}"),
            initramfs=self.debian.path(f"/boot/initrd.img-{self.release}"),
            append="root=/dev/vda rw systemd.default_timeout_start_sec=600",
            devices=f"""{DEVICE}
                <disk type='file'><driver name='qemu' type='raw' cache='unsafe'/>
                  <source file='/srv/disk'/><target dev='vda'/></disk>""",
        )
        self.own(closing(self.vm))
        self.vm.start()
        self.guest = self.vm.shell
        self.guest.run("rm /usr/sbin/policy-rc.d")
        self.await_unit(AGENT, "active")
        self.assertIn("/updates/dkms/", self.guest.run("modinfo -n virtio_hugepage"))
        wait_for(lambda: self.vm.stats()["driver"] == "yes", seconds=PATIENCE, what="the driver")

    def plug_again(self):
        self.vm.change_device("detach", DEVICE, "--live")
        wait_for(lambda: not self.vm.stats(), seconds=PATIENCE, what="the device to go")
        self.await_unit(AGENT, "inactive")
        self.guest.run("rmmod virtio_hugepage")
        self.vm.change_device("attach", DEVICE, "--live")
        self.await_unit(AGENT, "active")
        self.assertEqual(self.debian.taints(self.vm.name), [])

    def install_in_running_guest(self):
        self.guest.run("dpkg --purge virtio-hugepage-guest")
        self.await_unit(AGENT, "inactive")
        self.guest.run("rmmod virtio_hugepage")
        self.guest.run(f"dpkg --install {REPOSITORY}/tools/virtio-hugepage-guest_*.deb")
        self.await_unit(AGENT, "active")

    def do_main_job(self):
        self.assert_recovers(self.vm)
        self.guest.run(f"systemctl reload {AGENT}")
        self.assert_never_failed(AGENT)
        # What docs/guide/troubleshooting.md asks for
        self.debian.run("hugepagectl explain guest; hugepagectl set guest weight=300 budget=8G")
        self.guest.run("grep 0x1079 /sys/bus/pci/devices/*/device && ls /dev/virtio-hugepage")
        self.guest.run(f"{AGENT} check-config && {AGENT} --samples 1 explain $(pidof workload)")
        self.vm.workload.do("free heap", "free small")

    def assert_never_failed(self, unit):
        self.log.info("%s", self.guest.run(f"journalctl -u {unit} | cat"))
        shown = self.guest.run(f"systemctl show -p ActiveState -p NRestarts {unit} | cat")
        self.assertCountEqual(shown.split(), ["ActiveState=active", "NRestarts=0"])

    def use_units(self):
        run = self.guest.run
        self.await_unit("virtio-hugepaged", "active")
        owner = "stat -c %U /proc/$(systemctl show -P MainPID virtio-hugepaged)"
        self.assertEqual(run(owner).strip(), "virtio-hugepage")
        self.assertEqual(
            run(
                "stat -c %G:%a /run/virtio-hugepage/vm.sock /run/virtio-hugepage/admin.sock"
            ).split(),
            ["kvm:660", "virtio-hugepage:660"],
        )

        settings = "/etc/virtio-hugepage/virtio-hugepaged.conf.d/test.conf"
        run(f"printf '[shares]\\nlimit = lots\\n' >{settings}; ! systemctl reload virtio-hugepaged")
        run(f"printf '[shares]\\nlimit = 64M\\n' >{settings}; systemctl reload virtio-hugepaged")
        wait_for(lambda: "limit: 64" in run("hugepagectl status"), what="the new limit")
        self.assert_never_failed("virtio-hugepaged")

        self.await_unit("virtio-hugepage-observer.socket", "active")
        run(f"rm {settings} && systemctl reload virtio-hugepaged")

    def use_apparmor(self):
        """A VM in the guest, under Debian's own settings for libvirt. It needs no system."""
        run = self.guest.run
        xml = domain_xml("inner", QEMU, memory_mib=64, devices=DEVICE)
        run(f"echo {shlex.quote(xml)} | virsh create --paused /dev/stdin", 3 * PATIENCE)
        self.assertIn("(enforcing)", run("virsh dominfo inner"))
        # The observer starts only once something needs heat, as a map does.
        wait_for(
            lambda: json.loads(
                run("hugepagectl map inner >/dev/null 2>&1; hugepagectl --json status")
            ),
            lambda status: status["observer"] or status["observer_error"],
            seconds=PATIENCE,
            what="the observer",
        )
        status = json.loads(run("hugepagectl --json status"))
        self.assertEqual((status["observer"], status["observer_error"]), ("damon", None))
        for _ in ("at first", "after a restart"):
            wait_for(
                lambda: run("hugepagectl status"),
                lambda status: "inner" in status,
                seconds=PATIENCE,
                what="the VM to connect",
            )
            run("systemctl restart virtio-hugepaged")
        self.log.info("%s", run("virsh domstats --hugepage inner; hugepagectl doctor || true"))
        denials = run("dmesg | grep 'DENIED.*profile=\"libvirt-' || true")
        self.log.info("AppArmor denied:\n%s", denials)
        self.assertNotRegex(denials, "hugepage/|pagemap|/sys/kernel/mm|cgroup|meminfo|ksm|node")
        run("virsh destroy inner")

    def type_in(self, commands):
        for command in commands:
            manual.type_in(self.guest, command)

    def follow_the_manual(self):
        """The guest plays both parts: it has the agent, and is the host of vm1."""
        run = self.guest.run
        xml = domain_xml("vm1", QEMU, memory_mib=64, devices=DEVICE)
        run(f"echo {shlex.quote(xml)} | virsh create --paused /dev/stdin", 3 * PATIENCE)
        wait_for(lambda: "vm1" in run("hugepagectl status"), seconds=PATIENCE, what="vm1")
        (settings,) = manual.blocks("guide/fleet.md", "ini")
        write_file(self.vm, "/etc/virtio-hugepage/virtio-hugepaged.conf.d/fleet.conf", settings)
        for page in ("fleet", "sizing", "troubleshooting", "upgrade"):
            self.type_in(manual.commands(f"guide/{page}.md"))
        self.type_in(manual.inline_commands("guide/troubleshooting.md", "journalctl"))
        self.assertEqual(run("sysctl -n vm.max_map_count").strip(), "1048576")
        wait_for(lambda: "limit: 64" in run("hugepagectl status"), what="the manual's limit")
        scrape = r"exec 3<>/dev/tcp/127.0.0.1/9757; printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3"
        self.assertIn('"vm1"', run(f"bash -c {shlex.quote(f'{scrape}; cat <&3')}"))
        run("virsh destroy vm1")

        self.type_in(manual.commands("guide/workloads.md"))
        self.assertIn("[advise]", run(f"cat {THP}/shmem_enabled"))
        run("systemctl stop postgresql && systemctl start redis-server", PATIENCE)
        run("redis-cli setrange large 16000000 x")
        self.type_in(manual.commands("reference/profiles.md"))
        run(f"{AGENT} check-profile /etc/virtio-hugepage/redis.csv && {AGENT} check-config")
        self.assert_never_failed(AGENT)

        self.type_in(manual.inline_commands("guide/fleet.md", "systemctl disable"))
        self.type_in(manual.inline_commands("guide/fleet.md", "systemctl stop"))
        run("! pidof virtio-hugepaged virtio-hugepage-agent && ! test -e /dev/virtio-hugepage")
        run("systemctl start virtio-hugepaged")

    def purge_under_systemd(self):
        run = self.guest.run
        run("dpkg --purge virtio-hugepage-host virtio-hugepage-guest")
        self.assertEqual(run("systemctl list-units --no-legend 'virtio-hugepage*' | cat"), "")
        self.assertEqual(run("find /etc/systemd -name 'virtio-hugepage*'"), "")
        run("! test -e /run/virtio-hugepage && ! getent passwd virtio-hugepage")
        self.vm.virsh("destroy")

    def purge(self):
        debian = self.debian
        debian.run(
            "start-stop-daemon --stop --retry 120 --user virtio-hugepage\n"
            f"apt-get purge -y {AUTOREMOVE} {OURS}\n"
            f"rm {PIN_FILE}; apt-get install -y --allow-downgrades $({REBUILT})"
        )
        self.assertEqual(debian.run(REBUILT), "")
        for emulator in EMULATORS:
            self.assertEqual(debian.path(emulator).readlink(), Path("qemu-system-x86_64"))
            debian.path(emulator).unlink()
        new = debian.files() - self.files_before
        left = [name for name in new if OUR_NAMES.search(name) or not NOT_OURS.match(name)]
        # DKMS makes this key for all modules.
        self.assertEqual([name for name in left if "/var/lib/dkms/mok." not in name], [])
        debian.run("! grep virtio.hugepage /etc/passwd /etc/group /lib/modules/*/modules.alias")

    def run_lintian(self):
        """Where the packages were built, so that it brings nothing into the fresh root"""
        root = paths.BUILD / "packaging/root"
        shutil.rmtree(root / "srv/lint", ignore_errors=True)
        for part in ("tools", "qemu"):
            shutil.copytree(self.repository / part, root / "srv/lint" / part)
        script = "apt-get install -y lintian >&2; lintian --fail-on error /srv/lint/*/*.changes"
        self.log.info("%s", self.host.run([SCRIPT, "run", root, "sh", "-ec", script]))
