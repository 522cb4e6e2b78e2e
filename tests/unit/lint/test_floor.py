# SPDX-License-Identifier: GPL-2.0-or-later
"""Code that needs more than glibc 2.34 or GLib 2.68 is caught."""

import json
import os
import shlex
import subprocess
import tempfile
import unittest
from pathlib import Path

from harness import glibc_floor


class Floor(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def compile(self, header, call, *flags):
        source = f"#include <{header}>\nint main(void) {{ return !{call}; }}\n"
        argv = ["cc", "-xc", "-", "-o", self.folder / "program", *flags]
        return subprocess.run(argv, input=source, capture_output=True, text=True, check=False)

    def glibc_problems(self, call, *flags):
        self.compile("stdlib.h", call, *flags).check_returncode()
        return "\n".join(glibc_floor.problems(self.folder / "program"))

    def project_flags(self):
        """Those with which meson compiles a file of the programs"""
        commands = json.loads(Path(os.environ["COMPILE_COMMANDS"]).read_text())
        command = next(each["command"] for each in commands if each["file"].endswith("/keyfile.c"))
        words = shlex.split(command)
        included = words[words.index("-include") :][:2]
        return [*included, *(word for word in words if word.startswith(("-D", "-I/")))]

    def test_a_newer_function_of_glibc(self):
        self.assertIn("needs GLIBC_2.36: arc4random", self.glibc_problems("arc4random()"))

    def test_newer_relocations(self):
        problems = self.glibc_problems("rand()", "-Wl,-z,pack-relative-relocs")
        self.assertIn("needs GLIBC_ABI_DT_RELR", problems)

    def test_strtol_keeps_its_old_symbol(self):
        call = 'strtol(getenv("N"), NULL, 0)'
        self.assertEqual(self.glibc_problems(call, *self.project_flags()), "")

    def test_a_newer_function_of_glib(self):
        flags = ["-c", "-Werror", *self.project_flags()]
        self.compile("glib.h", 'g_memdup2("", 1)', *flags).check_returncode()
        newer = self.compile("glib.h", "g_spawn_check_wait_status(0, NULL)", *flags)
        self.assertIn("Not available before 2.70", newer.stderr)
