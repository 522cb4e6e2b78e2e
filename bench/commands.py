# SPDX-License-Identifier: GPL-2.0-or-later
"""How long the operator's commands take, natively, with few and many VMs, small and large."""

import random
import resource
import statistics
import time

from daemon_scale import Vm as SimulatedVm
from overhead import sparse_vm

from harness.base import paths
from harness.base.channel import CommandError
from harness.base.waiting import wait_for
from harness.machines.footprint import cpu_seconds
from harness.machines.host import Host
from harness.machines.process import kib_field
from harness.peers.attach import Attach
from harness.peers.daemon import Daemon
from harness.peers.qtest_guest import COLD, HOT, HUGE, Run
from harness.report import figure, run_parts

COUNTS = (1, 1000)
SIZES_GIB = (1, 1024)
TURNS = 9
FILLED_FRAMES = range(1, 129)
SETTLE_SECONDS = 10
REST_SECONDS = 30
FOR_ALL = ("status", "--json status", "top --count=1", "metrics", "doctor")
FOR_ONE = ("status large", "map large", "map large --heat --svg", "explain large")


def time_commands(label: str, daemon: Daemon, commands: tuple[str, ...]) -> None:
    def milliseconds(command: str) -> float:
        start = time.monotonic()
        try:
            daemon.ctl(*command.split())
        except CommandError:
            # It ends with 1 if the machine fails a check, for example because it lacks KVM.
            if command != "doctor":
                raise
        return 1000 * (time.monotonic() - start)

    for command in commands:
        median = statistics.median(milliseconds(command) for _ in range(TURNS))
        figure(f"{label}: {command}", f"{median:.0f} ms")


def await_vms(daemon: Daemon, count: int) -> None:
    wait_for(lambda: len(daemon.ask("status")["vms"]) == count, pause=0.02, what="the VMs")


def many(host: Host) -> None:
    rand = random.Random(1)
    for count in COUNTS:
        daemon = Daemon(host)
        vms = [SimulatedVm(daemon.runtime_dir / "vm.sock", index, rand) for index in range(count)]
        await_vms(daemon, count)
        time_commands(f"{count} simulated VMs", daemon, FOR_ALL)
        daemon.kill()
        for vm in vms:
            vm.link.close()


def large(host: Host) -> None:
    for gib in SIZES_GIB:
        daemon = Daemon(host)
        vm = sparse_vm(host, gib, "", daemon.runtime_dir).drive()
        vm.fill(FILLED_FRAMES)
        vm.report(*(Run(frame, 1, HUGE, HOT if frame % 2 else COLD) for frame in FILLED_FRAMES))
        await_vms(daemon, 1)
        time_commands(f"a sparse VM of {gib} GiB", daemon, FOR_ALL + FOR_ONE)
        vm.stop()
        daemon.kill()


def attach_to(host: Host, label: str, pids: list[int]) -> None:
    daemon = Daemon(host)
    start = time.monotonic()
    attach = Attach(host, *pids, runtime_dir=daemon.runtime_dir)
    await_vms(daemon, len(pids))
    figure(f"{label}: in status after", f"{time.monotonic() - start:.2f} s")
    time_commands(label, daemon, ("status", "doctor"))
    time.sleep(SETTLE_SECONDS)
    before = {pid: cpu_seconds(host, pid) for pid in (attach.pid, daemon.pid)}
    time.sleep(REST_SECONDS)
    for name, pid in (("attach", attach.pid), ("the daemon", daemon.pid)):
        share = (cpu_seconds(host, pid) - before[pid]) / REST_SECONDS
        mib = kib_field(host.read(f"/proc/{pid}/status"), "VmRSS") / 1024
        figure(f"{label}: {name} at rest", f"{share:.2%} of a core, {mib:.0f} MiB")
    attach.kill()
    daemon.kill()


def attached(host: Host) -> None:
    """A thousand paused QEMUs need many GiB of memory."""
    vm = sparse_vm(host, SIZES_GIB[-1], None)
    vm.fill(FILLED_FRAMES)
    attach_to(host, f"attach, {SIZES_GIB[-1]} GiB", [vm.pid])
    vm.stop()

    firmware = [word for folder in paths.FIRMWARE_FOLDERS for word in ("-L", str(folder))]
    qemu = [str(paths.QEMU), "-accel", "qtest", "-m", "1G", "-S", "-nodefaults", *firmware]
    qemu += ["-display", "none"]
    pids: list[int] = []
    for count in COUNTS:
        while len(pids) < count:
            pids.append(host.start(qemu, host.new_path("qemu.log")))
            wait_for(
                lambda: " hg " in host.read(f"/proc/{pids[-1]}/smaps"), pause=0.01, what="its RAM"
            )
        attach_to(host, f"attach, {count} paused VMs", pids)


if __name__ == "__main__":
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    run_parts(many, large, attached)
