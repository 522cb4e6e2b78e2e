# SPDX-License-Identifier: GPL-2.0-or-later
"""The agent in a guest, and more processes for it to look after."""

import shlex

from harness.base.channel import Workload
from harness.base.waiting import wait_for
from harness.machines.vm import Vm

PROGRAM = "virtio-hugepage-agent"
CONFIG = "/tmp/agent.conf"
LOG = "/tmp/agent.log"
THP = "/sys/kernel/mm/transparent_hugepage"
TICKS_PER_SECOND = 100
CGROUPS = "/sys/fs/cgroup"
# Emulation on a busy machine makes a collapse slow, which must not decide a test.
GENEROUS = "[agent]\ncpu-percent = 100\ngain-us-per-second = 4000\n"
PATIENCE = 120


def set_thp(vm: Vm, mode: str) -> None:
    vm.shell.run(f"echo {mode} >{THP}/enabled")


def write_file(vm: Vm, path: str, text: str) -> None:
    vm.shell.run(f"printf %s {shlex.quote(text)} >{path}")


def start_in_background(vm: Vm, command: str) -> int:
    return int(vm.shell.run(f"{command} & echo $!"))


def huge_count(workload: Workload, region: str) -> int:
    return sum(frame is not None for frame in workload.frames(region))


def present_pages(workload: Workload, region: str) -> list[int]:
    return [int(word) for word in workload.do(f"pages {region}")]


def await_huge(workload: Workload, region: str, count: int) -> None:
    wait_for(
        lambda: huge_count(workload, region),
        lambda huge: huge == count,
        seconds=PATIENCE,
        pause=0.5,
        what=f"{count} huge pages in {region}",
    )


def await_promotions(vm: Vm) -> None:
    """Returns once the agent has had its turn at all memory that is in use now.

    It promotes a new range of the VM's workload, and then a second one.
    """
    for _ in range(2):
        vm.workload.do("alloc witness 2 plain", "busy witness")
        await_huge(vm.workload, "witness", 1)
        vm.workload.do("free witness")


class Agent:
    """Without `config` it runs as udev starts it, with no argument and no file."""

    def __init__(self, vm: Vm, config: str | None = None) -> None:
        self._vm = vm
        options = ""
        if config is not None:
            write_file(vm, CONFIG, config)
            options = f"--verbose --config {CONFIG}"
        self.pid = start_in_background(vm, f"{PROGRAM} {options} >{LOG} 2>&1")
        wait_for(self.log, what="the agent to start")

    def log(self) -> str:
        return self._vm.shell.run(f"cat {LOG} 2>/dev/null || true")

    def reload(self, config: str) -> None:
        def reloads() -> int:
            return self.log().count(" configuration")

        before = reloads()
        write_file(self._vm, CONFIG, config)
        self._vm.shell.run(f"kill -HUP {self.pid}")
        wait_for(lambda: reloads() > before, what="the agent to read its configuration")

    def run(self, arguments: str) -> str:
        return self._vm.shell.run(f"{PROGRAM} {arguments}")

    def cpu_seconds(self) -> float:
        fields = self._vm.shell.run(f"cat /proc/{self.pid}/stat").split()
        return (int(fields[13]) + int(fields[14])) / TICKS_PER_SECOND

    def stop(self) -> None:
        """Fails unless it was still running, and ends well."""
        self._vm.shell.run(f"kill {self.pid} && wait {self.pid}")


class Tenant(Workload):
    """Another workload, which runs as a program of its own: /tmp/NAME."""

    def __init__(self, vm: Vm, name: str) -> None:
        self._shell = vm.shell
        self.path = f"/tmp/{name}"
        self.cgroup = f"{CGROUPS}/{name}"
        pipes = f"{self.path}.in {self.path}.out"
        vm.shell.run(f"cp /bin/workload {self.path} && rm -f {pipes} && mkfifo {pipes}")
        self.pid = start_in_background(vm, f"{self.path} <>{self.path}.in 1<>{self.path}.out")

    def send(self, line: str) -> None:
        self._shell.run(f"kill -0 {self.pid} && echo {shlex.quote(line)} >{self.path}.in")

    def receive(self, seconds: float = 240) -> str:
        # Descriptor 3 keeps the open from blocking if the process has died already.
        command = f"sh -c 'head -n 1 3<>{self.path}.out <{self.path}.out 3>&-'"
        return self._shell.run(command, seconds) or "killed"

    def join_cgroup(self) -> None:
        """Moves it to a cgroup of its own. What it has allocated stays charged to the old one."""
        self._shell.run(
            f"echo +memory >{CGROUPS}/cgroup.subtree_control && mkdir {self.cgroup}"
            f" && echo {self.pid} >{self.cgroup}/cgroup.procs"
        )

    def limit(self, mib: float, name: str = "max") -> None:
        self._shell.run(f"echo {int(mib * 1024)}K >{self.cgroup}/memory.{name}")

    def charged_mib(self, name: str = "current") -> float:
        """Unlike its RSS, this includes the unmapped parts of huge pages."""
        return int(self._shell.run(f"cat {self.cgroup}/memory.{name}")) / (1 << 20)

    def close(self) -> None:
        self._shell.run(f"kill {self.pid}; wait {self.pid} 2>/dev/null; true")
