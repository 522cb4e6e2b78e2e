# SPDX-License-Identifier: GPL-2.0-or-later
"""hugepagectl's commands."""

import json
import os
import re
import signal
import subprocess
import termios
import uuid
from pathlib import Path
from xml.etree import ElementTree

from rig import CTL, DATA, PATIENCE, Rig

from harness.peers import link
from harness.peers.link import Type

HOSTILE = b'<a>&"\\\n\x1b[2J\xff\xe2\x80\xae'
CLEANED = '<a>&"\\\ufffd\ufffd[2J\ufffd\ufffd'


class Commands(Rig):
    def setUp(self):
        super().setUp()
        self.start()

    def test_status_and_top(self):
        self.add(HOSTILE, state=3, reason=HOSTILE, host_huge=30, guest_huge=25, aligned=20)
        self.add(b"bare", flags=0, state=9, guest_huge=link.NONE, aligned=link.NONE)
        hostile, bare = self.status()["vms"]
        self.assertEqual((hostile["name"], hostile["reason"]), (CLEANED, CLEANED))
        self.assertEqual((bare["aligned"], bare["guest_only"], bare["budget"]), (None,) * 3)
        self.assertRegex(self.ctl("status"), r"starved +100 +40M +10M +20M ")
        self.assertRegex(self.ctl("status", "bare"), r"REASON\nbare +no-driver +100 +- +- +- ")
        top = self.ctl("top", "--count=2", "--interval=0.1")
        self.assertEqual((top.count("PROMOTE/S"), top.count(" 0.0\n")), (2, 2))
        self.assertNotIn("\x1b", top + self.ctl("status") + self.log())

    def test_no_driver_is_advised_where_none_could_work(self):
        for name, flags in ((b"legacy", link.REPORT_LEGACY_TRANSPORT), (b"modern", 0)):
            self.add(name, flags=flags, backed_bytes=1 << 30)
        steps = [vm["next_step_id"] for vm in self.status()["vms"]]
        self.assertEqual(steps, [None, "install-driver"])

    def test_memory_levels(self):
        self.add(b"limited", level=3).node.level = 2
        self.add(b"free", level=1).node.level = 1
        self.add(b"newer", level=4)
        self.until(lambda: "memory level saving\n" in self.ctl("status"))
        self.assertEqual([vm["level"] for vm in self.status()["vms"]], ["ample", "short", None])
        self.assertRegex(self.ctl("status", "limited"), r"\n  level +short\n")
        self.assertIn('node_memory_level{node="0"} 2\n', self.ctl("metrics"))
        self.assertIn('vm_memory_level{domain="limited",uuid=""} 3\n', self.ctl("metrics"))

    def test_status_of_one_vm_says_what_would_help(self):
        self.write("root/sys/kernel/mm/damon/admin/kdamonds/nr_kdamonds", "0")
        self.reload("[heat]\nobserve = off")
        figures = {"backed_bytes": 300 << 20, "unbacked_bytes": 100 << 20, "mergeable": 512}
        self.add(b"db", flags=0, heat_source=0, unbacked_ksm_bytes=90 << 20, **figures)
        self.add(b"unscanned", host_huge=link.NONE, **figures)
        self.assertRegex(
            self.ctl("status"),
            r"BACKED +UNBACKED +CARRIER +VERSION +REASON\ndb .* 300M +100M +device",
        )
        self.assertRegex(
            self.ctl("status", "db"),
            r"(?s)backed +300M, 75% .*unbacked +100M\n.* 90M is left to KSM.*next step .*observe",
        )
        db, unscanned = self.status()["vms"]
        self.assertEqual((db["unbacked_bytes"], db["backed_aligned_bytes"]), (100 << 20, None))
        self.assertEqual((unscanned["backed_bytes"], unscanned["unbacked_bytes"]), (None, None))

    def test_each_cause_has_its_own_line(self):
        self.add(
            b"vm",
            flags=link.REPORT_CGROUP_TIGHT | link.REPORT_NO_HEAT,
            state=10,
            heat_source=0,
            unbacked_bytes=100 << 20,
            unbacked_sparse_bytes=30 << 20,
            unbacked_discarded_bytes=20 << 20,
            unbacked_swapped_bytes=25 << 20,
            unbacked_no_memory_bytes=45 << 20,
        )
        self.assertRegex(
            self.ctl("status", "vm"),
            r"(?s)vm: limited.*25M is left in the host's swap.*45M needs memory, and its cgroup"
            r".*20M lies beside pages that the guest gave back.*10M is in frames with gaps"
            r".*none \(the VM needs none now\).*next step +raise memory.max",
        )

    def test_each_vm_shows_its_version(self):
        current = self.status()["daemon_version"]
        releases = {"": 1, "0.2.9": 1, current: 0, "0.10.0": 0}
        for release in releases:
            self.add(b"vm" + release.encode(), release=release.encode(), flags=0)
        vms = self.status()["vms"]
        self.assertEqual({vm["engine_version"] or "": vm["outdated"] for vm in vms}, releases)
        self.assertCountEqual([vm["unbacked_no_memory_bytes"] for vm in vms], [None, 0, 0, 0])
        self.assertRegex(self.ctl("status"), f"older than the daemon's {current}: 2. .*migrate")
        self.assertRegex(
            self.ctl("status", "vm"), r"version +<0.3.0 \(older .*\n +next step +upgrade"
        )

        self.add(b"hostile", release=HOSTILE.ljust(32, b"x"))
        (vm,) = json.loads(self.ctl("status", "hostile", "--json"))["vms"]
        self.assertEqual(vm["engine_version"].rstrip("x"), CLEANED)
        self.assertNotIn("\x1b", self.ctl("status", "hostile"))

    def test_map_shows_heat(self):
        vm = self.add(b"vm")
        heats = [(2, 255), (1, 196), (2, 195), (1, 64), (2, 1), (1, 1), (2, 0), (1, 0), (0, 255)]
        runs = [link.Run(at, 1, host, 0, heat) for at, (host, heat) in enumerate(heats)]
        vm.answer = lambda kind, query: vm.link.send(
            Type.MAP, link.Query(query.id, link.NONE), runs
        )
        self.assertIn(" HhWwCcUu.\n", self.ctl("map", "vm", "--heat"))
        self.assertIn("hot, not backed: 2M", self.ctl("map", "vm", "--heat", "--svg"))
        self.assertIn("--heat goes with map", self.ctl("status", "--heat", status=2))

    def test_without_ksm_nothing_is_left_to_it(self):
        for flags, legend in ((0, "left to KSM"), (link.REPORT_KSM_OFF, "base pages")):
            vm = self.add(legend.encode(), flags=flags)
            vm.answer = lambda kind, query, vm=vm: vm.link.send(
                Type.MAP, link.Query(query.id, link.NONE), [link.Run(0, 4, 1, 0, 0, 1)]
            )
            self.assertRegex(self.ctl("map", legend), f"\n\n +8M . {legend}\n\n")

    def test_unmanaged_memory_has_its_cause_and_fix(self):
        self.add(b"odd", flags=0, partial=2, out_of_step=256)
        self.add(b"plain")
        self.assertRegex(
            self.ctl("status", "odd"),
            r"(?s)unmanaged +4M: .*unmanaged +512M: .*out of step.*next step .*multiple of 2 MiB",
        )
        self.assertEqual([vm["unmanaged"] for vm in self.status()["vms"]], [258, 0])

    def test_each_setting_says_where_it_is_from(self):
        vm = self.add(b"vm", weight=50)
        self.assertIn("50 (the VM's own)", self.ctl("status", "vm"))
        self.reload("[shares]\nlimit = 64M\n[vm all]\nname = *\nmax-weight = 20")
        self.until_held(32)
        self.assertRegex(self.ctl("status", "vm"), r"(?s)20 .from the conf.*64M .its share")
        self.assertIn("900 (from hugepagectl set)", self.ctl("set", "vm", "weight=900"))
        self.until(lambda: (vm.grant.weight, vm.grant.weight_source) == (900, 2))

    def test_a_vm_gets_its_plain_name_when_its_twin_leaves(self):
        for _ in ("source", "target"):
            self.add(b"vm", uuid=b"same")
        self.assertRegex(self.status()["vms"][1]["name"], r"^vm#\d+$")
        self.devices.pop(0).link.close()
        self.until(lambda: [vm["name"] for vm in self.status()["vms"]] == ["vm"])

    def start_top(self, output, *args):
        command = [CTL, *self.places(), "top", "--interval=0.1", *args]
        top = self.enterContext(subprocess.Popen(command, stdout=output, stderr=subprocess.PIPE))
        self.addCleanup(top.kill)
        return top

    def test_top_outlasts_the_daemon(self):
        screen = self.dir / "screen"
        top = self.start_top(self.enterContext(screen.open("w")))
        self.until(lambda: "VMs: 0" in screen.read_text())
        self.stop()
        self.until(lambda: "Trying again" in screen.read_text())
        self.start()
        self.add(b"newcomer")
        self.until(lambda: "newcomer" in screen.read_text())
        self.assertIsNone(top.poll())

    def test_top_fails_when_it_cannot_write(self):
        for vm in range(60):
            self.add(b"%d" % vm)
        for args in ((), ("--json",)):
            top = self.start_top(self.enterContext(Path("/dev/full").open("w")), *args)
            self.assertEqual(top.wait(PATIENCE), 1)
            self.assertIn(b"cannot write", top.stderr.read())

    def test_top_fits_a_terminal(self):
        self.add(b"instance-0f8fad5b-d9cb-469f-a165-7086", state=8, aligned=1001)
        ours, theirs = os.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        termios.tcsetwinsize(theirs, (24, 80))
        self.assertEqual(self.start_top(theirs, "--count=1").wait(PATIENCE), 0)
        screen = re.sub(r"\x1b\[[?\d]*[A-Za-z]", "", os.read(ours, 4096).decode())
        self.assertRegex(screen, r"DEMOTE/S\r\ninst\S*~\S*7086 +unsupported ")
        self.assertLessEqual(max(map(len, screen.splitlines())), 80)

    def test_a_stopped_daemon_is_soon_given_up(self):
        self.daemon.send_signal(signal.SIGSTOP)
        try:
            self.assertIn("in 4 seconds; is it stopped?", self.ctl("map", "vm", status=1))
        finally:
            self.daemon.send_signal(signal.SIGCONT)

    def test_naming_a_vm(self):
        identity = uuid.uuid4()
        self.add(b"twin", uuid=identity.bytes)
        self.assertIn("weight 5", self.ctl("set", str(os.getpid()), "weight=5"))
        self.add(b"twin")
        self.assertIn("weight 6", self.ctl("set", str(identity).upper(), "weight=6"))
        self.assertIn("several VMs", self.ctl("set", "twin", "weight=7", status=1))
        self.assertIn("no VM has", self.ctl("map", "other", status=1))
        self.assertIn(
            "not a size", self.ctl("set", str(identity), "weight=8", "budget=x", status=1)
        )
        self.assertIn("not weight=N", self.ctl("set", "twin", "", status=1))
        self.assertIn("VM's device", self.ctl("set", str(identity), "merge=off", status=1))
        self.assertIn("usage", self.ctl("set", "twin", status=2))
        self.assertIn("weight 6", self.ctl("set", str(identity), "budget=2M"))

    def test_map_comes_in_parts(self):
        vm = self.add(HOSTILE)
        parts = {0: (4, link.Run(0, 4, 2, 3)), 4: (link.NONE, link.Run(4, 2, 1, 3))}
        vm.answer = lambda kind, query: vm.link.send(
            Type.MAP, link.Query(query.id, parts[query.frame][0]), [parts[query.frame][1]]
        )
        self.assertIn(" ####gg\n", self.ctl("map", CLEANED))
        self.assertEqual(len(json.loads(self.ctl("map", CLEANED, "--json"))["runs"]), 2)
        svg = ElementTree.fromstring(self.ctl("map", CLEANED, "--svg"))
        self.assertEqual(svg.find("{*}text").text, f"{CLEANED}: one cell is 2M")
        parts[4] = parts[0]
        self.assertIn("does not end", self.ctl("map", CLEANED, status=1))

    def test_every_verdict_has_a_name_and_a_meaning(self):
        vm = self.add(b"vm")
        vm.answer = lambda kind, query: vm.link.send(
            Type.EXPLANATION, link.Explanation(query.id, query.frame, verdict=query.frame)
        )
        header = (DATA.parents[1] / "include/virtio_hugepage_link.h").read_text()
        for name, number in re.findall(r"VHP_VERDICT_(\w+) = ([1-9]\d*)", header):
            text = self.ctl("explain", "vm", number)
            self.assertIn(f": {name.lower().replace('_', '-')}: ", text)
            self.assertNotIn("no words", text)

    def test_explain(self):
        vm = self.add(b"vm")
        vm.answer = lambda kind, query: vm.link.send(
            Type.EXPLANATION,
            link.Explanation(
                query.id, query.frame, verdict=7 * (query.frame != link.NONE), cost_ns=1500000
            ),
        )
        self.assertRegex(self.ctl("explain", "vm", "0x600001"), r"(?s)Frame 3 .*costly.*1.500 ms")
        self.assertIn("next_step_id", json.loads(self.ctl("explain", "vm", "--json"))["vm"])
        self.assertIn("No frame lacks a huge page", self.ctl("explain", "vm"))
        vm.answer = lambda kind, query: self.devices.pop().link.socket.shutdown(1)
        vm.step = lambda: vm.take(vm.link.expect(Type.EXPLAIN_QUERY))
        self.assertIn("has left", self.ctl("explain", "vm", status=1))
