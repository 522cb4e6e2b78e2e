# SPDX-License-Identifier: GPL-2.0-or-later
"""Today's daemon with the devices and files of earlier releases."""

import configparser
import hashlib
import json
import os
import select

from rig import Rig

from harness.peers import old_link
from harness.peers.link import Type
from harness.peers.old_link import parse, read, recorded


class RecordedDevice:
    """Says what the recording says, and keeps the daemon's last message of each type."""

    held = None

    def __init__(self, link):
        self.link = link
        self.heard = {}
        link.socket.sendall(b"".join(map(recorded, (Type.HELLO, Type.LAYOUT, Type.REPORT))))

    def step(self):
        while select.select([self.link], [], [], 0)[0]:
            message = self.link.receive()
            if message.kind in (Type.MAP_QUERY, Type.EXPLAIN_QUERY):
                # The id is random, so the two sides trade theirs.
                answer, rest = parse(recorded(Type(message.kind + 1))), message.raw_fixed[8:]
                ours, theirs = answer.raw_fixed[:8], message.raw_fixed[:8]
                answer.raw_fixed, message.raw_fixed = theirs + answer.raw_fixed[8:], ours + rest
                self.link.socket.sendall(answer.pack())
            self.heard[message.kind] = message

    def has_heard(self, kind):
        return kind in self.heard and read(self.heard[kind]) == read(parse(recorded(kind)))


def settings(text):
    parser = configparser.ConfigParser(inline_comment_prefixes=";")
    parser.read_string(text)
    return {(section, key): value for section in parser for key, value in parser[section].items()}


class Releases(Rig):
    def test_a_device_that_is_too_old_gets_one_line(self):
        self.start()
        kinds = (Type.HELLO, Type.LAYOUT, Type.REPORT, Type.REPORT)
        self.connect().socket.sendall(b"".join(recorded(kind, old_link.TOO_OLD) for kind in kinds))
        self.until(lambda: "older than 0.2.0: upgrade its QEMU" in self.log())
        self.add(b"new")
        self.assertEqual([vm["name"] for vm in self.status()["vms"]], ["new"])
        self.assertEqual(self.log().count(old_link.NAME), 1)

    def test_daemon_serves_the_recorded_device(self):
        self.enable_observer()
        old_link.fake_host(self.dir / "root", os.getpid(), parse(recorded(Type.LAYOUT)))
        self.start(config=old_link.CONFIG)
        device = RecordedDevice(self.connect())
        self.devices.append(device)
        self.until(lambda: all(map(device.has_heard, (Type.WELCOME, Type.GRANT, Type.HEAT))))

        (vm,) = self.status()["vms"]
        expected = {"name": old_link.NAME, "uuid": old_link.UUID, "weight": 200, "state": "capped"}
        expected |= {"frames": 32, "guest_huge": 8, "aligned": 6, "held": 6, "demand": 8}
        expected |= {"driver": True, "merge": "cold", "heat_source": "host", "kvm_huge": None}
        self.assertEqual({key: vm[key] for key in expected}, expected)

        runs = json.loads(self.ctl("map", old_link.NAME, "--json"))["runs"]
        huge = [(run["first"], run["count"]) for run in runs if run["guest"] == "huge"]
        frames = [first + i for first, count in huge for i in range(count)]
        self.assertEqual(frames, list(old_link.USED_FRAMES))
        self.assertEqual(sum(run["count"] for run in runs if run["host"] == "huge"), 6)

        frame = old_link.EXPLAINED_FRAME
        why = json.loads(self.ctl("explain", old_link.NAME, str(frame), "--json"))["frame"]
        inputs = [why[key] for key in ("first", "heat", "gain_us_per_second", "horizon_seconds")]
        self.assertEqual(inputs, [frame, 1, 500, 700])
        self.assertTrue(device.has_heard(Type.MAP_QUERY) and device.has_heard(Type.EXPLAIN_QUERY))

    def test_configuration(self):
        for name in ("daemon-v1.conf", "daemon-0.2.0.conf"):
            path = old_link.RECORDING.with_name(name)
            expected = settings(path.read_text()) | {
                ("shares", "limit"): "65536M",
                ("compaction", "enabled"): "yes",
                ("vm database", "name"): "db-?",
                ("vm database", "budget"): "8192M",
            }
            in_force = settings(self.ctl("check-config", path))
            self.assertEqual({key: in_force[key] for key in expected}, expected)

    def restore(self, entry, **device):
        """Starts the daemon on a saved entry that is made to stand for this process."""
        key = hashlib.sha256(b"%d/5//vm" % os.getpid()).hexdigest()
        entry |= {"key": key, "pid": os.getpid(), "start_time": 5}
        self.write("run/state.json", json.dumps({"version": 1, "vms": [entry]}))
        self.write(f"root/proc/{os.getpid()}/stat", "1 (qemu)" + " 5" * 30)
        self.start(config="[daemon]\nreconnect-seconds = 600")
        self.assertEqual(self.status()["awaited_vms"], 1)
        vm = self.add(b"vm", **device)
        self.assertEqual((vm.budgets, self.status()["vms"][0]["weight"]), ({0: 7}, 300))
        return vm

    def test_saved_state_of_0_1_0(self):
        self.restore({"connected": True, "weight": 300, "budget": 7})

    def test_saved_state_of_0_2_0(self):
        (entry,) = json.loads(old_link.RECORDING.with_name("state-0.2.0.json").read_text())["vms"]
        grant = self.restore(entry, carrier=1).grant
        # Each is 1 + its value: merge=off and promote=no.
        self.assertEqual((grant.merge, grant.promote), (3, 1))
