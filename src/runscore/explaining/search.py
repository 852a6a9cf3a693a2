"""Finds the few segments that describe a change best.

A cause shows in its own segment, in each wider one and in each narrower one. Its own has the most
change for its noise, so that is taken. Its items then leave the search, and its echoes with them.
"""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple, TypeAlias

import numpy as np

from runscore.explaining.fits import Fits
from runscore.explaining.ranges import sharpened
from runscore.explaining.results import Where
from runscore.explaining.segments import Floats, Mask, Segments

MOST_SEGMENTS, MOST_DOUBTED, _MOST_TRIED = 10, 3, 20
_WILD = 20  # times the usual effect of an item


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
        self._full_weights = self._sums[2].copy()

    def findings(self, judge: Judge, can_tell: bool) -> list[Finding]:
        """Where the judge `can_tell`: those beyond noise, and then a few others."""
        kept, doubted = list[Finding](), list[Finding]()
        while len(kept) < MOST_SEGMENTS and len(doubted) < _MOST_TRIED:
            # Narrow exceptions are taken first, but must leave room for the wider segment.
            is_early = len(kept) < MOST_SEGMENTS - 2 and len(doubted) < _MOST_TRIED // 2
            fits = Fits(self._segments, self._sums, self._full_weights)
            number = fits.best(is_early, may_be_all=lambda: judge(self._left)[0] is not False)
            if number is None or (fits.is_faint(number) and len(doubted) >= MOST_DOUBTED):
                break
            where, held = self._segments.where(number), self._segments.holds(number)
            significant, since = judge(held & self._left)
            if significant:
                where, held = sharpened(self._segments, number, self._values, self._left)
            is_doubted = can_tell and not significant
            (doubted if is_doubted else kept).append(Finding(where, held, significant, since))
            self._sums -= self._segments.sums(self._values, np.flatnonzero(held & self._left))
            self._left = self._left & ~held
        others = [*self._outlier(kept, can_tell), *doubted][:MOST_DOUBTED]
        if kept and not kept[-1].where:  # it takes all that is left, which exceptions are not
            return kept[:-1] + others + kept[-1:]
        return kept + others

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
