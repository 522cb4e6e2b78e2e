# SPDX-License-Identifier: GPL-2.0-or-later
"""The benchmark's plan, arithmetic, verdicts and files, on made-up runs."""

import random
import tempfile
import unittest
from collections import Counter
from pathlib import Path

from compare import arithmetic, replay, results, tables, targets
from compare.plan import plan
from compare.scenarios import SCENARIOS
from compare.setups import ABLATIONS, SETUPS


def run(setup, scenario="balloon", *, backed=1, cpu=1, tail=3, **figures):
    coverage = figures.get("coverage", 1)
    return {
        "setup": setup,
        "scenario": scenario,
        "seed": 1,
        "commit": "abc1234",
        "coverage": coverage,
        "coverage_by_vm": [coverage],
        "workloads": {"redis": {"coverage": coverage, "backed": backed, "map": "H"}},
        "ceiling": 1,
        "steady": True,
        "settled_seconds": 2,
        "memory_mib": 500,
        "merged_mib": 0,
        "cpu_percent": {"host engine": cpu},
        "cpu_percent_before": {},
        "latency_us": {"redis": {"count": 1000, "p50": 1, "p95": 2, "p99": tail}},
        "fault_us": [1000] * 48,
    } | figures


def missed(*runs):
    ((scenario, row),) = results.cells(list(runs)).items()
    return [verdict.target for verdict in targets.judge(scenario, row) if not verdict.met]


def render(*runs):
    return tables.render({"machine": {"cpu": "Z80", "cpus": 2}, "runs": list(runs)})


class Plan(unittest.TestCase):
    STEPS = plan([], [], [1, 2, 3], [])

    def test_every_set_up_has_each_round_before_any_has_the_next(self):
        for scenario in SCENARIOS:
            seeds = [step.seed for step in self.STEPS if step.scenario == scenario]
            self.assertEqual(seeds, sorted(seeds))
        self.assertEqual(set(Counter(step[:2] for step in self.STEPS).values()), {3})

    def test_no_set_up_always_goes_first(self):
        firsts = {step[1:]: step.setup for step in reversed(self.STEPS)}
        self.assertLess(max(Counter(firsts.values()).values()), len(firsts) / 2)

    def test_it_resumes_where_it_stopped(self):
        done = [step._asdict() for step in self.STEPS[:40]]
        self.assertEqual(plan([], [], [1, 2, 3], done), self.STEPS[40:])

    def test_ablations_run_only_when_named(self):
        self.assertFalse({each.name for each in ABLATIONS} & {step.setup for step in self.STEPS})
        self.assertEqual(plan(["no-daemon"], [], [1], []), [("no-daemon", "competing", 1)])
        self.assertEqual(plan(["no-daemon"], ["ksm", "ksm"], [1], []), [("no-daemon", "ksm", 1)])

    def test_set_ups_name_only_scenarios_that_exist(self):
        self.assertLessEqual({n for each in SETUPS.values() for n in each.only_in}, set(SCENARIOS))


class Arithmetic(unittest.TestCase):
    def test_jain(self):
        self.assertEqual(arithmetic.jain([7, 7, 7]), 1)
        self.assertEqual(arithmetic.jain([9, 0]), 0.5)
        self.assertIsNone(arithmetic.jain([0, 0]))

    def test_a_histogram_bounds_the_percentile_within_a_factor_of_two(self):
        rand = random.Random(1)
        for _ in range(200):
            values = [rand.randrange(1, 1 << rand.randrange(1, 20)) for _ in range(50)]
            bounds = arithmetic.log2_bounds(Counter(value.bit_length() for value in values))
            for percent in arithmetic.RANKS:
                exact = arithmetic.percentile(values, percent)
                self.assertTrue(exact < arithmetic.percentile(bounds, percent) <= 2 * exact)

    def test_a_percentile_needs_enough_values(self):
        for count, last in ((9, "count"), (10, "p50"), (100, "p95"), (499, "p95"), (500, "p99")):
            self.assertEqual(list(arithmetic.summarize(range(count)))[-1], last)

    def test_a_figure_that_still_creeps_is_not_steady(self):
        self.assertFalse(arithmetic.is_steady([step / 100 for step in range(16)], 0.02))
        self.assertTrue(arithmetic.is_steady([0] * 10 + [0.99, 1] * 3, 0.02))
        self.assertEqual(arithmetic.settled_from([1, 0.2, 0.99, 1], 0.02), 2)

    def test_the_interval_usually_holds_the_true_ratio_on_a_drifting_machine(self):
        rand = random.Random(1)
        hits = 0
        for _ in range(20):
            bases = [rand.uniform(50, 150) for _ in range(replay.ROUNDS)]
            values = [0.8 * base * rand.lognormvariate(0, 0.05) for base in bases]
            _, low, high = arithmetic.ratio_interval(values, bases)
            self.assertLess(high - low, 0.08)
            hits += low <= 0.8 <= high
        self.assertGreaterEqual(hits, 17)


class Targets(unittest.TestCase):
    STOCK = run("stock", coverage=0.4, cpu=0)
    TUNED = run("tuned", cpu=2)

    def test_each_can_be_missed(self):
        for figures, words in (
            ({}, []),
            ({"coverage": 0.97}, ["coverage within"]),
            ({"backed": 0.97}, ["backed within", "base pages"]),
            ({"cpu": 2.1}, ["CPU"]),
            ({"tail": 4}, ["p99"]),
            ({"coverage": 0.99, "memory_mib": 501}, ["less memory"]),
        ):
            found = missed(self.STOCK, self.TUNED, run("ours", **figures))
            self.assertEqual(len(found), len(words), found)
            for word, target in zip(words, found, strict=True):
                self.assertIn(word, target)

    def test_of_two_level_rivals_the_cheaper_sets_the_bar(self):
        job = run("collapse-job", coverage=0.99, cpu=0.5)
        self.assertEqual(missed(self.STOCK, self.TUNED, job, run("ours")), ["no more CPU"])

    def test_cpu_at_rest(self):
        def resting(setup, scenario, percent):
            return run(setup, scenario, cpu_percent_at_rest={"host engine": percent})

        for scenario, own, misses in (
            ("balloon", 1, 0),
            ("balloon", 1.1, 1),
            ("healthy", 2.2, 0),
            ("healthy", 2.4, 1),
        ):
            found = missed(resting("stock", scenario, 2), resting("ours", scenario, own))
            self.assertEqual(["at rest" in target for target in found], [True] * misses)

    def test_a_rival_without_overcommit_sets_no_bar(self):
        ours = run("ours", coverage=0.96, cpu=0)
        self.assertEqual(missed(self.STOCK, run("hugetlbfs"), ours), [])

    def test_a_healthy_host(self):
        stock = run("stock", "healthy")
        self.assertEqual(missed(stock, run("ours", "healthy", memory_mib=504)), [])
        self.assertEqual(len(missed(stock, run("ours", "healthy", memory_mib=506))), 1)
        self.assertEqual(len(missed(stock, run("ours", "healthy", coverage=0.98))), 1)

    def test_base_pages_count_only_as_far_as_the_supply_goes(self):
        for ceiling, own, misses in ((1, 0.71, 0), (1, 0.69, 1), (0.6, 0.51, 0), (0.6, 0.49, 1)):
            rival = run("stock", backed=0.4, ceiling=ceiling)
            self.assertEqual(len(missed(rival, run("ours", backed=own, ceiling=ceiling))), misses)

    def test_density_and_the_ceiling(self):
        for scenario, figures, misses in (
            ("scattered-frees", {"memory_mib": 375}, 0),
            ("scattered-frees", {"memory_mib": 376}, 1),
            ("scattered", {"coverage": 0.77, "ceiling": 0.8}, 0),
            ("scattered", {"coverage": 0.75, "ceiling": 0.8}, 1),
        ):
            stock = run("stock", scenario, coverage=0.5)
            self.assertEqual(len(missed(stock, run("ours", scenario, **figures))), misses)

    def test_savings_under_ksm(self):
        stock = run("stock", "ksm", coverage=0.5, merged_mib=100)
        for coverage, merged, misses in ((0.98, 85, 0), (0.97, 85, 1), (0.98, 84, 1)):
            ours = run("ours", "ksm", coverage=coverage, merged_mib=merged)
            self.assertEqual(len(missed(stock, ours)), misses)

    def test_one_lucky_run_of_three_is_not_enough(self):
        unlucky = run("ours", coverage=0.5)
        self.assertEqual(len(missed(self.TUNED, run("ours"), unlucky, unlucky)), 1)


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

    def test_what_weakens_a_figure_is_printed(self):
        runs = [run("stock"), run("ours", coverage=0.5, steady=False), run("ours", coverage=0.7)]
        text = render(*runs, run("tuned", repeated=True, jobs=3, cpu=2, coverage=0.9))
        self.assertRegex(text, r"up to 3 runs at a time on 2 CPUs .* stalled: tuned in balloon")
        self.assertRegex(text, r"coverage within 2 points of the best +\| 60%; stock 100% +\| MISS")
        for words in ("60 (50-70)", "1 not steady", "1.0, -, - of 96", "abc1234"):
            self.assertIn(words, text)

    def test_a_thread_that_did_not_run_counts_as_zero(self):
        busy = run("ours", cpu_percent={"guest agent": 9, "host engine": 3})
        text = render(run("stock", cpu=7), run("ours"), run("ours", cpu=2), busy)
        self.assertRegex(text, r"guest agent \| host engine \|\n.*\n\| balloon +\| 0.0 +\| 2.0 ")

    def test_a_replay_is_judged_by_its_whole_interval(self):
        for rates, verdict in (([99] * 4, "met"), ([90, 110] * 2, "open"), ([97] * 4, "MISSED")):
            series = [
                {"scenario": scenario, "setup": setup, "workload": "heap", "rates": each}
                for scenario, setup, each in ((*replay.BASELINE, [100] * 4), ("ksm", "ours", rates))
            ]
            text = tables.replay({"mib": 2048, "machine": {"cpu": "a CPU"}, "series": series})
            self.assertRegex(text, rf"(?s)a CPU.*hugetlbfs \| 100 a second.*\) {verdict} +\|")

    def test_the_file(self):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "results.json")
            for runs in ([], [run("ours"), run("stock")]):
                results.save(path, saved := {"version": 2, "machine": {"cpus": 2}, "runs": runs})
                self.assertEqual(results.resume(path, {"cpus": 2}), saved)
            with self.assertRaisesRegex(SystemExit, "is from .*2.*this machine is .*64"):
                results.resume(path, {"cpus": 64})
            for text, cause in (("{", "cannot read"), ('{"version": 1}', "version 2")):
                path.write_text(text)
                with self.assertRaisesRegex(SystemExit, cause):
                    results.load(path)
