# SPDX-License-Identifier: GPL-2.0-or-later
"""A real JVM with a heap that is all in use, in a guest from servers.py."""

import re

from harness.base.waiting import wait_for
from harness.loads import servers
from harness.loads.agent import start_in_background
from harness.machines.probe import Pages, locate, ranges_in, whole_ranges
from harness.machines.vm import Vm

LOG = "/tmp/jvm.log"
# G1 wants room beyond the live data.
SLACK_MIB = 64


class Jvm:
    def __init__(self, vm: Vm, live_mib: int) -> None:
        self._vm = vm
        servers.mount(vm)
        size = live_mib + SLACK_MIB
        # Servers get G1, but a guest as small as ours would not.
        flags = f"-XX:+UseG1GC -Xms{size}m -Xmx{size}m -Xlog:gc+heap+coops=debug"
        command = f"chroot {servers.ROOT} /jvm/java {flags} -cp / Heap {live_mib}"
        self._pid = start_in_background(vm, f": >{LOG}; {command} >>{LOG} 2>&1")
        log = wait_for(self._log, lambda text: "ready" in text, seconds=300, what="the JVM")
        (self._start,) = re.findall(r"Heap address: (0x\w+)", log)
        self._bytes = size << 20

    def _log(self) -> str:
        return self._vm.shell.run(f"cat {LOG}")

    def heap(self) -> Pages:
        return locate(self._vm, f"process {self._pid} {self._start} {self._bytes}")

    def frames(self) -> list[int | None]:
        """For each 2 MiB of the heap that is filled, its frame if the guest maps it huge"""
        start = int(self._start, 16)
        span = whole_ranges(start, start + self._bytes)
        return list(ranges_in(self._vm, self._pid, span.start, span.stop).values())

    def reads_per_second(self, seconds: int) -> float:
        folder = f"{servers.ROOT}/tmp"
        shell = self._vm.shell
        shell.run(f"(cd {folder} && : >speed && echo {seconds} >new && mv new measure)")
        return float(wait_for(lambda: shell.run(f"cat {folder}/speed"), pause=1, what="the JVM"))

    def verify(self) -> None:
        """It checks its own heap all the time."""
        if not (log := self._log()).endswith("ready\n"):
            raise RuntimeError(f"the JVM came to harm: {log}")
        self._vm.shell.run(f"kill -0 {self._pid}")
