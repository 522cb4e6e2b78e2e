# SPDX-License-Identifier: GPL-2.0-or-later
"""A guest that lies, driven through qtest."""

import random
import time

from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import scenarios
from harness.loads.sharing import KSM, await_shares, held, start_ksm
from harness.machines.footprint import cpu_seconds, footprint, mappings
from harness.machines.probe import FRAME_BYTES, HostProbe, windows
from harness.peers import lies
from harness.peers.daemon import Daemon
from harness.peers.qtest_guest import COLD, HOT, HUGE, Run

SEED = 7
MAX_ADDED_MAPPINGS = 4096


def lie_for(liar, seconds, rand, ways=lies.ALL):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        rand.choice(ways)(liar, rand)


class Liar(VmTest):
    """:avocado: enable"""

    def test_an_honest_vm_keeps_its_share(self):
        rand = random.Random(SEED)
        daemon = Daemon(self.host, limit="256M")
        liar = self.qtest_guest(balloon=True, **daemon.vm_options("liar")).drive()
        liar.fill(lies.FRAMES)
        lies.all_hot(liar, rand)
        honest = self.boot(**daemon.vm_options("honest"))
        scenarios.allocate_heap(honest)
        wait_for(lambda: held([honest, liar]) == [64, 64], what="equal shares")

        probe, seen = HostProbe(honest), []
        for ways in [*([way] for way in lies.ALL), *[lies.ALL] * 3]:
            for _ in range(4):
                lie_for(liar, 0.5, rand, ways)
                seen.append(len(probe.host_huge()))

        # It says nothing at all, and then throws the device out.
        liar.fall_silent()
        for step in range(12):
            if step == 4:
                liar.eject()
            time.sleep(0.5)
            seen.append(len(probe.host_huge()))
        self.log.info("Of its 64 huge pages, the honest VM held at least %d", min(seen))
        self.assertGreaterEqual(min(seen), 0.95 * 64)
        self.assertLessEqual(held([liar])[0], 64)

        # The daemon still has its ear.
        honest.set("weight", 300)
        await_shares([honest, liar], [96, 32])

    def test_work_and_memory_are_bounded(self):
        rand = random.Random(SEED)
        liar = self.qtest_guest(device="budget=64M,x-rate=16", balloon=True).drive()
        liar.fill(lies.FRAMES)
        lies.all_hot(liar, rand)
        wait_for(lambda: held([liar]) == [32], what="the budget")
        lie_for(liar, 2, rand)

        ram, start = windows(liar), time.monotonic()
        before = footprint(self.host, liar.pid, ram)
        cpu, promotions = (
            cpu_seconds(self.host, liar.pid, "virtio-hugepage"),
            liar.query()["promotions"],
        )
        lie_for(liar, 8, rand)
        info = liar.query()
        cpu = cpu_seconds(self.host, liar.pid, "virtio-hugepage") - cpu
        seconds = time.monotonic() - start
        self.log.info("The worker took %.2f s of %.1f s", cpu, seconds)

        # Each reset would bring a full bucket, if the limit did not outlast it.
        self.assertLessEqual(info["promotions"] - promotions, 16 * (seconds + 2))
        self.assertGreater(info["rejected-requests"], 10)
        self.assertLess(cpu, 0.25 * seconds)
        self.assertLessEqual(held([liar])[0], 32)
        after = footprint(self.host, liar.pid, ram)
        self.assertLess(after.anonymous_kib, before.anonymous_kib + 4096)
        self.assertEqual(after.descriptors, before.descriptors)
        self.assertEqual(liar.logs(), "")

    def test_unplugged_memory_is_refused(self):
        liar = self.qtest_guest(
            args=[
                *("-m", "256M,maxmem=1G", "-object", "memory-backend-ram,id=more,size=128M"),
                *("-device", "virtio-mem-pci,memdev=more,addr=8,dynamic-memslots=off"),
            ]
        ).drive()
        (memory,) = liar.qmp("query-memory-devices")
        first = memory["data"]["memaddr"] // FRAME_BYTES
        liar.report(Run(first, 64, HUGE, HOT))
        wait_for(lambda: liar.query()["rejected-requests"] == 1, what="the refusal")
        self.assertEqual(liar.query()["guest-huge"], 0)
        self.assertEqual(HostProbe(liar).resident_pages(range(first, first + 64)), 0)


class LiarAndKsm(VmTest):
    """
    :avocado: enable
    :avocado: tags=emulated,slow
    """

    def test_a_cap_keeps_it_from_withholding_all(self):
        host = self.use_emulated_host(memory_mib=1024)
        daemon = Daemon(host, config="[device]\nmax-unmerged-percent = 80\n")
        liar = self.qtest_guest(**daemon.vm_options("liar")).drive()
        liar.fill(lies.FRAMES)
        liar.report(Run(1, 127, HUGE, HOT))
        start_ksm(host)
        probe = HostProbe(liar)
        wait_for(
            lambda: probe.merged_pages(lies.FRAMES) >= 0.18 * 128 * 512,
            seconds=180,
            pause=2,
            what="KSM to merge a fifth",
        )
        wait_for(lambda: len(probe.host_huge()) >= 0.75 * 128, seconds=180, what="the rest")

    def test_the_map_says_nothing_of_guessed_contents(self):
        host = self.use_emulated_host(memory_mib=1024)
        liar = self.qtest_guest(device="x-rate=1").drive()
        frames = range(10, 16)
        right, wrong = frames[::2], frames[1::2]
        liar.fill(right)
        for frame in wrong:
            liar.bus.write(frame * FRAME_BYTES, random.Random(frame).randbytes(FRAME_BYTES))
        liar.report(Run(frames.start, len(frames), HUGE, COLD))
        wait_for(lambda: liar.told_huge() >= set(frames), what="the host map")

        # Slowly, so that the device sees KSM run before KSM finds anything.
        host.write(f"{KSM}/pages_to_scan", 0)
        host.write(f"{KSM}/run", 1)
        wait_for(lambda: not liar.told_huge() & set(frames), what="the frames to be a secret")
        start_ksm(host)
        probe = HostProbe(liar)
        wait_for(lambda: probe.host_huge() & set(frames) == set(wrong), what="KSM's finds")
        liar.await_scans(3)
        self.assertEqual(liar.listen(), [])

        # Nor does the order in which they come back, or how long each takes.
        liar.report(Run(frames.start, len(frames), HUGE, HOT))
        order = {}

        def all_back():
            order.update(dict.fromkeys(sorted(liar.told_huge() & set(frames))))
            return len(order) == len(frames)

        wait_for(all_back, what="the promotions")
        self.assertEqual(list(order), list(frames))

    def test_a_checkerboard_over_512_gib(self):
        host = self.use_emulated_host(memory_mib=1024)
        # A guest may cause half of these.
        host.write("/proc/sys/vm/max_map_count", 2 * MAX_ADDED_MAPPINGS)
        liar = self.qtest_guest(
            memory_mib=512 << 10,
            machine="memory-backend=ram",
            args=["-object", "memory-backend-ram,id=ram,size=512G,reserve=off"],
        ).drive()
        before = most = mappings(host, liar.pid)
        frames = [frame for w in windows(liar) for frame in range(w.first, w.first + w.count)]

        def draw(phase, part):
            liar.report(*(Run(n, 1, HUGE, HOT if n % 2 == phase else COLD) for n in part))
            # Once this is refused, all before it have been read.
            liar.report(Run(0, 1, HUGE, HOT))
            wait_for(
                lambda: liar.query()["rejected-requests"] == phase + 1,
                seconds=300,
                what="the reports",
            )

        def await_advice(count):
            """Until this many more frames are taken from KSM: all would take an hour here."""
            goal = liar.query()["mergeable"] - count

            def done():
                nonlocal most
                most = max(most, mappings(host, liar.pid))
                return liar.query()["mergeable"] <= goal

            wait_for(done, seconds=400, pause=1, what="the advice")

        draw(0, frames)
        host.write(f"{KSM}/run", 1)
        # One by one, these would make twice the cap.
        await_advice(MAX_ADDED_MAPPINGS)
        draw(1, frames[:8192])
        await_advice(1024)
        self.log.info("QEMU had %d mappings, and then at most %d", before, most)
        self.assertIn(most - before, range(2000, MAX_ADDED_MAPPINGS + 1))
        liar.qmp(
            "object-add", qom_type="memory-backend-ram", id="more", size=1 << 24, prealloc=True
        )
