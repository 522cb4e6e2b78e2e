# SPDX-License-Identifier: GPL-2.0-or-later
"""VMs on the distribution's QEMU, with or without the launcher."""

import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.base import paths
from harness.base.channel import CommandError
from harness.base.waiting import wait_for
from harness.machines.host import Host

# With "launcher", a VM that asks for the device gets the launcher and the port instead.
CARRIER = os.environ.get("VHP_CARRIER", "device")
PORT_NAME = "org.virtio-hugepage.0"
PLAIN: dict[str, Any] = {"device": None, "program": paths.STOCK_QEMU}


def launched(*flags: str, runtime_dir: Path = Path("/nonexistent")) -> dict[str, Any]:
    """What Vm needs for the launcher alone. Without a `runtime_dir`, it finds no daemon."""
    return PLAIN | {"prefix": [str(paths.LAUNCHER), f"--runtime-dir={runtime_dir}", *flags]}


def dropping_privileges(carrier: str | None) -> tuple[str, str]:
    """QEMU's arguments to run as nobody"""
    help_text = subprocess.check_output([paths.STOCK_QEMU, "-help"], text=True)
    if carrier == "launcher" and "-runas" in help_text:
        return "-runas", "65534:65534"
    return "-run-with", "user=65534:65534"


class Launch:
    """Stands in for a device with these properties, by way of a daemon.

    Without the `runtime_dir` of one, it starts its own.
    """

    def __init__(self, host: Host, properties: str, runtime_dir: Path | None) -> None:
        self._host = host
        self._runtime_dir = runtime_dir or host.new_path("run")
        self._daemon = None if runtime_dir else self._start_daemon()
        settings = dict(each.split("=") for each in properties.split(",") if each)
        # A test may raise it later, and nothing can raise --budget.
        self._budget = settings.pop("budget", None)
        self.prefix = [str(paths.LAUNCHER), f"--runtime-dir={self._runtime_dir}"]
        self.prefix += [f"--{name}={value}" for name, value in settings.items()]
        self.args = [
            *("-chardev", f"socket,id=port,path={host.new_path('port')},server=on,wait=off"),
            *("-device", f"virtserialport,chardev=port,name={PORT_NAME}"),
        ]
        self._pid = 0

    def _start_daemon(self) -> int:
        config = self._runtime_dir / "config"
        self._host.prepare_daemon(config, self._runtime_dir)
        argv = [str(paths.DAEMON), f"--runtime-dir={self._runtime_dir}", f"--config={config}"]
        pid = self._host.start(argv, self._host.new_path("daemon.log"))
        wait_for(lambda: "admin.sock" in self._host.run(["ls", self._runtime_dir]), what="a daemon")
        return pid

    def attach(self, pid: int) -> None:
        self._pid = pid
        if self._budget:
            self.set("budget", int(self._budget) if self._budget.isdigit() else self._budget)

    def _ctl(self, *arguments: str) -> Any:
        argv = [str(paths.CTL), f"--runtime-dir={self._runtime_dir}", "--json", *arguments]
        return json.loads(self._host.run(argv))

    def _status(self) -> dict[str, Any]:
        with suppress(CommandError):
            (status,) = self._ctl("status", str(self._pid))["vms"]
            return dict(status) if status["frames"] else {}
        return {}

    def is_linked(self) -> bool:
        return bool(self._status())

    def query(self) -> dict[str, Any]:
        """The daemon's figures, under the names that QMP has for the device's"""
        status = wait_for(self._status, what="the daemon to hear of the VM")
        info = {key.replace("_", "-"): value for key, value in status.items() if value is not None}
        in_use = {"backed": status["backed_bytes"], "sparse": status["unbacked_sparse_bytes"]}
        return info | {"in-use": in_use}

    def set(self, name: str, value: object) -> None:
        text = str(value).lower()
        if name == "budget" and isinstance(value, int):
            text = "none" if value < 0 else f"{value >> 20}M"
        self.query()
        self._ctl("set", str(self._pid), f"{name}={text}")
        if name in ("merge", "promote", "page-out"):
            wait_for(lambda: self.query()[name] == value, what=f"the new {name}")

    def close(self) -> None:
        if self._daemon:
            self._host.kill(self._daemon)
