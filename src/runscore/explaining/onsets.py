"""Finds when a timeline changed: the step that stands out most, in any segment's series."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from runscore.explaining import noise
from runscore.explaining.history import Part
from runscore.explaining.measure import Measure
from runscore.explaining.results import Explanation, NothingToExplain
from runscore.explaining.search import Verdict
from runscore.explaining.segments import Floats, Mask, Numbers
from runscore.explaining.states import Periods

Columns = dict[str, Floats]
_MOST_AT_ONCE = 1 << 15  # slices of all the series that are scanned together, to stay in cache


class Step(NamedTuple):
    strength: float
    bucket: int
    """The number of the first one after it."""
    is_judged: bool
    """Whether its series had enough buckets to tell the noise."""


class Onset(Periods):
    """One part, cut at `since`, or else where the change began."""

    def __init__(self, measure: Measure, part: Part, since: int | None) -> None:
        super().__init__(measure, [part], since)
        history, length = self.history, len(self.history.times)
        if length < 2:
            raise NothingToExplain("there is nothing to explain: the timeline has only one bucket")
        self._is_dated, self._is_scanned = since is not None, False
        if since is None:
            # Cuts at neighbouring dates share nearly all their rows, so each is less than a test.
            self.least = noise.least_strength(measure.risk, (len(self.segments) + 1) * length / 2)
            self.split = int(history.times[self._find() if measure.is_smooth else length // 2])

    def _find(self) -> int:
        history, length = self.history, len(self.history.times)
        self._is_scanned = length >= noise.FEWEST_SLICES and self.sliced is history
        owners = (grid.cells()[history.groups] for grid in self.segments.grids)
        step = max(self._strongest(each, history.columns) for each in owners)
        if not self._is_scanned:  # too few buckets to judge by, though they still point to a date
            return step.bucket
        if step.strength <= self.least:  # the total as it stands also dates a move of traffic
            total = {"sums": history.weights * history.scores, "weights": history.weights}
            step = self._strongest(0 * history.groups, total)
        self._is_dated = step.strength > self.least
        # A cut at the best of many dates would make chance look large.
        return step.bucket if self._is_dated else length // 2

    def explanation(self) -> Explanation:
        why, split = super().explanation(), self._date(self.split)
        is_dated = self._is_dated or (why.significant and not self._is_scanned)
        return replace(why, since=split if is_dated else None, split=split)

    def judge(self, groups: Mask) -> Verdict:
        """Each segment may have a date of its own."""
        if not self._is_scanned:
            return super().judge(groups)
        history = self.history
        cells = np.flatnonzero(groups[history.groups])
        step = self._strongest(0 * cells, history.columns, cells)
        if step.strength > self.least:
            return True, self._date(history.times[step.bucket])
        return False if step.is_judged else None, None

    def _date(self, label: int | None) -> datetime:
        assert self.blueprint.bucket_start is not None
        assert label is not None
        return self.blueprint.bucket_start(int(label))

    def _strongest(self, owners: Numbers, columns: Columns, cells: Any = slice(None)) -> Step:
        """Of the series of each owner of these cells."""
        history, found = self.history, [Step(0.0, len(self.history.times) // 2, False)]
        columns = {name: column[cells] for name, column in columns.items()}
        for buckets, series in _packed(owners, history.buckets[cells], columns):
            starts = series.best_steps()
            evidence = series.step(starts, history.rounding, shortest=self.measure.shortest)
            strengths = evidence.strength() * (evidence.is_enough | (not self._is_scanned))
            best, is_judged = strengths.argmax(), bool(evidence.is_enough.any())
            found.append(Step(float(strengths[best]), int(buckets[best, starts[best]]), is_judged))
        return max(found, key=lambda step: (step.strength, step.is_judged))


def _packed(
    owners: Numbers, buckets: Numbers, columns: Columns
) -> Iterator[tuple[Numbers, noise.Series]]:
    """The owners' series, some at a time, and their slices' buckets. Empty ones take no room."""
    length = buckets.max(initial=0) + 1
    places = owners * length + buckets
    order = np.argsort(places, kind="stable")
    firsts = np.flatnonzero(np.diff(places[order], prepend=-1))
    columns = {name: np.add.reduceat(each[order], firsts) for name, each in columns.items()}
    owners, buckets = owners[order[firsts]], buckets[order[firsts]]
    starts = np.flatnonzero(np.diff(owners, prepend=-1))
    sizes = np.diff(starts, append=len(owners))
    waiting = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes > 1)]
    while len(waiting):
        steps = np.arange(sizes[waiting[0]])
        own, waiting = np.split(waiting, [max(1, _MOST_AT_ONCE // len(steps))])
        is_used = steps < sizes[own, None]
        slices = (starts[own, None] + steps) * is_used
        yield (
            buckets[slices],
            noise.Series(**{name: c[slices] * is_used for name, c in columns.items()}),
        )
