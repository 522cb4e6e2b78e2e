# SPDX-License-Identifier: GPL-2.0-or-later
"""The real daemon and hugepagectl, on a made-up host with simulated devices."""

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from harness.peers import link
from harness.peers.link import Link, Type

DAEMON = os.environ["VHP_DAEMON"]
CTL = os.environ["VHP_CTL"]
OBSERVER = os.environ["VHP_OBSERVER"]
ACTIVATE = os.environ["VHP_ACTIVATE"]
DATA = Path(__file__).resolve().parents[2] / "host-kvm/data"
RELEASE = subprocess.check_output([CTL, "--version"]).split()[-1]
PATIENCE = 30
FRAGMENTED = "Node 0, zone   Normal  90000 0 0 0 0 0 0 0 0 0 0\n"


class Device:
    """Keeps to its budget on one node, with pages from the rig's pool."""

    def __init__(self, rig, name, held=0, demand=128, node=0, uuid=b"", dial=None, **report):
        self.rig = rig
        self.dial = dial or rig.connect
        self.hello = link.Hello(name=name, uuid=uuid, release=report.pop("release", RELEASE))
        self.report = link.Report(**report)
        self.node = link.NodeReport(node=node, held=held, demand=demand, active=demand)
        self.obeys = True
        self.budgets = {}
        self.heat = {}
        self.answer = lambda kind, query: None
        self.connect()

    @property
    def held(self):
        return self.node.held

    def connect(self):
        self.link = self.dial()
        self.welcome = self.link.greet(self.hello)
        self.grant = self.sent = None
        self.step()

    def take(self, message):
        if message.kind == Type.GRANT:
            self.grant = message.fixed(link.Grant)
            self.items = message.items(link.NodeGrant)
            self.budgets = {item.node: min(item.budget, item.soft_budget) for item in self.items}
        elif message.kind == Type.HEAT:
            for run in message.items(link.Run):
                self.heat.update(dict.fromkeys(range(run.first, run.first + run.count), run.heat))
        else:
            self.answer(message.kind, message.fixed(link.Query))

    def obey(self):
        node = self.node
        budget = self.budgets.get(node.node, link.NONE)
        change = min(budget, max(node.demand, node.held)) - node.held
        if change < 0:
            self.report.demotions -= change
            self.rig.pool -= change if self.grant.flags & link.GRANT_HAND_OVER else 0
        elif change > 0:
            node.flags = link.NODE_STARVED if change > self.rig.pool else 0
            change = min(change, self.rig.pool)
            self.rig.pool -= change
        node.held += change

    def step(self):
        while select.select([self.link], [], [], 0)[0]:
            self.take(self.link.receive())
        if self.grant and self.obeys:
            self.obey()
        message = link.Message.of(Type.REPORT, self.report, [self.node]).pack()
        if message != self.sent:
            self.link.socket.sendall(message)
            self.sent = message


class Rig(unittest.TestCase):
    def setUp(self):
        self.dir = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="vhp-")))
        self.run_dir = self.dir / "run"
        self.config = self.write("daemon.conf", "")
        self.write("root/proc/buddyinfo", FRAGMENTED)
        self.devices = []
        self.pool = 10**6
        self.daemon = None

    def tearDown(self):
        if self.daemon:
            self.stop()

    def write(self, name, content):
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def log(self):
        return (self.dir / "log").read_text()

    def places(self):
        return [f"--runtime-dir={self.run_dir}", f"--root={self.dir}/root"]

    def daemon_command(self, *args):
        return [DAEMON, *self.places(), f"--config={self.config}", *args]

    def start(self, *args, config=None, wrapper=(), **popen):
        if config is not None:
            self.config.write_text(config)
        with (self.dir / "log").open("w") as log:
            self.daemon = subprocess.Popen(
                [*wrapper, *self.daemon_command(*args)], stderr=log, **popen
            )
        self.addCleanup(self.daemon.kill)
        self.until(lambda: "is listening" in self.log())

    def enable_observer(self):
        """Does what systemd does for the observer's socket."""
        self.run_dir.mkdir(exist_ok=True)
        socket_path, log = self.run_dir / "observer.sock", self.dir / "observer.log"
        with log.open("w") as errors:
            argv = [ACTIVATE, socket_path, OBSERVER, *self.places()]
            self.activator = self.enterContext(subprocess.Popen(argv, stderr=errors))
        self.addCleanup(self.activator.kill)
        self.addCleanup(lambda: self.assertNotRegex(log.read_text(), "Sanitizer|runtime error"))
        self.addCleanup(self.until, lambda: not self.observers())
        self.until(socket_path.exists)

    def observers(self):
        pid = self.activator.pid
        return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))

    def stop(self):
        """A sanitizer's finding shows in the exit status or the log."""
        daemon, self.daemon = self.daemon, None
        self.devices = []
        daemon.terminate()
        self.assertEqual(daemon.wait(PATIENCE), 0, self.log())
        self.assertNotRegex(self.log(), "runtime error|assertion|was not found")

    def kill(self):
        self.daemon.kill()
        self.daemon.wait()
        self.devices = []

    def reload(self, config):
        before = self.log().count("configuration")
        self.config.write_text(config)
        self.daemon.send_signal(signal.SIGHUP)
        self.until(lambda: self.log().count("configuration") > before)

    def connect(self, name="vm.sock"):
        return self.enterContext(contextlib.closing(Link.connect(self.run_dir / name)))

    def add(self, name, **settings):
        device = Device(self, name, **settings)
        self.devices.append(device)
        self.until(lambda: device.grant)
        return device

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            if time.monotonic() > deadline:
                self.fail(f"timed out; held {[d.held for d in self.devices]}\n{self.log()}")
            time.sleep(0.01)
            for device in self.devices:
                device.step()

    def until_held(self, *frames):
        self.until(lambda: tuple(device.held for device in self.devices) == frames)

    def ctl(self, *args, status=0):
        """Returns the output, or the error output of a failure that has any."""
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
            process = subprocess.Popen([CTL, *self.places(), *args], stdout=out, stderr=err)
            self.until(lambda: process.poll() is not None)
            out.seek(0)
            err.seek(0)
            errors = err.read()
            self.assertEqual(process.returncode, status, errors)
            self.assertNotRegex(errors, "Sanitizer|runtime error|CRITICAL")
            return errors or out.read()

    def status(self):
        return json.loads(self.ctl("status", "--json"))

    def await_round(self):
        """Returns once the daemon has worked the budgets out from all that it has heard."""
        rounds = self.status()["rounds"]
        self.devices[0].sent = None
        self.until(lambda: self.status()["rounds"] > rounds)

    def admin(self, request):
        connection = self.connect("admin.sock").socket
        connection.sendall(request)
        with connection.makefile() as reply:
            return json.loads(reply.readline())


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
