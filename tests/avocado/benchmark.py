# SPDX-License-Identifier: GPL-2.0-or-later
"""The benchmark's own machinery."""

import json
import subprocess
from contextlib import ExitStack
from pathlib import Path

from compare import replay, rig, speed, tables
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
        host = self.use_emulated_host(args=rig.host_disk(), guest_root=root)
        rig.prepare_host(host)
        setups = [SETUPS["stock"], SETUPS["ours"]]
        found = speed.measure(host, setups, speed.Sizes(64, 32, 2), [1], rig.GUEST_DISK)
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
        self.assertIn("within 2 points of the best", (folder / "results.md").read_text())
        for plot in ("coverage.svg", "memory.svg"):
            self.assertIn("tuned", (folder / plot).read_text())


class Replay(VmTest):
    """:avocado: enable"""

    def test_each_program_gets_each_map(self):
        """A replay checks the page tables after each turn.

        :avocado: tags=slow
        """

        def run(scenario, setup, marks):
            workloads = {name: {"map": marks} for name in replay.PROGRAMS}
            figures = {"coverage": 0, "cpu_percent": {}, "workloads": workloads}
            return {"scenario": scenario, "setup": setup} | figures

        runs = [run(*replay.BASELINE, "H"), run("ksm", "stock", "Hg."), run("ksm", "ours", ".HH")]
        series = replay.measure(runs, mib=128, rounds=1)["series"]
        self.assertEqual(len(series), len(runs) * len(replay.PROGRAMS))
        self.assertGreater(min(each["rates"][0] for each in series), 0)

    def test_a_map_that_is_not_kept_is_an_error(self):
        with ExitStack() as stack:
            heap = replay.PROGRAMS["heap"](stack, 64)
            self.assertGreater(replay.turn(heap, "H.", 0.01), 0)
            heap.impose = lambda _marks: [True] * len(heap.huge())
            with self.assertRaisesRegex(SystemExit, "did not keep the map, in 16 of 32"):
                replay.turn(heap, "H", 0.01)
