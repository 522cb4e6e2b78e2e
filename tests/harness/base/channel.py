# SPDX-License-Identifier: GPL-2.0-or-later
"""Talks to the shell and the workload in a VM."""

import socket
import threading

from harness.base.waiting import PATIENCE

REPLY_SECONDS = 240


class CommandError(RuntimeError):
    """A command in a VM, or on a host, failed."""


class Lines:
    """A socket that carries lines of text."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection
        self._reader = connection.makefile(encoding="utf-8", errors="replace", newline="\n")

    def send(self, line: str) -> None:
        self._connection.sendall(f"{line}\n".encode())

    def receive(self, seconds: float = REPLY_SECONDS) -> str:
        self._connection.settimeout(seconds * PATIENCE)
        line = self._reader.readline()
        if not line:
            raise ConnectionError("the VM has ended")
        return line

    def close(self) -> None:
        self._reader.close()
        self._connection.close()


class Shell(Lines):
    """Runs commands, one at a time, in the shell at the other end."""

    _MARK = "@@status "

    def __init__(self, connection: socket.socket) -> None:
        super().__init__(connection)
        self._lock = threading.Lock()

    def run(self, command: str, seconds: float = REPLY_SECONDS) -> str:
        with self._lock:
            self.send(f"{{ {command}\n}} </dev/null; echo {self._MARK}$?")
            output = ""
            while self._MARK not in (line := self.receive(seconds)):
                output += line
        rest, status = line.split(self._MARK)
        if int(status):
            raise CommandError(f"{command!r} ended with {int(status)}: {output}{rest}")
        return output + rest


class Workload(Lines):
    """The guest's memory user; tests/programs/workload/main.c lists its commands."""

    def do(self, *commands: str) -> list[str]:
        self.send(";".join(commands))
        status, *answer = self.receive().split()
        if status != "ok":
            raise CommandError(f"the workload answered {status!r} to {commands}")
        return answer

    def frames(self, region: str) -> list[int | None]:
        """For each 2 MiB of the region, its frame if the guest maps it huge."""
        return [None if word == "-" else int(word) for word in self.do(f"frames {region}")]

    def bad_pages(self) -> int:
        return int(self.do("verify")[0])
