# SPDX-License-Identifier: GPL-2.0-or-later
"""How the benchmark shares its runs among processes"""

import multiprocessing
import os
import signal
import unittest
from contextlib import nullcontext

from compare.jobs import run_all
from compare.plan import plan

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
