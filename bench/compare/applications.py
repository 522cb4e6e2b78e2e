# SPDX-License-Identifier: GPL-2.0-or-later
"""Workloads that ask for no huge page: PostgreSQL and a JVM, at their defaults."""

from compare.arithmetic import summarize
from compare.workloads import REQUESTS, Speed, Workload, hold_back
from harness.loads.jvm import Jvm
from harness.loads.postgres import Postgres
from harness.machines.probe import Pages
from harness.machines.vm import Vm


class Database(Workload):
    name = "postgres"

    def __init__(self, vm: Vm) -> None:
        self._db = Postgres(vm)
        self._backend = self._db.warm_up()[0]
        hold_back(vm, self._db.loads[0])

    def frames(self) -> list[int | None]:
        return self._db.frames(self._backend)

    def pages(self) -> Pages:
        return self._db.buffers() + self._db.hot_page_cache()

    def speed(self, seconds: int) -> Speed:
        return Speed(self._db.time_queries(f"-T {seconds}")[0])

    def latency_us(self) -> dict[str, float]:
        return summarize(self._db.time_queries(f"-t {REQUESTS}")[1])


class JavaHeap(Workload):
    name = "jvm"

    def __init__(self, vm: Vm, live_mib: int) -> None:
        self._jvm = Jvm(vm, live_mib)

    def frames(self) -> list[int | None]:
        return self._jvm.frames()

    def pages(self) -> Pages:
        return self._jvm.heap()

    def speed(self, seconds: int) -> Speed:
        return Speed(self._jvm.reads_per_second(seconds))


def start_applications(vm: Vm, jvm_live_mib: int) -> list[Workload]:
    return [JavaHeap(vm, jvm_live_mib), Database(vm)]
