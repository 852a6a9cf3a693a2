"""Finds when a timeline changed: the step that stands out most, in any segment's series."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime

import numpy as np

from runscore.explaining import noise
from runscore.explaining.history import Part
from runscore.explaining.measure import Measure
from runscore.explaining.results import Explanation
from runscore.explaining.search import Verdict
from runscore.explaining.segments import Mask, sums_by
from runscore.explaining.states import Periods

_MOST_AT_ONCE = 1 << 15  # slices of all the series that are scanned together, to stay in cache


class Onset(Periods):
    """One part, cut at `since`, or else where the change began."""

    def __init__(self, measure: Measure, part: Part, since: int | None) -> None:
        super().__init__(measure, [part], since)
        length = len(self.times)
        if length < 2:
            raise ValueError("there is nothing to explain: the timeline has only one bucket")
        self._is_given = self._is_dated = since is not None
        self._is_scanned = False
        if since is not None:
            return
        # Cuts at neighbouring dates share nearly all their rows, so each is less than a new test.
        self.least = noise.least_strength(measure.risk, (len(self.segments) + 1) * length / 2)
        self._is_scanned = length >= noise.FEWEST_SLICES and not self.uses_blocks
        strength, start = self._strongest(self._series()) if measure.is_smooth else (0, length // 2)
        if self._is_scanned and strength <= self.least and measure.is_smooth:
            # The total as it stands also dates a move of traffic.
            weights, scores = self.history.weights, self.history.scores
            total = noise.Series.of(self.buckets, weights * scores, weights)
            strength, start = self._strongest([total])
        self._is_dated = self._is_scanned and strength > self.least
        # A cut at the best of many dates would make chance look large.
        self.split = int(self.times[start if self._is_dated == self._is_scanned else length // 2])

    def explanation(self) -> Explanation:
        why, split = super().explanation(), self._date(self.split)
        is_dated = self._is_dated or (why.significant and not self._is_scanned)
        return replace(why, since=split if is_dated else None, split=split)

    def judge(self, groups: Mask) -> Verdict:
        """Each segment may have a date of its own."""
        if not (self._is_scanned and self.measure.is_smooth):
            return super().judge(groups)
        history, own = self.history, np.flatnonzero(groups[self.history.groups])
        cells = self.buckets[own], history.departures[own], history.weights[own]
        series = noise.Series.of(*cells, length=len(self.times))
        starts = series.best_steps()
        significant = noise.verdict([series.step(starts, history.rounding)], self.least)
        return significant, self._date(self.times[starts[0]]) if significant else None

    def _date(self, label: int | None) -> datetime:
        assert self.blueprint.bucket_start is not None
        assert label is not None
        return self.blueprint.bucket_start(int(label))

    def _strongest(self, each: Iterable[noise.Series]) -> tuple[float, int]:
        """The greatest strength of any step, and the number of the first bucket after it."""
        found = []
        for series in each:
            starts = series.best_steps()
            evidence = series.step(starts, self.history.rounding)
            strengths = evidence.strength() * (evidence.is_enough | (not self._is_scanned))
            found.append((float(strengths.max()), int(starts[strengths.argmax()])))
        return max(found)

    def _series(self) -> Iterator[noise.Series]:
        """Those of all the segments, some at a time."""
        history, length = self.history, len(self.times)
        at_once = max(1, _MOST_AT_ONCE // length)
        for grid in self.segments.grids:
            owners = np.unique(grid.cells(), return_inverse=True)[1][history.groups]
            order = np.argsort(owners, kind="stable")
            owners, count = owners[order], int(owners.max()) + 1
            for first in range(0, count, at_once):
                rows = slice(*np.searchsorted(owners, [first, first + at_once]))
                cells, size = order[rows], min(at_once, count - first) * length
                places = (owners[rows] - first) * length + self.buckets[cells]
                yield noise.Series(
                    sums_by(places, history.departures[cells], size).reshape(-1, length),
                    sums_by(places, history.weights[cells], size).reshape(-1, length),
                )
