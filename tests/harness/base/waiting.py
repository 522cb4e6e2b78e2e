# SPDX-License-Identifier: GPL-2.0-or-later
"""Polling with a time limit."""

import os
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")
# Stretches the limits of wait_for() and of replies, for guests that are known to be slow
PATIENCE = float(os.environ.get("VHP_PATIENCE", "1"))


def wait_for(
    measure: Callable[[], T],
    good: Callable[[T], bool] = bool,
    *,
    seconds: float = 60,
    pause: float = 0.25,
    what: str,
) -> T:
    """Returns the first good measurement, or raises TimeoutError with the last."""
    seconds *= PATIENCE
    deadline = time.monotonic() + seconds
    while True:
        value = measure()
        if good(value):
            return value
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds:g} s for {what}; the last value was {value!r}")
        time.sleep(pause)


def await_rounds(counter: Callable[[], int], count: int, *, what: str) -> None:
    """Returns once a counter of rounds has risen by `count`, and as many seconds have passed.

    Use it before asserting that nothing happened. A sleep alone lets a stalled program pass.
    """
    goal = counter() + count
    time.sleep(count)
    wait_for(counter, lambda now: now >= goal, seconds=120, what=what)
