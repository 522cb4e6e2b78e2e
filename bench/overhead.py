# SPDX-License-Identifier: GPL-2.0-or-later
"""What the parts cost: when idle, in a very large VM, at full speed, and in a guest's fault."""

import re
import statistics
import time
from pathlib import Path

from harness.base import paths
from harness.base.paths import Kernel
from harness.base.waiting import wait_for
from harness.loads import scenarios
from harness.machines import initramfs
from harness.machines.footprint import cpu_seconds, footprint
from harness.machines.host import Host, LocalHost
from harness.machines.probe import FRAME_BYTES, HostProbe, windows
from harness.machines.vm import Vm, best_accel
from harness.peers.daemon import Daemon
from harness.peers.qtest_guest import HOT, HUGE, QtestGuest, Run
from harness.report import figure, running

IDLE_SECONDS = 62
SPARSE_GIB = (16, 160, 1024)
RATE_FRAMES = range(1, 513)
RATE_TURNS = 3
RATE_PAUSE_SECONDS = 4
KHUGEPAGED_SLACK = 8
FAULT_MIB = 16


def shares_of_a_core(host: Host, parts: dict[str, tuple[int, str]]) -> dict[str, float]:
    before = {name: cpu_seconds(host, *part) for name, part in parts.items()}
    time.sleep(IDLE_SECONDS)
    return {
        name: (cpu_seconds(host, *part) - before[name]) / IDLE_SECONDS
        for name, part in parts.items()
    }


def idle(host: Host) -> None:
    daemon = Daemon(host)
    with running(host, memory_mib=8192, **daemon.vm_options("idle")) as vm:
        time.sleep(40)
        shares = shares_of_a_core(
            host, {"the worker": (vm.pid, "virtio-hugepage"), "the daemon": (daemon.pid, "")}
        )
        # While the guest runs, its timers hide the little that the device does there.
        vm.qmp("stop")
        shares |= shares_of_a_core(host, {"QEMU's main loop": (vm.pid, "qemu-system-x86")})
        vm.qmp("cont")
    for name, share in (shares | {"together": sum(shares.values())}).items():
        figure(f"an idle 8 GiB VM: {name}", f"{share:.3%} of a core")


def sparse_vm(host: Host, gib: int, device: str | None, daemon: Path | None = None) -> QtestGuest:
    return QtestGuest(
        host,
        device=device,
        daemon=daemon,
        memory_mib=gib << 10,
        machine="memory-backend=ram",
        args=[
            *("-name", "large"),
            *("-cpu", "qemu64,phys-bits=46,vendor=GenuineIntel"),
            *("-object", f"memory-backend-ram,id=ram,size={gib}G,reserve=off"),
            *("-trace", "virtio_hugepage_scan", "-trace", "virtio_hugepage_*_map"),
        ],
    )


def sparse(host: Host, gib: int) -> int:
    """Returns the KiB that the device adds to QEMU."""
    stock = sparse_vm(host, gib, None)
    without = footprint(host, stock.pid, windows(stock)).anonymous_kib
    stock.stop()

    vm = sparse_vm(host, gib, "").drive()
    vm.fill(range(1, 129))
    vm.report(Run(1, 128, HUGE, HOT))
    wait_for(lambda: len(vm.told_huge()) >= 128 and vm.query()["driver"], what="both maps")
    time.sleep(2)
    settled = len(vm.logs())
    vm.await_scans(8)
    trace = vm.logs()[settled:]
    scan_ms = statistics.median(map(int, re.findall(r"cpu_ns=(\d+)", trace))) / 1e6
    added = footprint(host, vm.pid, windows(vm)).anonymous_kib - without
    figure(
        f"a sparse VM of {gib} GiB",
        f"{scan_ms:.2f} ms a scan, {added} KiB, {trace.count('_map ')} messages in 8 s",
    )
    vm.stop()
    return added


def scale(host: Host) -> None:
    added_kib = [sparse(host, gib) for gib in SPARSE_GIB]
    frames = ((SPARSE_GIB[-1] - SPARSE_GIB[0]) << 30) // FRAME_BYTES
    figure("bytes for each further frame", f"{(added_kib[-1] - added_kib[0]) * 1024 / frames:.1f}")


def device_rate(vm: QtestGuest) -> tuple[float, float]:
    """Promotions a second, and the slowest QMP answer meanwhile"""
    probe = HostProbe(vm)
    vm.set("promote", False)
    probe.split(RATE_FRAMES)
    # Past the next scan, and the back-off of frames that were just promoted
    time.sleep(RATE_PAUSE_SECONDS)
    goal = vm.query()["promotions"] + len(set(RATE_FRAMES) - probe.host_huge()) - KHUGEPAGED_SLACK

    start = asked = time.monotonic()
    first = vm.query()["promotions"]
    vm.set("promote", True)
    slowest = 0.0
    while (promotions := vm.query()["promotions"]) < goal:
        slowest = max(slowest, time.monotonic() - asked)
        time.sleep(0.005)
        asked = time.monotonic()
    per_second = (promotions - first) / (time.monotonic() - start)
    wait_for(lambda: probe.host_huge() >= set(RATE_FRAMES), what="the page tables to agree")
    return per_second, slowest


def rate(host: Host) -> None:
    vm = QtestGuest(host, device="promote=off,x-rate=0", memory_mib=1280).drive()
    vm.fill(RATE_FRAMES)
    vm.report(Run(RATE_FRAMES.start, len(RATE_FRAMES), HUGE, HOT))
    bare_loop = [str(paths.TIMING), "collapse", str(2 * len(RATE_FRAMES))]
    turns = [(1e9 / int(host.run(bare_loop)), *device_rate(vm)) for _ in range(RATE_TURNS)]
    vm.stop()
    bare_rates, own_rates, slowest = zip(*turns, strict=True)
    bare, ours = statistics.median(bare_rates), statistics.median(own_rates)
    figure("promotions a second: device, bare loop", f"{ours:.0f}, {bare:.0f} ({ours / bare:.0%})")
    figure("the slowest QMP answer meanwhile", f"{max(slowest) * 1000:.0f} ms")


def instructions_per_fault(vm: Vm) -> int:
    """With -icount, a nanosecond in the guest is one instruction, whichever task runs it."""
    return min(int(vm.shell.run(f"timing fault {FAULT_MIB}")) for _ in range(15))


def fault() -> None:
    kernel = Kernel.for_guests()
    root = initramfs.for_guest(kernel, {"/bin/timing": paths.TIMING})
    options = {"device": "promote=off", "prealloc": True, "cpus": 1, "root": root}
    with (
        LocalHost("tcg") as host,
        running(host, driver=False, args=["-icount", "shift=0"], **options) as vm,
    ):
        stock = [instructions_per_fault(vm)]
        vm.load_driver()
        counts = {"on a healthy host": instructions_per_fault(vm)}
        scenarios.book_scattered_frames(vm, 160)
        counts["while frames are booked"] = instructions_per_fault(vm)
        vm.unload_driver()
        stock.append(instructions_per_fault(vm))
    figure("instructions in a base page fault, before and after the driver", str(stock))
    for when, count in counts.items():
        figure(f"  with it, {when}", f"{count} ({count / min(stock) - 1:+.1%})")


def main() -> None:
    with LocalHost(best_accel()) as host:
        idle(host)
        scale(host)
        rate(host)
    fault()


if __name__ == "__main__":
    main()
