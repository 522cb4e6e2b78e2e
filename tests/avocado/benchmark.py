# SPDX-License-Identifier: GPL-2.0-or-later
"""The benchmark's own machinery, under real KVM."""

import json
import subprocess
from pathlib import Path

from compare import speed, tables
from compare.setups import SETUPS
from harness.base import paths
from harness.base.paths import Kernel
from harness.case import VmTest
from harness.machines import initramfs


class Benchmark(VmTest):
    """
    :avocado: enable
    :avocado: tags=emulated,slow
    """

    timeout = 1800

    def test_throughput(self):
        root = initramfs.for_benchmark(Kernel.for_guests())
        host = self.use_emulated_host(guest_root=root)
        found = speed.measure(host, [SETUPS["stock"], SETUPS["ours"]], speed.Sizes(64, 32, 2), [1])
        runs = {(run["setup"], run["scenario"]): run for run in found["runs"]}
        self.assertEqual(len(runs), 4)
        for run in runs.values():
            self.assertTrue(all(run[workload] > 0 for workload in tables.WORKLOADS), run)
        self.assertGreater(runs["ours", "split"]["coverage"], runs["stock", "split"]["coverage"])
        self.assertEqual(tables.speed({"speed": found}), tables.NO_SPEED_UP)
        self.log.info("On hardware:\n%s", tables.speed({"speed": found | {"emulated": False}}))

    def test_quick(self):
        folder = Path(self.outputdir)
        subprocess.run([paths.ROOT / "scripts/bench", "--quick", "--output", folder], check=True)
        runs = json.loads((folder / "results.json").read_text())["runs"]
        reused = {run["setup"]: run["coverage"] for run in runs if run["scenario"] == "reused"}
        self.assertGreater(reused["ours"], reused["stock"] + 0.2)
        self.assertIn("of the ceiling", (folder / "results.md").read_text())
        for plot in ("coverage.svg", "memory.svg"):
            self.assertIn("tuned", (folder / plot).read_text())
