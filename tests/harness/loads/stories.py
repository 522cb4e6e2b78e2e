# SPDX-License-Identifier: GPL-2.0-or-later
"""Seeded stories of a VM near a limit of its host's memory, told with and without us.

Stock QEMU goes first, and the limit is then set just above the most that it needed. A story's
limit is either its cgroup's, with or without swap, or the memory of a host that has swap.
"""

import random
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

from qemu.qmp import ConnectError, StateError

from harness.base.channel import CommandError
from harness.base.waiting import wait_for
from harness.loads.repair import vmstat
from harness.loads.sharing import KSM, start_ksm
from harness.machines import migration
from harness.machines.emulated_host import EmulatedHost
from harness.machines.launcher import dropping_privileges
from harness.machines.probe import FRAME_BYTES, HostProbe
from harness.machines.process import kib_field
from harness.peers.attach import NO_DAEMON, Attach
from harness.peers.daemon import Daemon
from harness.peers.qtest_guest import BASE, COLD, HOT, HUGE, QtestGuest, Run

MEMORY_MIB = 192
FRAMES = range(4, MEMORY_MIB // 2)
STEPS = 8
# For the engine's own thread and table, and for the copy that a collapse makes
SLACK_MIB = 12
# What a host has available when stock QEMU is at its peak
HOST_MARGIN_MIB = 80
# The engine scans once a second.
REACTION_SECONDS = 1.2
# For the daemon's configuration
COLD_SECONDS = 1
CGROUPS = "/sys/fs/cgroup"


@dataclass(frozen=True)
class Ending:
    peak_mib: float
    swap_ins: int
    kills: int


class Story:
    """Without a `carrier`, QEMU runs alone. With one, half of the stories have the `daemon`."""

    _vm: QtestGuest

    def __init__(self, host: EmulatedHost, seed: int, carrier: str | None, daemon: Daemon) -> None:
        self._host, self._carrier = host, carrier
        self._inside = None if carrier == "attach" else carrier
        self._runtime_dir = NO_DAEMON if seed % 2 else daemon.runtime_dir
        self._random = random.Random(seed)
        self.by_host = self._random.random() < 1 / 3
        self._swaps = self.by_host or self._random.random() < 1 / 2
        self._unprivileged = self._random.random() < 1 / 3
        self._cgroup = f"{CGROUPS}/{host.new_path('story').name}"
        self._clean_up = ExitStack()
        self.told: list[str] = []

    def _start(self, *args: str) -> QtestGuest:
        options: dict[str, Any] = {"device": None}
        if self._inside:
            # QEMU does not start if the device's chardev has no socket to connect to.
            unlinked = self._inside == "device" and self._runtime_dir == NO_DAEMON
            options = {"carrier": self._inside, "daemon": None if unlinked else self._runtime_dir}
        if self._unprivileged:
            args += dropping_privileges(self._inside)
        vm = QtestGuest(
            self._host,
            memory_mib=MEMORY_MIB,
            balloon=True,
            prefix=["sh", "-c", f'echo $$ >{self._cgroup}/cgroup.procs; exec "$@"', "sh"],
            args=args,
            **options,
        )
        if self._carrier == "attach":
            # It exits when its VM does.
            Attach(self._host, vm.pid, runtime_dir=self._runtime_dir)
        return vm

    def _some_frames(self) -> range:
        first = self._random.choice(FRAMES[:-8])
        return range(first, min(first + self._random.randrange(8, 48), FRAMES.stop))

    def write(self) -> None:
        self._vm.fill(self._some_frames(), self._random.randrange(1, 256))

    def write_zeros(self) -> None:
        size = self._random.choice((1, 40, 230)) * 4096
        for frame in self._some_frames():
            self._vm.bus.do("memset", frame * FRAME_BYTES, size, 0)

    def report(self) -> None:
        frames = self._some_frames()
        state, heat = self._random.choice((BASE, HUGE)), self._random.choice((COLD, HOT, HOT))
        if self._inside:
            self._vm.report(Run(frames.start, len(frames), state, heat))

    def cool(self) -> None:
        """All frames turn cold, so the engine may page them out. Later steps write to some."""
        if self._inside:
            self._vm.report(Run(FRAMES.start, len(FRAMES), HUGE, COLD))
            time.sleep(COLD_SECONDS)

    def split(self) -> None:
        HostProbe(self._vm).split(self._some_frames())

    def inflate(self) -> None:
        step = self._random.choice((8, 64))
        pages = [512 * frame + at for frame in self._some_frames() for at in range(0, 512, step)]
        self._vm.inflate(pages)
        self._vm.await_balloon()

    def run_ksm(self) -> None:
        """It stays on after its third pass."""
        scans = int(self._host.read(f"{KSM}/full_scans"))
        start_ksm(self._host, pages=50_000)
        wait_for(
            lambda: (
                int(self._host.read(f"{KSM}/full_scans")) >= scans + 3
                or "mg" not in HostProbe(self._vm).advice()
            ),
            seconds=240,
            what="KSM's passes",
        )

    def stop_ksm(self) -> None:
        self._host.write(f"{KSM}/run", 0)

    def reclaim(self) -> None:
        # The kernel complains if it finds less than was asked for.
        with suppress(CommandError):
            self._host.write(f"{self._cgroup}/memory.reclaim", "32M")

    def snapshot(self) -> None:
        def switch(state: bool) -> None:
            capability = {"capability": "background-snapshot", "state": state}
            self._vm.qmp("migrate-set-capabilities", capabilities=[capability])

        switch(True)
        migration.save(self._vm, "/dev/null")
        switch(False)

    def migrate(self) -> None:
        source, self._vm = self._vm, self._start(*migration.INCOMING)
        migration.precopy(source, self._vm)
        source.stop()

    def _plot(self) -> list[Callable[[], None]]:
        anywhere = [self.write, self.write, self.write_zeros, self.split, self.reclaim]
        anywhere += [self.run_ksm, self.run_ksm, self.stop_ksm]
        at_home = [*anywhere, self.report, self.report, self.cool, self.inflate]
        # Only root may use userfaultfd, and make sockets in the scratch folder.
        if not self._unprivileged:
            at_home += [self.snapshot, self.migrate]
        steps = [self.write, self.report]
        while len(steps) < STEPS:
            steps.append(self._random.choice(anywhere if self.migrate in steps else at_home))
        return [*steps, self.write]

    def _set_limit(self, peak_mib: float) -> None:
        if not self.by_host:
            self._host.write(f"{self._cgroup}/memory.max", int(peak_mib + SLACK_MIB) << 20)
            return
        # Huge pages in the kernel's own pool can be neither swapped nor merged.
        available = kib_field(self._host.read("/proc/meminfo"), "MemAvailable") / 1024
        pool = "/proc/sys/vm/nr_hugepages"
        self._host.write(pool, int(available - peak_mib - HOST_MARGIN_MIB) // 2)
        self._clean_up.callback(self._host.write, pool, 0)

    def tell(self, peak_mib: float | None = None) -> Ending:
        """With `peak_mib`, the limit is just above that. A hang raises TimeoutError."""
        host = self._host
        host.run(["mkdir", self._cgroup])
        host.write(f"{self._cgroup}/memory.swap.max", "max" if self._swaps else 0)
        kills, swap_ins = vmstat(host, "oom_kill"), vmstat(host, "pswpin")
        with self._clean_up:
            self._clean_up.callback(self.stop_ksm)
            if peak_mib:
                self._set_limit(peak_mib)
            try:
                self._act()
            except (CommandError, OSError, ConnectError, EOFError, StateError):
                if vmstat(host, "oom_kill") == kills:
                    raise
        return Ending(
            int(host.read(f"{self._cgroup}/memory.peak")) / (1 << 20),
            vmstat(host, "pswpin") - swap_ins,
            vmstat(host, "oom_kill") - kills,
        )

    def _act(self) -> None:
        self._vm = self._start()
        # A migration replaces the VM.
        self._clean_up.callback(lambda: self._vm.stop())
        if self._inside:
            self._vm.drive()
        for step in self._plot():
            self.told.append(step.__name__)
            step()
            if self._carrier:
                time.sleep(REACTION_SECONDS)
        self._vm.qmp("query-status")
