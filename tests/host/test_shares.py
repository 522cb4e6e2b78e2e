# SPDX-License-Identifier: GPL-2.0-or-later
"""Budgets, as devices see them."""

import os
import time

from rig import FRAGMENTED, Device, Rig

from harness.peers import link


class Limit(Rig):
    def setUp(self):
        super().setUp()
        self.start("--limit=256M")

    def test_weights_and_changes(self):
        first = self.add(b"first")
        self.until_held(128)
        late = self.add(b"late", weight=300)
        self.until(lambda: self.assertLessEqual(first.held + late.held, 128) or late.held == 96)
        first.report.weight = 900
        self.until_held(96, 32)
        self.ctl("set", "late", "weight=900")
        self.until_held(64, 64)
        self.ctl("set", "late", "weight=default", "budget=20M")
        self.until_held(118, 10)
        self.devices.pop().link.close()
        self.until_held(128)

    def test_three_vms(self):
        for weight in (100, 200, 300):
            self.add(b"vm%d" % weight, weight=weight)
        self.until_held(21, 43, 64)

    def test_idle_pages_go_to_the_busy(self):
        idle = self.add(b"idle")
        self.add(b"busy")
        self.until_held(64, 64)
        idle.node.active = 0
        self.until(lambda: self.devices[1].held >= 102)

    def test_jitter_moves_nothing(self):
        small = self.add(b"small", demand=22)
        big = self.add(b"big")
        self.until_held(22, 106)
        before = big.report.demotions + small.report.demotions
        for demand in (20, 22, 21, 20, 22):
            small.node.demand = small.node.active = demand
            self.until(lambda d=demand: self.status()["vms"][1]["demand"] == d)
            self.await_round()
        self.assertEqual(big.report.demotions + small.report.demotions, before)

    def test_liar_cannot_cut_a_guarantee(self):
        liar = self.add(b"liar", frames=link.NONE)
        liar.obeys = False
        liar.node = link.NodeReport(0, link.NODE_STARVED, *[link.NONE] * 4)
        honest = self.add(b"honest")
        self.until(lambda: honest.held == 64 and liar.budgets == {0: 64})

    def test_restart_restores_the_shares(self):
        vms = [self.add(b"a"), self.add(b"b")]
        self.ctl("set", "b", "weight=300")
        self.until_held(32, 96)
        demotions = [vm.report.demotions for vm in vms]
        self.kill()
        self.start("--limit=256M", config="[daemon]\nreconnect-seconds = 60")
        for vm, awaited in zip(vms, (1, 0), strict=True):
            time.sleep(0.4)
            vm.connect()
            self.devices.append(vm)
            self.until(lambda n=awaited: self.status()["awaited_vms"] == n)
        self.until(lambda: all(vm.grant for vm in vms))
        self.assertEqual([vm.budgets for vm in vms], [{0: 32}, {0: 96}])
        self.assertEqual([vm.report.demotions for vm in vms], demotions)

    def test_restart_gives_up_on_the_missing(self):
        self.add(b"gone")
        self.stop()
        self.start("--limit=256M", config="[daemon]\nreconnect-seconds = 1")
        self.add(b"new")
        self.until_held(128)


class NoLimit(Rig):
    def test_healthy_host_sets_no_budget(self):
        self.write("root/proc/buddyinfo", "Node 0, zone Normal 9 0 0 0 0 0 0 0 0 0 900\n")
        self.start()
        self.pool = 0
        rich, poor = self.add(b"rich", held=128), self.add(b"poor")
        self.until(lambda: self.status()["vms"][0]["nodes"][0]["starved"])
        self.await_round()
        self.assertEqual(self.status()["nodes"][0]["scarce"], 0)
        self.assertEqual((rich.budgets, poor.budgets, poor.welcome.lease_seconds), ({}, {}, 60))

    def test_scarcity_is_shared_on_its_node(self):
        self.write("root/proc/buddyinfo", FRAGMENTED + FRAGMENTED.replace("Node 0", "Node 1"))
        self.start()
        self.pool = 0
        elsewhere = self.add(b"elsewhere", held=500, demand=500)
        early, late = self.add(b"early", held=128, node=1), self.add(b"late", node=1)
        self.until(lambda: late.held >= 62 and early.held + late.held == 128)
        self.assertEqual((elsewhere.budgets, elsewhere.grant.flags), ({}, 0))
        self.until(lambda: all(vm.items[0].soft_budget != link.NONE for vm in (early, late)))
        self.assertEqual(early.items[0].budget, link.NONE)

    def test_cpu_time_goes_to_those_that_work(self):
        self.start(config="[shares]\ncpu-percent = 80")
        vms = [self.add(b"vm%d" % number) for number in range(4)]
        self.until(lambda: [vm.grant.cpu_permille for vm in vms] == [128] * 4)
        vms[1].report.weight = 300
        for vm in vms[:2]:
            vm.report.flags |= link.REPORT_WANTS_CPU
        self.until(lambda: [vm.grant.cpu_permille for vm in vms] == [200, 600, 128, 128])

    def test_budget_covers_every_node(self):
        self.write("root/proc/buddyinfo", FRAGMENTED + FRAGMENTED.replace("Node 0", "Node 1"))
        self.start(config="[vm all]\ncgroup = *\nbudget = 100M")
        vm = self.add(b"vm")
        self.assertEqual(vm.budgets, {0: 50, 1: 0})
        both = [link.NodeReport(node, demand=99, active=99) for node in (0, 1)]
        vm.obeys = False
        vm.link.send(link.Type.REPORT, vm.report, both)
        self.until(lambda: vm.budgets == {0: 25, 1: 25})

    def test_rules_know_a_vm_by_its_cgroup(self):
        self.write(f"root/proc/{os.getpid()}/cgroup", "0::/machine.slice/tenant-7.scope\n")
        self.start(
            config="[vm tenants]\ncgroup = */tenant-*\nmax-weight = 50\ntrust-guest = no\n"
            "[vm others]\ncgroup = /system.slice/*\nweight = 7\n[device]\ncold-seconds = 33"
        )
        vm = self.add(b"vip", weight=10000)
        self.assertEqual(self.status()["vms"][0]["weight"], 50)
        self.assertEqual((vm.grant.flags, vm.grant.cold_seconds), (link.GRANT_DISTRUST, 33))

    def test_compacts_only_when_told_to(self):
        self.start()
        self.pool = 0
        self.add(b"vm")
        self.until(lambda: self.status()["vms"][0]["nodes"][0]["starved"])
        self.assertEqual(self.status()["nodes"][0]["compactions"], 0)
        self.reload("[compaction]\nenabled = yes\nbatch = 4M")
        self.until(lambda: " 2 of 2 huge pages" in self.log())

    def test_damaged_state_is_ignored(self):
        self.write("run/state.json", '{"version": 2}')
        self.start()
        self.assertIn("not of version 1", self.log())
        Device(self, b"vm").link.expect(link.Type.GRANT)
