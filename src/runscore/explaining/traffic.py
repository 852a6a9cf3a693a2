"""Finds the segments whose share of the traffic moved most."""

from __future__ import annotations

import numpy as np

from runscore.explaining.search import Pick
from runscore.explaining.segments import Floats, Segments

MOST_MOVES = 5
LEAST_MOVE, CLEAR_MOVE = 0.005, 0.05
"""Between these shares of the traffic, a move is listed unless chance would explain it."""
_TERM_COST = 1.25  # the factor by which a second term must fit better


def largest_moves(segments: Segments, before: Floats, after: Floats, rows: Floats) -> list[Pick]:
    """From each item's shares. What one segment gains the others lose, which is no new move."""
    values = np.stack([before, after, np.zeros_like(before)], axis=1)
    first, second, _ = sums = segments.sums(values)
    chance = segments.reach * np.sqrt(first / rows[0] + second / rows[1])
    moves, least = second - first, chance.clip(LEAST_MOVE, CLEAR_MOVE)
    least[np.abs(moves) < least] = np.inf
    left, picks = np.ones(segments.items, bool), list[Pick]()
    while len(picks) < MOST_MOVES and min(sums[:2, 0]) > 1e-9:
        old, new = sums[:2] / sums[:2, :1]
        (numbers,) = np.nonzero((new - old) * np.sign(moves) * sums[:2, 0].max() >= least)
        if not len(numbers):
            break
        old, new = old[numbers].clip(0, 1), new[numbers].clip(0, 1)
        # Of a segment and its complement, which fit alike, this prefers the smaller.
        fits = (new - old) ** 2 / ((new + old) * (2.01 - new - old)) * (1 + 1e-6 * (new > old))
        number = int(numbers[(fits / _TERM_COST ** segments.lengths[numbers]).argmax()])
        held = segments.holds(number)
        picks.append(Pick(segments.where(number), held, held & left))
        items, left = np.flatnonzero(picks[-1].own), left & ~held
        sums -= segments.sums(values[items], items)
    return picks
