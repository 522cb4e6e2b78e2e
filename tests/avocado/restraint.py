# SPDX-License-Identifier: GPL-2.0-or-later
"""The agent kills, holds and moves nothing that a stock guest would not.

Under THP `madvise`, Linux makes no huge page in plain memory. So a twin process that forbids
them shows what a stock guest does, at the same time and in the same VM.
"""

import re

from harness.base import paths
from harness.base.paths import Kernel
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import stalls
from harness.loads.agent import (
    GENEROUS,
    PATIENCE,
    THP,
    Agent,
    Tenant,
    await_huge,
    await_promotions,
    huge_count,
    present_pages,
    set_thp,
)
from harness.machines import initramfs
from harness.machines.machine import two_nodes
from harness.machines.process import kib_field
from harness.machines.vm import SMALL_MIB


class Restraint(VmTest):
    """:avocado: disable"""

    def guest(self, **options):
        kernel = Kernel.for_guests()
        files = initramfs.guest_files(kernel) | stalls.FILES | {"/bin/sharer": paths.SHARER}
        root = initramfs.build("restraint", kernel, files, stalls.MODULES)
        # With all RAM backed, no promotion waits for a recycled frame.
        vm = self.boot(memory_mib=SMALL_MIB, prealloc=True, root=root, **options)
        set_thp(vm, "madvise")
        return vm

    def twins(self, vm, name, *commands):
        """Ours and stock's, each in a cgroup"""
        pair = Tenant(vm, name), Tenant(vm, f"{name}-stock")
        pair[1].do("thp off")
        for tenant in pair:
            tenant.join_cgroup()
            tenant.do(*commands)
        return pair

    def frees_zero_pages(self):
        return not Kernel.for_guests().release.startswith("6.1.")


class Limits(Restraint):
    """:avocado: enable"""

    def test_nothing_is_killed_that_stock_lets_live(self):
        vm = self.guest()
        lazy = self.twins(vm, "lazy", "alloc heap 32 plain", "thin heap 128 lazy", "busy heap")
        full = self.twins(vm, "full", "alloc heap 32 plain", "busy heap", "pulse on")
        peaked = self.twins(vm, "peaked", "alloc heap 4 plain top 20 base", "free top", "busy heap")
        dense = self.twins(vm, "dense", "alloc heap 96 plain/490", "busy heap")
        for tenant in (*full, *peaked):
            tenant.limit(tenant.charged_mib("peak") + 1)
        for tenant in dense:
            tenant.limit(tenant.charged_mib() + 26)
        roomy, moved = Tenant(vm, "roomy"), Tenant(vm, "moved")
        moved.do("alloc heap 8 plain", "busy heap")
        for tenant in (roomy, moved):
            tenant.join_cgroup()
            tenant.limit(64)
        roomy.do("alloc heap 8 plain", "busy heap")

        agent = Agent(vm, GENEROUS)
        await_promotions(vm)
        self.check_lazily_freed_pages_stay_free(vm, lazy)
        self.check_the_copy_needs_room(full)
        self.check_the_copy_needs_room(peaked)
        self.check_no_hole_is_filled(dense)
        self.check_no_charge_moves(moved)
        await_huge(roomy, "heap", 4)
        agent.stop()

    def check_lazily_freed_pages_stay_free(self, vm, pair):
        """The limit comes only now, so it is not what held the agent back."""
        for tenant in reversed(pair):
            tenant.limit(42)
            tenant.do("alloc more 20 base")
            tenant.close()

    def check_the_copy_needs_room(self, pair):
        for tenant in reversed(pair):
            self.assertEqual((tenant.bad_pages(), huge_count(tenant, "heap")), (0, 0))
            tenant.close()

    def check_no_hole_is_filled(self, pair):
        for tenant in reversed(pair):
            tenant.do("alloc more 24 base")
            self.assertEqual(set(present_pages(tenant, "heap")), {490})
            tenant.close()

    def check_no_charge_moves(self, tenant):
        self.assertLess(tenant.charged_mib(), 2)

    def test_memory_is_given_back(self):
        vm = self.guest()
        agent = Agent(vm, GENEROUS)
        heap = "alloc heap 16 plain", "busy heap"
        pairs = {how: self.twins(vm, how, *heap) for how in ("now", "unmap", "forker")}
        filled, _ = self.twins(vm, "filled", "alloc heap 8 plain/500", "busy heap")
        for ours, _ in pairs.values():
            await_huge(ours, "heap", 8)
        await_huge(filled, "heap", 4)
        self.check_freed_parts(pairs["now"], "now")
        self.check_freed_parts(pairs["unmap"], "unmap")
        self.check_a_new_limit(filled)
        self.check_a_snapshot_by_fork(vm, pairs["forker"][0])
        agent.stop()

    def check_freed_parts(self, pair, how):
        """Go's scavenger frees in the first way, and a JVM or brk() in the second."""
        ours, stock = pair
        for tenant in pair:
            tenant.do(f"thin heap 100 {how}")
        wait_for(
            lambda: ours.charged_mib() - stock.charged_mib(),
            lambda held: held < 1,
            what="the freed parts of huge pages",
        )

    def check_a_new_limit(self, tenant):
        tenant.limit(64)
        if self.frees_zero_pages():
            wait_for(lambda: max(present_pages(tenant, "heap")) <= 500, what="the filled holes")
        self.assertEqual(tenant.bad_pages(), 0)

    def check_a_snapshot_by_fork(self, vm, tenant):
        def splits():
            return int(vm.shell.run("grep '^thp_split_page ' /proc/vmstat").split()[1])

        before = splits()
        tenant.do("snapshot heap")
        wait_for(lambda: splits() >= before + 8, what="the copied huge pages to be split")
        tenant.do("alloc more 4 plain", "busy more")
        await_promotions(vm)
        self.assertEqual([huge_count(tenant, name) for name in ("heap", "more")], [0, 0])
        self.assertEqual(tenant.bad_pages(), 0)


class Pressure(Restraint):
    """:avocado: enable"""

    def test_splits_need_stalls_and_must_free_something(self):
        vm = self.guest()
        work = vm.workload
        # Neither of these may make or split a huge page meanwhile.
        vm.shell.run(f"echo 0 >{THP}/shrink_underused; echo 0 >{THP}/khugepaged/max_ptes_none")
        work.do("alloc busy 8 huge unused 8 huge/16 cold 8 huge", "hot busy", "hot unused")
        work.do(f"alloc ballast {int(vm.meminfo_mib('MemTotal')) // 4 * 2} base")
        agent = Agent(vm, GENEROUS + "pressure-percent = 50\n")

        def huge_after(samples):
            agent.run(f"explain --samples {samples} $(pidof workload)")
            return [huge_count(work, name) for name in ("busy", "unused", "cold")]

        # A huge page is cold after eight samples.
        self.assertEqual(huge_after(10), [4, 4, 4])
        throttled = stalls.stall_on_memory(vm)
        if self.frees_zero_pages():
            await_huge(work, "unused", 0)
            self.assertEqual(present_pages(work, "unused"), [16] * 4)
        self.assertEqual(huge_after(2)[::2], [4, 4])
        throttled.close()
        agent.stop()


class Wishes(Restraint):
    """:avocado: enable"""

    def test_what_programs_and_the_administrator_ask_for(self):
        node_mib = Kernel.for_guests().memory_mib(SMALL_MIB) // 2
        vm = self.guest(args=two_nodes(node_mib, "0-1", backend="prealloc=on"))
        locked, spread, named = (Tenant(vm, name) for name in ("locked", "spread", "named"))
        spread.do("interleave")
        for tenant in (locked, spread, named):
            tenant.do("alloc heap 8 plain", "busy heap")
        locked.do("lock heap")
        vm.shell.run(f"echo never >{THP}/defrag")
        agent = Agent(vm, GENEROUS + f"[program {named.path}]\npromote = off\n")
        self.check_defrag(vm, agent)
        await_promotions(vm)
        for tenant in (locked, spread, named):
            self.assertEqual(huge_count(tenant, "heap"), 0, tenant.path)
        self.check_both_nodes(vm, spread)
        agent.reload(GENEROUS)
        await_huge(named, "heap", 4)
        self.check_shmem_enabled_by_size(vm)
        self.check_unload_while_the_agent_waits(vm, agent)
        agent.stop()

    def check_defrag(self, vm, agent):
        vm.workload.do("alloc heap 4 plain", "busy heap")
        verdicts = agent.run("explain --samples 4 $(pidof workload)")
        huge = huge_count(vm.workload, "heap")
        vm.shell.run(f"echo madvise >{THP}/defrag")
        self.assertEqual(huge, 0)
        self.assertIn("defrag forbids it", verdicts)

    def check_both_nodes(self, vm, tenant):
        start = int(tenant.do("address heap")[0])
        line = vm.shell.run(f"grep ^{start:x} /proc/{tenant.pid}/numa_maps")
        self.assertEqual(re.findall(r" N\d=(\d+)", line), ["1024", "1024"])

    def check_shmem_enabled_by_size(self, vm):
        """Linux 6.1 has no such setting."""
        if Kernel.for_guests().release.startswith("6.1."):
            return
        vm.shell.run(f"echo never >{THP}/shmem_enabled")
        vm.shell.run(f"echo advise >{THP}/hugepages-2048kB/shmem_enabled")
        vm.shell.run("taskset 1 sharer anon 8 >/dev/null 2>&1 &")
        wait_for(
            lambda: kib_field(vm.shell.run("cat /proc/meminfo"), "ShmemHugePages"),
            what="huge pages in shared memory",
        )

    def check_unload_while_the_agent_waits(self, vm, agent):
        def agent_waits():
            return "madvise_collapse" in vm.shell.run(f"cat /proc/{agent.pid}/stack")

        stalled = stalls.StalledFile(vm, "hold")
        try:
            # An ordinary collapse is over by the second look.
            wait_for(
                lambda: agent_waits() and vm.shell.run("sleep 1; echo .") and agent_waits(),
                seconds=PATIENCE,
                what="the agent to wait for the mmap lock",
            )
            vm.unload_driver()
        finally:
            stalled.close()
        wait_for(lambda: "waiting for" in agent.log(), what="the agent to notice")
