# SPDX-License-Identifier: GPL-2.0-or-later
"""Real programs at their default settings get host huge pages for all their hot memory."""

from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import scenarios, servers
from harness.loads.agent import THP, Agent
from harness.loads.postgres import Postgres
from harness.loads.rivals import LIMIT, Rivals
from harness.machines.probe import Probe
from harness.peers.daemon import Daemon


class Database(VmTest):
    """:avocado: enable"""

    def await_backed(self, vm, *memories):
        probe = Probe(vm)
        wait_for(
            lambda: min(map(probe.backed, memories)),
            lambda backed: backed >= 0.95,
            what="the memory to be backed",
        )

    def test_buffers_and_page_cache(self):
        daemon = Daemon(self.host)
        vm = self.boot(driver=False, **servers.vm_options(**daemon.vm_options("db")))
        # Linux aligns the buffers only under this setting. PostgreSQL gives no advice.
        vm.shell.run(f"echo advise >{THP}/shmem_enabled")
        db = Postgres(vm)
        backends = db.warm_up()
        self.check_buffers_and_page_cache_come_back(daemon, vm, db)

        vm.shell.run(f"echo never >{THP}/shmem_enabled")
        agent = Agent(vm)
        wait_for(lambda: "shmem_enabled forbids it" in agent.log(), what="the agent's advice")
        self.assertEqual(vm.meminfo_mib("ShmemHugePages"), 0)
        self.check_buffers_are_aligned_in_every_backend(vm, db, backends)
        db.verify()

    def check_buffers_and_page_cache_come_back(self, daemon, vm, db):
        probe = Probe(vm)
        buffers, cache = db.buffers(), db.page_cache()
        for driver in (False, True):
            if driver:
                vm.load_driver()
            vm.set("promote", False)
            self.await_state(vm, "disabled", "promote is off")
            probe.split_share(scenarios.SPLIT_SHARE, seed=driver)
            self.assertLess(max(probe.backed(buffers), probe.backed(cache)), 0.7)
            lost = (buffers + cache).total() * 4096 * (1 - probe.backed(buffers + cache))
            wait_for(
                lambda: daemon.ask("status")["vms"][0]["unbacked_bytes"],
                lambda unbacked, lost=lost: unbacked >= 0.8 * lost,
                what="status to show the loss",
            )
            vm.set("promote", True)
            self.await_backed(vm, buffers, cache)
            wait_for(
                lambda: vm.query()["in-use"],
                lambda in_use: in_use["unbacked"] < 0.05 * in_use["backed"],
                what="QMP to show the recovery",
            )

    def check_buffers_are_aligned_in_every_backend(self, vm, db, backends):
        def await_coverage():
            wait_for(
                lambda: min(map(db.coverage, backends)),
                lambda coverage: coverage >= 0.9,
                seconds=120,
                pause=1,
                what="the buffers to be aligned",
            )

        self.assertEqual(max(map(db.coverage, backends)), 0)
        Probe(vm).split_share(1)
        vm.shell.run(f"echo advise >{THP}/shmem_enabled")
        await_coverage()
        backends += db.start_load(1)
        Probe(vm).split_share(1)
        await_coverage()

    def test_a_database_keeps_its_share_beside_a_jvm(self):
        """:avocado: tags=slow"""
        daemon = Daemon(self.host, config=LIMIT)
        rivals = Rivals(daemon, self.boot)
        wait_for(
            rivals.backed,
            lambda backed: backed[0] >= 0.95 and backed[1] < 0.8,
            seconds=120,
            what="the shares",
        )
        # Longer than any heat lasts that is not renewed
        for _ in range(15):
            rivals.db_vm.await_rounds(3)
            self.assertGreaterEqual(rivals.backed()[0], 0.95)
        daemon.reload("")
        wait_for(rivals.backed, lambda backed: min(backed) >= 0.95, what="both to be backed")
        rivals.verify()
