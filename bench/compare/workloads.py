# SPDX-License-Identifier: GPL-2.0-or-later
"""What runs in the guests: a heap that is read at random, Redis and memcached."""

import csv
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby

from compare.arithmetic import log2_bounds, summarize
from harness.base.waiting import wait_for
from harness.loads.agent import THP, start_in_background, write_file
from harness.loads.density import HOT_ONE_IN, pages_of
from harness.loads.redis import CLI, SOCKET, for_keys, start_server
from harness.machines.probe import FRAME_BYTES, Pages, filled_ranges, locate, ranges_in
from harness.machines.vm import Vm

LOAD_GROUP = "/sys/fs/cgroup/load"
# The generators get a tenth of a CPU, so that the data stays hot and the guest is not swamped.
LOAD_QUOTA = "20000 200000"
# They stand for clients on other machines, so they take none of the huge pages.
CLIENT = "hostprobe without-thp"
REQUESTS = 1000
# These are the names that redis-benchmark asks for.
STORE_VALUE = "redis.call('set', string.format('key:%012d', i - 1), value(key):sub(1, 8000))"
MEMCASLAP_CONFIG = "key\n32 32 1\nvalue\n30000 30000 1\ncmd\n0 0\n1 1\n"


@dataclass(frozen=True)
class Speed:
    per_second: float
    tlb_misses_per_1000: float | None = None


class Workload(ABC):
    """It has its data once it is made, and is in use from then on."""

    name: str

    @abstractmethod
    def frames(self) -> list[int | None]:
        """For each 2 MiB of its data, the frame if the guest maps it huge"""

    @abstractmethod
    def pages(self) -> Pages:
        """Where its data lies, however it is mapped"""

    @abstractmethod
    def speed(self, seconds: int) -> Speed:
        """With nothing held back"""

    def latency_us(self) -> dict[str, float]:
        """The count and the percentiles of some requests, if it serves any"""
        return {}


def hold_back(vm: Vm, generator: int) -> None:
    vm.shell.run(
        f"echo +cpu >{LOAD_GROUP}/../cgroup.subtree_control; "
        f"echo {LOAD_QUOTA} >{LOAD_GROUP}/cpu.max; echo {generator} >{LOAD_GROUP}/cgroup.procs"
    )


class Heap(Workload):
    name = "heap"

    def __init__(self, vm: Vm, mib: int) -> None:
        self._vm, self._bytes = vm, mib << 20
        vm.workload.do(f"alloc heap {mib} plain", "roam heap")

    def frames(self) -> list[int | None]:
        return self._vm.workload.frames("heap")

    def pages(self) -> Pages:
        (start,) = self._vm.workload.do("address heap")
        return locate(self._vm, f"process $(pidof workload) {start} {self._bytes}")

    def speed(self, seconds: int) -> Speed:
        reads, misses = self._vm.workload.do(f"speed heap {seconds * 1000}")
        return Speed(float(reads), tlb_misses_per_1000=None if misses == "-" else float(misses))


class Skewed(Workload):
    """Base pages with many duplicates, of which one in 16 is hot. Only the hot ones count."""

    name = "skewed"

    def __init__(self, vm: Vm, mib: int) -> None:
        self._vm, self._mib = vm, mib
        vm.workload.do(f"alloc {self.name} {mib} base-twins", f"busy {self.name} {HOT_ONE_IN}")

    def frames(self) -> list[int | None]:
        return []

    def pages(self) -> Pages:
        return pages_of(self._vm, self.name, self._mib, HOT_ONE_IN)

    def speed(self, seconds: int) -> Speed:
        raise NotImplementedError("reading it at full speed would make all of it hot")


class Server(Workload):
    """Its data is in the ranges that storing the keys filled."""

    def __init__(self, vm: Vm, pid: int) -> None:
        self._vm, self._pid = vm, pid
        before = filled_ranges(vm, pid)
        self._fill_and_load()
        data = sorted(filled_ranges(vm, pid).keys() - before.keys())
        neighbours = groupby(enumerate(data), lambda each: each[1] - each[0] * FRAME_BYTES)
        self._spans = [[address for _, address in span] for _, span in neighbours]

    @abstractmethod
    def _fill_and_load(self) -> None: ...

    def pages(self) -> Pages:
        places = (f"process {self._pid} {s[0]} {len(s) * FRAME_BYTES}" for s in self._spans)
        return sum((locate(self._vm, place) for place in places), Pages())

    def frames(self) -> list[int | None]:
        found = []
        for span in self._spans:
            ranges = ranges_in(self._vm, self._pid, span[0], span[-1] + FRAME_BYTES)
            found += [ranges.get(address) for address in span]
        return found


class Redis(Server):
    name = "redis"

    def __init__(self, vm: Vm, mib: int) -> None:
        self._keys = mib * 128
        self._generator = f"{CLIENT} redis-benchmark -s {SOCKET} -c 1 -t get -r {self._keys} --csv"
        super().__init__(vm, start_server(vm))

    def _fill_and_load(self) -> None:
        self._vm.shell.run(for_keys("key", self._keys, STORE_VALUE))
        hold_back(self._vm, start_in_background(self._vm, f"{self._generator} -l >/dev/null 2>&1"))

    def _request(self, count: int) -> dict[str, str]:
        lines = self._vm.shell.run(f"{self._generator} -n {count}").splitlines()
        if "keyspace_misses:0" not in self._vm.shell.run(f"{CLI} info stats"):
            raise RuntimeError("Redis lacks keys that it was given")
        return next(csv.DictReader(lines[-2:]))

    def speed(self, seconds: int) -> Speed:
        row = self._request(round(float(self._request(200)["rps"]) * seconds) + 100)
        return Speed(float(row["rps"]))

    def latency_us(self) -> dict[str, float]:
        row = self._request(REQUESTS)
        times = {name: float(row[f"{name}_latency_ms"]) * 1000 for name in ("p50", "p95", "p99")}
        return {"count": REQUESTS} | times


def memcached_options(mib: int) -> str:
    """Each size of item starts with 1 MiB, so there are few sizes."""
    return f"-u root -t 1 -f 4 -n 416 -m {mib + mib // 8 + 8}"


class Memcached(Server):
    name = "memcached"
    _CONFIG = "/tmp/memcaslap.conf"

    def __init__(self, vm: Vm, mib: int) -> None:
        """`mib` counts in steps of 32. memcaslap stores its keys, then gets them in turn."""
        self._keys = mib * 32
        self._generator = (
            f"{CLIENT} memcaslap -s 127.0.0.1:11211 -F {self._CONFIG} -T 1 -c 1 -w {mib // 32}k"
        )
        write_file(vm, self._CONFIG, MEMCASLAP_CONFIG)
        write_file(vm, "/etc/passwd", "root:x:0:0::/:/bin/sh\n")
        # It refuses to start with -L where there are no huge pages.
        large = "" if "[never]" in vm.shell.run(f"cat {THP}/enabled") else "-L"
        server = f"memcached -l 127.0.0.1 {large} {memcached_options(mib)}"
        pid = start_in_background(vm, f"{server} >/tmp/memcached.log 2>&1")
        self._vm = vm
        wait_for(lambda: self._stat("pid"), what="memcached")
        super().__init__(vm, pid)

    def _stat(self, name: str) -> int:
        stats = self._vm.shell.run(r"printf 'stats\r\nquit\r\n' | nc 127.0.0.1 11211; true")
        found = re.search(rf"STAT {name} (\d+)", stats)
        return int(found[1]) if found else 0

    def _fill_and_load(self) -> None:
        generator = start_in_background(self._vm, f"{self._generator} -t 1d >/dev/null 2>&1")
        wait_for(lambda: self._stat("cmd_set") >= self._keys, seconds=300, pause=1, what="the keys")
        hold_back(self._vm, generator)

    def _time_gets(self, seconds: int) -> list[float]:
        output = self._vm.shell.run(f"{self._generator} -t {seconds}s -S {seconds}s")
        gets = re.findall(r"Get Statistics \(\d+ events.*?Log2 Dist:\n(.*?)\n\n", output, re.S)
        histogram = {
            int(first) + index: int(events)
            for first, row in re.findall(r"(\d+):(.*)", gets[0])
            for index, events in enumerate(row.split())
        }
        return log2_bounds(histogram)

    def speed(self, seconds: int) -> Speed:
        return Speed(len(self._time_gets(seconds)) / seconds)

    def latency_us(self) -> dict[str, float]:
        return summarize(self._time_gets(3))


def prepare_guest(vm: Vm) -> None:
    vm.shell.run(f"ip link set lo up && mkdir -p /etc {LOAD_GROUP}")


def start_all(vm: Vm, heap_mib: int, store_mib: int) -> list[Workload]:
    return [Redis(vm, store_mib), Memcached(vm, store_mib), Heap(vm, heap_mib)]


@contextmanager
def without_load(vm: Vm) -> Iterator[None]:
    vm.shell.run(f"echo 1 >{LOAD_GROUP}/cgroup.freeze")
    yield
    vm.shell.run(f"echo 0 >{LOAD_GROUP}/cgroup.freeze")
