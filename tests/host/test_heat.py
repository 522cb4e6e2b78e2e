# SPDX-License-Identifier: GPL-2.0-or-later
"""Heat observed on the host, against made-up kernel files.

A made-up pagemap cannot be scanned, so the observer takes every frame for split.
"""

import os
import signal
import struct

from rig import Rig

from harness.peers import link

KDAMONDS = "root/sys/kernel/mm/damon/admin/kdamonds"
CONTEXT = f"{KDAMONDS}/0/contexts/0"
BITMAP = "root/sys/kernel/mm/page_idle/bitmap"
PAGEMAP = f"root/proc/{os.getpid()}/pagemap"
OWN_PAGE = 1 << 63 | 1 << 56
FAST = "[heat]\nsample-ms = 100"
REPORT_NO_HEAT = 1 << 9
REGIONS = 3 * 8


class Heat(Rig):
    def setUp(self):
        super().setUp()
        self.enable_observer()

    def add_unobserved(self, pfns=(512, 1024), name=b"vm"):
        """Frames 10 and 11 start at `pfns`; frame 12 has no memory."""
        pages = [OWN_PAGE | (pfn and pfn + i) for pfn in pfns for i in range(512)] + [0] * 512
        if not (self.dir / PAGEMAP).exists():
            self.write(PAGEMAP, struct.pack("=1536Q", *pages))
        vm = self.add(name, flags=0, heat_source=0)
        vm.link.send(link.Type.LAYOUT, None, [link.Window(10, 3, 0)])
        vm.sent = None
        return vm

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
            *(f"targets/0/regions/{i}/{name}" for i in range(REGIONS) for name in ("start", "end")),
            "schemes/nr_schemes",
            "schemes/0/action",
            "schemes/0/apply_interval_us",
            "schemes/0/filters/nr_filters",
            *(f"schemes/0/filters/0/{name}" for name in ("type", "matching", "damon_target_idx")),
            "schemes/0/access_pattern/nr_accesses/min",
            *(f"schemes/0/access_pattern/{name}/max" for name in ("sz", "nr_accesses", "age")),
        ):
            self.write(f"{CONTEXT}/{name}", "")
        self.write(f"{CONTEXT}/schemes/0/tried_regions/0/start", str(3 << 20))
        return self.write(f"{KDAMONDS}/nr_kdamonds", kdamonds)

    def test_idle_page_tracking(self):
        bitmap = self.write(BITMAP, bytes(256))
        self.start(config="[heat]\nobserve = idle-pages\nsample-ms = 100")
        vm = self.add_unobserved()
        self.until(lambda: vm.heat == {10: 1, 11: 1, 12: 1})
        self.assertTrue(vm.grant.flags & link.GRANT_HOST_HEAT)
        with bitmap.open("r+b", buffering=0) as file:
            self.until(lambda: os.pwrite(file.fileno(), bytes(64), 512 // 8) and vm.heat[10] > 128)
        self.assertEqual(vm.heat[11], 1)

        vm.report.heat_source = 1
        self.until(lambda: not vm.grant.flags and not self.status()["observer"])

    def test_damon_is_taken_and_given_back(self):
        count = self.fake_damon("0")
        self.start(config=FAST)
        vm = self.add_unobserved()
        self.until(lambda: vm.heat.get(10) == 1 and vm.heat[11] > 128)
        self.assertEqual((self.dir / CONTEXT / "operations").read_text(), "fvaddr")
        self.assertEqual(
            (self.dir / CONTEXT / "targets/0/pid_target").read_text(), str(os.getpid())
        )
        self.stop()
        self.until(lambda: not self.observers())
        self.assertEqual(count.read_text(), "0")

    def test_damon_is_given_back_after_a_kill_during_set_up(self):
        count = self.fake_damon("0")
        self.write(f"{KDAMONDS}/0/pid", "-1\n")
        stall = self.dir / CONTEXT / "operations"
        stall.unlink()
        os.mkfifo(stall)
        self.start(config=FAST)
        self.add_unobserved()
        self.until(lambda: count.read_text() == "1")
        (observer,) = self.observers()
        os.kill(observer, signal.SIGKILL)
        self.until(lambda: "has ended" in self.log())
        self.write(BITMAP, bytes(256))
        self.reload(FAST)
        self.until(lambda: count.read_text() == "0")

    def test_it_runs_only_while_a_vm_needs_heat(self):
        self.write(BITMAP, bytes(256))
        self.start(config="")
        vm = self.add_unobserved()
        for _ in range(2):
            self.until(lambda: vm.grant.flags & link.GRANT_HOST_HEAT and self.observers())
            vm.report.flags = REPORT_NO_HEAT
            self.until(lambda: not vm.grant.flags & link.GRANT_HOST_HEAT and not self.observers())
            status = self.status()
            self.assertEqual((status["observer"], status["observer_error"]), (None, None))
            vm.report.flags = 0

    def test_an_error_ends_with_the_need(self):
        self.start(config="")
        vm = self.add_unobserved()
        self.until(lambda: self.status()["observer_error"])
        self.assertRegex(
            self.status()["observer_error"],
            "lacks CONFIG_IDLE_PAGE_TRACKING.*lacks CONFIG_DAMON_SYSFS.*load the driver",
        )
        vm.report.flags = REPORT_NO_HEAT
        self.until(lambda: not self.status()["observer_error"])

    def test_a_module_that_holds_damon_is_named(self):
        self.fake_damon("0")
        switch = "sys/module/damon_stat/parameters/enabled"
        self.write(f"root/{switch}", "Y\n")
        self.start(config=FAST)
        vm = self.add_unobserved()
        self.until(lambda: f"echo N > /{switch}" in self.ctl("status"))
        self.write(f"root/{switch}", "N\n")
        self.until(lambda: vm.heat and not self.status()["observer_error"])

    def test_a_large_host_is_covered_frame_by_frame(self):
        """There are more VMs, and more frames, than one sample takes."""
        frames = 256 << 9
        self.write(BITMAP, bytes(256))
        self.start(config=FAST)
        small = [self.add_unobserved(name=b"vm%d" % number) for number in range(40)]
        os.truncate(self.dir / PAGEMAP, frames * 4096)
        large = self.add(b"large", flags=0, heat_source=0)
        large.link.send(link.Type.LAYOUT, None, [link.Window(0, frames, 0)])
        self.until(lambda: len(large.heat) == frames)
        self.until(lambda: all(vm.heat == {10: 1, 11: 1, 12: 1} for vm in small))
        self.assertIsNone(self.status()["observer_error"])

    def test_without_its_socket_nothing_is_observed(self):
        self.write(BITMAP, bytes(256))
        (self.run_dir / "observer.sock").unlink()
        self.start(config=FAST)
        vm = self.add_unobserved()
        self.until(lambda: "enable --now virtio-hugepage-observer.socket" in self.ctl("status"))
        self.assertEqual((vm.heat, vm.grant.flags), ({}, 0))

    def test_systemd_can_stop_it(self):
        count = self.fake_damon("0")
        self.start(config=FAST)
        vm = self.add_unobserved()
        self.until(lambda: vm.heat)
        os.kill(*self.observers(), signal.SIGTERM)
        self.until(lambda: not self.observers())
        self.assertEqual(count.read_text(), "0")

    def test_a_reused_pid_is_not_observed(self):
        stat = f"root/proc/{os.getpid()}/stat"
        self.write(BITMAP, bytes(256))
        self.write(stat, "1 (qemu)" + " 5" * 30)
        self.start(config=FAST)
        vm = self.add_unobserved()
        self.until(lambda: vm.heat)
        self.write(stat, "1 (another)" + " 6" * 30)
        self.until(lambda: "has ended" in self.log() and not vm.grant.flags)

    def test_a_boast_does_not_crowd_others_out(self):
        self.write(BITMAP, bytes(256))
        self.write("root/proc/meminfo", "MemTotal: 1048576 kB\n")
        self.start(config=FAST)
        boaster = self.add(b"boaster", flags=0, heat_source=0)
        boaster.link.send(
            link.Type.LAYOUT, None, [link.Window(0, 1 << 26, 0), link.Window(1 << 26, 1, 0)]
        )
        vm = self.add_unobserved()
        self.until(lambda: vm.heat and "'boaster': it claims far more" in self.ctl("status"))

    def test_foreign_kdamond_is_left_alone(self):
        count = self.fake_damon("1")
        self.write("run/kdamond.v1", "76")
        self.start(config=FAST)
        vm = self.add_unobserved()
        self.until(lambda: "another program is using DAMON; stop it" in self.ctl("status"))
        self.stop()
        self.until(lambda: not self.observers())
        state = self.dir / KDAMONDS / "0/state"
        self.assertEqual((count.read_text(), state.read_text(), vm.grant.flags), ("1", "", 0))

    def test_without_privilege_heat_stays_unknown(self):
        self.write(BITMAP, bytes(256))
        self.start(config=FAST)
        vm = self.add_unobserved(pfns=(0, 0))
        self.until(lambda: "CAP_SYS_ADMIN" in self.log())
        self.assertEqual((vm.heat, vm.grant.flags), ({}, 0))
