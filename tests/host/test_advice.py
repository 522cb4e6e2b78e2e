# SPDX-License-Identifier: GPL-2.0-or-later
"""Every step of status and every fix of doctor has a test that follows it, and is documented.

The argument is the program that lists them. The calls that count as a test fail by themselves
unless the advice that they name is printed.
"""

import ast
import subprocess
import sys
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TESTS = [*ROOT.glob("tests/avocado/advice*.py"), ROOT / "tests/host/test_doctor.py"]


def followed_in(path):
    """The ids in its statements of the form `with self.step(ID, ...)` or `with self.fix(ID)`"""
    for node in ast.walk(ast.parse(path.read_text())):
        match node:
            case ast.withitem(ast.Call(ast.Attribute(_, "step" | "fix"), [ast.Constant(name), *_])):
                yield name


class Advice(unittest.TestCase):
    def setUp(self):
        self.ids = subprocess.check_output([sys.argv[1]], text=True).split()

    def test_no_two_have_the_same_id(self):
        self.assertCountEqual(self.ids, set(self.ids))

    def test_each_is_followed_by_a_test(self):
        self.assertEqual(set(self.ids), {name for path in TESTS for name in followed_in(path)})

    def test_each_is_documented(self):
        page = (ROOT / "docs/reference/hugepagectl.md").read_text()
        self.assertEqual([name for name in self.ids if f"`{name}`" not in page], [])


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
