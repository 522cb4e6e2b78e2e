# SPDX-License-Identifier: GPL-2.0-or-later
"""A compromised QEMU beside an honest one. Each bound is a count, and holds at any speed."""

import contextlib
import fcntl
import itertools
import json
import os
import select
import socket
import struct
import termios
import time
from pathlib import Path

from rig import PATIENCE, Device, Rig

from harness.peers import link
from harness.peers.link import Link, Message, Type
from harness.peers.unprivileged_peer import UnprivilegedPeer

GREETING = Message.of(Type.HELLO, link.Hello(name=b"rogue")).pack()
GREETING += Message.of(Type.REPORT, link.Report(), [link.NodeReport(demand=128)]).pack()
SO_PASSRIGHTS = 83


class Rogues(Rig):
    def begin(self, *args, config="", held=0):
        self.started = time.monotonic()
        # Or what ASan holds back would look like a leak
        self.start(*args, config=config, env=os.environ | {"ASAN_OPTIONS": "quarantine_size_mb=0"})
        self.honest = self.add(b"honest", held=held, uuid=b"\1")
        self.until_held(128)
        self.unprivileged = self.enterContext(contextlib.closing(UnprivilegedPeer(self.run_dir)))
        self.write(f"root/proc/{self.unprivileged.pid}/cgroup", "0::/tenant\n")

    def rogue_link(self, name="vm.sock"):
        return self.enterContext(
            contextlib.closing(Link(self.unprivileged.connect(name), PATIENCE))
        )

    def rogue(self, name=b"rogue", **settings):
        """Tries until it is let in. The rig does not drive it."""
        while True:
            with contextlib.suppress(ConnectionError):
                device = Device(self, name, dial=self.rogue_link, **settings)
                device.take(device.link.expect(Type.GRANT))
                return device
            time.sleep(0.1)

    def seconds(self):
        """Since the start, and one more, since each rate allows a second's worth at once"""
        return time.monotonic() - self.started + 1

    def pass_rounds(self, count):
        goal = self.status()["rounds"] + count
        self.until(lambda: self.status()["rounds"] >= goal)

    def descriptors(self):
        return sum(path.is_socket() for path in Path(f"/proc/{self.daemon.pid}/fd").iterdir())

    def rss_mib(self):
        return int(Path(f"/proc/{self.daemon.pid}/statm").read_text().split()[1]) / 256


class Floods(Rogues):
    def setUp(self):
        super().setUp()
        self.begin("--limit=256M")

    def test_only_an_operator_may_speak_for_another_process(self):
        with self.assertRaises(ConnectionError):
            self.rogue_link().greet(link.Hello(name=b"rogue", pid=os.getpid()))
        self.until(lambda: "may speak for another process" in self.log())

    def test_bytes_are_read_at_a_bounded_rate(self):
        peer = self.rogue().link.socket
        room = 2 * peer.getsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF)
        for _ in range(24):
            peer.sendall(Message(999, bytes(65528)).pack())
            self.honest.step()
        self.assertLess(24 * 65536 - room, 100 * 4096 * self.seconds())
        self.until_held(64)

    def test_connections_are_taken_at_a_bounded_rate(self):
        self.unprivileged.flood(GREETING)
        self.until(lambda: self.status()["dropped_links"] > 2000)
        before = self.rss_mib()
        self.add(b"newcomer")
        self.until(lambda: min(device.held for device in self.devices) >= 128 // 3)
        for goal in (6000, 10000):
            self.until(lambda goal=goal: self.status()["dropped_links"] > goal)
        self.assertLess(self.status()["dropped_links"], 2000 * self.seconds())
        self.assertLess(len(self.log().splitlines()), 1 + 10 * self.seconds())
        self.assertIn("left out", self.log())
        self.assertLess(self.rss_mib() - before, 4)
        self.unprivileged.close()
        self.until_held(64, 64)
        self.until(lambda: self.descriptors() == 4)

    def test_a_process_gets_one_link_and_few_tries(self):
        peers = []
        for _ in range(200):
            with contextlib.suppress(ConnectionError):
                peer = self.rogue_link()
                peer.greet(link.Hello())
                peers.append(peer)
        self.assertLessEqual(len(peers), 5 * (self.seconds() + 1))
        self.assertEqual([peer.socket.recv(1) for peer in peers[:-1]], [b""] * (len(peers) - 1))
        self.until(lambda: self.descriptors() == 4)

    def test_truncated_messages_leave_nothing_behind(self):
        for size in range(0, len(GREETING), 37):
            peer = self.connect()
            peer.socket.sendall(GREETING[:size])
            peer.close()
        stalled = self.rogue_link()
        stalled.socket.sendall(GREETING[:100])
        self.assertEqual(stalled.socket.recv(1), b"")
        self.until(lambda: "took too long" in self.log() and self.descriptors() == 3)
        self.assertNotIn("rogue", self.log())
        self.assertEqual(self.honest.budgets, {0: 128})

    def test_grants_do_not_pile_up_for_a_peer_that_never_reads(self):
        peer = self.rogue().link
        nodes = [link.NodeReport(node, demand=1, active=1) for node in range(64)]
        budgets = itertools.cycle(range(1, 64))

        def unread_after_changes(count):
            for _ in range(count):
                peer.send(Type.REPORT, link.Report(own_budget=next(budgets)), nodes)
                time.sleep(0.025)
                self.honest.step()
            return struct.unpack("i", fcntl.ioctl(peer, termios.FIONREAD, bytes(4)))[0]

        self.until(lambda: 50000 < unread_after_changes(10) == unread_after_changes(10))
        unread = unread_after_changes(40)
        self.reload("[device]\ncold-seconds = 33")
        self.until(lambda: self.honest.grant.cold_seconds == 33)

        grants = [peer.expect(Type.GRANT)]
        while grants[-1].fixed(link.Grant).cold_seconds != 33:
            grants.append(peer.expect(Type.GRANT))
        self.assertLessEqual(len(grants), unread // len(grants[0].pack()) + 3)

    def test_descriptors_are_not_taken(self):
        peer = self.rogue().link.socket
        ours, theirs = socket.socketpair()
        with ours, theirs:
            try:
                peer.getsockopt(socket.SOL_SOCKET, SO_PASSRIGHTS)
            except OSError:
                socket.send_fds(peer, [Message(999).pack()], [theirs.fileno()] * 200)
            else:
                with self.assertRaises(PermissionError):
                    socket.send_fds(peer, [Message(999).pack()], [theirs.fileno()])
            theirs.close()
            self.until(lambda: select.select([ours], [], [], 0)[0])
        self.assertEqual(self.descriptors(), 4)


class Lies(Rogues):
    def test_every_figure_at_its_most_and_another_vms_name(self):
        self.begin("--limit=256M", config="[vm tenants]\ncgroup = /tenant\nmax-weight = 100")
        liar = self.rogue(b"honest", uuid=b"\1", weight=65535, frames=link.NONE)
        nodes = [link.NodeReport(node, 0, *[link.NONE] * 4) for node in range(64)]
        liar.link.send(Type.REPORT, liar.report, nodes)
        self.until_held(64)
        self.pass_rounds(8)
        self.assertEqual(self.honest.budgets, {0: 64})
        self.assertIn("several VMs", self.ctl("set", "honest", "weight=1", status=1))
        names = {vm["pid"]: vm["name"] for vm in self.status()["vms"]}
        self.assertEqual(names.pop(os.getpid()), "honest")
        self.assertRegex(names[self.unprivileged.pid], r"^honest#\d+$")

    def test_a_new_name_sheds_no_override(self):
        self.begin()
        self.rogue()
        self.ctl("set", str(self.unprivileged.pid), "budget=4M")
        self.assertEqual(self.rogue(b"another", uuid=b"\2").budgets, {0: 2})

    def test_an_unprivileged_peer_cannot_set(self):
        self.begin()
        admin = self.rogue_link("admin.sock").socket
        admin.sendall(b'{"version": 1, "command": "set", "vm": "honest", "weight": "1"}\n')
        self.assertIn("only root", json.loads(admin.recv(999))["error"])

    def test_a_socket_is_worthless_without_its_process(self):
        self.begin()
        peer = self.rogue_link()
        self.unprivileged.close()
        self.assertRaises(ConnectionError, peer.greet, link.Hello())
        self.until(lambda: "has ended" in self.log())


class LostPages(Rogues):
    """The host has no huge page but the honest VM's 128, and the liar hides what it is given."""

    def setUp(self):
        super().setUp()
        self.begin(held=128)

    pool = property(lambda self: 0, lambda self, pages: None)

    def starve(self, liar, held):
        liar.obeys = False
        liar.node.flags, liar.node.held = link.NODE_STARVED, held
        liar.step()

    def test_leaving_in_a_step_counts_as_a_loss(self):
        for name in range(12):
            liar = self.rogue(b"%d" % name)
            self.starve(liar, 0)
            self.until(lambda: any(vm["nodes"][0]["starved"] for vm in self.status()["vms"]))
            self.pass_rounds(1)
            liar.link.close()
        self.assertIn(self.honest.held, range(123, 128))

    def test_a_share_is_had_only_once(self):
        def take_what_comes(liar):
            liar.step()
            liar.report.promotions += 1
            self.starve(liar, min(liar.budgets.get(0, 0), start - self.honest.held))

        start, liar = 128, self.rogue()
        self.until(lambda: take_what_comes(liar) or liar.held >= 62)
        liar.link.close()
        self.until(lambda: not self.honest.budgets)

        start, liar = self.honest.held, self.rogue(b"another")
        goal = self.status()["rounds"] + 30
        self.until(lambda: take_what_comes(liar) or self.status()["rounds"] > goal)
        self.assertGreaterEqual(self.honest.held, 64)
