"""Explanations from states: of two periods, and of two models."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from runscore.explaining import noise
from runscore.explaining.accounts import Books
from runscore.explaining.history import History, Part, key_columns
from runscore.explaining.measure import Measure
from runscore.explaining.results import Explanation
from runscore.explaining.search import Search, Verdict
from runscore.explaining.segments import Floats, Mask, Segments
from runscore.explaining.traffic import largest_moves

_ENOUGH_BUCKETS = 10  # with fewer, blocks tell the noise better
_PRIOR_FREEDOM = 4  # how many cells' worth of the groups' common noise each group is taken to have
_FEWEST_TO_TELL_NOISE = 8


class Periods:
    """Two parts, one after the other; or one part, cut at the bucket that starts at `split`."""

    def __init__(self, measure: Measure, parts: Sequence[Part], split: int | None = None) -> None:
        self.measure, self.parts, self.split = measure, parts, split
        self.blueprint, self.history = parts[0].state.blueprint, History(measure, parts)
        keys = self.history.keys
        self.segments = Segments(key_columns(keys, self.blueprint.schema.key_names), len(keys))
        self.times, self.buckets = np.unique(self.history.places["time"], return_inverse=True)
        self.least = noise.least_strength(measure.risk, len(self.segments))
        self.uses_blocks = self.blueprint.schema.has_blocks and len(self.times) < _ENOUGH_BUCKETS

    def explanation(self) -> Explanation:
        history, size = self.history, len(self.history.keys)
        cells = history.cells.pooled(history.groups + size * self.is_after(history), 2 * size)
        weights, counts = cells.weights().reshape(2, size), cells.counts().reshape(2, size)
        if not weights.any(axis=1).all():
            side = "after" if weights[0].any() else "before"
            raise ValueError(f"there is nothing to explain: there are no rows {side}")
        is_old, is_live = weights > 0
        before, after = weights / weights.sum(axis=1, keepdims=True)
        if self.measure.is_smooth:
            search = self._search(after * is_old)
        else:  # one row may decide an extreme, so a group's size says nothing
            first, second = self.measure.scores(cells).values.reshape(2, size)
            is_kept = 1.0 * (is_old & is_live)
            search = Search(self.segments, (second - first) * is_kept, 1e-20 * is_kept, is_kept)
        can_tell = self.judge(np.ones(size, bool))[0] is not None
        stands_in = np.concatenate([is_old, ~is_old])
        books = Books(
            self.measure,
            cells,
            np.tile(np.arange(size), 2),
            np.repeat([False, True], size),
            np.tile(weights[1], 2) * stands_in,
            np.tile(counts[1], 2) * stands_in,
        )
        why = books.explanation(
            search.findings(self.judge, can_tell),
            largest_moves(self.segments, before, after, counts.sum(axis=1)),
            can_tell,
            history.keys if self.segments.columns else None,
        )
        new, vanished = (
            tuple(history.keys[i] for i in np.flatnonzero(each).tolist())
            for each in (is_live & ~is_old, is_old & ~is_live)
        )
        return replace(why, new=new, vanished=vanished)

    def is_after(self, history: History) -> Mask:
        return history.is_second if self.split is None else history.places["time"] >= self.split

    @cached_property
    def sliced(self) -> History:
        """The cells that tell the noise."""
        return History(self.measure, self.parts, True) if self.uses_blocks else self.history

    def judge(self, groups: Mask) -> Verdict:
        history, ways = self.sliced, []
        chosen, is_after = groups[history.groups], self.is_after(history)
        for way in range(history.places["way"].max() + 1 if self.uses_blocks else 1):
            slices, own = self.buckets, chosen
            if self.uses_blocks:
                slices, own = np.zeros(len(own), np.intp), own & (history.places["way"] == way)
                for side in own & is_after, own & ~is_after:
                    slices[side] = history.block_numbers(side)
            ways.append(self.evidence(np.flatnonzero(own), slices[own], is_after[own]))
        return noise.verdict(ways, self.least) if self.measure.is_smooth else None, None

    def evidence(
        self, cells: NDArray[np.intp], slices: NDArray[np.intp], is_after: Mask
    ) -> noise.Evidence:
        history, start = self.sliced, slices.max(initial=0) + 1
        sums, weights = history.departures[cells], history.weights[cells]
        series = noise.Series.of(slices + start * is_after, sums, weights)
        return series.step(start, history.rounding)

    def samples(self) -> list[tuple[Floats, Mask]]:
        """The scores, and their cells, whose means make up a group's change."""
        is_after = self.is_after(self.sliced)
        return [(self.sliced.scores, is_after), (-self.sliced.scores, ~is_after)]

    def _search(self, shares: Floats) -> Search:
        history = self.sliced
        changes, squares, freedom, lightness = np.zeros((4, len(shares)))
        for scores, side in self.samples():
            side = side & (history.places["way"] == 0) if self.uses_blocks else side
            means, weights = history.means(scores, side), history.by_group(history.weights, side)
            changes += means
            residuals = scores - means[history.groups]
            squares += history.by_group(history.weights * residuals * residuals, side)
            freedom += np.maximum(history.by_group(side.astype(float)) - 1, 0)
            lightness += 1 / np.where(weights > 1e-100, weights, np.inf)
        changes[np.abs(changes) <= history.rounding] = 0
        is_known = (shares > 0) & (lightness > 0)
        if freedom.sum() >= noise.FEWEST_SLICES:
            common = squares.sum() / freedom.sum()
        elif is_known.sum() >= _FEWEST_TO_TELL_NOISE:  # most groups have then moved by chance alone
            # The mean of a squared normal is ten times its lower quartile.
            common = 10 * np.quantile(changes[is_known] ** 2 / lightness[is_known], 0.25)
        else:
            common = 0.0
        spread = (squares + _PRIOR_FREEDOM * common) / (freedom + _PRIOR_FREEDOM)
        changes /= np.sqrt(spread) + max(history.rounding, 1e-15)
        return Search(self.segments, shares * changes, shares**2 * lightness, shares)


class Models(Periods):
    """Two parts with the same rows, so that each cell of one has its twin in the other."""

    @cached_property
    def _gaps(self) -> Floats:
        first, second = self.sliced.scores.reshape(2, -1)
        return np.tile(second - first, 2)

    def evidence(
        self, cells: NDArray[np.intp], slices: NDArray[np.intp], is_after: Mask
    ) -> noise.Evidence:
        weights = self.sliced.weights[cells]
        series = noise.Series.of(slices, weights * self._gaps[cells], weights)
        return series.level(self.sliced.rounding)

    def samples(self) -> list[tuple[Floats, Mask]]:
        return [(self._gaps, self.sliced.is_second)]
