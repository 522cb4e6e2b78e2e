# SPDX-License-Identifier: GPL-2.0-or-later
"""Every kind of fault, over and over, under real KVM. Parameters: minutes, seed."""

import time
from collections import Counter

from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads.sharing import KSM, start_ksm
from harness.loads.soak import LIMIT_FRAMES, RESIDENTS, Fleet
from harness.machines.footprint import footprint
from harness.machines.probe import windows

# What the allocators' caches and a passing thread or connection may add
SLACK = {"anonymous_kib": 2048, "descriptors": 1, "mappings": 8}


class Soak(VmTest):
    """
    :avocado: enable
    :avocado: tags=emulated,slow
    """

    timeout = 24 * 3600

    def assert_no_growth(self, name, samples):
        """The first third is for warming up."""
        third = len(samples) // 3
        for field, slack in SLACK.items():
            earlier = max(getattr(sample, field) for sample in samples[: 2 * third])
            middle, last = (
                min(getattr(sample, field) for sample in part)
                for part in (samples[third : 2 * third], samples[2 * third :])
            )
            end = getattr(samples[-1], field)
            self.log.info(
                "%s, %s: floor %d, then %d; %d at the end", name, field, middle, last, end
            )
            self.assertLessEqual(last, middle + slack, f"{name} grows in {field}")
            self.assertLessEqual(end, earlier + slack, f"{name} grows in {field}")

    def await_ceiling(self, fleet):
        start = time.monotonic()
        try:
            wait_for(
                fleet.aligned,
                lambda n: n >= 0.9 * LIMIT_FRAMES,
                seconds=300,
                pause=1,
                what="the coverage",
            )
        except TimeoutError:
            self.log.error("%s", fleet.describe())
            raise
        return time.monotonic() - start

    def test_soak(self):
        seconds = 60 * float(self.params.get("minutes", default=8))
        host = self.use_emulated_host(memory_mib=2816, stock_qemu=True)
        fleet = Fleet(host, int(self.params.get("seed", default=1)))
        start_ksm(host, pages=500)
        self.await_ceiling(fleet)
        ram = {name: windows(fleet.vms[name]) for name in RESIDENTS}
        qemus = {name: [] for name in RESIDENTS}
        done, waits, daemon, merged = Counter(), [], [], 0

        start = time.monotonic()
        while time.monotonic() - start < seconds:
            for fault in fleet.faults():
                if time.monotonic() - start > seconds and len(done) == len(set(fleet.faults())):
                    break
                # The last daemon must live long enough to show a leak.
                if fault == fleet.kill_the_daemon:
                    if done[fault.__name__] and time.monotonic() - start > seconds / 2:
                        continue
                    daemon.clear()
                fault()
                # A fault can take a moment to tell.
                time.sleep(3)
                waits.append(3 + self.await_ceiling(fleet))
                done[fault.__name__] += 1
                for name, samples in qemus.items():
                    samples.append(footprint(host, fleet.vms[name].pid, ram[name]))
                daemon.append(footprint(host, fleet.daemon.pid))
                merged = max(merged, int(host.read(f"{KSM}/pages_sharing")))
                self.log.info(
                    "%s: %.0f s, %s",
                    fault.__name__,
                    waits[-1],
                    [each[-1] for each in (*qemus.values(), daemon)],
                )

        while len(daemon) < 6:
            fleet.change_a_weight()
            self.await_ceiling(fleet)
            daemon.append(footprint(host, fleet.daemon.pid))
        self.log.info("%.0f minutes of %s", (time.monotonic() - start) / 60, dict(done))
        waits.sort()
        self.log.info("Back after %.0f s, at worst %.0f s", waits[len(waits) // 2], waits[-1])
        self.log.info("KSM merged up to %d pages", merged)
        for vm in fleet.vms.values():
            vm.check_health()
        self.assertEqual(host.machine.kernel_trouble(), [])
        self.assertGreater(merged, 1024)
        for name, samples in qemus.items():
            self.assert_no_growth(f"the QEMU of {name}", samples)
        self.assert_no_growth("the daemon", daemon)
