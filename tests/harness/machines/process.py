# SPDX-License-Identifier: GPL-2.0-or-later
"""A QEMU process, with its monitor."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from qemu.qmp.legacy import QEMUMonitorProtocol

from harness.base import paths
from harness.machines.host import Argv, Channel, Host

MONITOR_SECONDS = 120


class Qemu:
    """`channels` become chardevs of the same names, for `args` to use."""

    def __init__(
        self,
        host: Host,
        args: Argv,
        *,
        channels: Sequence[str] = (),
        prefix: Sequence[str] = (),
        program: Path = paths.QEMU,
    ) -> None:
        self.host = host
        self._log = host.new_path("qemu.log")
        self.ports: dict[str, Channel] = {name: host.channel() for name in (*channels, "monitor")}
        argv: list[str | Path] = [
            *prefix,
            program,
            "-nodefaults",
            "-name",
            "debug-threads=on",
            "-display",
            "none",
        ]
        for name, port in self.ports.items():
            argv += ["-chardev", f"{port.chardev},id={name}"]
        self.pid = host.start([*argv, "-mon", "monitor,mode=control", *args], self._log)
        self._monitor = QEMUMonitorProtocol(self.ports["monitor"].connection)
        try:
            self._monitor.connect()
        except Exception as error:
            raise RuntimeError(f"QEMU did not start: {self.logs()}") from error
        self._monitor.settimeout(MONITOR_SECONDS)

    def qmp(self, command: str, **arguments: object) -> Any:
        return self._monitor.cmd(
            command, **{name.replace("_", "-"): value for name, value in arguments.items()}
        )

    def hmp(self, command: str) -> str:
        return str(self.qmp("human-monitor-command", command_line=command))

    def query(self) -> dict[str, Any]:
        return dict(self.qmp("query-virtio-hugepage"))

    def set(self, name: str, value: object) -> None:
        self.qmp("qom-set", path="hugepage", property=name, value=value)

    def rss_mib(self) -> float:
        return kib_field(self.host.read(f"/proc/{self.pid}/status"), "VmRSS") / 1024

    def logs(self) -> str:
        return self.host.read(self._log)

    def disconnect(self) -> None:
        # It raises these if QEMU has ended already.
        with suppress(EOFError, OSError):
            self._monitor.close()

    def stop(self) -> None:
        self.disconnect()
        self.host.kill(self.pid)
        for port in self.ports.values():
            self.host.release(port)


def kib_field(text: str, name: str) -> int:
    return int(re.findall(rf"^{name}:\s+(\d+) kB", text, re.MULTILINE)[0])
