"""Finds the few segments that describe a change best.

A cause shows in its own segment, in each wider one and in each narrower one. Its own has the most
change for its noise, so that is taken. Its items then leave the search, and its echoes with them.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from runscore.explaining.results import Where
from runscore.explaining.segments import Floats, Mask, Segments

_TERM_COST = 4.0  # the squared standard errors by which a further term must fit better
_UNEVEN = 2.0  # parts that moved within this factor of each other are taken to have one cause
_LARGE_PART = 0.2
_ROUNDING = 1e-9


class Pick(NamedTuple):
    where: Where
    held: Mask
    """The items that meet `where`."""
    own: Mask
    """Those of them that no earlier pick has."""


class Search:
    """Each item has a part in the change, the variance of that, and a weight. All three add up."""

    def __init__(self, segments: Segments, changes: Floats, variances: Floats, weights: Floats):
        self._segments, self._left = segments, weights > 0
        self._values = np.stack([changes, variances, weights], axis=1)
        self._sums = segments.sums(self._values)
        self._full_weights, self._floor = self._sums[2].copy(), _ROUNDING * self._sums[:, 0]
        self._noise = segments.reach

    def picks(self, most: int, is_general: Callable[[Mask], bool]) -> list[Pick]:
        """`is_general` tells whether all the items that are left may be one pick."""
        picks: list[Pick] = []
        while len(picks) < most and (number := self._best(is_general)) is not None:
            held = self._segments.holds(number)
            picks.append(Pick(self._segments.where(number), held, held & self._left))
            self._remove(picks[-1].own)
        return picks

    def _remove(self, own: Mask) -> None:
        items = np.flatnonzero(own)
        self._left = self._left & ~own
        self._sums -= self._segments.sums(self._values[items], items)

    def _best(self, is_general: Callable[[Mask], bool]) -> int | None:
        changes, variances, weights = self._sums
        is_open = (weights > _ROUNDING * self._full_weights) & (variances > 0)
        with np.errstate(all="ignore"):
            self._ratios = np.where(is_open, changes / np.sqrt(variances), 0.0)
        is_open &= np.abs(self._ratios) > 1e-3
        self._fits = np.where(
            is_open, self._ratios**2 - _TERM_COST * self._segments.lengths, -np.inf
        )
        number = self._settled()
        if number == 0 and not is_general(self._left):
            self._fits[0] = -np.inf
            number = self._settled()
        return number if number is None else self._narrowest_name(number)

    def _settled(self) -> int | None:
        """The best fit, narrowed while it moved unevenly, or widened while the rest moved too."""
        number: int | None = self._fittest(np.True_)
        if number is None:
            return None
        while (part := self._odd_part(number)) is not None:
            number = part
        while (wider := self._even_whole(number)) is not None:
            number = wider
        return number

    def _fittest(self, among: Mask | np.bool_) -> int | None:
        fits = np.where(among, self._fits, -np.inf)
        number = int(fits.argmax())
        return number if fits[number] > -np.inf else None

    def _odd_part(self, number: int) -> int | None:
        """A part that moved far more, or the other way; or the best, if much hardly moved."""
        ratio, weights = self._ratios[number], self._sums[2]
        parts = self._segments.within(number) & (weights < weights[number] * (1 - _ROUNDING))
        expected = abs(ratio) * np.sqrt(np.maximum(weights, 0) / weights[number])
        ratios = self._ratios * math.copysign(1, ratio)
        is_odd = (ratios > _UNEVEN * expected + self._noise) | (ratios < -self._noise)
        is_still = (ratios < expected / _UNEVEN - self._noise) & (
            weights >= _LARGE_PART * weights[number]
        )
        if (parts & is_odd).any():
            return self._fittest(parts & is_odd)
        return self._fittest(parts & (ratios > expected)) if (parts & is_still).any() else None

    def _even_whole(self, number: int) -> int | None:
        """A wider segment, the rest of which moved as well."""
        (wider,) = np.nonzero(self._segments.around(number) & (self._fits > -np.inf))
        changes, variances, weights = self._sums[:, wider] - self._sums[:, [number]]
        ratio = self._ratios[number]
        with np.errstate(all="ignore"):
            ratios = changes / np.sqrt(variances) * math.copysign(1, ratio)
            expected = abs(ratio) * np.sqrt(weights / self._sums[2, number])
        moved = wider[(weights > self._floor[2]) & (ratios > np.maximum(expected / _UNEVEN, 3))]
        best = moved[np.argsort(-self._fits[moved], kind="stable")[:3]].tolist()
        return next((each for each in best if self._odd_part(each) is None), None)

    def _narrowest_name(self, number: int) -> int:
        """If all that is left of a segment is one of its parts, that names it better."""
        weights, full = self._sums[2], self._full_weights
        same = self._segments.within(number) & (weights > weights[number] * (1 - _ROUNDING))
        (parts,) = np.nonzero(same & (full < full[number] * (1 - _ROUNDING)))
        return int(parts[full[parts].argmin()]) if len(parts) else number
