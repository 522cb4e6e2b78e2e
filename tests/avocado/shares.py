# SPDX-License-Identifier: GPL-2.0-or-later
"""The real daemon shares a limit among real VMs."""

import json

from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.loads import scenarios
from harness.loads.sharing import await_shares, held, moved_frames
from harness.machines.probe import Probe
from harness.peers.daemon import Daemon


class Shares(VmTest):
    """:avocado: enable"""

    def busy_vm(self, daemon, name, weight):
        vm = self.boot(**daemon.vm_options(name, f"weight={weight}"))
        scenarios.allocate_heap(vm)
        return vm

    def test_weights(self):
        daemon = Daemon(self.host, limit="256M")
        first = self.busy_vm(daemon, "first", 100)
        await_shares([first], [128])
        self.await_coverage(first, 0.9)

        late = self.busy_vm(daemon, "late", 300)
        await_shares([first, late], [32, 96])
        self.await_coverage(late, 0.65)

        first.set("weight", 300)
        daemon.ctl("set", "late", "weight=100")
        await_shares([first, late], [96, 32])

        # VMs keep their budgets without the daemon, and its successor moves nothing.
        wait_for(lambda: moved_frames([first, late], 3) == 0, what="the shares to settle")
        before = held([first, late])
        daemon.kill()
        self.assertEqual(moved_frames([first, late], 3), 0)
        self.assertFalse(first.is_linked())
        daemon.start()
        wait_for(lambda: first.is_linked() and late.is_linked(), what="the links")
        self.assertLessEqual(moved_frames([first, late], 4), 2)
        await_shares([first, late], before)

        third = self.busy_vm(daemon, "third", 200)
        await_shares([late, third, first], [128 / 6, 128 / 3, 128 / 2])

        self.finish(third)
        first.workload.do("cold heap")
        # Its kernel's frames stay active. Each idle one is charged like four of those.
        active = wait_for(
            lambda: next(v["active"] for v in daemon.ask("status")["vms"] if v["name"] == "first"),
            lambda frames: frames < scenarios.HEAP_FRAMES / 2,
            seconds=90,
            what="the heap to turn idle",
        )
        share = (4 * 128 - 3 * active) / 7
        await_shares([late, first], [share, 128 - share])

    def test_the_operator_sees_what_the_page_tables_hold(self):
        daemon = Daemon(self.host, limit="128M", config="[daemon]\nlease-seconds = 2\n")
        name = 'we"b\\<1>'
        vm = self.busy_vm(daemon, name, 100)
        self.await_coverage(vm, 0.49)

        def both_views():
            (status,) = daemon.ask("status")["vms"]
            shown = status["name"], status["state"], status["aligned"], status["budget"]
            return shown, (name, "capped", Probe(vm).picture().aligned, 64)

        wait_for(both_views, lambda both: both[0] == both[1], what="status to match page tables")
        picture = Probe(vm).picture()
        left_out = next(frame for frame in picture.region if frame not in picture.host_huge)
        self.assertEqual(daemon.ask("explain", name, str(left_out))["verdict"], "over-budget")
        huge = {
            frame
            for run in daemon.ask("map", name)["runs"]
            for frame in range(run["first"], run["first"] + run["count"])
            if run["host"] == "huge"
        }
        self.assertEqual(huge, picture.host_huge)
        self.assertIn(f"domain={json.dumps(name)}", daemon.ctl("metrics"))

        (seen,) = (v for v in daemon.ask("doctor")["vms"] if v["pid"] == vm.pid)
        self.assertAlmostEqual(seen["host_huge_bytes"] >> 21, len(huge), delta=4)

        # The lease ends, and with it the budget.
        daemon.kill()
        self.await_coverage(vm, 0.95)
