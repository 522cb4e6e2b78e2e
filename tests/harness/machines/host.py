# SPDX-License-Identifier: GPL-2.0-or-later
"""The machine that a VM's QEMU runs on."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from harness.base import paths
from harness.base.channel import CommandError

Argv = Sequence[str | Path]


@dataclass(frozen=True)
class Channel:
    """A byte stream to a QEMU that has yet to start."""

    chardev: str
    connection: socket.socket


class Host(ABC):
    """Closing a host ends everything that was started on it."""

    accel: str
    kernel_options = ""
    scratch: Path

    def __init__(self) -> None:
        self._numbers = itertools.count()

    @property
    def is_emulated(self) -> bool:
        return self.accel != "kvm"

    def new_path(self, name: str) -> Path:
        return self.scratch / f"{name}{next(self._numbers)}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @abstractmethod
    def run(self, argv: Argv, *, as_root: bool = False) -> str:
        """Returns the output, or raises CommandError."""

    @abstractmethod
    def start(self, argv: Argv, log: Path) -> int:
        """Starts a process in the background, and returns its id."""

    @abstractmethod
    def kill(self, pid: int, signum: int = signal.SIGKILL) -> None:
        """Ends a process that start() returned, and waits for it."""

    @abstractmethod
    def channel(self) -> Channel: ...

    @abstractmethod
    def close(self) -> None: ...

    def release(self, channel: Channel) -> None:
        """Call it once the channel's QEMU has ended."""
        channel.connection.close()

    def prepare_daemon(self, config: Path, runtime_dir: Path) -> None:
        """Creates its runtime folder and an empty configuration, as the package would."""
        self.run(["mkdir", runtime_dir])
        self.run(["touch", config])

    def read(self, path: str | Path) -> str:
        return self.run(["cat", path])


class LocalHost(Host):
    """This machine. Its settings are never changed."""

    def __init__(self, accel: str = "tcg") -> None:
        super().__init__()
        self.accel = accel
        # Short, because sockets go there
        self.scratch = Path(tempfile.mkdtemp(prefix="vhp-", dir="/tmp"))
        self._processes: dict[int, subprocess.Popen[bytes]] = {}
        self._handed_over: list[socket.socket] = []
        # A process dies with the thread that started it, and avocado's threads are short-lived.
        self._parent = ThreadPoolExecutor(1)

    def run(self, argv: Argv, *, as_root: bool = False) -> str:
        prefix = ["sudo"] if as_root and os.geteuid() else []
        done = subprocess.run([*prefix, *argv], capture_output=True, text=True, check=False)
        if done.returncode:
            raise CommandError(f"{argv[0]} ended with {done.returncode}: {done.stderr}")
        return done.stdout

    def start(self, argv: Argv, log: Path) -> int:
        with log.open("ab") as output:
            process = self._parent.submit(
                subprocess.Popen,
                # If the test is killed, its VMs must not stay behind.
                ["setpriv", "--pdeathsig", "KILL", *argv],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[end.fileno() for end in self._handed_over],
            ).result()
        while self._handed_over:
            self._handed_over.pop().close()
        self._processes[process.pid] = process
        return process.pid

    def kill(self, pid: int, signum: int = signal.SIGKILL) -> None:
        if process := self._processes.pop(pid, None):
            process.send_signal(signum)
            process.wait()

    def channel(self) -> Channel:
        ours, theirs = socket.socketpair()
        self._handed_over.append(theirs)
        return Channel(f"socket,fd={theirs.fileno()}", ours)

    def close(self) -> None:
        for pid in list(self._processes):
            self.kill(pid)
        self._parent.shutdown()
        shutil.rmtree(self.scratch, ignore_errors=True)

    def prepare_daemon(self, config: Path, runtime_dir: Path) -> None:
        """DAMON is host-wide, so a drop-in keeps the daemon from observing here."""
        super().prepare_daemon(config, runtime_dir)
        drop_ins = Path(f"{config}.d")
        drop_ins.mkdir()
        (drop_ins / "local.conf").write_text("[heat]\nobserve = off\n")

    def shortcoming(self) -> str | None:
        """Why huge pages cannot be measured and disturbed here, if they cannot."""
        thp = Path("/sys/kernel/mm/transparent_hugepage/enabled")
        if not thp.exists() or "[never]" in thp.read_text():
            return "transparent huge pages are off"
        try:
            self.run([paths.HOSTPROBE, "map", "self", "0x200000", "1"])
        except CommandError:
            return "its kernel lacks PAGEMAP_SCAN (Linux 6.7)"
        try:
            self.run(["true"], as_root=True)
        except (CommandError, FileNotFoundError):
            return "splitting another process's huge pages needs root, and sudo is not to be had"
        return None
