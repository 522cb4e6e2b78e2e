# SPDX-License-Identifier: GPL-2.0-or-later
"""A guest for the servers' disk that a DebianHost runs."""

from pathlib import Path

from harness.base import paths
from harness.base.paths import Kernel
from harness.libvirt.debian_host import PATIENCE, STOCK_EMULATOR, DebianHost
from harness.libvirt.debian_root import DebianRoot
from harness.libvirt.domain import CPU, BaseDomain, boot_xml, console_xml, domain_xml, port_xml
from harness.loads import servers
from harness.machines import initramfs

IMAGES = Path("/var/lib/libvirt/images")


def add_server_files(debian: DebianRoot) -> None:
    """Copies in what a ServerDomain boots from."""
    kernel = Kernel.for_guests()
    modules = (*initramfs.DISK_MODULES, "virtio_balloon")
    root = initramfs.build("server-domain", kernel, {"/bin/locate": paths.LOCATE}, modules)
    debian.copy_in(kernel.image, IMAGES / "kernel")
    debian.copy_in(root, IMAGES / "initramfs")
    debian.copy_in(servers.image(), IMAGES / "servers.raw")


class ServerDomain(BaseDomain):
    """A guest with the disk of servers.py and free page reporting, and without our driver.

    It is defined at once, on Debian's QEMU.
    """

    def __init__(self, host: DebianHost, name: str, memory_mib: int) -> None:
        super().__init__(host, host, name)
        disk, socket = IMAGES / f"{name}.qcow2", IMAGES / f"{name}.shell"
        host.sh(f"qemu-img create -f qcow2 -F raw -b {IMAGES}/servers.raw {disk}")
        self.shell = host.listen(socket)
        devices = f"""
            <disk type='file'><driver name='qemu' type='qcow2' cache='none'/>
              <source file='{disk}'/><target dev='vda'/></disk>"""
        xml = domain_xml(
            name,
            STOCK_EMULATOR,
            memory_mib=memory_mib,
            cpus=1,
            balloon="model='virtio' freePageReporting='on'",
            kind="kvm",
            os=boot_xml(IMAGES, host.kernel_options),
            devices=devices + console_xml(IMAGES / f"{name}.console") + port_xml("shell", socket),
            top=CPU["kvm"] + "<on_reboot>destroy</on_reboot>",
        )
        host.define(xml)

    def attach(self) -> None:
        """Waits for the guest's shell. Call it whenever libvirt has started a new QEMU."""
        self.pid = int(self.host.read(f"/run/libvirt/qemu/{self.name}.pid"))
        self.shell.run("modprobe virtio_balloon", PATIENCE)
