"""Explanations from states: of two periods, and of two models."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from runscore.explaining import noise
from runscore.explaining.accounts import Books
from runscore.explaining.history import ENOUGH_BUCKETS, History, Part, key_columns
from runscore.explaining.measure import Measure
from runscore.explaining.results import Explanation, NothingToExplain
from runscore.explaining.search import Search, Verdict
from runscore.explaining.segments import Floats, Mask, Segments
from runscore.explaining.traffic import largest_moves

_PRIOR_FREEDOM = 4  # how many cells' worth of the groups' common noise each group is taken to have
_FEWEST_TO_TELL_NOISE = 8


class Periods:
    """Two parts, one after the other; or one part, cut at the bucket that starts at `split`."""

    def __init__(self, measure: Measure, parts: Sequence[Part], split: int | None = None) -> None:
        self.measure, self.parts, self.split = measure, parts, split
        self.blueprint, self.history = parts[0].state.blueprint, History(measure, parts)
        keys = self.history.keys
        self.segments = Segments(key_columns(keys, self.blueprint.schema.key_names), len(keys))
        self.least = noise.least_strength(measure.risk, len(self.segments))

    def explanation(self) -> Explanation:
        history, size = self.history, len(self.history.keys)
        cells = history.cells.pooled(history.groups + size * self.is_after(history), 2 * size)
        weights, counts = cells.weights().reshape(2, size), cells.counts().reshape(2, size)
        if not weights.any(axis=1).all():
            side = "after" if weights[0].any() else "before"
            raise NothingToExplain(f"there is nothing to explain: there are no rows {side}")
        is_old, is_live = weights > 0
        before, after = weights / weights.sum(axis=1, keepdims=True)
        if self.measure.is_smooth:
            search = self._search(after * is_old, counts.min(axis=0))
        else:  # one row may decide an extreme, so a group's size says nothing
            first, second = self.measure.scores(cells).values.reshape(2, size)
            is_kept = 1.0 * (is_old & is_live)
            changes = (second - first) * is_kept
            search = Search(self.segments, changes, changes, 1e-20 * is_kept, is_kept)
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
        history, parts = self.history, []
        for part, own in zip(self.parts, [~history.is_second, history.is_second], strict=False):
            is_short = len(np.flatnonzero(np.bincount(history.buckets[own]))) < ENOUGH_BUCKETS
            parts.append(
                part._replace(by_block=is_short and part.state.blueprint.schema.has_blocks)
            )
        return History(self.measure, parts) if any(part.by_block for part in parts) else history

    def judge(self, groups: Mask) -> Verdict:
        if not self.measure.is_smooth:
            return None, None
        history = self.sliced
        chosen, is_after = groups[history.groups], self.is_after(history)
        ways = [
            self.evidence(chosen & ~is_after, chosen & is_after, way)
            for way in range(1 if history is self.history else history.places["way"].max() + 1)
        ]
        return noise.verdict(ways, self.least), None

    def evidence(self, before: Mask, after: Mask, way: int) -> noise.Evidence:
        history = self.sliced
        (old, early), (new, late) = history.slices(before, way), history.slices(after, way)
        cells, start = np.append(old, new), early.max(initial=0) + 1
        columns = {name: column[cells] for name, column in history.columns.items()}
        series = noise.Series.of(np.append(early, start + late), **columns)
        return series.step(start, history.rounding, shortest=self.measure.shortest)

    def samples(self) -> list[tuple[Floats, Mask]]:
        """The scores, and their cells, whose means make up a group's change."""
        is_after = self.is_after(self.sliced)
        return [(self.sliced.scores, is_after), (-self.sliced.scores, ~is_after)]

    def _search(self, shares: Floats, rows: Floats) -> Search:
        """`rows` are each group's, on the side where it has fewer."""
        history = self.sliced
        changes, squares, freedom, lightness = np.zeros((4, len(shares)))
        for scores, side in self.samples():
            side = side if history is self.history else side & (history.places["way"] == 0)
            means, weights = history.means(scores, side), history.by_group(history.weights, side)
            changes += means
            residuals = scores - means[history.groups]
            squares += history.by_group(history.weights * residuals * residuals, side)
            freedom += np.maximum(history.by_group(side.astype(float)) - 1, 0)
            lightness += 1 / np.where(weights > 1e-100, weights, np.inf)
        changes[np.abs(changes) <= history.rounding] = 0
        is_known = (shares > 0) & (lightness > 0)
        usual = _usual_noise(squares, freedom, changes[is_known] ** 2 / lightness[is_known])
        # A group that looks quiet is believed as far as its cells go.
        own, doubt = squares / np.maximum(freedom, 1), _PRIOR_FREEDOM / (freedom + _PRIOR_FREEDOM)
        spread = np.maximum(own, np.maximum(own, usual / 1e4) ** (1 - doubt) * usual**doubt)
        effects, changes = (
            shares * changes,
            changes / (np.sqrt(spread) + max(history.rounding, 1e-15)),
        )
        if usual:  # a few rows, however wild, are weak evidence
            most = np.maximum(2 * rows, self.segments.reach) * np.sqrt(lightness)
            changes = changes.clip(-most, most)
        return Search(self.segments, effects, shares * changes, shares**2 * lightness, shares)


def _usual_noise(squares: Floats, freedom: Floats, squared_changes: Floats) -> float:
    """The variance of a unit of weight in a usual group, or 0 if nothing tells it."""
    if freedom.sum() >= noise.FEWEST_SLICES:
        return float(np.median(squares[freedom > 0] / (freedom[freedom > 0] - 0.6)))
    if len(squared_changes) >= _FEWEST_TO_TELL_NOISE:  # most groups have then moved by chance alone
        return 10 * float(np.quantile(squared_changes, 0.25))  # as for a squared normal
    return 0.0


class Models(Periods):
    """Two parts with the same rows, so that each cell of one has its twin in the other."""

    @cached_property
    def _gaps(self) -> Floats:
        first, second = self.sliced.scores.reshape(2, -1)
        return np.tile(second - first, 2)

    def evidence(self, before: Mask, after: Mask, way: int) -> noise.Evidence:
        cells, slices = self.sliced.slices(after, way)
        weights = self.sliced.weights[cells]
        series = noise.Series.of(slices, sums=weights * self._gaps[cells], weights=weights)
        return series.level(self.sliced.rounding)

    def samples(self) -> list[tuple[Floats, Mask]]:
        return [(self._gaps, self.sliced.is_second)]
