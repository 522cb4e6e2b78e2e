# SPDX-License-Identifier: GPL-2.0-or-later
"""The benchmark's programs straight on this machine, with huge pages just where a map has them."""

import re
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

from compare.measure import ALIGNED
from compare.workloads import MEMCASLAP_CONFIG, STORE_VALUE, memcached_options
from harness.base import paths
from harness.base.channel import Workload
from harness.base.waiting import wait_for
from harness.loads.redis import lua_for_keys
from harness.machines.host import LocalHost
from harness.machines.initramfs import SERVERS, fetch_servers
from harness.machines.probe import FRAME_BYTES, anonymous_spans

FILL_SECONDS = 600


class Program(ABC):
    """Whatever it starts ends with `stack`."""

    pid: int

    def __init__(self, stack: ExitStack, mib: int) -> None:
        self._host = stack.enter_context(LocalHost())
        self._start(stack, mib)
        self._addresses = self._data()
        if len(self._addresses) * FRAME_BYTES < 0.9 * (mib << 20):
            found = 2 * len(self._addresses)
            raise RuntimeError(f"{type(self).__name__} has only {found} of {mib} MiB of data")

    @abstractmethod
    def _start(self, stack: ExitStack, mib: int) -> None: ...

    @abstractmethod
    def per_second(self, seconds: float) -> float: ...

    def _hostprobe(self, verb: str, numbers: Sequence[int]) -> str:
        argv = [str(paths.HOSTPROBE), verb, str(self.pid), *map(str, numbers)]
        return self._host.run(argv, as_root=True)

    def _data(self) -> list[int]:
        """The 2 MiB ranges of its private memory that are mostly filled"""
        found = chain(*anonymous_spans(self._host.read(f"/proc/{self.pid}/maps")))
        return [address for address in found if int(self._hostprobe("resident", [address])) > 256]

    def huge(self) -> list[bool]:
        return [mark == "H" for mark in self._hostprobe("huge", self._addresses).strip()]

    def impose(self, marks: str) -> list[bool]:
        """Repeats the map over the data. Returns which ranges should now be huge."""
        wanted = [marks[index % len(marks)] == ALIGNED for index in range(len(self._addresses))]
        ranges = list(zip(self._addresses, self.huge(), wanted, strict=True))
        self._hostprobe("split", [address for address, huge, want in ranges if huge > want])
        self._hostprobe("collapse", [address for address, huge, want in ranges if huge < want])
        return wanted


class Heap(Program):
    def _start(self, stack: ExitStack, mib: int) -> None:
        ours, theirs = map(stack.enter_context, socket.socketpair())
        end = theirs.fileno()
        process = stack.enter_context(subprocess.Popen(paths.WORKLOAD, stdin=end, stdout=end))
        stack.callback(process.kill)
        self.pid, self._workload = process.pid, Workload(ours)
        stack.callback(self._workload.close)
        self._workload.do(f"alloc heap {mib} plain")

    def per_second(self, seconds: float) -> float:
        return float(self._workload.do(f"speed heap {round(seconds * 1000)}")[0])


class Server(Program):
    """Its generator runs all the time, and its own counter gives the rate."""

    @abstractmethod
    def _gets(self) -> int: ...

    def _command(self, program: str | Path, *arguments: object) -> list[str]:
        libraries = f"LD_LIBRARY_PATH={SERVERS}/usr/lib/x86_64-linux-gnu"
        return ["env", libraries, str(SERVERS / "usr/bin" / program), *map(str, arguments)]

    def _spawn(self, program: str | Path, *arguments: object) -> int:
        fetch_servers()
        return self._host.start(self._command(program, *arguments), self._host.new_path("log"))

    def per_second(self, seconds: float) -> float:
        before, start = self._gets(), time.monotonic()
        time.sleep(seconds)
        return (self._gets() - before) / (time.monotonic() - start)


class Redis(Server):
    def _start(self, stack: ExitStack, mib: int) -> None:
        self._socket = self._host.new_path("redis")
        # The one program goes by the name that it is run as.
        server = self._host.scratch / "redis-server"
        server.symlink_to(SERVERS / "usr/bin/redis-check-rdb")
        options = ["--save", "", "--disable-thp", "no", "--dir", self._host.scratch]
        self.pid = self._spawn(server, "--port", 0, "--unixsocket", self._socket, *options)
        wait_for(self._socket.exists, what="Redis")
        keys = mib * 128
        self._ask("eval", lua_for_keys("key", keys, STORE_VALUE), "0")
        load = ["-t", "get", "-c", 1, "-P", 16, "-r", keys, "-n", 10**9, "--csv", "-l"]
        self._spawn("redis-benchmark", "-s", self._socket, *load)

    def _ask(self, *words: str) -> str:
        return self._host.run(self._command("redis-cli", "-s", self._socket, *words))

    def _gets(self) -> int:
        return int(re.findall(r"keyspace_hits:(\d+)", self._ask("info", "stats"))[0])


class Memcached(Server):
    def _start(self, stack: ExitStack, mib: int) -> None:
        # memcaslap cannot use a Unix socket.
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._address = free.getsockname()
        host, port = self._address
        self.pid = self._spawn("memcached", "-l", host, "-p", port, *memcached_options(mib).split())
        wait_for(self._listens, what="memcached")
        config = self._host.new_path("memcaslap")
        config.write_text(MEMCASLAP_CONFIG)
        load = ["-T", 1, "-c", 1, "-w", f"{mib // 32}k", "-t", "1d"]
        self._spawn("memcaslap", "-s", f"{host}:{port}", "-F", config, *load)
        wait_for(self._gets, seconds=FILL_SECONDS, pause=1, what="memcached's keys")

    def _listens(self) -> bool:
        with socket.socket() as connection:
            return not connection.connect_ex(self._address)

    def _gets(self) -> int:
        with socket.create_connection(self._address) as connection:
            connection.sendall(b"stats\r\nquit\r\n")
            with connection.makefile(encoding="ascii") as answer:
                return int(re.findall(r"STAT get_hits (\d+)", answer.read())[0])


PROGRAMS: dict[str, type[Program]] = {"heap": Heap, "redis": Redis, "memcached": Memcached}
