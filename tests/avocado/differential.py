# SPDX-License-Identifier: GPL-2.0-or-later
"""The same seeded stories with and without us, near a memory limit.

Run more of them with -p first=SEED -p stories=COUNT.
"""

from functools import partial

from harness.base import paths
from harness.case import VmTest
from harness.loads import strain
from harness.loads.agent import GENEROUS, Agent, set_thp
from harness.loads.guest_stories import RECLAIM, GuestStory, tell
from harness.loads.stories import COLD_SECONDS, Story
from harness.peers.daemon import Daemon
from harness.peers.fake_device import qtest_args
from harness.peers.level_teller import LevelTeller

# So many stories fit in the guest at once.
BATCH = 8
FRAME_PAGES = 512
CARRIERS = ("device", "launcher", "attach")


class Differential(VmTest):
    """:avocado: enable"""

    timeout = 7200

    def seeds(self, count):
        first = int(self.params.get("first", default=1))
        return range(first, first + int(self.params.get("stories", default=count)))

    def compare(self, seed, story, stock, ours):
        self.log.info("story %d: %s: stock %s, ours %s", seed, " ".join(story.told), stock, ours)
        return [seed] if ours.kills > stock.kills else []

    def test_on_the_host(self):
        """:avocado: tags=emulated"""
        host = self.use_emulated_host(memory_mib=1024, programs=[paths.ATTACH], stock_qemu=True)
        host.write("/sys/fs/cgroup/cgroup.subtree_control", "+memory")
        strain.add_swap(host.machine)
        daemon = Daemon(host, config=f"[device]\ncold-seconds = {COLD_SECONDS}\n")
        killed = []
        for seed in self.seeds(len(CARRIERS)):
            peak_mib = Story(host, seed, None, daemon).tell().peak_mib
            stock = Story(host, seed, None, daemon).tell(peak_mib)
            story = Story(host, seed, CARRIERS[seed % len(CARRIERS)], daemon)
            killed += self.compare(seed, story, stock, story.tell(peak_mib))
        self.assertEqual(killed, [])

    def test_in_the_guest(self):
        self.tell_in_guest(self.boot(**strain.vm_options(device="")), lambda: None)

    def test_in_the_guest_of_a_short_host(self):
        """:avocado: tags=slow"""
        channel = self.host.channel()
        vm = self.boot(**strain.vm_options(args=qtest_args(channel), carrier="device"))
        host = LevelTeller(vm, channel)

        def make_short():
            host.take_over()
            host.tell("short")

        self.tell_in_guest(vm, make_short)

    def tell_in_guest(self, vm, after_loading):
        set_thp(vm, "madvise")
        strain.add_swap(vm)
        # The stories wait for the agent to take samples of this.
        vm.workload.do("alloc witness 2 plain")
        seeds, killed, swapped, huge_bytes = self.seeds(BATCH), [], [], 0
        for batch in (seeds[at : at + BATCH] for at in range(0, len(seeds), BATCH)):
            free = [GuestStory(vm, seed, "free") for seed in batch]
            tell(free)
            needs = {seed: story.need_mib for seed, story in zip(batch, free, strict=True)}
            stock = tell([GuestStory(vm, seed, "stock", need) for seed, need in needs.items()])
            # A kill that stock suffers is no complaint about us.
            vm.shell.run("dmesg -c >/dev/null")

            vm.load_driver()
            after_loading()
            agent = Agent(vm, GENEROUS)
            stories = [GuestStory(vm, seed, "ours", need) for seed, need in needs.items()]
            ours = tell(stories, partial(agent.run, "explain --samples 4 $(pidof workload)"))
            agent.stop()
            vm.unload_driver()
            for seed, story, theirs, own in zip(batch, stories, stock, ours, strict=True):
                killed += self.compare(seed, story, theirs, own)
                # Which pages a forced reclaim takes is a matter of chance.
                if RECLAIM not in story.told and not theirs.swap_ins and own.swap_ins > FRAME_PAGES:
                    swapped.append(seed)
            huge_bytes += sum(story.most_huge_bytes for story in stories)
        self.assertEqual(killed, [])
        self.assertEqual(swapped, [], "only we made these stories swap")
        self.assertGreater(huge_bytes, 0, "the agent took no part")
