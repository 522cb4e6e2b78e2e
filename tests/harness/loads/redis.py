# SPDX-License-Identifier: GPL-2.0-or-later
"""Ingens's recipe for bloat, scaled down, with real Redis in the guest."""

import shlex
from typing import Any

from harness.base.paths import Kernel
from harness.base.waiting import wait_for
from harness.loads.agent import THP, start_in_background
from harness.machines import initramfs
from harness.machines.probe import Probe, filled_ranges
from harness.machines.vm import Vm

THINNED_KEYS = 12000
HOT_KEYS = 6000
SOCKET = "/tmp/redis.sock"
CLI = f"redis-cli -s {SOCKET}"
# 8 KiB that differ from key to key, and the same 70% of the keys on every run
LUA = (
    "local function value(key) return string.rep(redis.sha1hex(key):sub(1, 32), 256) end "
    "local function doomed(key) return tonumber(redis.sha1hex(key):sub(33), 16) % 10 < 7 end "
)


def vm_options() -> dict[str, Any]:
    return {"root": initramfs.for_redis(Kernel.for_guests())}


def lua_for_keys(prefix: str, count: int, body: str) -> str:
    loop = f"for i = 1, {count} do local key = '{prefix}:' .. i {body} end"
    return f"{LUA} local n = 0 {loop} return n"


def for_keys(prefix: str, count: int, body: str) -> str:
    """A command that runs `body` for each key, and prints n."""
    return f"{CLI} eval {shlex.quote(lua_for_keys(prefix, count, body))} 0"


def start_server(vm: Vm, *, thp: bool = True) -> int:
    """By default, Redis itself turns transparent huge pages off."""
    pid = start_in_background(
        vm,
        f"redis-server --port 0 --unixsocket {SOCKET} --save '' --busy-reply-threshold 600000 "
        f"--disable-thp {'no' if thp else 'yes'} >/tmp/redis.log 2>&1",
    )
    wait_for(lambda: "PONG" in vm.shell.run(f"{CLI} ping 2>&1; true"), what="Redis")
    return pid


class Redis:
    """One key range is thinned out, and a second is kept whole and read all the time."""

    def __init__(self, vm: Vm) -> None:
        self._vm = vm
        # khugepaged takes minutes to do its worst; this brings that down to seconds.
        vm.shell.run(f"echo 100 >{THP}/khugepaged/scan_sleep_millisecs")
        self._pid = start_server(vm)

        fill = "redis.call('set', key, value(key))"
        vm.shell.run(for_keys("thinned", THINNED_KEYS, fill))
        before = filled_ranges(vm, self._pid)
        vm.shell.run(for_keys("hot", HOT_KEYS, fill))
        self._hot_ranges = filled_ranges(vm, self._pid).keys() - before.keys()
        vm.shell.run(
            for_keys("thinned", THINNED_KEYS, "if doomed(key) then redis.call('del', key) end")
        )
        vm.shell.run(f"{CLI} memory purge")
        read = for_keys(
            "hot",
            HOT_KEYS,
            "redis.call('getrange', key, 0, 7) redis.call('getrange', key, 4096, 4103)",
        )
        self._reader = start_in_background(vm, f"while {read}; do sleep 0.5; done >/dev/null 2>&1")

    def hot_coverage(self) -> float:
        """Of the ranges that the second key range filled"""
        ranges, host_huge = filled_ranges(self._vm, self._pid), Probe(self._vm).host_huge()
        return sum(ranges.get(at) in host_huge for at in self._hot_ranges) / len(self._hot_ranges)

    def rss_mib(self) -> float:
        line = self._vm.shell.run(f"grep ^Rss: /proc/{self._pid}/smaps_rollup")
        return int(line.split()[1]) / 1024

    def wrong_keys(self) -> int:
        check = "if redis.call('get', key) ~= {} then n = n + 1 end"
        thinned = for_keys(
            "thinned", THINNED_KEYS, check.format("(not doomed(key) and value(key))")
        )
        hot = for_keys("hot", HOT_KEYS, check.format("value(key)"))
        return int(self._vm.shell.run(thinned)) + int(self._vm.shell.run(hot))

    def stop(self) -> None:
        pids = f"{self._reader} {self._pid}"
        self._vm.shell.run(f"kill {pids}; wait {pids} 2>/dev/null; true")
