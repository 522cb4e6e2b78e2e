# SPDX-License-Identifier: GPL-2.0-or-later
"""An emulated KVM host with its guests, which goes back to a snapshot for each run."""

import signal
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Self

from compare import workloads
from compare.setups import Setup
from harness.base.paths import Kernel
from harness.loads.agent import Agent, set_thp
from harness.machines import initramfs
from harness.machines.emulated_host import EmulatedHost
from harness.machines.probe import HostProbe
from harness.machines.vm import Vm
from harness.peers.daemon import Daemon

GUEST_MIB = 640
HOST_MIB = 2048
# TCG never sets the TSC back, so after a snapshot is restored, the host's clock leaps ahead.
HOST_OPTIONS = f"{EmulatedHost.kernel_options} tsc=reliable"
# Where the kernel lands decides whether the memory that it frees after boot is used again, and
# that moves RSS by 18 MiB.
GUEST_OPTIONS = "nokaslr"
NAMES = ("first", "second")


def set_up_guest(vm: Vm, setup: Setup) -> None:
    set_thp(vm, setup.guest_thp)
    for path, value in setup.tuning.items():
        vm.shell.run(f"echo {value} >{path}")
    if vm.has_device:
        for name, value in setup.properties.items():
            vm.set(name, value)
        vm.load_driver(setup.module_parameters)
    if setup.agent:
        Agent(vm)


class Rig:
    """Until activate(), it has the set-up's kind of RAM, and nothing else of it."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self._stack = ExitStack()
        self._root = initramfs.for_benchmark(Kernel.for_guests())
        self.host = self._stack.enter_context(
            EmulatedHost(HOST_MIB, guest_root=self._root, append=HOST_OPTIONS)
        )
        self.daemon = Daemon(self.host) if setup.ram == "device" else None
        self.vms: list[Vm] = []
        self.probes: dict[Vm, HostProbe] = {}
        self._stages: dict[str, list[Vm]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def reach(self, stage: str, make: Callable[[], None]) -> None:
        """Runs `make` the first time, and goes back to its result after that."""
        if stage in self._stages:
            self.host.restore(stage)
            self.vms = list(self._stages[stage])
        else:
            make()
            # QEMU cannot load an emulated CPU that was running a guest.
            for vm in self.vms:
                vm.qmp("stop")
            self.host.save(stage)
            self._stages[stage] = list(self.vms)
        for vm in self.vms:
            vm.qmp("cont")

    def add_vm(self) -> None:
        options = self.setup.vm_options(GUEST_MIB)
        if self.daemon:
            options |= self.daemon.vm_options(NAMES[len(self.vms)])
        if self.setup.overcommits:
            options["args"] += ["-device", "virtio-balloon-pci"]
        if self.setup.ram == "hugetlbfs":
            self.host.write("/proc/sys/vm/nr_hugepages", (len(self.vms) + 1) * GUEST_MIB // 2)
        vm = Vm(self.host, cpus=1, root=self._root, append=GUEST_OPTIONS, **options)
        vm.boot(driver=False)
        self._stack.callback(vm.disconnect)
        vm.shell.run("modprobe virtio_balloon")
        set_thp(vm, "madvise")
        workloads.prepare_guest(vm)
        self.vms.append(vm)
        self.probes[vm] = HostProbe(vm)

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
        for path, value in self.setup.tuning.items():
            self.host.write(path, value)
        if self.daemon and not self.setup.daemon:
            self.daemon.kill(signal.SIGTERM)
        for vm in self.vms:
            set_up_guest(vm, self.setup)
