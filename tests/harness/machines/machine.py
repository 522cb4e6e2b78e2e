# SPDX-License-Identifier: GPL-2.0-or-later
"""A QEMU process that boots one of our root file systems."""

import re
import subprocess
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from harness.base import paths
from harness.base.channel import Shell
from harness.base.paths import Kernel
from harness.base.waiting import wait_for
from harness.machines.host import Host
from harness.machines.launcher import Launch
from harness.machines.process import Qemu

BOOT_SECONDS = 300
BOOTED = "init is ready"
KERNEL_OPTIONS = "console=ttyS0 quiet panic=-1 mitigations=off no_timer_check"
# Emulated string instructions are far slower than the loops that replace them.
CPU = {"tcg": "max,-erms,-fsrm", "kvm": "host"}
KERNEL_TROUBLE = re.compile(
    r"WARNING:|BUG:|Oops|Call Trace:|Kernel panic|Out of memory|invoked oom-killer|Bad page"
)


def two_nodes(mib: int, first_cpus: str, second_cpus: str = "", backend: str = "") -> list[str]:
    """QEMU's arguments for two NUMA nodes of that size each. CPUs are given as in "0-1"."""
    args = []
    for node, cpus in enumerate((first_cpus, second_cpus)):
        args += ["-object", f"memory-backend-ram,id=node{node},size={mib}M,{backend}".rstrip(",")]
        args += ["-numa", f"node,memdev=node{node}" + (f",cpus={cpus}" if cpus else "")]
    return args


@cache
def qemu_version(qemu: Path) -> tuple[int, int]:
    text = subprocess.check_output([qemu, "--version"], text=True)
    major, minor = re.findall(r"version (\d+)\.(\d+)", text)[0]
    return int(major), int(minor)


@cache
def tsc_khz() -> int:
    """Of this machine, whose TSC a guest under TCG reads"""
    return 1000 * int(subprocess.check_output([paths.TIMING, "tsc", "50"]))


class Machine(Qemu):
    """Starts at once; wait_for_boot() waits for the shell.

    With `uarts`, its ports are no virtio device.
    """

    def __init__(
        self,
        host: Host,
        kernel: Kernel,
        initramfs: Path,
        *,
        cpus: int,
        args: Sequence[str],
        ports: Sequence[str] = (),
        append: str = "",
        prefix: Sequence[str] = (),
        program: Path = paths.QEMU,
        launch: Launch | None = None,
        uarts: bool = False,
    ) -> None:
        self._console = host.new_path("console.log")
        ports = (*ports, "shell")
        self._uarts = uarts
        if uarts:
            append += f" uarts={','.join(ports)}"
        accel = host.accel
        # On a busy machine, Linux's own calibration can be out by a factor of ten.
        if accel == "tcg" and "-icount" not in args:
            append += f" tsc_early_khz={tsc_khz()}"
        # An older TCG thread can run code that another has replaced, as ftrace does.
        if accel == "tcg" and qemu_version(program) < (8, 1):
            accel += ",thread=single"
        own: list[str | Path] = [
            *("-no-reboot", "-accel", accel, "-cpu", CPU[host.accel], "-smp", str(cpus)),
            *("-kernel", kernel.image, "-initrd", initramfs),
            *("-append", f"{KERNEL_OPTIONS} {host.kernel_options} {append}"),
            *("-serial", f"file:{self._console}"),
        ]
        if not uarts:
            own += ["-device", f"virtio-serial-pci,max_ports={len(ports) + 1 + bool(launch)}"]
        for name in ports:
            virtio = ["-device", f"virtserialport,chardev={name},name={name}"]
            own += ["-serial", f"chardev:{name}"] if uarts else virtio
        super().__init__(
            host, [*own, *args], channels=ports, prefix=prefix, program=program, launch=launch
        )
        self.shell = Shell(self.ports["shell"].connection)

    def wait_for_boot(self, seconds: float = BOOT_SECONDS) -> None:
        try:
            # A UART drops what comes before it is opened.
            if self._uarts:
                wait_for(lambda: BOOTED in self.logs(), seconds=seconds, what="init")
            self.shell.run("true", seconds)
        except OSError as error:
            raise RuntimeError(f"the guest did not boot: {self.logs()}") from error

    def reset(self) -> None:
        """Presses the button, and waits until the guest has booted again."""
        boots = self.logs().count(BOOTED)
        self.qmp("set-action", reboot="reset")
        self.qmp("system_reset")
        wait_for(
            lambda: self.logs().count(BOOTED) > boots, seconds=BOOT_SECONDS, pause=1, what="init"
        )
        self.qmp("set-action", reboot="shutdown")

    def logs(self) -> str:
        """What QEMU and the guest's console have printed."""
        return self.host.run(["sh", "-c", f"cat {self._log} {self._console} || true"])

    def kernel_trouble(self) -> list[str]:
        return [
            line for line in self.shell.run("dmesg").splitlines() if KERNEL_TROUBLE.search(line)
        ]

    def disconnect(self) -> None:
        self.shell.close()
        super().disconnect()
