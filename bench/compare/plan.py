# SPDX-License-Identifier: GPL-2.0-or-later
"""Which runs are made, and in which order"""

import random
from collections.abc import Collection, Sequence
from typing import NamedTuple

from compare.results import Run
from compare.scenarios import SCENARIOS
from compare.setups import PUBLISHED, SETUPS


class Step(NamedTuple):
    setup: str
    scenario: str
    seed: int


def plan(
    setups: Collection[str], scenarios: Collection[str], seeds: Sequence[int], done: list[Run]
) -> list[Step]:
    """Without names it is the published set. With both kinds, it is every pairing of them.

    In a scenario, all set-ups get their first run before any gets its second, and they take turns
    in a shuffled order. So a machine whose speed drifts favours none.
    """
    have = {Step(run["setup"], run["scenario"], run["seed"]) for run in done}
    published = [name for name, scenario in SCENARIOS.items() if scenario.published]
    steps = []
    for scenario in dict.fromkeys(scenarios or published):
        for seed in seeds:
            names = [
                name
                for name in dict.fromkeys(setups or (each.name for each in PUBLISHED))
                if (setups and scenarios) or scenario in (SETUPS[name].only_in or SCENARIOS)
            ]
            random.Random(f"{scenario} {seed}").shuffle(names)
            steps += [Step(name, scenario, seed) for name in names]
    return [step for step in steps if step not in have]
