# SPDX-License-Identifier: GPL-2.0-or-later
"""A database and a JVM, in two VMs that want more huge pages than the daemon's limit."""

from collections.abc import Callable

from harness.loads import servers
from harness.loads.jvm import Jvm
from harness.loads.postgres import Postgres
from harness.machines.probe import Probe
from harness.machines.vm import Vm
from harness.peers.daemon import Daemon

LIMIT = "[shares]\nlimit = 768M\n"
JVM_LIVE_MIB = 512


class Rivals:
    """`boot` takes Vm's options. The daemon should have LIMIT as its configuration."""

    def __init__(self, daemon: Daemon, boot: Callable[..., Vm]) -> None:
        self.db_vm = boot(**servers.vm_options(**daemon.vm_options("db", "weight=1000")))
        self.jvm_vm = boot(**servers.vm_options(**daemon.vm_options("jvm", "weight=100")))
        self.jvm = Jvm(self.jvm_vm, JVM_LIVE_MIB)
        self.db = Postgres(self.db_vm)
        self.db.warm_up()
        self._db_pages = self.db.buffers() + self.db.hot_page_cache()
        self._jvm_pages = self.jvm.heap()
        self._probes = Probe(self.db_vm), Probe(self.jvm_vm)

    def backed(self) -> tuple[float, float]:
        """The database's buffers and hot page cache, and the JVM's heap"""
        return self._probes[0].backed(self._db_pages), self._probes[1].backed(self._jvm_pages)

    def verify(self) -> None:
        self.db.verify()
        self.jvm.verify()
