# SPDX-License-Identifier: GPL-2.0-or-later
"""The first command that a new user runs. It tests what is committed."""

import re
import tempfile

from harness.base import paths
from harness.case import VmTest


class Demo(VmTest):
    """
    :avocado: enable
    :avocado: tags=slow
    """

    timeout = 3600

    def test_in_a_fresh_clone(self):
        with tempfile.TemporaryDirectory() as folder:
            self.host.run(["git", "clone", "-q", paths.ROOT.as_uri(), folder])
            clean = ["env", "-u", "PYTHONPATH", "-u", "VHP_KERNEL", "-C", "/"]
            output = self.host.run([*clean, f"{folder}/scripts/demo"])
        self.log.info("The demo printed:\n%s", output)
        self.assertRegex(output, "Using (KVM|TCG)")
        # Of each table's last row, stock and ours
        rows = re.findall(r"(\d+)%.* (\d+)%.*\n\n  stock", output)
        self.assertEqual([int(stock) < 70 and int(ours) >= 90 for stock, ours in rows], [True] * 2)
