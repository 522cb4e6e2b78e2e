# SPDX-License-Identifier: GPL-2.0-or-later
"""On a healthy host, the daemon watches for changes, and the engines sleep."""

import time

from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.machines.probe import HostProbe
from harness.peers.daemon import Daemon

FRAMES = range(4, 36)
WINDOW_SECONDS = 40
SAFETY_SCAN_SECONDS = 30


class EngineRest(VmTest):
    """
    :avocado: enable
    :avocado: tags=emulated
    """

    def test_engines_sleep_until_a_split(self):
        # Nothing else splits huge pages on a host of our own.
        daemon = Daemon(self.use_emulated_host(memory_mib=1024, stock_qemu=True))
        vms = [
            self.qtest_guest(carrier=carrier, **daemon.vm_options(carrier))
            for carrier in ("device", "launcher")
        ]
        for vm in vms:
            vm.fill(FRAMES)
        for vm in vms:
            wait_for(vm.query, lambda now: now.get("host-huge", 0) >= len(FRAMES), what="a scan")
            vm.await_scans(2)

        # The last sign takes two ticks to arrive and to be served.
        time.sleep(3)
        before = [vm.engine_wakeups() for vm in vms]
        time.sleep(WINDOW_SECONDS)
        wakeups = [vm.engine_wakeups() - start for vm, start in zip(vms, before, strict=True)]
        self.log.info("wake-ups in %d s: %s", WINDOW_SECONDS, wakeups)
        for count in wakeups:
            self.assertIn(count, range(1, WINDOW_SECONDS // 10 + 1))

        # After a scan, the next safety scan is too far off to find the split.
        for vm in vms:
            probe = HostProbe(vm)
            vm.await_scans(1)
            probe.split(FRAMES)
            wait_for(
                probe.host_huge,
                lambda now: now >= set(FRAMES),
                seconds=SAFETY_SCAN_SECONDS * 2 // 3,
                what="the repair",
            )
