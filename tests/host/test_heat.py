# SPDX-License-Identifier: GPL-2.0-or-later
"""Heat observed on the host, against made-up kernel files."""

import os
import signal
import socket
import struct
import subprocess
from pathlib import Path

from rig import DAEMON, PATIENCE, Rig

from harness.peers import link

KDAMONDS = "root/sys/kernel/mm/damon/admin/kdamonds"
CONTEXT = f"{KDAMONDS}/0/contexts/0"
BITMAP = "root/sys/kernel/mm/page_idle/bitmap"
OWN_PAGE = 1 << 63 | 1 << 56
DAMON = "[heat]\nobserve = auto\nsample-ms = 100"


class Heat(Rig):
    def add_unobserved(self, pfns=(512, 1024)):
        """Frames 10 and 11 are huge pages at `pfns`; frame 12 has no memory."""
        pages = [OWN_PAGE | (pfn and pfn + i) for pfn in pfns for i in range(512)] + [0] * 512
        self.write(f"root/proc/{os.getpid()}/pagemap", struct.pack("=1536Q", *pages))
        vm = self.add(b"vm", flags=0, heat_source=0)
        vm.link.send(link.Type.LAYOUT, None, [link.Window(10, 3, 0)])
        vm.sent = None
        return vm

    def children(self):
        lists = Path(f"/proc/{self.daemon.pid}/task").glob("*/children")
        return [int(pid) for path in lists for pid in path.read_text().split()]

    def fake_damon(self, kdamonds):
        self.write(f"{KDAMONDS}/0/pid", "77\n")
        for name in ("0/state", "0/contexts/nr_contexts"):
            self.write(f"{KDAMONDS}/{name}", "")
        for name in (
            "operations",
            *(f"monitoring_attrs/intervals/{name}_us" for name in ("sample", "aggr")),
            *(f"monitoring_attrs/nr_regions/{name}" for name in ("min", "max")),
            "targets/nr_targets",
            "targets/0/pid_target",
            "targets/0/regions/nr_regions",
            *(f"targets/0/regions/{i}/{name}" for i in range(3) for name in ("start", "end")),
            "schemes/nr_schemes",
            "schemes/0/action",
            "schemes/0/filters/nr_filters",
            *(f"schemes/0/filters/0/{name}" for name in ("type", "matching", "damon_target_idx")),
            "schemes/0/access_pattern/nr_accesses/min",
            *(f"schemes/0/access_pattern/{name}/max" for name in ("sz", "nr_accesses", "age")),
        ):
            self.write(f"{CONTEXT}/{name}", "")
        self.write(f"{CONTEXT}/schemes/0/tried_regions/0/start", str(2 << 20))
        self.write(f"{CONTEXT}/schemes/0/tried_regions/0/nr_accesses", "4")
        return self.write(f"{KDAMONDS}/nr_kdamonds", kdamonds)

    def test_idle_page_tracking(self):
        bitmap = self.write(BITMAP, bytes(256))
        self.start(config="[heat]\nobserve = idle-pages\nsample-ms = 100")
        vm = self.add_unobserved()
        self.until(lambda: vm.heat == {10: 1, 11: 1, 12: 1})
        self.assertTrue(vm.grant.flags & link.GRANT_HOST_HEAT)
        with bitmap.open("r+b", buffering=0) as file:
            self.until(lambda: os.pwrite(file.fileno(), b"\0", 512 // 8) and vm.heat[10] > 128)
        self.assertEqual(vm.heat[11], 1)

        vm.report.heat_source = 1
        self.until(lambda: not vm.grant.flags and not self.status()["observer"])

    def test_damon_is_taken_and_given_back(self):
        count = self.fake_damon("0")
        self.start(config=DAMON)
        vm = self.add_unobserved()
        self.until(lambda: vm.heat.get(10) == 1 and vm.heat[11] > 128)
        self.assertEqual((self.dir / CONTEXT / "operations").read_text(), "fvaddr")
        self.assertEqual(
            (self.dir / CONTEXT / "targets/0/pid_target").read_text(), str(os.getpid())
        )
        self.kill()
        self.until(lambda: count.read_text() == "0")
        self.start(config="")

    def test_damon_is_given_back_after_a_kill_during_set_up(self):
        count = self.fake_damon("0")
        self.write(f"{KDAMONDS}/0/pid", "-1\n")
        stall = self.dir / CONTEXT / "operations"
        stall.unlink()
        os.mkfifo(stall)
        self.start(config=DAMON)
        self.add_unobserved()
        self.until(lambda: count.read_text() == "1")
        (observer,) = self.children()
        os.kill(observer, signal.SIGKILL)
        self.until(lambda: "has ended" in self.log())
        self.write(BITMAP, bytes(256))
        self.reload(DAMON)
        self.until(lambda: count.read_text() == "0")

    def test_the_socket_alone_switches_it_on(self):
        self.write(BITMAP, bytes(256))
        self.start()
        vm = self.add_unobserved()
        self.until(lambda: vm.grant)
        self.assertEqual((self.children(), self.status()["observer_error"]), ([], None))

        # What systemd does for the socket's unit
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(self.run_dir / "observer.sock"))
            listener.listen()
            listener.settimeout(PATIENCE)
            program = Path(DAEMON).with_name("virtio-hugepage-observer")
            with listener.accept()[0] as connection:
                observer = subprocess.Popen([program, *self.places()], stdin=connection)
        self.until(lambda: vm.heat)
        self.assertEqual((self.children(), self.status()["observer"]), ([], "idle-pages"))
        observer.terminate()
        self.assertEqual(observer.wait(), 0)

    def test_a_reused_pid_is_not_observed(self):
        stat = f"root/proc/{os.getpid()}/stat"
        self.write(BITMAP, bytes(256))
        self.write(stat, "1 (qemu)" + " 5" * 30)
        self.start(config=DAMON)
        vm = self.add_unobserved()
        self.until(lambda: vm.heat)
        self.write(stat, "1 (another)" + " 6" * 30)
        self.until(lambda: "has ended" in self.log() and not vm.grant.flags)

    def test_a_boast_does_not_crowd_others_out(self):
        self.write(BITMAP, bytes(256))
        self.start(config=DAMON)
        boaster = self.add(b"boaster", flags=0, heat_source=0)
        boaster.link.send(
            link.Type.LAYOUT, None, [link.Window(0, 1 << 26, 0), link.Window(1 << 26, 1, 0)]
        )
        vm = self.add_unobserved()
        self.until(lambda: vm.heat and "'boaster': its regions would be over" in self.ctl("status"))

    def test_foreign_kdamond_is_left_alone(self):
        count = self.fake_damon("1")
        self.write("run/kdamond.v1", "76")
        self.start(config=DAMON)
        vm = self.add_unobserved()
        self.until(lambda: "another program is using DAMON" in self.ctl("status"))
        self.stop()
        state = self.dir / KDAMONDS / "0/state"
        self.assertEqual((count.read_text(), state.read_text(), vm.grant.flags), ("1", "", 0))

    def test_without_privilege_heat_stays_unknown(self):
        self.write(BITMAP, bytes(256))
        self.start(config=DAMON)
        vm = self.add_unobserved(pfns=(0, 0))
        self.until(lambda: "CAP_SYS_ADMIN" in self.log())
        self.assertEqual((vm.heat, vm.grant.flags), ({}, 0))
