# SPDX-License-Identifier: GPL-2.0-or-later
"""A QEMU process, with its monitor."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from qemu.qmp.legacy import QEMUMonitorProtocol

from harness.base import paths
from harness.base.waiting import await_rounds
from harness.machines.host import Argv, Channel, Host
from harness.machines.launcher import Launch

MONITOR_SECONDS = 120


def device_args(properties: str, daemon: Path | None) -> list[str]:
    """`daemon` is its runtime folder."""
    link = ["-chardev", f"socket,id=daemon,path={daemon}/vm.sock"] if daemon else []
    parts = ["virtio-hugepage-pci,id=hugepage", "chardev=daemon" if daemon else "", properties]
    return [*link, "-device", ",".join(filter(None, parts)).rstrip(",")]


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
        launch: Launch | None = None,
    ) -> None:
        self.host = host
        self.launch = launch
        if launch:
            prefix, args = [*prefix, *launch.prefix], [*args, *launch.args]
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
        self.pid = host.start([*argv, "-qmp", "chardev:monitor", *args], self._log)
        # VMs in different snapshots of a host can have the same port. In a common loop, the
        # monitor of one would read the other's answers.
        self._loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)
        self._monitor = QEMUMonitorProtocol(self.ports["monitor"].connection)
        # In an emulated host, the port stays open if QEMU exits, and connect() has no time limit.
        time_limit = self._loop.call_later(MONITOR_SECONDS, self._loop.stop)
        try:
            self._monitor.connect()
        except Exception as error:
            raise RuntimeError(f"QEMU did not start: {self.logs()}") from error
        time_limit.cancel()
        self._monitor.settimeout(MONITOR_SECONDS)
        if launch:
            launch.attach(self.pid)

    def qmp(self, command: str, **arguments: object) -> Any:
        return self._monitor.cmd(
            command, **{name.replace("_", "-"): value for name, value in arguments.items()}
        )

    def hmp(self, command: str) -> str:
        return str(self.qmp("human-monitor-command", command_line=command))

    def query(self) -> dict[str, Any]:
        return self.launch.query() if self.launch else dict(self.qmp("query-virtio-hugepage"))

    def is_linked(self) -> bool:
        """To a daemon"""
        return self.launch.is_linked() if self.launch else bool(self.query()["daemon"])

    def set(self, name: str, value: object) -> None:
        if self.launch:
            self.launch.set(name, value)
        else:
            self.qmp("qom-set", path="hugepage", property=name, value=value)

    def engine_wakeups(self) -> int:
        """The kernel's count of how often the engine's thread has slept"""
        script = f"cat /proc/{self.pid}/task/*/status 2>/dev/null; true"
        pattern = r"^Name:\tvirtio-hugepage$.*?^voluntary_ctxt_switches:\t(\d+)"
        return int(re.findall(pattern, self.host.run(["sh", "-c", script]), re.M | re.S)[0])

    def await_scans(self, count: int) -> None:
        """An engine at rest does not scan, so this gives it a sign of change each time."""

        def wakeups_after_a_sign() -> int:
            self.host.run([paths.SPLITTER])
            return self.engine_wakeups()

        for _ in range(count):
            await_rounds(wakeups_after_a_sign, 1, what="the engine's rounds")

    def rss_mib(self) -> float:
        return kib_field(self.host.read(f"/proc/{self.pid}/status"), "VmRSS") / 1024

    def logs(self) -> str:
        return self.host.read(self._log)

    def disconnect(self) -> None:
        if self._loop.is_closed():
            return
        # It raises these if QEMU has ended already.
        with closing(self._loop), suppress(EOFError, OSError):
            self._monitor.close()

    def stop(self) -> None:
        self.disconnect()
        self.host.kill(self.pid)
        if self.launch:
            self.launch.close()
        for port in self.ports.values():
            self.host.release(port)


def kib_field(text: str, name: str) -> int:
    return int(re.findall(rf"^{name}:\s+(\d+) kB", text, re.MULTILINE)[0])
