# SPDX-License-Identifier: GPL-2.0-or-later
"""The arithmetic behind the figures"""

import math
import random
import statistics
from collections.abc import Mapping, Sequence
from itertools import takewhile

RANKS = (50, 95, 99)
# A percentile is given only if so many values lie beyond it.
LEAST_BEYOND = 5
RESAMPLES = 2000


def jain(shares: Sequence[float]) -> float | None:
    """1 if all are equal, and 1/n if one has everything"""
    squares = sum(share * share for share in shares)
    return sum(shares) ** 2 / (len(shares) * squares) if squares else None


def percentile(values: Sequence[float], percent: float) -> float:
    return sorted(values)[max(math.ceil(len(values) * percent / 100), 1) - 1]


def summarize(values: Sequence[float]) -> dict[str, float]:
    """The count, and the percentiles that it is enough for"""
    ranks = [rank for rank in RANKS if len(values) * (100 - rank) >= 100 * LEAST_BEYOND]
    return {"count": len(values)} | {f"p{rank}": percentile(values, rank) for rank in ranks}


def log2_bounds(histogram: Mapping[int, int]) -> list[float]:
    """An upper bound for each value. Bucket n counts those from 2**(n-1) to below 2**n."""
    return [2.0**bucket for bucket, count in histogram.items() for _ in range(count)]


def settled_from(values: Sequence[float], slack: float) -> int:
    """The first value from which all are near the last"""
    near = takewhile(lambda each: abs(each - values[-1]) <= slack, reversed(values))
    return len(values) - len(list(near))


def is_steady(values: Sequence[float], slack: float) -> bool:
    """In the last third"""
    return 3 * settled_from(values, slack) <= 2 * len(values)


def ratio_interval(values: Sequence[float], bases: Sequence[float]) -> tuple[float, float, float]:
    """The geometric mean of paired ratios, and its 95% bootstrap interval"""
    ratios = [value / base for value, base in zip(values, bases, strict=True)]
    rand = random.Random(1)
    means = [
        statistics.geometric_mean(rand.choices(ratios, k=len(ratios))) for _ in range(RESAMPLES)
    ]
    return statistics.geometric_mean(ratios), percentile(means, 2.5), percentile(means, 97.5)
