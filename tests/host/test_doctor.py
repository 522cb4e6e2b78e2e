# SPDX-License-Identifier: GPL-2.0-or-later
"""hugepagectl doctor, on a made-up /proc and /sys. tests/avocado/advice*.py has real hosts."""

import json
from contextlib import contextmanager

from rig import Rig

from harness.peers import link

THP = "root/sys/kernel/mm/transparent_hugepage"
KSM_RUN = "root/sys/kernel/mm/ksm/run"
DAMON = "root/sys/kernel/mm/damon/admin/kdamonds/nr_kdamonds"
NX = "root/sys/module/kvm/parameters/nx_huge_pages"


class Doctor(Rig):
    def setUp(self):
        super().setUp()
        self.write(f"{THP}/enabled", "always [madvise] never")
        self.write("root/dev/kvm", "")

    def qemu(self, pid, *args, mib=8, huge_mib=2, managed=False, flags="dc mg"):
        smaps = f"Size: {mib << 10} kB\nRss: 8192 kB\nAnonHugePages: {huge_mib << 10} kB\n"
        self.write(f"root/proc/{pid}/comm", "qemu-system-x86")
        self.write(f"root/proc/{pid}/cmdline", "\0".join(["qemu", *args, ""]))
        if managed:
            self.write(f"root/proc/{pid}/task/1/comm", "virtio-hugepage")
        self.write(f"root/proc/{pid}/smaps", f"{smaps}VmFlags: {flags}")

    def findings(self, check, status=0):
        checks = json.loads(self.ctl("doctor", "--json", status=status))["checks"]
        return [
            f"{c['result']} {c['finding']}: {c['fix_id']}" for c in checks if c["check"] == check
        ]

    @contextmanager
    def fix(self, fix_id, check, status=0):
        """For a cause that no VM of the tests can have. The block follows the fix."""
        self.assertRegex(*self.findings(check, status), f": {fix_id}$")
        yield
        self.assertRegex(*self.findings(check), "^pass .*: None$")

    def test_causes_that_need_other_hardware_or_kernels(self):
        (self.dir / THP / "enabled").unlink()
        with self.fix("thp-kernel", "thp", status=1):
            self.write(f"{THP}/enabled", "always [madvise] never")

        self.write(f"{THP}/hpage_pmd_size", str(512 << 20))
        with self.fix("page-size", "thp", status=1):
            self.write(f"{THP}/hpage_pmd_size", str(2 << 20))

        self.write("root/sys/module/kvm_intel/parameters/ept", "N\n")
        with self.fix("ept", "kvm"):
            self.write("root/sys/module/kvm_intel/parameters/ept", "Y\n")

    def test_stock_host_without_daemon(self):
        self.write(NX, "Y")
        self.write(KSM_RUN, "1")
        self.write("root/proc/5/comm", "ksmtuned")
        self.qemu(7, "-name", "guest=web,debug-threads=on")
        self.write("root/proc/8/comm", "qemu-kvm")
        text = self.ctl("doctor")
        for finding in ("NX", "KSM runs", "ksmtuned runs", "FMFI 1.00", r"under 90% .* \(web\)"):
            self.assertRegex(text, f"WARN .*{finding}")
        self.assertRegex(text, r"web +7 +8M +8M +2M +0 +25% +-")
        self.assertIsNone(json.loads(self.ctl("doctor", "--json"))["vms"][1]["host_huge_bytes"])
        self.assertRegex(self.findings("vms")[0], ": use-attach$")

        self.write(f"{THP}/enabled", "always madvise [never]")
        self.write("root/proc/self/pagemap", "")
        self.assertEqual(self.ctl("doctor", status=1).count("FAIL"), 2)
        self.assertRegex(self.findings("vms", status=1)[0], ": None$")
        self.assertIn("is virtio-hugepaged running?", self.ctl("status", status=1))

    def test_it_estimates_what_a_repair_gains_and_costs(self):
        self.qemu(7, "-name", "web", mib=1000)
        self.qemu(8, "-name", "whole", huge_mib=8)
        text = self.ctl("doctor").partition("REPAIRABLE")[2]
        self.assertRegex(text, r"web +7 +6M +0.0s +20M +- +-")
        self.assertNotIn("whole", text)

    def test_vms_with_the_same_cause_share_a_finding(self):
        for pid in range(1, 6):
            self.qemu(pid, "-name", f"\x1b[2J{'x' * 99}{pid}")
        self.qemu(6, managed=True)
        plain, managed = self.findings("vms")
        self.assertRegex(plain, r"^warn .*\(\S{,40}1, \S+2, \S+3 and 2 more\): use-attach$")
        self.assertRegex(managed, r"^unknown .*only the daemon can say why \(pid 6\): None$")
        self.assertNotIn("\x1b", self.ctl("doctor"))

    def test_the_kernel_is_judged_by_what_it_can_do(self):
        self.write("root/proc/sys/kernel/osrelease", "6.12.1")
        self.assertRegex(*self.findings("kernel"), "^unknown")
        pagemap = self.write("root/proc/self/pagemap", "")
        self.assertRegex(*self.findings("kernel", 1), "^fail Linux 6.12.1 lacks PAGEMAP_SCAN")
        self.write("root/proc/sys/kernel/osrelease", "5.14.0-503.el9")
        pagemap.unlink()
        pagemap.symlink_to("/proc/self/pagemap")
        self.assertRegex(*self.findings("kernel"), "^pass Linux 5.14")

    def test_ksm_is_no_danger_to_a_vm_that_shares_no_pages(self):
        self.write(KSM_RUN, "1")
        self.qemu(7, flags="dc")
        self.assertRegex(*self.findings("ksm"), "^pass KSM runs")
        self.qemu(8)
        self.assertRegex(*self.findings("ksm"), r"^warn KSM runs.*\(pid 8\)")

    def test_a_tuner_is_a_warning_only_where_it_does_harm(self):
        for pid, name in enumerate(("numad", "tuned", "ksmtuned", "ksmtuned", "untuned"), 1):
            self.write(f"root/proc/{pid}/comm", name + "\n")
        self.qemu(7, managed=True)
        self.assertRegex(*self.findings("tuners"), "^pass ksmtuned runs")

        self.qemu(8)
        self.write(f"{THP}/enabled", "always madvise [never]")
        self.write("root/proc/buddyinfo", "Node 0, zone Normal 1\nNode 1, zone Normal 1\n")
        expected = (
            r"ksmtuned runs.*KSM.*\(pid 8\): use-launcher",
            "tuned runs.*huge pages off",
            r"numad runs.*nodes.*\(pid 8\): use-launcher",
        )
        for finding, pattern in zip(self.findings("tuners", 1), expected, strict=True):
            self.assertRegex(finding, "^warn " + pattern)

    def test_heat_matters_where_ksm_may_run(self):
        self.assertRegex(*self.findings("heat"), "^pass")
        self.write("root/proc/5/comm", "ksmtuned")
        self.assertRegex(*self.findings("heat"), "^warn .*: start-daemon$")

        self.start()
        self.add(b"with driver")
        self.assertRegex(*self.findings("heat"), "^pass no VM needs .*neither DAMON nor")
        self.add(b"launched", flags=link.REPORT_NO_HEAT, heat_source=0, carrier=1)
        self.assertRegex(*self.findings("heat"), "^warn KSM .*neither DAMON nor.*: add-port$")

        self.write(DAMON, "0")
        self.write("run/observer.sock", "")
        self.assertRegex(*self.findings("heat"), "^pass .* with DAMON")
        self.write("root/sys/module/damon_stat/parameters/enabled", "Y\n")
        self.assertRegex(*self.findings("heat"), "^warn .*DAMON_STAT.*: free-damon$")
        self.write("root/sys/kernel/mm/page_idle/bitmap", "")
        self.assertRegex(*self.findings("heat"), "^pass .* with idle page tracking")

    def test_a_warning_about_the_configuration(self):
        self.start(config="[vm all]\nname = *\nmerge = off")
        self.add(b"with the device")
        with self.fix("correct-config", "daemon"):
            self.reload("")

    def test_the_largest_vm_decides_how_many_mappings_are_enough(self):
        self.write("root/proc/sys/vm/max_map_count", "65530\n")
        self.qemu(7, mib=256 << 10, managed=True)
        self.qemu(8, mib=4096 << 10)
        self.assertRegex(*self.findings("mappings"), "^pass")
        self.write(KSM_RUN, "1")
        for linux, gib, limit, enough in (
            ("7.3.1", 64, 65530, None),
            ("7.3.1", 256, 65530, "1048576"),
            ("7.3.1", 1024, 1048576, None),
            ("7.3.1", 2048, 1048576, "2097152"),
            ("6.12.1", 256, 65530, None),
            ("6.12.1", 256, 1000, "1048576"),
        ):
            self.write("root/proc/sys/kernel/osrelease", linux)
            self.qemu(7, mib=gib << 10, managed=True)
            self.write("root/proc/sys/vm/max_map_count", f"{limit}\n")
            _, found, rest = self.ctl("doctor").partition("-> sysctl -w vm.max_map_count=")
            self.assertEqual(rest.split()[0] if found else None, enough)

    def test_compaction_needs_free_memory(self):
        self.assertRegex(*self.findings("fragmentation"), "^warn .*: compact$")
        self.write("root/proc/buddyinfo", "Node 0, zone Normal 9000 0 0 0 0 0 0 0 0 0 0\n")
        self.assertRegex(*self.findings("fragmentation"), "^pass .*: None$")

    def test_nx_mitigation(self):
        self.assertRegex(*self.findings("nx"), "^unknown")
        for value, result in {"Y": "warn", "N": "pass", "never": "pass", "auto": "unknown"}.items():
            self.write(NX, value + "\n")
            self.assertRegex(*self.findings("nx"), f"^{result} .*NX mitigation")

    def test_the_setting_for_2_mib_beats_the_general_one_unless_that_denies(self):
        self.qemu(7)
        self.write("root/proc/7/status", "RssShmem:\t 65536 kB\n")
        for general, sized, finding in (
            ("advise", "inherit", "^pass"),
            ("advise", "never", "^warn .*: shmem-2m$"),
            ("never", "advise", "^pass"),
            ("deny", "advise", "^warn .*: shmem$"),
        ):
            self.write(f"{THP}/shmem_enabled", f"always [{general}]")
            self.write(f"{THP}/hugepages-2048kB/shmem_enabled", f"always [{sized}]")
            self.assertRegex(*self.findings("shmem"), finding)

    def test_settings_are_left_alone(self):
        def snapshot():
            files = (path for path in (self.dir / "root").rglob("*") if path.is_file())
            return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}

        for name, content in {
            f"{THP}/enabled": "always madvise [never]",
            f"{THP}/defrag": "always defer [never]",
            f"{THP}/khugepaged/scan_sleep_millisecs": "1000",
            KSM_RUN: "1",
            NX: "Y",
            "root/proc/sys/vm/compact_memory": "",
            "root/proc/5/comm": "ksmtuned",
        }.items():
            self.write(name, content)
        before = snapshot()
        self.start(config="[compaction]\nenabled = yes\nbatch = 2M")
        self.pool = 0
        self.add(b"starved")
        self.until(lambda: "compacted" in self.log())
        self.assertIn("ksmtuned runs", self.ctl("doctor", status=1))
        self.stop()
        self.assertEqual(snapshot(), before)
