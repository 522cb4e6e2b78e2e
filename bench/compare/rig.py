# SPDX-License-Identifier: GPL-2.0-or-later
"""An emulated KVM host with its guests, which goes back to a snapshot for each run."""

import signal
import subprocess
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

from compare import switch_on, workloads
from compare.setups import HostKernel, Setup
from compare.workloads import Workload
from harness.base import paths
from harness.base.paths import Kernel
from harness.loads import servers
from harness.loads.agent import set_thp
from harness.machines import initramfs
from harness.machines.emulated_host import EmulatedHost
from harness.machines.probe import HostProbe
from harness.machines.vm import Vm
from harness.peers.attach import Attach
from harness.peers.daemon import Daemon

GUEST_MIB = 640
HOST_MIB = 2304
# TCG never sets the TSC back, so after a snapshot is restored, the host's clock leaps ahead.
HOST_OPTIONS = f"{EmulatedHost.kernel_options} tsc=reliable"
# Where the kernel lands decides whether the memory that it frees after boot is used again, and
# that moves RSS by 18 MiB.
GUEST_OPTIONS = "nokaslr"
# Past the host's page cache, which would take its huge pages
GUEST_DISK = "file=/dev/vda,format=raw,if=virtio,snapshot=on,file.cache.direct=on,file.locking=off"
NAMES = ("first", "second")


@dataclass(frozen=True)
class Stage:
    """What runs in the host at a snapshot"""

    daemon: Daemon | None = None
    attach: Attach | None = None
    probes: dict[Vm, HostProbe] = field(default_factory=dict)
    servers: tuple[Workload, ...] = ()


def host_disk() -> list[str]:
    """Beside a -drive, QEMU 10.0 does not find the node that is added for snapshots."""
    node = f"file,node-name=disk,filename={servers.image()},read-only=on"
    return ["-blockdev", node, "-device", "virtio-blk-pci,drive=disk"]


def prepare_host(host: EmulatedHost) -> None:
    """For guests with GUEST_DISK. QEMU keeps what they write in that folder."""
    host.machine.shell.run("modprobe virtio_blk && mkdir -p /var/tmp")


def _host_kernel(series: str) -> Kernel:
    return Kernel.find(f"{series}.") if series else Kernel.default()


def fetch(kernels: Collection[HostKernel]) -> None:
    """Comes before any Rig, so that two of them do not build the same thing."""
    for series in {kernel.series for kernel in kernels} - {""}:
        subprocess.run([paths.ROOT / "scripts/steps/guest-kernel", series], check=True)
    initramfs.for_benchmark(Kernel.for_guests())


class Rig:
    """It serves all set-ups with one host kernel. Until activate(), only their RAM differs."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self._stack = ExitStack()
        self._root = initramfs.for_benchmark(Kernel.for_guests())
        self.host = self._stack.enter_context(
            EmulatedHost(
                HOST_MIB,
                host_disk(),
                kernel=_host_kernel(setup.kernel.series),
                append=f"{HOST_OPTIONS} {setup.kernel.options}",
                guest_root=self._root,
                programs=[paths.ATTACH],
                stock_qemu=not setup.kernel.series,
            )
        )
        prepare_host(self.host)
        self.host.save("empty")
        self.stage = Stage()
        # By the name of its snapshot: what was asked for, and the result
        self._saved: dict[str, tuple[object, Stage]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    @property
    def vms(self) -> list[Vm]:
        return list(self.stage.probes)

    def pause(self) -> None:
        """Then it takes no CPU from another rig's run."""
        self.host.machine.qmp("stop")

    def _restore(self, snapshot: str, stage: Stage) -> None:
        self.host.restore(snapshot)
        self.host.machine.qmp("cont")
        self.stage = stage

    def empty(self) -> None:
        self._restore("empty", Stage())
        if self.setup.has_carrier_inside:
            self.stage = Stage(Daemon(self.host))

    def reach(self, name: str, make: Callable[[], None], variant: object = None) -> None:
        """Runs `make` the first time, and goes back to its result after that.

        Snapshots are large, so each name keeps only its latest variant.
        """
        snapshot = f"{self.setup.ram}-{self.setup.reporting}-{name}"
        if snapshot in self._saved and self._saved[snapshot][0] == variant:
            self._restore(snapshot, self._saved[snapshot][1])
        else:
            make()
            # QEMU cannot load an emulated CPU that was running a guest.
            for vm in self.vms:
                vm.qmp("stop")
            self.host.save(snapshot)
            self._saved[snapshot] = variant, self.stage
        for vm in self.vms:
            vm.qmp("cont")

    def add_vm(self, memory_mib: int = GUEST_MIB, prefix: Sequence[str] = ()) -> Vm:
        options = self.setup.vm_options(memory_mib)
        options["args"] += ["-drive", GUEST_DISK, "-name", NAMES[len(self.vms)]]
        options["prefix"] = [*prefix, *options.get("prefix", ())]
        if self.stage.daemon:
            options["daemon"] = self.stage.daemon.runtime_dir
        if self.setup.ram == "hugetlbfs":
            self.host.write("/proc/sys/vm/nr_hugepages", (len(self.vms) + 1) * memory_mib // 2)
        vm = Vm(self.host, cpus=1, root=self._root, append=GUEST_OPTIONS, **options)
        vm.boot(driver=False)
        self._stack.callback(vm.disconnect)
        vm.shell.run("modprobe virtio_balloon")
        set_thp(vm, "madvise")
        workloads.prepare_guest(vm)
        self.stage = replace(self.stage, probes=self.stage.probes | {vm: HostProbe(vm)})
        return vm

    def post_mortem(self) -> str:
        """What can still be learned from a host or a guest that does not answer"""
        machine = self.host.machine
        registers = partial(machine.hmp, "info registers -a")
        sources: list[Callable[[], str]] = [machine.logs, registers, self.host.qemu_stacks]
        found = []
        with suppress(OSError, RuntimeError):
            for source in sources:
                found.append(source())
            for vm in self.vms:
                found += [vm.logs(), vm.hmp("info registers")]
        return "\n".join(found)

    def activate(self) -> None:
        switch_on.in_host(self.host, self.setup, self.vms)
        if self.setup.job == "attach":
            daemon = Daemon(self.host)
            attach = Attach(self.host, runtime_dir=daemon.runtime_dir)
            self.stage = replace(self.stage, daemon=daemon, attach=attach)
        if self.stage.daemon and not self.setup.daemon:
            self.stage.daemon.kill(signal.SIGTERM)
        for vm in self.vms:
            switch_on.in_guest(vm, self.setup)
