# SPDX-License-Identifier: GPL-2.0-or-later
"""Peers that misbehave, and systemd."""

import json
import os
import socket
import subprocess
import time

from rig import PATIENCE, Rig

from harness.peers import link
from harness.peers.link import Message, Type

HELLO = Message.of(Type.HELLO, link.Hello(name=b"bad")).pack()


class Peers(Rig):
    def test_protocol_violations_drop_only_that_link(self):
        self.start("--limit=256M")
        self.add(b"good")

        def after_hello(kind, fixed, items):
            return HELLO + Message.of(kind, fixed, items).pack()

        for cause, data in {
            "start with a hello": Message.of(Type.REPORT, link.Report()).pack(),
            "does not speak": Message.of(Type.HELLO, link.Hello(magic=1)).pack(),
            "not of 2 MiB": Message.of(Type.HELLO, link.Hello(frame_shift=29)).pack(),
            "second hello": HELLO + HELLO,
            "more than 64 KiB": HELLO + b"\xff" * 8,
            "beyond 63": after_hello(Type.REPORT, link.Report(), [link.NodeReport(64)]),
            "overflow": after_hello(Type.LAYOUT, None, [link.Window(1, link.NONE, 0)]),
            "too many windows": after_hello(Type.LAYOUT, None, [link.Window()] * 1025),
        }.items():
            with self.subTest(cause), self.assertRaises(ConnectionError):
                peer = self.connect()
                peer.socket.sendall(data)
                peer.expect(Type.HEAT)
            self.until(lambda c=cause: c in self.log())
            time.sleep(0.1)  # the log has a rate limit
        self.until_held(128)
        self.assertEqual(self.status()["dropped_links"], 8)

    def test_newer_device_byte_by_byte(self):
        self.start("--limit=256M")
        peer = self.connect()
        hello = Message(Type.HELLO, link.Hello(version=9).pack() + b"more").pack()
        for byte in hello + Message(999, b"unknown").pack():
            peer.socket.sendall(bytes([byte]))
        self.assertEqual(peer.expect(Type.WELCOME).fixed(link.Welcome).version, 1)
        node = link.NodeReport(demand=5).pack() + b"more"
        peer.socket.sendall(Message(Type.REPORT, link.Report().pack(), [node]).pack())
        self.assertEqual(
            peer.expect(Type.GRANT).items(link.NodeGrant), [link.NodeGrant(budget=128)]
        )

    def test_flood_is_read_slowly(self):
        self.start()
        peer = self.connect()
        report = Message.of(Type.REPORT, link.Report()).pack()
        peer.socket.sendall(HELLO + Message(999).pack() * 10000 + report)
        self.add(b"good")
        self.assertEqual([vm["name"] for vm in self.status()["vms"]], ["good"])

    def test_bounds_on_peers(self):
        self.start(config="[daemon]\nmax-vms = 1")
        self.add(b"only")
        with self.assertRaises(ConnectionError):
            self.connect().greet(link.Hello())
        for _ in range(16):
            self.connect("admin.sock")
        self.assertIn("16 clients", self.ctl("status", status=1))

    def test_bad_admin_requests(self):
        self.start()
        for cause, request in {
            "not a JSON object": b"\xff[\n",
            "is not a JSON": b'{"version": 1, "command": "\\ud800\\u00e9"}\n',
            "not of version 1": b'{"version": 2, "command": "status"}\n',
            "unknown command": b'{"version": 1, "command": 5}\n',
            "names no VM": b'{"version": 1, "command": "map"}\n',
            "longer than 4096": b"[" * 5000,
        }.items():
            self.assertIn(cause, self.admin(request)["error"])

    def test_every_form_of_json_is_taken(self):
        self.start()
        more = {"a": [[], {}, -1.5e-30, 0, True, False, None], "b": '\U0001f600\u00e9"\\/\t'}
        for escape in (True, False):
            request = {"version": 1, "command": "status", "more": more}
            line = json.dumps(request, ensure_ascii=escape, separators=(" ,\t", " : "))
            self.assertEqual(self.admin(f" {line}\r\n".encode())["vms"], [])

    def test_sockets_are_closed_to_others(self):
        self.start()
        for name in ("vm.sock", "admin.sock"):
            self.assertEqual((self.run_dir / name).stat().st_mode & 0o777, 0o660)

    def test_second_daemon_is_refused(self):
        self.start()
        second = subprocess.run(self.daemon_command(), capture_output=True, timeout=PATIENCE)
        self.assertIn(b"another virtio-hugepaged", second.stderr)
        self.add(b"vm")

    def test_socket_activation_and_notify(self):
        self.run_dir.mkdir()
        listener = self.enterContext(socket.socket(socket.AF_UNIX))
        listener.bind(str(self.run_dir / "vm.sock"))
        listener.listen()
        manager = self.enterContext(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        manager.bind(str(self.dir / "notify"))
        manager.settimeout(PATIENCE)
        early = self.connect()
        self.start(
            wrapper=["sh", "-c", 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&0', "sh"],
            stdin=listener,
            env=os.environ | {"NOTIFY_SOCKET": str(self.dir / "notify")},
        )
        self.assertEqual(manager.recv(99), b"READY=1")
        early.greet(link.Hello())
        self.stop()
        self.assertTrue((self.run_dir / "vm.sock").exists())
