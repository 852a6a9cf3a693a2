"""Finds the segments whose share of the traffic moved most."""

from __future__ import annotations

import numpy as np

from runscore.explaining.search import Finding
from runscore.explaining.segments import Floats, Segments

MOST_MOVES = 5
LEAST_MOVE, CLEAR_MOVE = 0.005, 0.05
"""Between these shares of the traffic, a move is listed unless chance would explain it."""
_TERM_COST = 1.25  # the factor by which a second term must fit better


def largest_moves(segments: Segments, before: Floats, after: Floats, rows: Floats) -> list[Finding]:
    """From each item's shares, and the number of rows on each side.

    What one segment gains the others lose, which is no new move. So each is looked for among the
    items that the earlier ones leave.
    """
    values = np.stack([before, after, np.zeros_like(before)], axis=1)
    first, second, _ = sums = segments.sums(values)
    chance = segments.reach * np.sqrt(first / rows[0] + second / rows[1])
    moves, least = second - first, chance.clip(LEAST_MOVE, CLEAR_MOVE)
    numbers, left = np.flatnonzero(np.abs(moves) >= least), np.ones(segments.items, bool)
    found: list[Finding] = []
    while len(found) < MOST_MOVES and min(wholes := sums[:2, 0]) > 1e-9:
        old, new = (sums[:2, numbers] / wholes[:, None]).clip(0, 1)
        is_open = (new - old) * np.sign(moves[numbers]) * wholes.max() >= least[numbers]
        if not is_open.any():
            break
        # Of a segment and its complement, which fit alike, this prefers the one that grew.
        fits = (new - old) ** 2 / (1e-9 + (new + old) * (2 - new - old)) * (1 + 0.01 * (new > old))
        number = int(numbers[(is_open * fits / _TERM_COST ** segments.lengths[numbers]).argmax()])
        held = segments.holds(number)
        found.append(Finding(segments.where(number), held))
        sums -= segments.sums(values, np.flatnonzero(held & left))
        left &= ~held
        for column, _, _ in segments.terms(number):
            if segments.columns[column].fine:  # a drift of numbers would show in each range
                numbers = numbers[~segments.using(column)[numbers]]
    return found
