# SPDX-License-Identifier: GPL-2.0-or-later
"""Redis and PostgreSQL under Zipf load, in an emulated host with zswap and a cgroup limit.

The key of rank r is read with a chance of 1 / r, and the ranks are spread over all keys.
The hottest keys hold a mark, by which their pages are found at the end.
"""

import shlex
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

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
LIMIT_SHARE = 0.6
SETTLE_SECONDS = 90
COUNT_SECONDS = 45


def load_redis(vm: Vm) -> Callable[[], Pages]:
    """Returns what ends the load, checks the data, and finds the hot pages."""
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

    def finish() -> Pages:
        vm.shell.run(f"kill {load}")
        hot = Pages()
        for span in filter(None, anonymous_spans(vm.shell.run(f"cat /proc/{pid}/maps"))):
            hot += locate(vm, f"process {pid} {span.start} {span.stop - span.start}", marked=MARK)
        check = f"if redis.call('get', key) ~= {value} then n = n + 1 end"
        if int(vm.shell.run(redis.for_keys("k", KEYS, check), 900)):
            raise RuntimeError("Redis has wrong values")
        return hot

    return finish


def load_postgres(vm: Vm) -> Callable[[], Pages]:
    database, rows = Postgres(vm), servers.ACCOUNTS
    hottest = f"select rank * {STRIDE} % {rows} from generate_series(1, {HOT_KEYS}) rank"
    database.ask(f"update pgbench_accounts set filler = '{MARK}' where aid in ({hottest})")
    database.ask("select count(*) from pgbench_accounts where filler <> ''")
    read = (
        "do $$ declare key int; begin loop"
        f" key := floor({rows} ^ random())::int8 * {STRIDE} % {rows};"
        " perform abalance from pgbench_accounts where aid = key; end loop; end $$"
    )
    psql = servers.as_postgres("psql", f"{CONNECT} -c {shlex.quote(read)}")
    database.loads.append(start_in_background(vm, f"{psql} >/dev/null 2>&1"))

    def finish() -> Pages:
        hot = database.buffers(MARK)
        database.verify()
        return hot

    return finish


def under_a_limit(
    label: str, host: EmulatedHost, load: Callable[[Vm], Callable[[], Pages]], **options: Any
) -> None:
    make_cgroup(host)
    strain.add_swap(host.machine)
    host.write("/sys/module/zswap/parameters/enabled", 1)
    with running(host, prefix=IN_CGROUP, memory_mib=640, **options) as vm:
        if vm.has_device:
            Agent(vm)
        finish = load(vm)
        used = int(host.read(f"{CGROUP}/memory.current"))
        host.write(f"{CGROUP}/memory.high", int(used * LIMIT_SHARE))
        time.sleep(SETTLE_SECONDS)
        before = vmstat(host, "zswpin") + vmstat(host, "pswpin")
        time.sleep(COUNT_SECONDS)
        swap_ins = vmstat(host, "zswpin") + vmstat(host, "pswpin") - before
        huge = HostProbe(vm).host_huge()
        if vm.has_device:
            vm.unload_driver()
        host.write(f"{CGROUP}/memory.high", "max")
        hot = finish()
        backed = sum(hot[frame] for frame in huge) / hot.total()
        figure(
            label, f"{used >> 20} MiB used, {swap_ins} swap-ins, {backed:.0%} of hot pages backed"
        )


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
