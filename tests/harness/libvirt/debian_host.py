# SPDX-License-Identifier: GPL-2.0-or-later
"""A whole Debian as the emulated KVM host: its own kernel, systemd, libvirt and AppArmor."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from harness.base import paths
from harness.base.channel import CommandError, Shell
from harness.base.paths import Kernel
from harness.libvirt.client import LibvirtClient, LibvirtError
from harness.libvirt.debian_root import DebianRoot
from harness.machines.emulated_host import TcgHost

STOCK_EMULATOR = Path("/usr/bin/qemu-system-x86_64")
SYSTEM = "systemd-sysv udev dbus apparmor"
LIBVIRT = "qemu-system-x86 qemu-utils libvirt-daemon-system libvirt-clients ksmtuned socat"
PATIENCE = 1200


@dataclass(frozen=True)
class _InstalledKernel(Kernel):
    boot: Path

    @property
    def image(self) -> Path:
        return self.boot / f"vmlinuz-{self.release}"


def install(debian: DebianRoot, packages: str = LIBVIRT) -> None:
    """Makes a fresh root into a KVM host. Every package keeps its default settings."""
    debian.run(f"apt-get install -y {SYSTEM} {packages}")
    # Debian 12's own kernel is older than the engine needs.
    suite = f"-t {debian.add_backports()}" if debian.release == "12" else ""
    debian.run(f"apt-get install -y {suite} linux-image-amd64")
    debian.drop_desktop_profiles()
    debian.serve_port("shell", "sh")
    debian.copy_in(paths.HOSTPROBE, paths.HOSTPROBE)


class DebianHost(TcgHost, LibvirtClient):
    """Boots a root that install() has prepared. It has no network."""

    def __init__(self, debian: DebianRoot, memory_mib: int) -> None:
        debian.path("/usr/sbin/policy-rc.d").unlink()
        debian.make_image("/srv/disk")
        kernel = _InstalledKernel(debian.run("ls /lib/modules").strip(), debian.path("/boot"))
        super().__init__(
            kernel,
            kernel.boot / f"initrd.img-{kernel.release}",
            memory_mib,
            ["-drive", f"file={debian.path('/srv/disk')},format=raw,if=virtio,cache=unsafe"],
            f"root=/dev/vda rw systemd.default_timeout_start_sec={PATIENCE}",
        )
        # Otherwise the kernel's log drops AppArmor's denials among its other messages.
        self.write("/proc/sys/kernel/printk_ratelimit", 0)
        self.sh("systemctl is-system-running --wait || systemctl --failed")

    def sh(self, script: str) -> str:
        return self.machine.shell.run(script, PATIENCE)

    def virsh(self, *args: str | Path, stdin: str = "") -> str:
        command = shlex.join(["virsh", "--quiet", *map(str, args)])
        try:
            return self.sh(f"echo {shlex.quote(stdin)} | {command}")
        except CommandError as error:
            raise LibvirtError(str(error)) from error

    def listen(self, path: Path) -> Shell:
        """Returns the shell of whichever guest is connected to that socket in the host."""
        channel = self.channel()
        port = f"/dev/virtio-ports/{Path(channel.chardev).name}"
        relay = ["socat", "-t", "0", f"UNIX-LISTEN:{path},fork,mode=666", f"OPEN:{port}"]
        self.start(relay, self.new_path("socat.log"))
        return Shell(channel.connection)

    def denials(self, manager: str = "libvirt") -> list[str]:
        """What AppArmor has refused to VMs"""
        lines = self.sh("dmesg").splitlines()
        return [line for line in lines if '"DENIED"' in line and f'profile="{manager}-' in line]
