# SPDX-License-Identifier: GPL-2.0-or-later
"""What `virtio-hugepage-attach --all` costs for many paused VMs, in the emulated host."""

import time

from harness.base import paths
from harness.base.waiting import wait_for
from harness.machines.emulated_host import EmulatedHost
from harness.machines.footprint import cpu_seconds
from harness.machines.process import kib_field
from harness.peers.attach import Attach
from harness.peers.daemon import Daemon
from harness.report import Stopwatch, figure

VMS = 50
SETTLE_SECONDS = 70
REST_SECONDS = 120


def start_paused_vms(host: EmulatedHost) -> None:
    firmware = " ".join(f"-L {folder}" for folder in paths.FIRMWARE_FOLDERS)
    qemu = f"{paths.QEMU} -accel kvm -m 1G -S -nodefaults -display none -daemonize {firmware}"
    for _ in range(VMS):
        host.machine.shell.run(qemu)


def main() -> None:
    with EmulatedHost(programs=[paths.ATTACH]) as host:
        start_paused_vms(host)
        daemon = Daemon(host)
        stopwatch = Stopwatch()
        attach = Attach(host, runtime_dir=daemon.runtime_dir)
        wait_for(lambda: attach.log().count("attached to pid") == VMS, what="all VMs")
        figure(f"{VMS} paused VMs of 1 GiB are found after", str(stopwatch))

        time.sleep(SETTLE_SECONDS)
        before = {pid: cpu_seconds(host, pid) for pid in (attach.pid, daemon.pid)}
        time.sleep(REST_SECONDS)
        for name, pid in (("attach", attach.pid), ("the daemon", daemon.pid)):
            share = (cpu_seconds(host, pid) - before[pid]) / REST_SECONDS
            kib = kib_field(host.read(f"/proc/{pid}/status"), "VmRSS")
            figure(f"at rest: {name}", f"{share:.2%} of an emulated CPU, {kib / 1024:.1f} MiB")


if __name__ == "__main__":
    main()
