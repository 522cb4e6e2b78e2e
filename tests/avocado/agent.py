# SPDX-License-Identifier: GPL-2.0-or-later
"""The guest's agent. Page tables are the judge of what it did."""

import re

from harness.base.channel import CommandError
from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import redis, scenarios
from harness.loads.agent import (
    GENEROUS,
    PATIENCE,
    PROGRAM,
    Agent,
    Tenant,
    await_huge,
    huge_count,
    present_pages,
    set_thp,
    write_file,
)
from harness.machines.probe import Probe

SPARE_FRAMES = 16


def await_samples(agent, pid, count=4):
    """Three are enough for the agent to promote what is in use."""
    return agent.run(f"explain --samples {count} {pid}")


class Promotion(VmTest):
    """:avocado: enable"""

    def test_what_is_promoted_and_what_is_not(self):
        vm = self.boot(device="promote=off", prealloc=True)
        scenarios.scatter_host_pages(vm)
        # So khugepaged leaves plain regions alone, once THP is on again.
        set_thp(vm, "never")
        agent = Agent(vm, GENEROUS)
        work, refuser, forker = vm.workload, Tenant(vm, "refuser"), Tenant(vm, "forker")
        work.do("alloc heap 64 plain refused 4 base idle 4 plain")
        work.do("alloc sparse 4 plain/200 nearly 2 plain/400")
        work.do("hot heap", "hot refused", "hot sparse", "hot nearly", "once on")
        refuser.do("thp off", "alloc heap 4 plain", "hot heap")
        forker.do("alloc heap 4 plain", "hot heap", "fork")
        # A sample misses a process that is in the middle of a long munmap.
        wait_for(
            lambda: await_samples(agent, "$(pidof workload)"),
            lambda verdicts: "THP or promotion is off" in verdicts,
            seconds=PATIENCE,
            what="the verdicts",
        )
        self.assertEqual(huge_count(work, "heap"), 0)

        set_thp(vm, "madvise")
        self.await_coverage(vm, 0.9, seconds=PATIENCE)
        await_huge(work, "nearly", 1)
        await_samples(agent, refuser.pid, 2)
        laps, huge_met = map(int, work.do("once off"))
        self.assertGreater(laps, 4)
        self.assertEqual(huge_met, 0)
        for region in ("refused", "idle", "sparse"):
            self.assertEqual(huge_count(work, region), 0, region)
        self.assertEqual(present_pages(work, "sparse"), [200, 200])
        self.assertEqual(huge_count(refuser, "heap"), 0)
        self.assertEqual(huge_count(forker, "heap"), 0)
        # It did not even try, although the kernel would refuse some of these.
        self.assertNotIn("Invalid argument", agent.log())

        self.check_device_is_for_root(vm)
        self.check_exit_exec_and_unload(vm, agent, refuser, forker)
        agent.stop()

    def check_device_is_for_root(self, vm):
        vm.shell.run("mkdir -p /etc; echo nobody:x:65534:65534::/:/bin/sh >/etc/passwd")
        vm.shell.run("chmod 755 /; chmod 666 /dev/virtio-hugepage")
        for command in (f"su nobody -c '{PROGRAM} explain 1'", f"unshare -pf {PROGRAM} explain 1"):
            with self.assertRaisesRegex(CommandError, "needs root, outside any container"):
                vm.shell.run(command)

    def check_exit_exec_and_unload(self, vm, agent, leaver, changer):
        """At one promotion a second, both processes go while they still have a queue."""
        agent.reload(GENEROUS + "promotions-per-second = 1\n")
        leaver.do("thp on")
        for tenant in (leaver, changer):
            tenant.do("alloc more 64 plain", "hot more")
        for tenant in (leaver, changer):
            wait_for(lambda t=tenant: huge_count(t, "more"), seconds=PATIENCE, what="a promotion")
        leaver.close()
        changer.do("exec")
        changer.do("alloc idle 4 plain heap 2 plain")

        unload = "rmmod virtio_hugepage 2>/dev/null && echo gone; true"
        wait_for(lambda: vm.shell.run(unload), what="a pause between the agent's rounds")
        wait_for(lambda: "waiting for" in agent.log(), what="the agent to notice")
        vm.load_driver()
        changer.do("hot heap")
        await_huge(changer, "heap", 1)
        self.assertEqual(huge_count(changer, "idle"), 0)
        self.assertEqual(changer.bad_pages(), 0)


class Scarcity(VmTest):
    """:avocado: enable"""

    def contest(self, vm, spare, *rivals):
        """Frees a few host-huge frames, and returns how many each rival gets."""
        frames = set(vm.workload.frames(spare))
        vm.workload.do(f"free {spare}")
        return wait_for(
            lambda: [len(frames & set(work.frames(region))) for work, region in rivals],
            lambda won: sum(won) >= SPARE_FRAMES - 2,
            seconds=PATIENCE,
            pause=0.5,
            what="the frames to be taken",
        )

    def test_weights_and_a_recorded_profile(self):
        vm = self.boot(device="promote=off", prealloc=True, driver=False)
        set_thp(vm, "madvise")
        vm.workload.do(f"alloc first {2 * SPARE_FRAMES} huge second {2 * SPARE_FRAMES} huge")
        spare = {*vm.workload.frames("first"), *vm.workload.frames("second")}
        probe = Probe(vm)
        probe.split(probe.host_huge() - spare)
        vm.load_driver()
        wait_for(lambda: vm.query()["host-huge"] < 2 * len(spare), what="the device to notice")
        # Or the host's khugepaged would add to the supply.
        vm.set("budget", len(spare) * 2 << 20)

        light, heavy, known = (Tenant(vm, name) for name in ("light", "heavy", "known"))
        for tenant in (light, heavy):
            tenant.do("alloc heap 32 plain", "hot heap")
        known.do("thp off", "alloc upper 40 plain lower 40 plain", "hot upper")
        agent = Agent(vm, GENEROUS + f"[program {heavy.path}]\nweight = 300\n")
        rows = agent.run(f"record --samples 5 {known.pid}").splitlines()
        for_light, for_heavy = self.contest(vm, "first", (light, "heap"), (heavy, "heap"))
        self.assertGreaterEqual(for_heavy, 2 * for_light)
        self.assertGreater(for_light, 0)
        for tenant in (light, heavy):
            tenant.do("advise heap base")

        # Both will pay, and both will be hot. Among equals, the lower address would win.
        benefits = [int(row.split(",")[2]) for row in rows]
        self.assertEqual((min(benefits), max(benefits) > 0), (0, True), rows)
        profile = "".join(
            re.sub(r",\d+,", f",{10**11 if benefit else 10**10},", row, count=1) + "\r\n"
            for row, benefit in zip(rows, benefits, strict=True)
        )
        write_file(vm, "/tmp/known.csv", profile)
        agent.reload(GENEROUS + f"[program {known.path}]\nprofile = known.csv\n")
        address = known.do("address upper")
        known.do("thp on", "exec")
        known.do("alloc upper 40 plain lower 40 plain", "hot upper", "hot lower")
        self.assertNotEqual(known.do("address upper"), address)
        await_samples(agent, known.pid, 3)
        for_upper, for_lower = self.contest(vm, "second", (known, "upper"), (known, "lower"))
        self.assertGreater(for_upper, 4 * for_lower)

        agent.reload("[agent]\nweight = 3\n")
        self.assertIn("agent.conf:2: [agent] has no setting 'weight'", agent.log())
        self.assertEqual([tenant.bad_pages() for tenant in (light, heavy, known)], [0, 0, 0])
        agent.stop()


class Memory(VmTest):
    """:avocado: enable"""

    def test_eager_rows(self):
        vm = self.boot(memory_mib=512, prealloc=True)
        set_thp(vm, "madvise")
        work, eager, limited = vm.workload, Tenant(vm, "eager"), Tenant(vm, "limited")
        work.do("alloc heap 8 huge")

        limited.join_cgroup()
        limited.limit(32)
        limited.do("alloc heap 64 base/0")
        eager.do("alloc heap 8 base/1")
        start = int(eager.do("address heap")[0])
        rows = f"eager,mmap,1,addr,>,{start + (2 << 20)},addr,<,{start + (5 << 20)}\n"
        write_file(vm, "/tmp/eager.csv", rows)
        write_file(vm, "/tmp/limited.csv", f"eager,mmap,1,len,>,{60 << 20}\n")
        programs = "".join(
            f"[program {t.path}]\nprofile = {t.path}.csv\n" for t in (eager, limited)
        )
        agent = Agent(vm, GENEROUS + programs)

        wait_for(
            lambda: present_pages(eager, "heap"),
            lambda pages: pages == [1, 512, 256, 1],
            seconds=PATIENCE,
            what="the eager row's pages",
        )
        self.assertEqual(eager.bad_pages(), 0)
        eager.do("discard heap")
        await_samples(agent, "$(pidof workload)", 3)
        self.assertEqual(present_pages(eager, "heap"), [0] * 4)
        self.assertIn(sum(present_pages(limited, "heap")) // 256, range(8, 17))
        agent.stop()


class Slow(VmTest):
    """
    :avocado: enable
    :avocado: tags=slow
    """

    def test_redis_does_not_bloat(self):
        vm = self.boot(device="promote=off", prealloc=True, **redis.vm_options())
        scenarios.scatter_host_pages(vm)
        set_thp(vm, "never")
        server = redis.Redis(vm)
        least = server.rss_mib()
        server.stop()

        set_thp(vm, "madvise")
        agent = Agent(vm, GENEROUS)
        server = redis.Redis(vm)
        wait_for(server.hot_coverage, lambda c: c >= 0.9, seconds=PATIENCE, what="alignment")
        # Reading every key makes the thinned range hot too, which must not bloat it.
        for _ in range(4):
            self.assertEqual(server.wrong_keys(), 0)
            await_samples(agent, "$(pidof redis-server)", 1)
        self.assertLess(server.rss_mib(), 1.1 * least)
        agent.stop()

    def test_the_cpu_quota_holds(self):
        vm = self.boot(memory_mib=2560, prealloc=True)
        set_thp(vm, "madvise")
        config = "[agent]\npromotions-per-second = 1024\ngain-us-per-second = 4000\ncpu-percent = "
        agent = Agent(vm, config + "1")
        vm.workload.do("alloc heap 2048 plain", "hot heap")
        # A hundredth of five minutes
        wait_for(lambda: agent.cpu_seconds() >= 3, seconds=PATIENCE, what="its savings to go")
        # Without the quota it would be done by then. bench/agent.py measures its share of a CPU.
        await_samples(agent, "$(pidof workload)", 5)
        self.assertLess(huge_count(vm.workload, "heap"), 1024)
        agent.reload(config + "100")
        await_huge(vm.workload, "heap", 1024)

    def guest_on_base_pages(self, parameters=""):
        # Without a driver, the device would back the free frames too.
        vm = self.boot(device="promote=off", prealloc=True, driver=False)
        Probe(vm).split_share(1)
        wait_for(lambda: vm.query()["host-huge"] < 16, what="the device to see the split")
        vm.load_driver(parameters)
        vm.set("promote", True)
        vm.trace_bookings()
        wait_for(lambda: vm.driver_state()["state"] == "scarce", what="the host map")
        return vm

    def test_frames_that_the_host_did_not_back_are_not_booked_again(self):
        vm = self.guest_on_base_pages("booking_timeout=2")
        agent = Agent(vm, GENEROUS)

        def expiries_in_two_time_outs():
            before = vm.driver_figure("expiries")
            vm.await_rounds(5)
            return vm.driver_figure("expiries") - before

        vm.workload.do("alloc heap 64 huge")
        wait_for(expiries_in_two_time_outs, lambda frames: frames >= 16, what="idle bookings")
        # The agent goes on asking for them for minutes.
        wait_for(expiries_in_two_time_outs, (0).__eq__, seconds=90, what="the driver to stop")
        vm.workload.do("alloc more 64 huge")
        wait_for(expiries_in_two_time_outs, lambda frames: frames >= 16, what="a new try")
        agent.stop()

    def test_frames_are_prebacked_only_if_it_pays(self):
        vm = self.guest_on_base_pages()
        probe = Probe(vm)
        agent = Agent(vm, "[agent]\ngain-us-per-second = 1\n")
        vm.workload.do("alloc heap 64 huge", "hot heap")
        self.await_coverage(vm, 1, seconds=PATIENCE)
        await_samples(agent, "$(pidof workload)", 2)

        def booked_for_the_host():
            """The driver also books what khugepaged has made huge."""
            return len(vm.traced_bookings().keys() - probe.host_huge())

        # The driver alone would book a frame for each that was taken.
        self.assertLess(booked_for_the_host(), 8)
        agent.reload(GENEROUS)
        wait_for(booked_for_the_host, lambda frames: frames >= 16, what="bookings to be backed")
        agent.stop()

    def test_frames_are_prezeroed_for_the_next_burst(self):
        vm = self.boot(device="promote=off", prealloc=True, driver=False)
        vm.load_driver("booking_timeout=2 reserve_mib=0")
        scenarios.scatter_host_pages(vm)
        agent = Agent(vm)
        vm.workload.do("alloc first 128 huge")
        # By then the driver has forgotten the burst, and its own bookings have run out.
        await_samples(agent, "$(pidof workload)", 16)
        scenarios.await_bookings(vm, 16)
        agent.stop()
        wait_for(lambda: vm.driver_figure("booked") == 0, seconds=PATIENCE, what="an empty pool")
