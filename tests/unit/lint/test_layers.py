# SPDX-License-Identifier: GPL-2.0-or-later
"""The check of layers finds each kind of fault."""

import unittest
from pathlib import Path

from harness import layers


def problems(**files):
    sources = {
        Path(name.replace("__", "/").replace("_", ".")): text for name, text in files.items()
    }
    return "\n".join(layers.problems(sources))


class Layers(unittest.TestCase):
    def test_calls_that_go_one_way(self):
        self.assertEqual(problems(engine__a_c='#include "lib/b.h"', lib__b_h=""), "")

    def test_a_lower_part_uses_a_higher_one(self):
        self.assertEqual(
            problems(lib__a_c='#include "engine/b.h"', engine__b_h=""),
            "lib/a must not use engine/b",
        )

    def test_a_lower_folder_uses_a_higher_one(self):
        found = problems(engine__a_c='#include "engine/linux/b.h"', engine__linux__b_h="")
        self.assertEqual(found, "engine/a must not use engine/linux/b")

    def test_headers_from_outside(self):
        self.assertIn("qemu/osdep.h", problems(engine__linux__a_c='#include "qemu/osdep.h"'))
        self.assertIn("sys/mman.h", problems(engine__a_c="#include <sys/mman.h>"))
        self.assertIn("stdio.h", problems(engine__policy__a_c="#include <stdio.h>"))

    def test_a_circle_behind_a_shared_header(self):
        found = problems(
            lib__a_c="void ping(void)\n{\n    pong();\n}",
            lib__b_c="void pong(void)\n{\n    ping();\n}",
        )
        self.assertIn("a circle", found)

    def test_a_circle_of_imports(self):
        found = problems(
            tests__harness__a_py="from harness import b",
            tests__harness__b_py="from harness.a import x",
        )
        self.assertIn("a circle", found)
