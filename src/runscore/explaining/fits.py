"""Which one segment describes a change best: neither wider nor narrower than the change is."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from runscore.explaining.segments import Floats, Mask, Segments

_TERM_COST = 4.0  # the squared standard errors by which a further term must fit better
_UNEVEN = 2.0  # parts that moved within this factor of each other are taken to have one cause
_LARGE_PART = 0.2  # of a segment's weight
_LEAST_EXCEPTION = 0.005  # of a segment's change
_ROUNDING = 1e-9


class Fits:
    """`sums` has each segment's change, variance and weight, over the items that are left."""

    def __init__(self, segments: Segments, sums: Floats, full_weights: Floats) -> None:
        self._segments, self._sums, self._full_weights = segments, sums, full_weights
        changes, variances, weights = sums
        is_open = (weights > _ROUNDING * full_weights) & (variances > 0)
        with np.errstate(all="ignore"):
            self._ratios = np.where(is_open, changes / np.sqrt(variances), 0.0)
        self._fits = self._ratios**2 - _TERM_COST * segments.lengths
        self._fits[np.abs(self._ratios) < 1e-3] = -np.inf

    def best(self, takes_exceptions: bool, may_be_all: Callable[[], bool]) -> int | None:
        """None if nothing moved. `may_be_all` is asked before segment 0 is chosen."""
        number = self._settled(takes_exceptions)
        if number == 0 and not may_be_all():
            self._fits[0] = -np.inf
            number = self._settled(takes_exceptions)
        return number if number is None else self._narrowest_name(number)

    def is_faint(self, number: int) -> bool:
        """Whether it is well within what chance gives the best of so many."""
        return bool(abs(self._ratios[number]) < self._segments.reach - 1)

    def _settled(self, takes_exceptions: bool) -> int | None:
        """The best fit, narrowed to any exception in it, then widened while the rest moved too."""
        number: int | None = self._fittest(np.True_)
        if number is None:
            return None
        while takes_exceptions and (smaller := self._exception(number, np.True_)) is not None:
            number = smaller
        while (wider := self._even_whole(number)) is not None:
            number = wider
        return number

    def _fittest(self, among: Mask | np.bool_) -> int | None:
        fits = np.where(among, self._fits, -np.inf)
        number = int(fits.argmax())
        return number if fits[number] > -np.inf else None

    def _exception(self, number: int, among: Mask | np.bool_) -> int | None:
        """A smaller segment that moved far more, or the other way.

        Or else, if a large part of this one hardly moved, the best of the parts that did.
        """
        ratio, weights = self._ratios[number], self._sums[2]
        is_smaller = weights < weights[number] * (1 - _ROUNDING)
        expected = abs(ratio) * np.sqrt(np.maximum(weights, 0) / weights[number])
        ratios = self._ratios * math.copysign(1, ratio)
        parts = self._segments.within(number) & is_smaller
        matters = np.abs(self._sums[0]) >= _LEAST_EXCEPTION * abs(self._sums[0, number])
        is_far_ahead = (
            among & is_smaller & matters & (ratios > _UNEVEN * expected + self._segments.reach)
        )
        is_opposed = among & (ratios < -self._segments.reach)
        # What goes the other way outside is the exception only if the best of it is the smaller.
        if (rival := self._fittest(is_opposed)) is not None and is_smaller[rival]:
            return rival
        if (is_odd := is_far_ahead | (parts & is_opposed)).any():
            return self._fittest(is_odd)
        is_still = ratios < expected / _UNEVEN - self._segments.reach
        if (parts & is_still & (weights >= _LARGE_PART * weights[number])).any():
            return self._fittest(parts & (ratios > expected))
        return None

    def _even_whole(self, number: int) -> int | None:
        """A wider segment, the rest of which moved as well."""
        (wider,) = np.nonzero(self._segments.around(number) & (self._fits > -np.inf))
        changes, variances, weights = self._sums[:, wider] - self._sums[:, [number]]
        ratio = self._ratios[number]
        with np.errstate(all="ignore"):
            ratios = changes / np.sqrt(variances) * math.copysign(1, ratio)
            expected = abs(ratio) * np.sqrt(weights / self._sums[2, number])
        moved = wider[
            (weights > _ROUNDING * self._full_weights[0])
            & (ratios > np.maximum(expected / _UNEVEN, 3))
        ]
        best = moved[np.argsort(-self._fits[moved], kind="stable")[:3]].tolist()
        even = (each for each in best if self._exception(each, self._segments.within(each)) is None)
        return next(even, None)

    def _narrowest_name(self, number: int) -> int:
        """If all that is left of a segment is one of its parts, that names it better."""
        weights, full = self._sums[2], self._full_weights
        same = self._segments.within(number) & (weights > weights[number] * (1 - _ROUNDING))
        (parts,) = np.nonzero(same & (full < full[number] * (1 - _ROUNDING)))
        return int(parts[full[parts].argmin()]) if len(parts) else number
