"""Finds the few segments that describe a change best.

A cause shows in its own segment, in each wider one and in each narrower one. Its own has the most
change for its noise, so that is taken. Its items then leave the search, and its echoes with them.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple, TypeAlias

import numpy as np

from runscore.explaining.ranges import sharpened
from runscore.explaining.results import Where
from runscore.explaining.segments import Floats, Mask, Segments

MOST_SEGMENTS, MOST_DOUBTED, _MOST_TRIED = 10, 3, 20
_TERM_COST = 4.0  # the squared standard errors by which a further term must fit better
_UNEVEN = 2.0  # parts that moved within this factor of each other are taken to have one cause
_LARGE_PART = 0.2  # of a segment's weight
_LEAST_EXCEPTION = 0.005  # of a segment's change
_WILD = 20  # times the usual effect of an item
_ROUNDING = 1e-9


class Finding(NamedTuple):
    where: Where
    held: Mask
    """The items that meet `where`."""
    significant: bool | None = None
    since: datetime | None = None


Verdict: TypeAlias = tuple[bool | None, datetime | None]
Judge: TypeAlias = Callable[[Mask], Verdict]
"""Tells whether the change of some items is beyond noise, and perhaps when it began."""


class Search:
    """Each item has a part in the change, a rough variance of that, and a weight. All add up.

    Changes are in units of each item's own noise. Errors that grow by one factor then move evenly,
    however much the items differ in difficulty. `effects` are the changes as the total has them.
    """

    def __init__(
        self,
        segments: Segments,
        effects: Floats,
        changes: Floats,
        variances: Floats,
        weights: Floats,
    ) -> None:
        self._segments, self._effects, self._left = segments, effects, weights > 0
        self._values = np.stack([changes, variances, weights], axis=1)
        self._sums = segments.sums(self._values)
        self._full_weights, self._noise = self._sums[2].copy(), segments.reach

    def findings(self, judge: Judge, can_tell: bool) -> list[Finding]:
        """Where the judge `can_tell`: those beyond noise, and then a few others."""
        kept, doubted = list[Finding](), list[Finding]()
        while len(kept) < MOST_SEGMENTS and len(doubted) < _MOST_TRIED:
            # Exceptions must leave room for their rule.
            is_early = len(kept) < MOST_SEGMENTS - 2 and len(doubted) < _MOST_TRIED // 2
            number = self._best(judge, is_early)
            is_faint = number is not None and abs(self._ratios[number]) < self._noise - 1
            if number is None or (is_faint and len(doubted) >= MOST_DOUBTED):
                break
            where, held = self._segments.where(number), self._segments.holds(number)
            significant, since = judge(held & self._left)
            if significant:
                where, held = sharpened(self._segments, number, self._values, self._left)
            is_doubted = can_tell and not significant
            (doubted if is_doubted else kept).append(Finding(where, held, significant, since))
            self._sums -= self._segments.sums(self._values, np.flatnonzero(held & self._left))
            self._left = self._left & ~held
        return kept + [*self._outlier(kept, can_tell), *doubted][:MOST_DOUBTED]

    def _outlier(self, kept: list[Finding], can_tell: bool) -> list[Finding]:
        """One wild row can move the total, and is then too noisy to be found as a change."""
        sizes = np.abs(self._effects)
        item = int(sizes.argmax())
        is_large = sizes[item] > abs(self._effects.sum()) / 4
        is_wild = is_large and sizes[item] > _WILD * np.median(sizes)
        if not is_wild or any(finding.held[item] for finding in kept):
            return []
        (around,) = np.nonzero(self._segments.sums(self._values, np.array([item]))[2])
        number = int(around[self._full_weights[around].argmin()])
        where, held = self._segments.where(number), self._segments.holds(number)
        return [Finding(where, held, False if can_tell else None)]

    def _best(self, judge: Judge, takes_exceptions: bool) -> int | None:
        changes, variances, weights = self._sums
        is_open = (weights > _ROUNDING * self._full_weights) & (variances > 0)
        with np.errstate(all="ignore"):
            self._ratios = np.where(is_open, changes / np.sqrt(variances), 0.0)
        is_open &= np.abs(self._ratios) > 1e-3
        self._fits = np.where(
            is_open, self._ratios**2 - _TERM_COST * self._segments.lengths, -np.inf
        )
        number = self._settled(takes_exceptions)
        if number == 0 and judge(self._left)[0] is False:
            self._fits[0] = -np.inf
            number = self._settled(takes_exceptions)
        return number if number is None else self._narrowest_name(number)

    def _settled(self, takes_exceptions: bool) -> int | None:
        """The best fit, or its exceptions first; widened while the rest moved too."""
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
        among = among & (np.abs(self._sums[0]) >= _LEAST_EXCEPTION * abs(self._sums[0, number]))
        is_far_ahead = among & is_smaller & (ratios > _UNEVEN * expected + self._noise)
        is_opposed = among & (ratios < -self._noise)
        # What goes the other way outside is the exception only if the best of it is the smaller.
        if (rival := self._fittest(is_opposed)) is not None and is_smaller[rival]:
            return rival
        if (is_odd := is_far_ahead | (parts & is_opposed)).any():
            return self._fittest(is_odd)
        is_still = ratios < expected / _UNEVEN - self._noise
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
