# SPDX-License-Identifier: GPL-2.0-or-later
"""The patched libvirt daemon, run from the build tree without touching the host's libvirt."""

import contextlib
import os
import select
import shlex
import shutil
import signal
import stat
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Self

from harness.base.paths import PAIR_BUILD, ROOT
from harness.libvirt.client import LibvirtClient, LibvirtError

VIRSH = PAIR_BUILD / "bin/virsh"
VIRTQEMUD = PAIR_BUILD / "libvirt/obj/src/virtqemud"

QEMU_USER = "nobody"
QEMU_GROUP = "nogroup"
TIMEOUT = 120.0

_STATE_DIRS = ("etc/libvirt", "var/lib/libvirt", "var/log/libvirt", "var/cache/libvirt")
_QEMU_CONF = f"""\
user = "{QEMU_USER}"
group = "{QEMU_GROUP}"
seccomp_sandbox = 1
security_driver = "none"
remember_owner = 0
stdio_handler = "file"
cgroup_controllers = [ ]
"""


class Libvirtd(LibvirtClient):
    """A system-mode virtqemud, whose QEMUs run unprivileged under its seccomp filter.

    It needs root. The daemon runs in a mount namespace in which /run and libvirt's folders
    in /etc and /var are those under `directory`. Use it in a `with`, or call start() and
    close(). `qemu_conf` holds further lines for qemu.conf.
    """

    def __init__(self, qemu_conf: str = "") -> None:
        if os.geteuid() != 0:
            raise LibvirtError("the libvirt daemon needs root, to run QEMU as another user")
        # Short, because it holds sockets, and open, because QEMU has to get in.
        self.directory = Path(tempfile.mkdtemp(prefix="libvirtd-", dir="/tmp"))
        self.directory.chmod(0o755)
        self.root = Path("/")
        self.shared = self.directory / "shared"
        self.log = self.directory / "virtqemud.log"
        self.uri = f"qemu+unix:///system?socket={self.directory}/run/libvirt/virtqemud-sock"
        self._process: subprocess.Popen[bytes] | None = None

        for name in (*_STATE_DIRS, "run", "shared"):
            (self.directory / name).mkdir(parents=True)
        for folder in self.directory.rglob("*"):
            folder.chmod(0o755)
        (self.directory / "etc/libvirt/qemu.conf").write_text(_QEMU_CONF + qemu_conf)

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> None:
        """Start the daemon, and wait until it answers. It picks up running domains."""
        commands = [*self._mounts(), ["exec", str(VIRTQEMUD)]]
        script = "\n".join(shlex.join(command) for command in commands)
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                ["unshare", "--mount", "--propagation=private", "sh", "-ec", script],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
                umask=0o022,
            )
        deadline = time.monotonic() + TIMEOUT
        while self._process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(LibvirtError):
                self.virsh("list")
                return
            time.sleep(0.1)
        raise LibvirtError(f"virtqemud did not start:\n{self.log.read_text()}")

    def stop(self) -> None:
        """Stop the daemon. Its domains run on."""
        if self._process is None:
            return
        self._process.terminate()
        try:
            self._process.wait(TIMEOUT)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._process = None

    def restart(self) -> None:
        self.stop()
        self.start()

    def close(self) -> None:
        """Stop the daemon, kill its domains and remove all their state."""
        self.stop()
        for pid_file in self.directory.glob("run/libvirt/qemu/*.pid"):
            _kill_holder(pid_file)
        shutil.rmtree(self.directory)

    def virsh(self, *args: str | Path, stdin: str = "") -> str:
        result = subprocess.run(
            [VIRSH, "--quiet", "--connect", self.uri, *args],
            input=stdin,
            capture_output=True,
            text=True,
            timeout=TIMEOUT,
            env={"XDG_CACHE_HOME": str(self.directory / "cache")},
            check=False,
        )
        if result.returncode != 0:
            raise LibvirtError(result.stderr.strip())
        return result.stdout

    def qemu_log(self, domain: str) -> str:
        return (self.directory / f"var/log/libvirt/qemu/{domain}.log").read_text()

    def _mounts(self) -> list[list[str]]:
        """The commands that furnish the daemon's mount namespace."""
        commands: list[list[str | Path]] = []
        for name in _STATE_DIRS:
            private, target = self.directory / name, Path("/", name)
            if not target.is_dir():
                # An overlay supplies the mount point, so that the host gains no folder.
                layers = f"lowerdir={private.parent}:{target.parent}"
                commands.append(["mount", "-t", "overlay", "-o", layers, "none", target.parent])
            commands.append(["mount", "--bind", private, target])
        commands.append(["mount", "--bind", self.directory / "run", "/run"])

        # Even with no controllers, libvirt would leave its groups in the host's hierarchy.
        if os.path.ismount("/sys/fs/cgroup"):
            commands.append(["umount", "--lazy", "/sys/fs/cgroup"])

        # QEMU's user must reach the build, also when the checkout is in a closed home folder.
        closed = [path for path in ROOT.parents if not path.stat().st_mode & stat.S_IXOTH]
        if closed:
            commands += [
                ["mount", "--mkdir", "--rbind", ROOT, "/run/checkout"],
                ["mount", "-t", "tmpfs", "-o", "mode=755", "none", closed[-1]],
                ["mount", "--mkdir", "--move", "/run/checkout", ROOT],
            ]
        return [[str(word) for word in command] for command in commands]


def _kill_holder(pid_file: Path) -> None:
    """Kill a domain's QEMU and wait for it. A stale file may name another process by now."""
    with contextlib.suppress(ProcessLookupError, FileNotFoundError, ValueError):
        pid = int(pid_file.read_text())
        pidfd = os.pidfd_open(pid)
        try:
            if any(fd.samefile(pid_file) for fd in Path(f"/proc/{pid}/fd").iterdir()):
                signal.pidfd_send_signal(pidfd, signal.SIGKILL)
                select.select([pidfd], [], [], TIMEOUT)
        finally:
            os.close(pidfd)
