# SPDX-License-Identifier: GPL-2.0-or-later
"""What the agent's huge pages cost a default Redis that saves while it is written to.

The guest has THP `madvise`. Each set-up saves twice, in turn with the others.
"""

import re
from statistics import median

from harness.base.paths import Kernel
from harness.base.waiting import wait_for
from harness.loads.agent import CGROUPS, GENEROUS, PROGRAM, Agent, set_thp, start_in_background
from harness.loads.redis import CLI, SOCKET
from harness.machines import initramfs
from harness.machines.host import Host
from harness.machines.process import kib_field
from harness.machines.vm import Vm
from harness.report import figure, run_parts, running

KEYS = 50_000
VALUE_BYTES = 1000
WRITES = 2000
RUNS = 3
SAMPLES = 8
STOP_CHILD = "read -r child </proc/{0}/task/{0}/children; kill -STOP $child; echo $child"
GROUP = f"{CGROUPS}/redis"
SET_UPS = {"stock": None, "agent": GENEROUS}


def start_server(vm: Vm) -> int:
    server = f"redis-server --port 0 --unixsocket {SOCKET} --dir /tmp"
    pid = start_in_background(
        vm, f"sh -c 'echo $$ >{GROUP}/cgroup.procs; exec {server}' >/dev/null"
    )
    wait_for(lambda: "PONG" in vm.shell.run(f"{CLI} ping 2>&1; true"), what="Redis")
    vm.shell.run(f"{CLI} config set save ''")
    fill = f"string.format('key:%012d', i - 1), string.rep('x', {VALUE_BYTES})"
    vm.shell.run(f"{CLI} eval \"for i = 1, {KEYS} do redis.call('set', {fill}) end\" 0")
    return pid


def writes(options: str) -> str:
    return f"redis-benchmark -s {SOCKET} -t set -c 1 -r {KEYS} -d {VALUE_BYTES} --csv {options}"


def write(vm: Vm, options: str) -> float:
    """Returns the 99th percentile, in milliseconds."""
    return float(vm.shell.run(writes(options), 900).splitlines()[-1].split(",")[6].strip('"'))


def info(vm: Vm, name: str) -> int:
    return int(re.findall(rf"^{name}:(\d+)", vm.shell.run(f"{CLI} info"), re.MULTILINE)[0])


def anonymous_mib(vm: Vm, first: str = "true") -> float:
    """By the LRU lists, which count the unmapped parts of huge pages too"""
    text = vm.shell.run(f"{first} >/dev/null; cat {GROUP}/memory.stat", 900)
    fields = {name: int(value) for name, value in map(str.split, text.splitlines())}
    return (fields["active_anon"] + fields["inactive_anon"] - fields["shmem"]) / (1 << 20)


def save(vm: Vm, pid: int) -> dict[str, float]:
    # The agent gets the same number of samples, however slow the machine is.
    load = start_in_background(vm, f"{writes('-P 100 -l')} >/dev/null")
    vm.shell.run(f"{PROGRAM} explain --samples {SAMPLES} {pid}; kill {load}", 900)
    huge = kib_field(vm.shell.run(f"cat /proc/{pid}/smaps_rollup"), "AnonHugePages") / 1024
    before = anonymous_mib(vm)
    # Stopping the child makes the save outlast the writes, as that of a large data set does.
    child = int(vm.shell.run(f"{CLI} bgsave >/dev/null; {STOP_CHILD.format(pid)}"))
    during = write(vm, f"-n {WRITES}")
    end = f"kill -CONT {child}; while [ -e /proc/{child} ]; do usleep 20000; done"
    after = anonymous_mib(vm, f"{end}; {writes(f'-n {WRITES} -P 100')}")
    return {
        "huge pages before, MiB": huge,
        "fork, ms": info(vm, "latest_fork_usec") / 1000,
        "copied during the save, MiB": info(vm, "rdb_last_cow_size") / (1 << 20),
        "p99 during the save, ms": during,
        "held just after it, MiB": after - before,
    }


def bgsave(host: Host) -> None:
    results: dict[tuple[str, int, str], list[float]] = {}
    with running(host, prealloc=True, root=initramfs.for_benchmark(Kernel.for_guests())) as vm:
        set_thp(vm, "madvise")
        vm.shell.run(f"echo +memory >{CGROUPS}/cgroup.subtree_control && mkdir {GROUP}")
        for label, config in list(SET_UPS.items()) * RUNS:
            agent = Agent(vm, config) if config else None
            pid = start_server(vm)
            for turn in (1, 2):
                for name, value in save(vm, pid).items():
                    results.setdefault((label, turn, name), []).append(value)
            vm.shell.run(f"kill {pid}; wait {pid}; rm /tmp/dump.rdb")
            if agent:
                agent.stop()
    for (label, turn, name), values in results.items():
        spread = f"{min(values):.2f} to {max(values):.2f}"
        figure(f"{label}, save {turn}: {name}", f"{median(values):.2f} ({spread})")


if __name__ == "__main__":
    run_parts(bgsave)
