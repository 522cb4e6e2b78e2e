# SPDX-License-Identifier: GPL-2.0-or-later
"""Guests in which a careless driver would do harm. The tests and the benchmark share them."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from harness.base import paths
from harness.base.paths import Kernel
from harness.base.waiting import wait_for
from harness.loads import page_cache
from harness.loads.agent import Tenant, start_in_background
from harness.machines import initramfs
from harness.machines.machine import Machine, two_nodes
from harness.machines.vm import TRACING, Vm

ISOLATED_CPU = 1
# The kernel's check of its clock would visit each CPU in turn.
ISOLATE = f"isolcpus=nohz,domain,{ISOLATED_CPU} nohz_full={ISOLATED_CPU} tsc=nowatchdog"
TWO_NODES = ["-smp", "sockets=2", *two_nodes(768, "0", "1", "prealloc=on")]
CHILD_CGROUP = "/sys/fs/cgroup/child"


def vm_options(kernel: Kernel | None = None, **options: Any) -> dict[str, Any]:
    """For a guest with swap and a file system, on a host that promotes nothing"""
    kernel = kernel or Kernel.for_guests()
    files = initramfs.guest_files(kernel) | {"/bin/locate": paths.LOCATE, "/bin/hog": paths.HOG}
    root = initramfs.build("strain", kernel, files, (*page_cache.MODULES, "zram"))
    own = {"kernel": kernel, "root": root, "device": "promote=off", "prealloc": True}
    return own | {"driver": False} | options


def vmstat(vm: Vm, pattern: str) -> int:
    """The sum of the kernel's counters whose names match"""
    text = vm.shell.run("cat /proc/vmstat")
    return sum(map(int, re.findall(rf"^(?:{pattern}) (\d+)$", text, re.MULTILINE)))


@contextmanager
def counting(vm: Vm, pattern: str) -> Iterator[list[int]]:
    """The list gets one figure at the end: how far those counters have risen."""
    risen: list[int] = []
    before = vmstat(vm, pattern)
    yield risen
    risen.append(vmstat(vm, pattern) - before)


@contextmanager
def counting_calls(vm: Vm, *functions: str) -> Iterator[dict[str, int]]:
    """At the end, the dictionary has how often the guest's kernel has called each."""
    calls: dict[str, int] = {}
    # An instance of its own leaves the main trace to the caller. It stays, because the driver
    # would notice its buffers being freed and allocated again.
    tracer = f"{TRACING}/instances/calls"
    vm.shell.run(f"mkdir -p {tracer} && echo {' '.join(functions)} >{tracer}/set_ftrace_filter")
    vm.shell.run(f"echo function >{tracer}/current_tracer && echo 1 >{tracer}/tracing_on")
    yield calls
    vm.shell.run(f"echo 0 >{tracer}/tracing_on")
    if re.search("^overrun: [^0]", vm.shell.run(f"cat {tracer}/per_cpu/*/stats"), re.MULTILINE):
        raise RuntimeError("the trace of calls has overflowed")
    for name in functions:
        calls[name] = int(vm.shell.run(f"grep -c ': {name} ' {tracer}/trace; true"))
    vm.shell.run(f"echo nop >{tracer}/current_tracer")


def calls_between_cpus(vm: Vm, kinds: str = "RES|CAL|IWI") -> list[int]:
    """For each CPU, the interrupts that software has sent it"""
    text = vm.shell.run("cat /proc/interrupts")
    rows = re.findall(rf"^ *(?:{kinds}):((?: +\d+)+)", text, re.MULTILINE)
    return [sum(map(int, column)) for column in zip(*map(str.split, rows), strict=True)]


def add_swap(vm: Machine) -> None:
    vm.shell.run(
        "modprobe -q zram; echo 1G >/sys/block/zram0/disksize"
        " && mkswap /dev/zram0 && swapon /dev/zram0"
    )


def start_stress(vm: Vm) -> int:
    """Many tasks that map, fork, fault and migrate, and between them need some swap"""
    add_swap(vm)
    # At nice 19, it can starve inside an RCU section, and the kernel then warns of a stall.
    vm.shell.run("renice 0 $(pidof khugepaged)")
    # Its data must compress, or zram frees nothing and even a stock guest thrashes for ever.
    mix = (
        "--vm 2 --vm-bytes 640M --vm-madvise hugepage --vm-method gray --verify --mmap 1"
        " --mmap-bytes 64M --mremap 1 --mremap-bytes 32M --madvise 1 --fork 1 --fault 1"
        " --pthread 1 --pthread-max 16 --switch 1 --cpu 2"
    )
    # With root's powers, its madvise worker poisons a page of its own, and dies of that.
    command = f"unshare -U stress-ng --temp-path /tmp -t 0 {mix}"
    return start_in_background(vm, f"{command} >/tmp/stress.log 2>&1")


def hog_cpu(vm: Vm, cpu: int) -> int:
    """A real-time task that lets nothing else run there, not even the kernel's own work"""
    vm.shell.run(
        "sysctl kernel.sched_rt_runtime_us=-1 && mount -t debugfs debug /sys/kernel/debug"
        f" && echo 0 >/sys/kernel/debug/sched/fair_server/cpu{cpu}/runtime; dmesg -c"
    )
    pid = start_in_background(vm, f"touch /tmp/hog.log; hog {cpu} >/tmp/hog.log")
    wait_for(lambda: vm.shell.run("cat /tmp/hog.log"), what="the hog")
    return pid


def fill_the_atomic_reserve(vm: Vm) -> None:
    """Atomic allocations below the watermark do that, such as the replies to large pings."""
    vm.shell.run(
        "ip link set lo up && sysctl net.core.rmem_default=100000000 vm.watermark_scale_factor=3000"
    )
    vm.workload.do("alloc filler 680 base")
    # Its raw socket holds on to them while it sleeps.
    holder = start_in_background(vm, "traceroute -n -z 600000 127.0.0.1 >/dev/null 2>&1")
    vm.shell.run(f"sleep 1; ping -q -A -c 600 -s 60000 127.0.0.1; kill {holder}")
    vm.shell.run("sysctl vm.watermark_scale_factor=10")
    vm.workload.do("free filler")


def atomic_reserve_frames(vm: Vm) -> int:
    table = vm.shell.run("cat /proc/pagetypeinfo").partition("Number of blocks type")[2]
    heading, *zones = (line.split() for line in table.splitlines())
    column = heading.index("HighAtomic") - len(heading)
    return sum(int(zone[column]) for zone in zones if zone)


def swap_ins_beside_a_stream(vm: Vm, laps: int) -> int:
    """A heap is read every 5 s, while a file that does not fit beside it is read in a loop."""
    add_swap(vm)
    page_cache.mount(vm)
    vm.workload.do("alloc heap 384 base")
    vm.shell.run("truncate -s 640M /mnt/stream && dd if=/mnt/stream of=/dev/null bs=1M count=400")
    # Much faster, and the kernel itself would swap the heap out between two reads.
    piece = "dd if=/mnt/stream of=/dev/null bs=1M count=16 skip=$((16 * at)) 2>/dev/null"
    reader = start_in_background(
        vm, f"while :; do for at in $(seq 0 39); do {piece}; sleep 0.3; done; done"
    )
    with counting(vm, "pswpin") as risen:
        for _ in range(laps):
            vm.workload.do("touch heap")
            time.sleep(5)
    vm.shell.run(f"kill {reader}")
    return risen[0]


def pages_lost_by_a_child_cgroup(vm: Vm, mib: int) -> int:
    """It reads a file that fits in RAM, but not beside the booked frames."""
    page_cache.mount(vm)
    vm.shell.run(
        f"echo +memory >/sys/fs/cgroup/cgroup.subtree_control && mkdir {CHILD_CGROUP}"
        f" && truncate -s {mib}M /mnt/file"
    )
    with counting(vm, "pgsteal_(?:kswapd|direct)") as risen:
        vm.shell.run(
            f"sh -c 'echo $$ >{CHILD_CGROUP}/cgroup.procs; dd if=/mnt/file of=/dev/null bs=1M'"
        )
    return risen[0]


def pages_spilled_to_another_node(vm: Vm, mib: int) -> int:
    """A process on the second node takes memory that fits there, but not beside the pool."""
    tenant = Tenant(vm, "local")
    vm.shell.run(f"taskset -p 2 {tenant.pid}")
    with counting(vm, "numa_miss") as risen:
        tenant.do(f"alloc heap {mib} base")
    return risen[0]


def spin_on_the_isolated_cpu(vm: Vm) -> None:
    start_in_background(vm, f"taskset {1 << ISOLATED_CPU} sh -c 'while :; do :; done'")


def fork_idle_workers(vm: Vm, count: int, mib: int) -> None:
    parent = Tenant(vm, "parent")
    parent.do(f"alloc shared {mib} base")
    for _ in range(count):
        parent.do("fork")
