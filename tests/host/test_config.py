# SPDX-License-Identifier: GPL-2.0-or-later
"""The configuration, through check-config and reloads."""

import json
import re
import subprocess

from rig import DATA, PATIENCE, Rig

CLEAN = "[shares]\nlimit = 256M\n[vm db]\nname = db*\ntrust-guest = no\n"


class Config(Rig):
    def check(self, content, status=0):
        return self.ctl("check-config", self.write("daemon.conf", content), status=status)

    def test_sample_states_every_default(self):
        sample = (DATA / "virtio-hugepaged.conf").read_text()
        defaults = self.check("")
        self.assertEqual(self.check(sample), defaults)
        for line in re.findall(r"^.* = .*$", defaults, re.M):
            self.assertRegex(sample, f"(?m)^#?{re.escape(line)}$")

    def test_untidy_files_read_alike(self):
        expected = self.check(CLEAN)
        self.assertIn("limit = 256M", expected)
        for content in (
            "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
            CLEAN.replace("\n", "\r"),
            CLEAN.encode("utf-16"),
            ' [ Shares ]\n\tLIMIT="256 mib" # why\n[VM  db]\nName\u00a0=db*\nTrust_Guest = OFF',
            expected,
        ):
            self.assertEqual(self.check(content), expected)

    def test_output_reads_back_the_same(self):
        output = self.check("[vm ' a ']\nname =#b\ncgroup = \"'c'\"")
        self.assertIn('[vm " a "]\ncgroup = "\'c\'"\nname = "#b"', output)
        # A warning names its line, which differs.
        self.assertEqual(*(text.split("# Warning")[0] for text in (self.check(output), output)))

    def test_errors_name_file_line_and_cause(self):
        for content, message in {
            "\r\n[shares]\r\nlimit = lots": "3: limit: 'lots' is not a size",
            "[shares]\ntau-percent = 0": "2: tau-percent: '0' is not a whole number from 1",
            "[shares]\nlimt = 2M": "2: unknown key 'limt'",
            '[vm x]\nname = "a #b"': "2: the quote is not closed",
            "[share]": "1: unknown section",
            "limit = 2M": "1: 'limit = 2M' comes before",
            "[daemon]\nversion = 2": "2: version",
            "\n[vm x]\nweight = 1": "2: [vm x] selects no VM",
            "[device]\nmapped-on-percent = 10": "2: mapped-off-percent is above",
            "[metrics]\nlisten = here:80": "2: listen: 'here:80' is not PORT",
        }.items():
            self.assertIn(f"{self.config}:{message}", self.check(content, status=1))
        daemon = subprocess.run(self.daemon_command(), capture_output=True, timeout=PATIENCE)
        self.assertEqual(daemon.returncode, 1)
        self.assertIn(b"daemon.conf:2: listen", daemon.stderr)

    def warnings(self, content):
        self.write("daemon.conf", content)
        return json.loads(self.ctl("--json", "check-config", self.config))["warnings"]

    def test_sizes_as_people_write_them(self):
        for size, read in {"1.5G": "1536M", "8Gi": "8192M", "0.5 GiB": "512M"}.items():
            self.assertIn(f"limit = {read}\n", self.check(f"[shares]\nlimit = {size}"))

    def test_a_label_used_twice_is_pointed_out(self):
        twice = "[vm db]\nname = web1\nbudget = 8M\n[vm DB]\nname = web2\n"
        (warning,) = self.warnings(twice)
        self.assertRegex(warning, r"conf:5: this name replaces that of \S+conf:2, .*\[vm db\]")
        output = self.check(twice)
        self.assertIn("[vm db]\nname = web2\nbudget = 8M\n\n# Warning: ", output)
        self.start(config=twice)
        self.assertIn(warning, self.log())
        self.assertIn(warning, self.ctl("status"))

    def test_what_can_have_no_effect_is_pointed_out(self):
        for line, warning in {
            "cgroup = machine.slice/*": "matches no VM: .* cgroup = /machine.slice/[*]$",
            "cgroup = /sys/fs/cgroup/machine.slice/*": "mount point.* = /machine.slice/[*]$",
            "cgroup = /machine.slice/": "cgroup = /machine.slice/[*]$",
            "name = web1, web2": "not as a list",
            "name = web[0-9]": "no regular expression",
            "name = a\nmax-weight = 5": "above its max-weight",
            "name = a\nweight = 8": ":4: this weight replaces that of .*:2$",
            "name = a\n[vm idle]\nname = b": r"\[vm idle\] sets nothing",
            "name = a\n[compaction]\nbatch = 2M": ":5: .* without enabled = yes",
            "name = a\n[heat]\nobserve = off\nsample-ms = 500": "without an observer",
            "name = a\n[metrics]\ntextfile-seconds = 5": "without a textfile",
        }.items():
            self.assertRegex(*self.warnings(f"[vm x]\nweight = 9\n{line}"), warning)
        self.write("daemon.conf.d/a.conf", "[shares]\nlimit = 4M\n[vm db]\nname = db*")
        self.assertEqual(self.warnings(CLEAN), [])

    def test_status_shows_sections_that_miss(self):
        self.start(config=CLEAN + "[vm web]\nname = web*\nmerge = off")
        self.assertEqual(self.status()["unmatched_sections"], ["db", "web"])
        self.add(b"web1")
        shown = self.ctl("status")
        self.assertRegex(
            shown, r"\[vm web\] sets .*merge .* the device.*\n\[vm db\] matches no VM\n\n"
        )

    def test_drop_ins_apply_in_order(self):
        self.write("daemon.conf.d/20-b.conf", "[shares]\nlimit = 8M\n[vm db]\nweight = 5")
        self.write("daemon.conf.d/10-a.conf", "[shares]\nlimit = 4M")
        self.write("daemon.conf.d/30-c.conf.bak", "nonsense")
        self.assertRegex(self.check(CLEAN), r"(?s)limit = 8M.*name = db\*\nweight = 5")

    def test_bad_reload_keeps_the_old(self):
        self.start(config=CLEAN)
        vm = self.add(b"vm")
        self.until_held(128)
        self.reload("[shares]\nlimit = 2M\nnonsense")
        self.assertEqual(self.status()["limit"], 128)
        self.assertIn("daemon.conf:3", self.ctl("status"))
        self.reload("[shares]\nlimit = 20M")
        self.until_held(10)
        self.assertIsNone(self.status()["reload_error"])
        self.reload("")
        self.until(lambda: not vm.budgets)
