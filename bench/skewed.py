# SPDX-License-Identifier: GPL-2.0-or-later
"""Redis and PostgreSQL under Zipf load, in an emulated host with zswap and a cgroup limit.

The key of rank r is read with a chance of 1 / r, and the ranks are spread over all keys.
The hottest keys hold a mark, by which their pages are found at the end.
"""

import re
import shlex
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

from harness.base.paths import Kernel
from harness.loads import redis, servers, strain
from harness.loads.agent import Agent, start_in_background
from harness.loads.postgres import CONNECT, Postgres
from harness.loads.repair import CGROUP, IN_CGROUP, make_cgroup, vmstat
from harness.machines import initramfs
from harness.machines.emulated_host import EmulatedHost
from harness.machines.host import Host
from harness.machines.probe import HostProbe, Pages, anonymous_spans, locate
from harness.machines.vm import Vm
from harness.report import figure, run_parts, running

KEYS = 30_000
HOT_KEYS = 100
STRIDE = 7919
MARK = "hottest"
LIMIT_SHARES = (0.8, 0.7, 0.6)
SETTLE_SECONDS = 45
COUNT_SECONDS = 20


class Load(NamedTuple):
    count_reads: Callable[[], int]
    # Ends the load, checks the data, and finds the hot pages
    finish: Callable[[], Pages]


def load_redis(vm: Vm) -> Load:
    pid = redis.start_server(vm, thp=False)
    rank = f"(i * {pow(STRIDE, -1, KEYS)} % {KEYS})"
    marked = f"string.gsub(value(key), '................', '{MARK}.........')"
    value = f"({rank} <= {HOT_KEYS} and {marked} or value(key))"
    vm.shell.run(redis.for_keys("k", KEYS, f"redis.call('set', key, {value})"), 900)
    read = (
        "math.randomseed(ARGV[1]) for i = 1, 1000 do"
        f" local rank = math.floor({KEYS} ^ math.random())"
        f" redis.call('get', 'k:' .. rank * {STRIDE} % {KEYS}) end"
    )
    loop = f"while {redis.CLI} eval {shlex.quote(read)} 0 $RANDOM; do :; done >/dev/null"
    load = start_in_background(vm, loop)

    def count_reads() -> int:
        return int(re.findall(r"keyspace_hits:(\d+)", vm.shell.run(f"{redis.CLI} info stats"))[0])

    def finish() -> Pages:
        vm.shell.run(f"kill {load}")
        hot = Pages()
        for span in filter(None, anonymous_spans(vm.shell.run(f"cat /proc/{pid}/maps"))):
            hot += locate(vm, f"process {pid} {span.start} {span.stop - span.start}", marked=MARK)
        check = f"if redis.call('get', key) ~= {value} then n = n + 1 end"
        if int(vm.shell.run(redis.for_keys("k", KEYS, check), 900)):
            raise RuntimeError("Redis has wrong values")
        return hot

    return Load(count_reads, finish)


def load_postgres(vm: Vm) -> Load:
    database, rows = Postgres(vm), servers.ACCOUNTS
    hottest = f"select rank * {STRIDE} % {rows} from generate_series(1, {HOT_KEYS}) rank"
    database.ask(f"update pgbench_accounts set filler = '{MARK}' where aid in ({hottest})")
    database.ask("select count(*) from pgbench_accounts where filler <> ''")
    database.ask("create unlogged sequence reads")
    read = (
        "do $$ declare key int; begin loop perform nextval('reads');"
        f" key := floor({rows} ^ random())::int8 * {STRIDE} % {rows};"
        " perform abalance from pgbench_accounts where aid = key; end loop; end $$"
    )
    psql = servers.as_postgres("psql", f"{CONNECT} -c {shlex.quote(read)}")
    database.loads.append(start_in_background(vm, f"{psql} >/dev/null 2>&1"))

    def finish() -> Pages:
        hot = database.buffers(MARK)
        database.verify()
        return hot

    return Load(lambda: int(database.ask("select last_value from reads")), finish)


def swap_ins_per_1000_reads(host: EmulatedHost, load: Load) -> float:
    """The load runs as fast as it can, so a plain count would favour the slower set-up."""

    def counts() -> tuple[int, int]:
        return load.count_reads(), vmstat(host, "zswpin") + vmstat(host, "pswpin")

    reads_before, swap_ins_before = counts()
    time.sleep(COUNT_SECONDS)
    reads, swap_ins = counts()
    return 1000 * (swap_ins - swap_ins_before) / (reads - reads_before)


def under_a_limit(
    label: str, host: EmulatedHost, start: Callable[[Vm], Load], **options: Any
) -> None:
    make_cgroup(host)
    strain.add_swap(host.machine)
    host.write("/sys/module/zswap/parameters/enabled", 1)
    with running(host, prefix=IN_CGROUP, memory_mib=640, **options) as vm:
        if vm.has_device:
            Agent(vm)
        load = start(vm)
        # Until then, memory that the load is going to use looks cold to every set-up.
        time.sleep(SETTLE_SECONDS)
        used = int(host.read(f"{CGROUP}/memory.current"))
        for share in LIMIT_SHARES:
            host.write(f"{CGROUP}/memory.high", int(used * share))
            time.sleep(SETTLE_SECONDS)
            rate = swap_ins_per_1000_reads(host, load)
            figure(f"{label}, in {share:.0%} of {used >> 20} MiB", f"{rate:.1f} swap-ins in 1,000")
        huge = HostProbe(vm).host_huge()
        if vm.has_device:
            vm.unload_driver()
        host.write(f"{CGROUP}/memory.high", "max")
        hot = load.finish()
        backed = sum(hot[frame] for frame in huge) / hot.total()
        figure(f"{label}, hot pages backed at the last limit", f"{backed:.0%}")


def with_redis(_: Host) -> None:
    root = initramfs.for_benchmark(Kernel.for_guests())
    for name, device in (("stock", None), ("ours", "")):
        with closing(EmulatedHost(guest_root=root)) as host:
            under_a_limit(f"Redis, {name}", host, load_redis, root=root, device=device)


def with_postgres(_: Host) -> None:
    root = initramfs.for_benchmark(Kernel.for_guests())
    inner = ["-drive", "file=/dev/vda,format=raw,if=virtio,cache=none"]
    for name, device in (("stock", None), ("ours", "")):
        with closing(EmulatedHost(args=["-drive", servers.disk()], guest_root=root)) as host:
            host.run(["modprobe", "virtio_blk"])
            label = f"PostgreSQL, {name}"
            under_a_limit(label, host, load_postgres, root=root, device=device, args=inner)


if __name__ == "__main__":
    run_parts(with_redis, with_postgres)
