# SPDX-License-Identifier: GPL-2.0-or-later
"""The real daemon on a host, and the real hugepagectl."""

import json
import signal
from pathlib import Path
from typing import Any

from harness.base import paths
from harness.base.channel import CommandError
from harness.base.waiting import wait_for
from harness.machines.host import Host


class Daemon:
    def __init__(
        self,
        host: Host,
        *,
        limit: str | None = None,
        config: str = "",
        runtime_dir: Path | None = None,
        program: Path = paths.DAEMON,
    ) -> None:
        self._host = host
        self._log = host.new_path("daemon.log")
        self.runtime_dir = runtime_dir or host.new_path("run")
        self._config_file = host.new_path("config")
        host.prepare_daemon(self._config_file, self.runtime_dir)
        self._write_config(config)
        self._argv = [
            *(str(program), "--runtime-dir", str(self.runtime_dir)),
            *("--config", str(self._config_file)),
            *(("--limit", limit) if limit else ()),
        ]
        self.start()

    def _write_config(self, config: str) -> None:
        self._host.run(["sh", "-c", f'printf %s "$0" >{self._config_file}', config])

    def reload(self, config: str) -> None:
        self._write_config(config)
        self._host.run(["kill", "-HUP", str(self.pid)])

    def start(self) -> None:
        self.pid = self._host.start(self._argv, self._log)
        wait_for(self._answers, what="the daemon to start")

    def _answers(self) -> bool:
        try:
            return bool(self.ask("status"))
        except CommandError:
            return False

    def kill(self, signum: int = signal.SIGKILL) -> None:
        self._host.kill(self.pid, signum)

    def ctl(self, *arguments: str) -> str:
        return self._host.run([paths.CTL, "--runtime-dir", self.runtime_dir, *arguments])

    def ask(self, *arguments: str) -> Any:
        return json.loads(self.ctl("--json", *arguments))

    def log(self) -> str:
        return self._host.read(self._log)

    def vm_options(self, name: str, properties: str = "") -> dict[str, Any]:
        """What Vm needs for a device that is connected to this daemon."""
        return {"args": ["-name", name], "device": properties, "daemon": self.runtime_dir}
