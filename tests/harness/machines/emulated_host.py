# SPDX-License-Identifier: GPL-2.0-or-later
"""A KVM host inside TCG, which emulates AMD's nested paging.

It gives real KVM on any machine, and a kernel whose settings a test may change.
"""

import re
import select
import shlex
import signal
from collections.abc import Sequence
from pathlib import Path

from harness.base import paths
from harness.base.channel import CommandError
from harness.base.paths import Kernel
from harness.base.waiting import wait_for
from harness.machines import initramfs, saved
from harness.machines.host import Argv, Channel, Host, LocalHost
from harness.machines.launcher import CARRIER
from harness.machines.machine import Machine

THP = "/sys/kernel/mm/transparent_hugepage/enabled"
# In QEMU 10.0, an XRSTOR on any CPU rewrites the first CPU's hflags2 without a lock
# (cpu_clear_ignne). If that one enters or leaves a guest just then, it loses nested paging.
# Linux isolates no CPU that it boots on alone, so vm.py's LATE_CPUS cannot guard this boot.
SPARE_FIRST_CPU = "isolcpus=0 irqaffinity=1-2"
CHANNELS = 18
MODULES = ("kvm_amd", "zram", "vfio_pci", "vfio_iommu_type1", "virtio_blk")
FIRMWARE = ("bios-256k.bin", "kvmvapic.bin", "linuxboot_dma.bin")


def _stock_qemu() -> dict[str, Path]:
    prefix = paths.STOCK_QEMU.parents[1]
    files = [
        *prefix.glob("lib/*/qemu/accel-*.so"),
        *(path for name in FIRMWARE for path in prefix.glob(f"share/*/{name}")),
    ]
    return initramfs.with_own_loader(paths.STOCK_QEMU) | {str(path): path for path in files}


def _root_file_system(
    kernel: Kernel, guest_root: Path | None, programs: Sequence[Path], *, stock_qemu: bool
) -> Path:
    guest = Kernel.for_guests()
    guest_root = guest_root or initramfs.for_guest(guest)
    ours = (paths.QEMU, paths.DAEMON, paths.OBSERVER, paths.CTL, paths.ACTIVATE)
    files = initramfs.with_libraries(*ours, *programs)
    firmware = [
        next(folder / name for folder in paths.FIRMWARE_FOLDERS if (folder / name).exists())
        for name in FIRMWARE
    ]
    launcher = (paths.LAUNCHER, paths.LAUNCHER_LIBRARY)
    for path in (
        *launcher,
        paths.HOSTPROBE,
        paths.SPLITTER,
        paths.APPARMOR_RULES,
        guest.image,
        guest_root,
        *firmware,
    ):
        files[str(path)] = path
    files["/bin/fragmenter"] = paths.FRAGMENTER
    name = "-".join(["host", *(path.name.partition(".")[0] for path in (guest_root, *programs))])
    if stock_qemu:
        files |= _stock_qemu()
        name += "-stock" + re.sub(r"\W", "", paths.STOCK_VERSION)
    return initramfs.build(name, kernel, files, MODULES)


class TcgHost(Host):
    """Boots any system that serves a shell on the port named "shell"."""

    accel = "kvm"
    # On a busy machine, emulated faults can keep a guest in one memset for half a minute.
    kernel_options = "nosoftlockup rcupdate.rcu_cpu_stall_suppress=1"
    scratch = Path("/tmp")

    def __init__(
        self, kernel: Kernel, root: Path, memory_mib: int, args: Sequence[str], append: str
    ) -> None:
        super().__init__()
        self._free_ports = [f"channel{number}" for number in range(CHANNELS)]
        self._outer = LocalHost("tcg")
        self._snapshots: Path | None = None
        self._free_ports_in: dict[str, list[str]] = {}

        def start(more: Sequence[str] = ()) -> Machine:
            return Machine(
                self._outer,
                kernel,
                root,
                cpus=3,
                args=["-m", str(memory_mib), *args, *more],
                ports=tuple(self._free_ports),
                append=f"{SPARE_FIRST_CPU} {append}",
            )

        # Other arguments may add a disk, or a device that cannot be saved.
        shape, files = (memory_mib, append), [kernel.image, root]
        self.machine = start() if args else saved.start(shape, files, start, start)
        self.machine.wait_for_boot()
        self.machine.shell.run("modprobe kvm_amd")

    @property
    def is_emulated(self) -> bool:
        return True

    def run(self, argv: Argv, *, as_root: bool = False) -> str:
        return self.machine.shell.run(shlex.join(map(str, argv)))

    def write(self, path: str, value: object) -> None:
        self.machine.shell.run(f"echo {shlex.quote(str(value))} >{path}")

    def start(self, argv: Argv, log: Path) -> int:
        command = shlex.join(map(str, argv))
        return int(self.machine.shell.run(f": >>{log}; {command} >>{log} 2>&1 & echo $!"))

    def kill(self, pid: int, signum: int = signal.SIGKILL) -> None:
        self.machine.shell.run(f"kill -{signum:d} {pid}; wait {pid}; true")

    def channel(self) -> Channel:
        name = self._free_ports.pop()
        connection = self.machine.ports[name].connection.dup()
        # What the port's last QEMU wrote
        while select.select([connection], [], [], 0)[0]:
            connection.recv(1 << 16)
        return Channel(f"pipe,path=/dev/ports/{name}", connection)

    def release(self, channel: Channel) -> None:
        super().release(channel)
        self._free_ports.insert(0, channel.chardev.rpartition("/")[2])

    def save(self, name: str) -> None:
        """Takes a snapshot of the host with its VMs. No command may be under way."""
        if not self._snapshots:
            self._snapshots = self._make_snapshot_disk()
        self._snapshot_command(f"savevm {name}")
        self._free_ports_in[name] = list(self._free_ports)

    def restore(self, name: str) -> None:
        self._snapshot_command(f"loadvm {name}")
        self._free_ports = list(self._free_ports_in[name])

    def _snapshot_command(self, command: str) -> None:
        if error := self.machine.hmp(command):
            raise CommandError(f"{command}: {error}")

    def _make_snapshot_disk(self) -> Path:
        path, qmp = self._outer.new_path("snapshots"), self.machine.qmp
        path.touch()
        cache = {"no-flush": True}
        qmp("blockdev-add", driver="file", filename=str(path), node_name="file", cache=cache)
        qmp("blockdev-create", job_id="job", options={"driver": "qcow2", "file": "file", "size": 0})
        wait_for(lambda: qmp("query-jobs")[0]["status"] == "concluded", what="a disk for snapshots")
        qmp("job-dismiss", id="job")
        qmp("blockdev-add", driver="qcow2", file="file", node_name="snapshots", cache=cache)
        return path

    def qemu_stacks(self) -> str:
        """Where each thread of each QEMU is in the kernel"""
        tasks = "$(for p in $(pidof qemu-system-x86_64); do echo /proc/$p/task/*; done)"
        return self.machine.shell.run(
            f"for t in {tasks}; do echo $t; cat $t/comm $t/syscall $t/stack; done; true", 20
        )

    def close(self) -> None:
        self.machine.stop()
        self._outer.close()


class EmulatedHost(TcgHost):
    """Runs from an initramfs, in which our programs have the same paths as outside."""

    def __init__(
        self,
        memory_mib: int = 3072,
        args: Sequence[str] = (),
        *,
        append: str = "",
        kernel: Kernel | None = None,
        guest_root: Path | None = None,
        programs: Sequence[Path] = (),
        stock_qemu: bool = CARRIER == "launcher",
    ) -> None:
        kernel = kernel or Kernel.default()
        root = _root_file_system(kernel, guest_root, programs, stock_qemu=stock_qemu)
        super().__init__(kernel, root, memory_mib, args, f"transparent_hugepage=madvise {append}")

    def prepare_daemon(self, config: Path, runtime_dir: Path) -> None:
        super().prepare_daemon(config, runtime_dir)
        self.enable_observer(runtime_dir)

    def enable_observer(self, runtime_dir: Path) -> None:
        """Does what systemd does for virtio-hugepage-observer.socket."""
        socket = runtime_dir / "observer.sock"
        argv: Argv = [paths.ACTIVATE, socket, paths.OBSERVER, f"--runtime-dir={runtime_dir}"]
        self.start(argv, self.new_path("observer.log"))
        wait_for(lambda: socket.name in self.run(["ls", runtime_dir]), what="the socket")
