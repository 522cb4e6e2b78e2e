# SPDX-License-Identifier: GPL-2.0-or-later
"""A guest with our workload, with or without the device."""

import re
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.base import paths
from harness.base.channel import Workload
from harness.base.paths import Kernel
from harness.base.waiting import wait_for
from harness.machines import initramfs, saved
from harness.machines.host import Host, LocalHost
from harness.machines.launcher import CARRIER, PORT_NAME, Launch
from harness.machines.machine import Machine, qemu_version
from harness.machines.process import device_args, kib_field

SYSFS = "/sys/bus/virtio/drivers/virtio_hugepage/virtio*/hugepage"
RELAY_SYSFS = "/sys/class/misc/virtio-hugepage-relay/hugepage"
PARAMETERS = "/sys/module/virtio_hugepage/parameters"
TRACING = "/sys/kernel/tracing"
# Linux turns THP off in a guest that is much smaller.
SMALL_MIB = 640
# TCG in a stock QEMU can abort in iotlb_to_section() if one CPU moves a PCI BAR while another
# does I/O. So init starts the other CPUs, once the devices are set up. Each would then spend a
# second on calibrating its delay loop.
LATE_CPUS = "maxcpus=1 noreplace-smp lpj=10000000"
# The device's properties that the guest cannot see
HOST_SIDE = re.compile(r"(budget|merge|page-out|promote|weight|x-gain|x-rate)=[^,]*,?")
REPORTING = ["-device", "virtio-balloon-pci,free-page-reporting=on"]


class Vm(Machine):
    """`device` holds the device's properties. With None, the VM has no device.

    `daemon` is the runtime folder of the daemon that it connects to. With `zero_pages`, the
    workload's memory has an all-zero page in each 2 MiB. With `reporting`, the guest has a
    balloon that reports its free pages.
    """

    def __init__(
        self,
        host: Host,
        *,
        device: str | None = "",
        carrier: str = CARRIER,
        daemon: Path | None = None,
        memory_mib: int = 1024,
        cpus: int = 2,
        prealloc: bool = False,
        machine: str = "",
        args: Sequence[str] = (),
        append: str = "",
        kernel: Kernel | None = None,
        root: Path | None = None,
        prefix: Sequence[str] = (),
        program: Path = paths.QEMU,
        uarts: bool = False,
        zero_pages: bool = False,
        reporting: bool = False,
    ) -> None:
        kernel = kernel or Kernel.for_guests()
        self.has_device = device is not None
        launch = None
        if device is not None and carrier == "launcher":
            launch, program = Launch(host, device, daemon), paths.STOCK_QEMU
        kib = kernel.memory_mib(memory_mib) << 10
        # An older TCG loses writes in a live migration, if RAM is a multiple of 256 KiB.
        if host.accel == "tcg" and qemu_version(program) < (9, 0) and "backend" not in machine:
            kib += 8
        own = ["-machine", f"pc,{machine}".rstrip(","), "-m", f"{kib}K"]
        if prealloc:
            own += ["-mem-prealloc"]
        own += args
        # The kernel passes words that it does not know to init's environment.
        if zero_pages:
            append += " zero_pages=1"
        if reporting:
            own += REPORTING
            append += " reporting=1"
        if device is not None and not launch:
            own += device_args(device, daemon)
        self._sysfs = RELAY_SYSFS if launch else SYSFS
        super().__init__(
            host,
            kernel,
            root or initramfs.for_guest(kernel),
            cpus=cpus,
            args=own,
            ports=["workload"],
            append=f"{LATE_CPUS} {append}" if host.accel == "tcg" else append,
            prefix=prefix,
            program=program,
            launch=launch,
            uarts=uarts,
        )
        self.workload = Workload(self.ports["workload"].connection)

    def boot(self, *, driver: bool = True) -> "Vm":
        """Waits for the guest, and loads the driver if there is a device for it."""
        self.wait_for_boot()
        if driver and self.has_device:
            self.load_driver()
        return self

    def enable_thp(self) -> None:
        """Linux turns them off in a machine with less than 512 MiB."""
        for name in ("enabled", "defrag"):
            self.shell.run(f"echo madvise >/sys/kernel/mm/transparent_hugepage/{name}")

    def load_driver(self, parameters: str = "") -> None:
        self.shell.run(f"insmod /virtio_hugepage.ko {parameters}")
        if self.launch:
            self.start_relay()
        wait_for(lambda: self.query()["driver"], what="the driver's first report")

    def start_relay(self) -> None:
        relay = f"virtio-hugepage-agent relay /dev/ports/{PORT_NAME}"
        self.shell.run(f"{relay} >/dev/console 2>&1 & echo $! >/run/relay.pid")
        wait_for(
            lambda: "hugepage" in self.shell.run(f"ls {Path(RELAY_SYSFS).parent}/").split(),
            what="the relay",
        )

    def stop_relay(self, signal: str = "TERM") -> None:
        self.shell.run(
            f"read -r pid </run/relay.pid; kill -{signal} $pid;"
            " while grep -qs '^State:.[^Z]' /proc/$pid/status; do sleep 0.1; done"
        )

    def unload_driver(self) -> None:
        if self.launch:
            self.stop_relay()
        self.shell.run("rmmod virtio_hugepage")

    def driver_state(self) -> dict[str, str]:
        lines = self.shell.run(f"cd {self._sysfs} && grep . *; cd /").splitlines()
        return dict(line.split(":", 1) for line in lines)

    def driver_figure(self, name: str) -> int:
        """It starts no process, which can take seconds in a busy guest."""
        return int(
            self.shell.run(f"for f in {self._sysfs}/{name}; do read -r n <$f; done; echo $n")
        )

    def run_round(self, seconds: float = 120) -> None:
        """Has the driver run a round, which it does after any write to a parameter."""
        before, path = self.driver_figure("rounds"), f"{PARAMETERS}/pool_percent"
        self.shell.run(f"read -r n <{path}; echo $n >{path}")
        wait_for(
            lambda: self.driver_figure("rounds") > before,
            seconds=seconds,
            pause=0.1,
            what="a round of the driver",
        )

    def await_rounds(self, count: int) -> None:
        """Gives the driver a round in each of `count` seconds, even if it is at rest.

        Use it before asserting that nothing happened. A sleep alone lets a stalled driver pass.
        """
        start = time.monotonic()
        for done in range(1, count + 1):
            time.sleep(max(0, start + done - time.monotonic()))
            self.run_round()

    def set_parameter(self, name: str, value: object) -> None:
        self.shell.run(f"echo {value} >{PARAMETERS}/{name}")

    def trace_bookings(self) -> None:
        """Starts a new trace."""
        event = f"{TRACING}/events/virtio_hugepage/virtio_hugepage_book"
        self.shell.run(f"echo >{TRACING}/trace && echo 1 >{event}/enable")

    def traced_bookings(self) -> dict[int, float]:
        """Each frame that was booked, and when by the guest's clock."""
        pattern = r"([\d.]+): virtio_hugepage_book: pfn=(\w+) ret=0"
        found = re.findall(pattern, self.shell.run(f"cat {TRACING}/trace"))
        return {int(pfn, 16) >> 9: float(seconds) for seconds, pfn in found}

    def meminfo_mib(self, name: str) -> float:
        return kib_field(self.shell.run("cat /proc/meminfo"), name) / 1024

    def free_mib(self) -> float:
        """MemFree leaves out the CPUs' own lists, which can grow to an eighth of RAM."""
        text = self.shell.run("cat /proc/zoneinfo")
        return sum(map(int, re.findall(r"(?:nr_free_pages|count:) +(\d+)", text))) / 256

    def check_health(self) -> None:
        """Reads all of the guest's data, which makes it hot."""
        if harm := self.workload.bad_pages() or self.kernel_trouble():
            raise RuntimeError(f"a guest came to harm: {harm}\n{self.logs()}")

    def balloon_to(self, mib: int) -> None:
        self.qmp("balloon", value=mib << 20)
        wait_for(
            lambda: self.qmp("query-balloon")["actual"] == mib << 20,
            seconds=600,
            what="the balloon",
        )

    def disconnect(self) -> None:
        self.workload.close()
        super().disconnect()


def start_booted(host: Host, **options: Any) -> Vm:
    """Takes Vm's options. Where it can, it restores a saved guest instead of booting one."""
    args = list(options.get("args", ()))
    launched = options.get("carrier", CARRIER) == "launcher"
    # Arguments with a descriptor or a scratch file serve one QEMU alone.
    single_use = "fd=" in str(args) or str(host.scratch) in str(args)
    special = single_use or options.keys() & {"prefix", "program", "uarts"}
    if launched or special or not isinstance(host, LocalHost):
        return Vm(host, **options)

    kernel = options.get("kernel") or Kernel.for_guests()
    root = options.get("root") or initramfs.for_guest(kernel)
    device = options.get("device", "")
    shape = {name: value for name, value in options.items() if name not in ("daemon", "root")}
    shape |= {
        "kernel": kernel,
        "device": device and HOST_SIDE.sub("", device),
        "args": args[2:] if args[:1] == ["-name"] else args,
    }

    def receive(more: Sequence[str]) -> Vm:
        options["args"] = [*args, *more]
        return Vm(host, **options)

    return saved.start(
        sorted(shape.items()),
        [kernel.image, root],
        lambda: Vm(host, **shape, root=root),
        receive,
    )


def best_accel() -> str:
    """KVM if it can boot a guest. Some machines have a /dev/kvm that cannot."""
    with LocalHost("kvm") as host:
        if not re.search(r"\b(vmx|svm)\b", host.read("/proc/cpuinfo")):
            return "tcg"
        try:
            vm = Vm(
                host, device=None, program=paths.QEMU if paths.QEMU.exists() else paths.STOCK_QEMU
            )
            try:
                vm.wait_for_boot(seconds=15)
            finally:
                vm.stop()
        except RuntimeError:
            return "tcg"
    return "kvm"
