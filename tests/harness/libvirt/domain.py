# SPDX-License-Identifier: GPL-2.0-or-later
"""A guest with our workload that libvirt runs. Probe and the scenarios take it for a Vm."""

import json
import shutil
import socket
import struct
from pathlib import Path
from typing import Any

from harness.base.channel import Shell, Workload
from harness.libvirt.client import LibvirtClient
from harness.machines.host import Host
from harness.machines.machine import BOOT_SECONDS, KERNEL_TROUBLE

KERNEL_OPTIONS = "console=ttyS0 quiet panic=-1 mitigations=off no_timer_check"
CPU = {
    "kvm": "<cpu mode='host-passthrough'/>",
    "tcg": "<cpu mode='maximum'>"
    "<feature policy='disable' name='erms'/><feature policy='disable' name='fsrm'/></cpu>",
}


def domain_xml(
    name: str,
    emulator: Path,
    *,
    memory_mib: int = 1024,
    cpus: int = 2,
    balloon: str = "model='none'",
    kind: str = "qemu",
    os: str = "",
    devices: str = "",
    top: str = "",
) -> str:
    """A q35 machine. `top` goes directly under <domain>."""
    return f"""
        <domain type='{kind}' xmlns:qemu='http://libvirt.org/schemas/domain/qemu/1.0'>
          <name>{name}</name>
          <memory unit='MiB'>{memory_mib}</memory>
          <vcpu>{cpus}</vcpu>
          <os><type arch='x86_64' machine='q35'>hvm</type>{os}</os>
          <features><acpi/></features>
          <devices>
            <emulator>{emulator}</emulator>
            <controller type='usb' model='none'/>
            <memballoon {balloon}/>
            {devices}
          </devices>
          {top}
        </domain>"""


def boot_xml(folder: Path, append: str) -> str:
    """For <os>. The folder holds the files "kernel" and "initramfs"."""
    return f"""
        <kernel>{folder}/kernel</kernel>
        <initrd>{folder}/initramfs</initrd>
        <cmdline>{KERNEL_OPTIONS} {append}</cmdline>"""


def console_xml(path: Path) -> str:
    return f"<serial type='file'><source path='{path}' append='on'/></serial>"


def port_xml(name: str, path: Path) -> str:
    """QEMU connects to the socket, so that a restored guest finds its port open."""
    return f"""
        <channel type='unix'>
          <source mode='connect' path='{path}'/>
          <target type='virtio' name='{name}'/>
        </channel>"""


class BaseDomain:
    """A guest that libvirt runs. `host` is the machine that sees its QEMU's process."""

    shell: Shell
    pid: int

    def __init__(self, libvirt: LibvirtClient, host: Host, name: str) -> None:
        self.host = host
        self.name = name
        self._libvirt = libvirt

    def virsh(self, command: str, *args: str, stdin: str = "") -> str:
        return self._libvirt.virsh(command, self.name, *args, stdin=stdin)

    def change_device(self, verb: str, xml: str, *flags: str) -> None:
        self.virsh(f"{verb}-device", "/dev/stdin", *flags, stdin=xml)

    def stats(self) -> dict[str, str]:
        return self._libvirt.hugepage_stats(self.name)

    def hmp(self, command: str) -> str:
        """libvirt taints the domain for this, and for qmp()."""
        return self.virsh("qemu-monitor-command", "--hmp", command)

    def qmp(self, command: str) -> Any:
        answer = self.virsh("qemu-monitor-command", json.dumps({"execute": command}))
        return json.loads(answer)["return"]

    def process_status(self, field: str) -> str:
        """The first word of one line in /proc/PID/status of its QEMU"""
        lines = self.host.read(f"/proc/{self.pid}/status").splitlines()
        return next(line.split()[1] for line in lines if line.startswith(f"{field}:"))

    def kernel_trouble(self) -> list[str]:
        return list(filter(KERNEL_TROUBLE.search, self.shell.run("dmesg").splitlines()))


class Domain(BaseDomain):
    """Is defined at once, with a libvirt whose files we can reach."""

    def __init__(
        self,
        libvirt: LibvirtClient,
        host: Host,
        name: str,
        *,
        emulator: Path,
        kernel: Path,
        initramfs: Path,
        append: str = "",
        devices: str = "",
        top: str = "",
    ) -> None:
        super().__init__(libvirt, host, name)
        self._folder = libvirt.shared / name
        self._folder.mkdir()
        self._folder.chmod(0o755)
        self._connections: list[socket.socket] = []
        folder = "/" / self._folder.relative_to(libvirt.root)

        # Copies, because libvirt hands the files over to QEMU's user
        shutil.copyfile(kernel, self._folder / "kernel")
        shutil.copyfile(initramfs, self._folder / "initramfs")
        for file in self._folder.iterdir():
            file.chmod(0o644)
        os = boot_xml(folder, append)
        devices += console_xml(folder / "console")
        self._listeners = {port: self._listen(port) for port in ("shell", "workload")}
        devices += "".join(port_xml(port, folder / port) for port in self._listeners)
        kind = "kvm" if host.accel == "kvm" else "qemu"
        # A guest that panics must end the test, not hang it.
        top += CPU[host.accel] + "<on_reboot>destroy</on_reboot>"
        libvirt.define(domain_xml(name, emulator, kind=kind, os=os, devices=devices, top=top))

    def _listen(self, port: str) -> socket.socket:
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(str(self._folder / port))
        (self._folder / port).chmod(0o666)
        listener.listen()
        listener.settimeout(BOOT_SECONDS)
        return listener

    def start(self) -> None:
        """Boots the guest, or restores it after a managed save, and waits for its shell."""
        self.virsh("start")
        shell, workload = (listener.accept()[0] for listener in self._listeners.values())
        self._connections += [shell, workload]
        self.shell = Shell(shell)
        self.workload = Workload(workload)
        # Its id as we see it, also when libvirt has a process namespace of its own
        credentials = shell.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        self.pid = struct.unpack("3i", credentials)[0]
        try:
            self.shell.run("true", BOOT_SECONDS)
        except OSError as error:
            raise RuntimeError(f"the guest did not boot: {self.console()}") from error

    def console(self) -> str:
        file = self._folder / "console"
        return file.read_text(errors="replace") if file.exists() else ""

    def close(self) -> None:
        for each in (*self._connections, *self._listeners.values()):
            each.close()
