# SPDX-License-Identifier: GPL-2.0-or-later
"""Real PostgreSQL at its default settings under pgbench -S, in a guest from servers.py."""

import re
import shlex

from harness.base.waiting import wait_for
from harness.loads import servers
from harness.loads.agent import start_in_background
from harness.loads.servers import ACCOUNTS, as_postgres
from harness.machines.probe import Pages, Probe, locate, ranges_in, whole_ranges
from harness.machines.vm import Vm

CONNECT = "-h localhost"
# By then the load has filled the buffers, and gone on into the page cache.
WARM_READS = 18_000


class Postgres:
    def __init__(self, vm: Vm) -> None:
        self._vm = vm
        servers.mount(vm)
        vm.shell.run(as_postgres("pg_ctl", "start -D /data -l /tmp/log -t 240 -o '-k /tmp'"))
        self.pid = int(vm.shell.run(f"head -n 1 {servers.ROOT}/data/postmaster.pid"))
        self._files = self.ask(
            "select pg_relation_filepath(relation) from"
            " unnest('{pgbench_accounts,pgbench_accounts_pkey}'::regclass[]) relation"
        ).split()
        self._find_buffers()
        self.loads: list[int] = []

    def ask(self, query: str) -> str:
        return self._vm.shell.run(as_postgres("psql", f"{CONNECT} -Atc {shlex.quote(query)}"))

    def _find_buffers(self) -> None:
        maps = self._vm.shell.run(f"cat /proc/{self.pid}/maps")
        (self._segment,) = re.findall(r"^(\w+-\w+) rw-s .* /dev/zero", maps, re.MULTILINE)
        blocks = self.ask("select off, size from pg_shmem_allocations where name='Buffer Blocks'")
        offset, self._bytes = map(int, blocks.split("|"))
        self._offset = offset // 4096 * 4096

    def start_load(self, clients: int = 2) -> list[int]:
        """Returns the backends that serve it."""
        before = self._backends()
        command = as_postgres("pgbench", f"{CONNECT} -S -n -M prepared -c {clients} -T 86400")
        self.loads.append(start_in_background(self._vm, f"{command} >>/tmp/pgbench.log 2>&1"))
        return sorted(
            wait_for(
                lambda: self._backends() - before,
                lambda new: len(new) == clients,
                what="pgbench to connect",
            )
        )

    def _backends(self) -> set[int]:
        """Not the one that pgbench opens first, for a moment"""
        rows = self.ask("select pid from pg_stat_activity where query like 'SELECT abalance%'")
        return set(map(int, rows.split()))

    def warm_up(self) -> list[int]:
        """Returns the backends, once the database is as it would be after a long run."""
        self._vm.shell.run(
            f"cd {servers.ROOT}/data && cat {' '.join(self._files)} >/dev/null; cd /"
        )
        self.ask("select pg_stat_reset()")
        backends = self.start_load()
        wait_for(
            lambda: int(self.ask("select sum(blks_read) from pg_stat_database")),
            lambda reads: reads >= WARM_READS,
            seconds=600,
            pause=2,
            what="pgbench to fill the buffers",
        )
        return backends

    def buffers(self, marked: str = "") -> Pages:
        path = f"/proc/{self.pid}/map_files/{self._segment}"
        return locate(self._vm, f"file {path} {self._offset} {self._bytes}", marked=marked)

    def page_cache(self) -> Pages:
        """That of the table and the index"""
        return self.hot_page_cache() + locate(
            self._vm, f"file {servers.ROOT}/data/{self._files[1]}"
        )

    def hot_page_cache(self) -> Pages:
        """That of the table. The index stays in the buffers, so its page cache is not read."""
        return locate(self._vm, f"file {servers.ROOT}/data/{self._files[0]}")

    def frames(self, backend: int) -> list[int | None]:
        """For each whole 2 MiB of the buffers, its frame if that backend maps it huge"""
        first = int(self._segment.split("-")[0], 16) + self._offset
        span = whole_ranges(first, first + self._bytes)
        found = ranges_in(self._vm, backend, span.start, span.stop)
        return [found.get(address) for address in span]

    def coverage(self, backend: int) -> float:
        frames, host_huge = self.frames(backend), Probe(self._vm).host_huge()
        return sum(frame in host_huge for frame in frames) / len(frames)

    def time_queries(self, limit: str) -> tuple[float, list[int]]:
        """The queries a second of one more client, and the microseconds of each"""
        log = "/tmp/queries"
        options = f"{CONNECT} -S -n -M prepared {limit} -l --log-prefix={log}"
        (rate,) = re.findall(r"tps = ([\d.]+)", self._vm.shell.run(as_postgres("pgbench", options)))
        logs = f"{servers.ROOT}{log}.*"
        times = self._vm.shell.run(f"tail -n 10000 {logs} | cut -d ' ' -f 3; rm {logs}")
        return float(rate), list(map(int, times.split()))

    def verify(self) -> None:
        """Ends the load, which must have run until now, and checks every page of the data."""
        for pid in self.loads:
            self._vm.shell.run(f"kill {pid} && {{ wait {pid} 2>/dev/null; true; }}")
        self.loads.clear()
        self.ask("select bt_index_check('pgbench_accounts_pkey')")
        sums = self.ask(
            "select count(*), sum(aid), sum(abalance), sum(bid - (aid - 1) / 100000 - 1)"
            " from pgbench_accounts"
        )
        complaints = self._vm.shell.run(
            f"grep -hsE 'ERROR|PANIC|WARNING|error:' /tmp/pgbench.log {servers.ROOT}/tmp/log; true"
        )
        if sums.strip() != f"{ACCOUNTS}|{ACCOUNTS * (ACCOUNTS + 1) // 2}|0|0" or complaints:
            raise RuntimeError(f"the database came to harm: {sums} {complaints}")
