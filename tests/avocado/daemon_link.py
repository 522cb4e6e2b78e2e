# SPDX-License-Identifier: GPL-2.0-or-later
"""The device's end of the link: with the daemons of earlier releases, and without any."""

import signal
import socket
import time
from contextlib import closing

from harness.base.waiting import wait_for
from harness.case import VmTest
from harness.machines.probe import HostProbe
from harness.peers.daemon import Daemon
from harness.peers.link import Link, Type
from harness.peers.old_link import TOO_OLD, USED_FRAMES, parse, read, recorded
from harness.peers.old_link_vm import start_vm
from harness.peers.qtest_guest import HOT, HUGE, Run

FIRST_GUESS_NS = 1_000_000
# The flags that decide a budget
DECISIVE_FLAGS = 0b111


def of_report(message):
    """Without the state, the counters and what depends on the host"""
    fixed, nodes = read(message)
    return fixed[0] & DECISIVE_FLAGS, fixed[1], fixed[3:11], [node[2:6] for node in nodes]


def of_map(message):
    """Without the host's side: which frames stay huge is no part of the protocol."""
    fixed, runs = read(message)
    return fixed, {first + i: run[1:3] for first, count, *run in runs for i in range(count)}


def of_explanation(message):
    (query, first, count, _, guest, heat, *_, gain, horizon, _, _), _ = read(message)
    return query, first, count, guest, heat, gain, horizon


class OldDaemon(VmTest):
    """:avocado: enable"""

    def talk(self, conversation):
        path = self.host.new_path("socket")
        with socket.create_server(str(path), family=socket.AF_UNIX) as server:
            vm = start_vm(self.host, path)
            device = Link(server.accept()[0], timeout=120)
        with closing(device):
            try:
                conversation(vm, device)
            finally:
                vm.stop()

    def test_device_serves_the_recorded_daemon(self):
        self.talk(self.replay)

    def test_a_daemon_that_is_too_old_gets_one_line(self):
        self.talk(self.replay_too_old)

    def replay_too_old(self, vm, device):
        kinds = (Type.WELCOME, Type.GRANT, Type.GRANT, Type.MAP_QUERY)
        device.socket.sendall(b"".join(recorded(kind, TOO_OLD) for kind in kinds))
        device.expect(Type.MAP)
        self.assertEqual(vm.logs().count("older than 0.2.0, so its budgets are ignored"), 1)
        wait_for(lambda: vm.query().get("budget") == 20, what="the VM's own budget")

    def replay(self, vm, device):
        def expect(kind, view):
            self.assertEqual(view(device.expect(kind)), view(parse(recorded(kind))))

        expect(Type.HELLO, read)
        device.socket.sendall(recorded(Type.WELCOME))
        expect(Type.LAYOUT, lambda layout: [window[:2] for window in read(layout)[1]])
        # A frame that is seen to fill after it was called cold counts as in use.
        wait_for(lambda: vm.query().get("aligned") == len(USED_FRAMES), what="the first scan")
        device.socket.sendall(recorded(Type.GRANT) + recorded(Type.HEAT))
        wait_for(
            lambda: of_report(device.expect(Type.REPORT)),
            of_report(parse(recorded(Type.REPORT))).__eq__,
            pause=0,
            what="the recorded report",
        )
        self.assertEqual(len(HostProbe(vm).host_huge()), 6)
        device.socket.sendall(recorded(Type.MAP_QUERY))
        expect(Type.MAP, of_map)
        device.socket.sendall(recorded(Type.EXPLAIN_QUERY))
        expect(Type.EXPLANATION, of_explanation)


class Absence(VmTest):
    """:avocado: enable"""

    FRAMES = range(4, 20)

    def start_vm(self, runtime_dir):
        chardev = f"socket,id=daemon,path={runtime_dir}/vm.sock,reconnect-ms=200"
        self.vm = self.qtest_guest(
            device="chardev=daemon", args=["-name", "vm", "-chardev", chardev]
        )
        self.vm.fill(self.FRAMES)
        self.vm.drive().report(Run(self.FRAMES.start, len(self.FRAMES), HUGE, HOT))

    def await_huge(self, count):
        probe = HostProbe(self.vm)
        wait_for(lambda: len(probe.host_huge()), count.__eq__, what=f"{count} huge pages")

    def await_link(self, up):
        wait_for(lambda: self.vm.query()["daemon"] == up, what="the link to change")

    def test_absent_then_started_then_killed(self):
        runtime_dir = self.host.new_path("run")
        self.start_vm(runtime_dir)
        self.await_huge(16)
        config = "[daemon]\nlease-seconds = 4"
        daemon = Daemon(self.host, limit="12M", config=config, runtime_dir=runtime_dir)
        self.await_huge(6)

        # A new grant ends the lease that was running.
        daemon.kill()
        self.await_link(False)
        daemon.start()
        self.await_link(True)
        self.vm.await_scans(5)
        self.assertEqual(self.vm.query().get("budget"), 6)

        killed = time.monotonic()
        daemon.kill()
        wait_for(lambda: "budget" not in self.vm.query(), what="the lease to end")
        self.assertGreater(time.monotonic() - killed, 3.99)
        self.await_huge(16)

    def test_the_estimator_learns_from_promotions(self):
        daemon = Daemon(self.host)
        self.start_vm(daemon.runtime_dir)
        self.await_huge(16)
        wait_for(lambda: daemon.ask("status")["vms"], what="the VM's first report")
        HostProbe(self.vm).split(self.FRAMES)
        self.await_huge(16)
        cost = daemon.ask("explain", "vm", str(self.FRAMES.start))["frame"]["cost_ns"]
        self.assertNotIn(cost, (0, FIRST_GUESS_NS))

    def test_restarts_move_nothing(self):
        daemon = Daemon(self.host, config="[daemon]\nlease-seconds = 900")
        self.start_vm(daemon.runtime_dir)
        wait_for(lambda: daemon.ask("status")["vms"], what="the VM's first report")
        daemon.ctl("set", "vm", "budget=12M")
        self.await_huge(6)
        promotions = self.vm.query()["promotions"]

        for signum in (signal.SIGTERM, signal.SIGKILL):
            daemon.kill(signum)
            self.await_link(False)
            self.assertEqual(self.vm.query()["budget"], 6)
            daemon.start()
            wait_for(
                lambda: [vm["budget"] for vm in daemon.ask("status")["vms"]] == [6],
                what="the override to be back",
            )
        self.assertEqual(self.vm.query()["promotions"], promotions)
        daemon.ctl("set", "vm", "budget=20M")
        self.await_huge(10)
