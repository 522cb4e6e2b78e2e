# SPDX-License-Identifier: GPL-2.0-or-later
"""Every way to lie that a guest has. Each function takes a few milliseconds."""

import random

from harness.peers.qtest_guest import BOOKED, COLD, HOT, HUGE, QtestGuest, Run

FRAMES = range(2, 128)
PAGES_PER_FRAME = 512


def all_hot(liar: QtestGuest, rand: random.Random) -> None:
    liar.report(Run(FRAMES.start, len(FRAMES), HUGE, HOT))


def checkerboard(liar: QtestGuest, rand: random.Random) -> None:
    phase = rand.randrange(2)
    liar.report(*(Run(frame, 1, HUGE, HOT if frame % 2 == phase else COLD) for frame in FRAMES))


def book_and_use(liar: QtestGuest, rand: random.Random) -> None:
    """Earns credit without end."""
    liar.report(Run(FRAMES.start, len(FRAMES), BOOKED, COLD))
    all_hot(liar, rand)


def discard_then_hot(liar: QtestGuest, rand: random.Random) -> None:
    frame = rand.choice(FRAMES)
    liar.inflate([frame * PAGES_PER_FRAME])
    liar.await_balloon()
    liar.fill([frame])
    liar.report(Run(frame, 1, HUGE, HOT))


def not_ram(liar: QtestGuest, rand: random.Random) -> None:
    first = rand.choice([0, 0x700, 0x7FF, 1 << 43, (1 << 64) - 1])
    liar.report(Run(first, rand.choice([1, 2, (1 << 32) - 1]), HUGE, HOT))


def noise(liar: QtestGuest, rand: random.Random) -> None:
    liar.send(rand.randbytes(rand.randrange(1, 4097)))


def reset(liar: QtestGuest, rand: random.Random) -> None:
    all_hot(liar.drive(), rand)


ALL = (all_hot, checkerboard, book_and_use, discard_then_hot, not_ram, noise, reset)
