# SPDX-License-Identifier: GPL-2.0-or-later
"""The benchmark's arithmetic, verdicts and files, on made-up runs."""

import random
import tempfile
import unittest
from pathlib import Path

from compare import arithmetic, results, tables, targets


def run(setup, scenario="balloon", **figures):
    latency = {"p50": 1, "p95": 2, "p99": 3}
    return {
        "setup": setup,
        "scenario": scenario,
        "seed": 1,
        "coverage": 1,
        "coverage_by_workload": dict.fromkeys(tables.WORKLOADS, 1),
        "ceiling": 1,
        "well_aligned": 1,
        "converged_seconds": 2,
        "watched_seconds": 30,
        "rss_mib": 500,
        "merged_mib": 0,
        "fairness": None,
        "cpu_seconds": {"host device": 1},
        "latency_us": dict.fromkeys(("fault", "redis", "memcached"), latency),
    } | figures


def missed(*runs):
    ((scenario, row),) = results.cells(list(runs)).items()
    return [verdict.target for verdict in targets.judge(scenario, row) if not verdict.met]


class Arithmetic(unittest.TestCase):
    def test_jain(self):
        self.assertEqual(arithmetic.jain([7, 7, 7]), 1)
        self.assertEqual(arithmetic.jain([9, 0]), 0.5)
        self.assertIsNone(arithmetic.jain([0, 0]))

    def test_a_histogram_bounds_the_percentile_within_a_factor_of_two(self):
        rand = random.Random(1)
        for _ in range(200):
            values = [rand.randrange(1, 1 << rand.randrange(1, 20)) for _ in range(50)]
            lengths = [value.bit_length() for value in values]
            histogram = {length: lengths.count(length) for length in lengths}
            for percent in (50, 95, 99):
                exact = arithmetic.percentile(values, percent)
                self.assertTrue(exact < arithmetic.log2_percentile(histogram, percent) <= 2 * exact)

    def test_coverage_that_falls_again_has_not_converged(self):
        self.assertIsNone(arithmetic.converged_from([1, 1, 0.2], 1))
        self.assertEqual(arithmetic.converged_from([1, 0.2, 0.96, 1], 1), 2)
        self.assertEqual(arithmetic.converged_from([0.4, 0.48], 0.5), 1)
        self.assertIsNone(arithmetic.converged_from([0, 0], 0))


class Targets(unittest.TestCase):
    STOCK = run("stock", coverage=0.4, converged_seconds=None)
    TUNED = run("tuned", cpu_seconds={"host khugepaged": 2})

    def test_each_can_be_missed(self):
        for figures, words in (
            ({}, []),
            ({"coverage": 0.97}, ["2 points"]),
            ({"coverage": 0.9}, ["ceiling", "2 points"]),
        ):
            found = missed(self.STOCK, self.TUNED, run("ours", **figures))
            self.assertEqual(len(found), len(words), found)
            for word, target in zip(words, found, strict=True):
                self.assertIn(word, target)

    def test_a_rival_without_overcommit_sets_no_bar(self):
        self.assertEqual(missed(self.STOCK, run("hugetlbfs"), run("ours", coverage=0.96)), [])

    def test_a_healthy_host(self):
        stock = run("stock", "healthy")
        self.assertEqual(missed(stock, run("ours", "healthy", rss_mib=504)), [])
        self.assertEqual(len(missed(stock, run("ours", "healthy", rss_mib=506, coverage=0.98))), 2)

    def test_one_lucky_run_of_three_is_not_enough(self):
        unlucky = run("ours", coverage=0.5, converged_seconds=None)
        self.assertEqual(len(missed(self.STOCK, run("ours"), unlucky, unlucky)), 1)


class Report(unittest.TestCase):
    def speed(self, emulated):
        rates = {"stock": 100, "ours": 150}
        runs = [
            run(name, "split", tlb_misses_per_1000=None, **dict.fromkeys(tables.WORKLOADS, rate))
            for name, rate in rates.items()
        ]
        return tables.render({"runs": [], "speed": {"emulated": emulated, "runs": runs}})

    def test_only_hardware_shows_a_speed_up(self):
        self.assertIn("150 (1.50x)", self.speed(emulated=False))
        self.assertNotIn("150", self.speed(emulated=True))
        self.assertIn("under emulation", self.speed(emulated=True))

    def test_a_miss_is_printed(self):
        text = tables.render({"runs": [run("ours", coverage=0.5, converged_seconds=None)]})
        self.assertRegex(text, r"95% of the ceiling +\| 50\.0% +\| MISSED")
        self.assertIn("not in 30", text)

    def test_the_file(self):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "results.json")
            for runs in ([], [run("ours"), run("stock")]):
                results.save(path, saved := {"version": 1, "machine": {"cpus": 2}, "runs": runs})
                self.assertEqual(results.load(path), saved)
            for text, cause in (("{", "cannot read"), ('{"version": 2}', "version 1")):
                path.write_text(text)
                with self.assertRaisesRegex(SystemExit, cause):
                    results.load(path)
