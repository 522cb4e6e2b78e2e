# SPDX-License-Identifier: GPL-2.0-or-later
"""A host that has really run out of huge pages."""

from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads.sharing import fragment, held
from harness.machines.probe import FRAME_BYTES
from harness.peers.daemon import Daemon
from harness.peers.qtest_guest import HOT, HUGE, Run

FRAMES = range(4, 132)
# A split frees the parts of a huge page that are all zeros.
GAPPY = FRAMES[:12]
GAP_BYTES = 128 << 10


class Scarcity(VmTest):
    """
    :avocado: enable
    :avocado: tags=emulated
    """

    def assert_starves(self, vm, most):
        """It says so, and backs off."""
        wait_for(lambda: vm.query()["state"] == "starved", what="the late VM to starve")
        failures = vm.query()["promotion-failures"]
        vm.await_scans(4)
        self.assertLess(vm.query()["promotion-failures"], failures + 10)
        self.assertLess(held([vm])[0], most)

    def test_a_late_vm_gets_its_half(self):
        host = self.use_emulated_host(memory_mib=1280)
        daemon = Daemon(host)
        # They have no CPUs, since emulated KVM is slow at base page faults.
        first = self.qtest_guest(memory_mib=288, **daemon.vm_options("first")).drive()
        first.fill(FRAMES)
        for gap in range(GAPPY.start * FRAME_BYTES, GAPPY.stop * FRAME_BYTES, 2 * GAP_BYTES):
            first.bus.do("memset", gap, GAP_BYTES, 0)
        # They are the coldest, and so the first to be given up.
        first.report(
            Run(GAPPY.start, len(GAPPY), HUGE, HOT // 2),
            Run(GAPPY.stop, len(FRAMES) - len(GAPPY), HUGE, HOT),
        )
        fragment(host)
        late = self.qtest_guest(memory_mib=288, **daemon.vm_options("late", "promote=off")).drive()
        # Only the daemon can tell of a launched VM.
        if not late.launch:
            daemon.kill()
        late.fill(FRAMES)
        late.report(Run(FRAMES.start, len(FRAMES), HUGE, HOT))
        total = sum(held([first, late]))

        self.assertLess(held([late])[0], 0.25 * total)
        late.set("promote", True)
        if not late.launch:
            self.assert_starves(late, 0.25 * total)
            daemon.start()
        shares = wait_for(
            lambda: held([first, late]),
            lambda now: now[1] >= 0.45 * sum(now),
            seconds=400,
            pause=2,
            what="the late VM's half",
        )
        self.assertGreater(sum(shares), 0.95 * total)
        self.assertGreater(first.query()["demotions"], 0.3 * total)
