# SPDX-License-Identifier: GPL-2.0-or-later
"""How the benchmark shares its runs among processes, and what it does when one is cut short"""

import multiprocessing
import os
import signal
import tempfile
import time
import unittest
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest import mock

from compare.jobs import run_all
from compare.plan import plan
from compare.runner import runner

STEPS = plan([], [], [1, 2, 3], [])


def describe(step):
    return {"step": step, "job": os.getpid()}


class Jobs(unittest.TestCase):
    def test_one_job_keeps_the_order(self):
        runs = run_all(STEPS, 1, lambda: nullcontext(describe))
        self.assertEqual([run["step"] for run in runs], STEPS)

    def test_jobs_run_side_by_side_and_share_no_round(self):
        all_three = multiprocessing.get_context("fork").Barrier(3, timeout=60)

        def meet(step):
            if step[:2] == STEPS[0][:2]:
                all_three.wait()
            return describe(step)

        runs = list(run_all(STEPS, 3, lambda: nullcontext(meet)))
        self.assertCountEqual([run["step"] for run in runs], STEPS)
        rounds = {step[1:] for step in STEPS}
        self.assertEqual(len({(run["step"][1:], run["job"]) for run in runs}), len(rounds))

    def test_a_killed_job_loses_only_the_rest_of_its_round(self):
        def die(step):
            if step == STEPS[2]:
                os.kill(os.getpid(), signal.SIGKILL)
            return describe(step)

        runs = []
        with self.assertRaisesRegex(SystemExit, "1 of 2 jobs failed"):
            runs.extend(run_all(STEPS, 2, lambda: nullcontext(die)))
        lost = [step for step in STEPS[2:] if step[1:] == STEPS[2][1:]]
        self.assertCountEqual([run["step"] for run in runs] + lost, STEPS)

    def test_ctrl_c_waits_for_each_job_to_clean_up(self):
        forks = multiprocessing.get_context("fork")
        at_work, cleaned = forks.Barrier(3, timeout=60), forks.Value("i", 0)

        def hang(_step):
            at_work.wait()
            time.sleep(60)

        @contextmanager
        def slow_to_clean_up():
            try:
                yield hang
            finally:
                time.sleep(0.3)
                with cleaned.get_lock():
                    cleaned.value += 1

        def as_in_a_terminal():
            os.setpgrp()
            signal.signal(signal.SIGINT, signal.default_int_handler)
            with self.assertRaises(KeyboardInterrupt):
                list(run_all(STEPS, 2, slow_to_clean_up))
            self.assertEqual(cleaned.value, 2)

        benchmark = forks.Process(target=as_in_a_terminal)
        benchmark.start()
        at_work.wait()
        # Until it sleeps, it may still be starting the second job.
        while "(sleeping)" not in Path(f"/proc/{benchmark.pid}/status").read_text():
            time.sleep(0.01)
        os.killpg(benchmark.pid, signal.SIGINT)
        benchmark.join()
        self.assertEqual(benchmark.exitcode, 0)


class Stalls(unittest.TestCase):
    def setUp(self):
        self.log = Path(self.enterContext(tempfile.TemporaryDirectory())) / "stalled.log"
        self.hosts = []
        self.enterContext(mock.patch("compare.runner.Rig", self.new_host))
        self.measure = self.enterContext(mock.patch("compare.measure.run"))
        self.make = self.enterContext(runner(self.log))

    def new_host(self, _setup):
        host = mock.MagicMock(**{"post_mortem.return_value": "its registers"})
        host.__enter__.return_value = host
        self.hosts.append(host)
        return host

    def test_a_stalled_run_starts_again_on_a_new_host_and_says_so(self):
        self.measure.side_effect = [TimeoutError("no answer"), {}, {}]
        self.assertTrue(self.make(STEPS[0])["repeated"])
        self.assertNotIn("repeated", self.make(STEPS[0]))
        stalled, new = self.hosts
        stalled.__exit__.assert_called_once()
        self.assertEqual([call.args[0] for call in self.measure.mock_calls], [stalled, new, new])
        self.assertIn("no answer\nits registers", self.log.read_text())

    def test_only_once(self):
        self.measure.side_effect = [TimeoutError, TimeoutError, {}]
        self.assertRaises(TimeoutError, self.make, STEPS[0])

    def test_wrong_data_gets_no_second_chance(self):
        self.measure.side_effect = [RuntimeError("came to harm"), {}]
        self.assertRaises(RuntimeError, self.make, STEPS[0])
