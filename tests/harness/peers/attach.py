# SPDX-License-Identifier: GPL-2.0-or-later
"""The real virtio-hugepage-attach on a host."""

import os
import signal
from pathlib import Path

from harness.base import paths
from harness.base.waiting import wait_for
from harness.machines.emulated_host import EmulatedHost
from harness.machines.host import Host

NO_DAEMON = Path("/nonexistent")
# Those of virtio-hugepage-attach.service
CAPABILITIES = "-all,+sys_nice,+sys_ptrace,+dac_read_search"


def command(host: Host, *arguments: str, capabilities: str = CAPABILITIES) -> list[str]:
    sudo = ["sudo"] if os.geteuid() else []
    limited = [*sudo, "setpriv", f"--bounding-set={capabilities}"]
    prefix = [] if isinstance(host, EmulatedHost) else limited
    return [*prefix, str(paths.ATTACH), *arguments]


class Attach:
    """Without `pids` it takes every VM, which only an emulated host allows."""

    def __init__(self, host: Host, *pids: int, runtime_dir: Path = NO_DAEMON) -> None:
        if not pids and not isinstance(host, EmulatedHost):
            raise ValueError("--all would touch VMs that are not ours")
        self._host = host
        self._log = host.new_path("attach.log")
        targets = [str(pid) for pid in pids] or ["--all"]
        self.pid = host.start(command(host, f"--runtime-dir={runtime_dir}", *targets), self._log)
        for pid in pids:
            self.await_line(f"attached to pid {pid} ")

    def log(self) -> str:
        return self._host.read(self._log)

    def await_line(self, text: str, seconds: float = 60) -> None:
        wait_for(self.log, lambda log: text in log, seconds=seconds, what=f"attach to say {text}")

    def kill(self) -> None:
        """It has no handler, so this ends it as abruptly as SIGKILL, which sudo cannot pass on."""
        self._host.kill(self.pid, signal.SIGTERM)
