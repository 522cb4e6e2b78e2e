# SPDX-License-Identifier: GPL-2.0-or-later
"""The same seeded stories with and without us, near a memory limit.

Run more of them with -p first=SEED -p stories=COUNT.
"""

from harness.case import VmTest
from harness.loads import strain
from harness.loads.stories import Story


class Differential(VmTest):
    """:avocado: enable"""

    timeout = 7200

    def seeds(self):
        first = int(self.params.get("first", default=1))
        return range(first, first + int(self.params.get("stories", default=3)))

    def compare(self, seed, story, stock, ours):
        self.log.info("story %d: %s: stock %s, ours %s", seed, " ".join(story.told), stock, ours)
        return [seed] if ours.kills > stock.kills else []

    def test_on_the_host(self):
        """:avocado: tags=emulated"""
        host = self.use_emulated_host(memory_mib=1024, stock_qemu=True)
        host.write("/sys/fs/cgroup/cgroup.subtree_control", "+memory")
        strain.add_swap(host.machine)
        killed = []
        for seed in self.seeds():
            peak_mib = Story(host, seed, None).tell().peak_mib
            stock = Story(host, seed, None).tell(peak_mib)
            story = Story(host, seed, "launcher" if seed % 2 else "device")
            killed += self.compare(seed, story, stock, story.tell(peak_mib))
        self.assertEqual(killed, [])
