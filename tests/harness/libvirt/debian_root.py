# SPDX-License-Identifier: GPL-2.0-or-later
"""A fresh Debian outside the checkout, which it cannot see."""

import os
import shutil
import subprocess
import tempfile
from contextlib import AbstractContextManager
from pathlib import Path

from harness.base.channel import CommandError
from harness.base.paths import BUILD, PAIR_BUILD, ROOT, WORKLOAD
from harness.libvirt.client import LibvirtClient, LibvirtError

SCRIPT = ROOT / "scripts/debian-root"
ENVIRONMENT = {
    "PATH": "/usr/sbin:/usr/bin",
    "HOME": "/root",
    "LC_ALL": "C.UTF-8",
    "DEBIAN_FRONTEND": "noninteractive",
    "JOBS": os.environ.get("JOBS", "2"),
}
COMMAND_SECONDS = 1800
IMAGE_SIZE = "12G"
PORT_UNIT = """\
[Service]
ExecStart=sh -c 'exec {program} <>/dev/virtio-ports/{port} >&0 2>&0'
Restart=always
RestartSec=1
[Unit]
StartLimitIntervalSec=0
[Install]
WantedBy=multi-user.target
"""


def _run(*argv: str | Path, stdin: str = "", env: dict[str, str] | None = None) -> str:
    done = subprocess.run(
        argv,
        input=stdin,
        capture_output=True,
        text=True,
        env=env,
        timeout=COMMAND_SECONDS,
        check=False,
    )
    if done.returncode:
        output = done.stdout[-4000:] + done.stderr[-4000:]
        raise CommandError(f"{argv[-1]!r} ended with {done.returncode}: {output}")
    return done.stdout


def build_packages(release: str, *parts: str) -> Path:
    """Returns the repository. It builds in a minimal Debian, and so installs nothing here."""
    subprocess.run([ROOT / "scripts/build-packages", "--debian", release, *parts], check=True)
    return PAIR_BUILD / f"packages-debian{release}"


def build_released_packages() -> Path:
    """Builds the last release's tools, for Debian 13, and returns their folder."""
    _run(ROOT / "scripts/steps/release", "packages")
    return BUILD / "release/build/packages/tools"


class DebianRoot(LibvirtClient, AbstractContextManager["DebianRoot"]):
    """It has mounts and processes of its own, which end with it. It needs root."""

    def __init__(self, release: str = "13") -> None:
        self.release = release
        self._folder = Path(tempfile.mkdtemp(prefix="vhp-root-", dir="/var/tmp"))
        self.root = self._folder / "root"
        self.shared = self.root / "srv"
        try:
            _run(SCRIPT, "create", self.root, release)
        except BaseException:
            shutil.rmtree(self._folder)
            raise
        # The first process reaps orphans, and ends as soon as we do.
        self._keeper = subprocess.Popen(
            [SCRIPT, "run", self.root, "bash", "-c", "echo; read"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._keeper.stdout
        self._keeper.stdout.readline()
        pid = self._keeper.pid
        self._first = Path(f"/proc/{pid}/task/{pid}/children").read_text().strip()

    def __exit__(self, *exception: object) -> None:
        self._keeper.communicate()
        shutil.rmtree(self._folder)

    def _enter(self, *argv: str | Path, stdin: str = "") -> str:
        enter = ("nsenter", "--target", self._first, "--mount", "--pid", "--root", "--wd")
        return _run(*enter, *argv, stdin=stdin, env=ENVIRONMENT)

    def run(self, script: str) -> str:
        return self._enter("sh", "-ec", script)

    def beside_our_processes(self, *argv: str | Path) -> list[str | Path]:
        """A command that sees the root's files, but this machine's process IDs"""
        enter = ["nsenter", "--target", self._first, "--mount", "--root", "--wd"]
        environment = [f"{name}={value}" for name, value in ENVIRONMENT.items()]
        return [*enter, "env", "-i", *environment, "unshare", "--mount-proc", *argv]

    def virsh(self, *args: str | Path, stdin: str = "") -> str:
        try:
            return self._enter("virsh", "--quiet", *args, stdin=stdin)
        except CommandError as error:
            raise LibvirtError(str(error)) from error

    def path(self, inside: str) -> Path:
        return self.root / inside.lstrip("/")

    def files(self) -> set[str]:
        return set(self.run("find / -xdev").splitlines())

    def add_backports(self) -> str:
        """Returns the name of that suite."""
        sources = self.path("/etc/apt/sources.list")
        *start, suite, component = sources.read_text().split()
        with sources.open("a") as file:
            print(*start, f"{suite}-backports", component, file=file)
        self.run("apt-get update")
        return f"{suite}-backports"

    def start_daemons(self) -> None:
        """Ours and libvirt's. No systemd runs here."""
        self.run(
            "systemd-tmpfiles --create virtio-hugepage.conf\n"
            "setsid -f setpriv --reuid virtio-hugepage --regid kvm --clear-groups"
            " virtio-hugepaged >/var/log/daemon.log 2>&1\n"
            "virtlogd --daemon; libvirtd --daemon"
        )

    def serve_ports(self) -> None:
        """Once a copy of it boots, it has a shell and the workload as our own guests do."""
        shutil.copy(WORKLOAD, self.path("/usr/local/bin"))
        self.serve_port("shell", "sh")
        self.serve_port("workload", "/usr/local/bin/workload")

    def serve_port(self, port: str, program: str) -> None:
        unit = PORT_UNIT.format(port=port, program=program)
        self.path(f"/etc/systemd/system/{port}.service").write_text(unit)
        self.run(f"systemctl enable {port}")

    def copy_in(self, source: Path, inside: str | Path) -> None:
        """Copies a file or a folder, and leaves it readable for every user."""
        target = self.path(str(inside))
        target.parent.mkdir(parents=True, exist_ok=True)
        _run("cp", "-rLT", "--sparse=always", source, target)
        _run("chmod", "-R", "a+rX", target)

    def drop_desktop_profiles(self) -> None:
        """Under emulation, AppArmor takes minutes to compile these hundred unused profiles."""
        self.run("find /etc/apparmor.d -maxdepth 1 -type f ! -name '*libvirt*' -delete")

    def make_image(self, inside: str) -> None:
        """Puts an ext4 copy of the whole system at this path in it."""
        image = self._folder / "image"
        _run("mke2fs", "-q", "-t", "ext4", "-d", self.root, image, IMAGE_SIZE)
        image.rename(self.path(inside))
