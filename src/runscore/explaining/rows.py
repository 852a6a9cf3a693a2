"""Explanations from rows: of two sources, and of two models in one."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from runscore.explaining import noise
from runscore.explaining.accounts import Books
from runscore.explaining.balancing import balanced, residuals
from runscore.explaining.measure import Measure
from runscore.explaining.reading import Batch
from runscore.explaining.results import Explanation
from runscore.explaining.search import Finding, Search, Verdict
from runscore.explaining.segments import Column, Floats, Mask, Segments
from runscore.explaining.traffic import largest_moves

_FEWEST_ROWS = 32  # to tell noise


class Sides:
    """A cell for each row of two sides, each of which is some batches and one of their models."""

    def __init__(self, measure: Measure, sides: Sequence[tuple[list[Batch], int]]) -> None:
        self.measure, self.cells, self.start = measure, measure.no_cells(), 0
        for batches, model in sides:
            self.start = self.cells.size
            for batch in batches:
                self.cells.take_rows(measure.tap(batch.window(model)))
        self.weights, self.is_after = self.cells.weights(), np.arange(self.cells.size) >= self.start
        self.sizes = np.array([self.start, self.cells.size - self.start])
        """The rows of each side."""
        totals = np.array([side.sum() for side in np.split(self.weights, [self.start])])
        if not totals.all():
            side = "after" if totals[0] else "before"
            raise ValueError(f"there is nothing to explain: there are no rows {side}")
        self.shares, self._weight_after = self.weights / totals.repeat(self.sizes), totals[1]
        self.scores, self.rounding = measure.scores(self.cells)

    def of_periods(self, columns: list[Column], blocks: list[Column]) -> Explanation:
        segments, is_after = Segments(columns, self.cells.size), self.is_after
        shares = balanced(segments, self.shares, self.start)
        # At its own size, each side's rows weigh as much as they tell.
        weights = shares * self.sizes.repeat(self.sizes)
        scores, scales = residuals(segments, self.scores, weights)
        search = self._search(segments, shares, np.where(is_after, scores, -scores), scales)

        def evidence(rows: NDArray[np.intp], names: Column | None) -> noise.Evidence:
            before, after = np.split(rows, [np.searchsorted(rows, self.start)])
            slices = np.append(_slices(before, names), noise.MOST_RUNS + _slices(after, names))
            series = _series(slices, scores[rows], weights[rows])
            return series.step(noise.MOST_RUNS, self.rounding, is_chain=False)

        is_new = is_after & (shares == 0)
        expected = np.where(is_after, self.shares * is_new, shares) * self._weight_after
        counts = expected / np.where(self.weights > 0, self.weights, 1)
        counts[: self.start] *= (self.sizes[1] - is_new.sum()) / (counts[: self.start].sum() or 1)
        books = Books(self.measure, self.cells, np.arange(len(shares)), is_after, expected, counts)
        moves = largest_moves(segments, self.shares * ~is_after, self.shares * is_after, self.sizes)
        return self._explained(books, search, moves, segments, evidence, blocks)

    def of_models(self, columns: list[Column], blocks: list[Column]) -> Explanation:
        """Both sides have the same rows."""
        segments, shares = Segments(columns, self.start), self.shares[: self.start]
        gaps = self.scores[self.start :] - self.scores[: self.start]
        _, scales = residuals(segments, gaps, shares * self.start)

        def evidence(rows: NDArray[np.intp], names: Column | None) -> noise.Evidence:
            series = _series(_slices(rows, names), gaps[rows], shares[rows])
            return series.level(self.rounding, is_chain=False)

        items, stands_in = np.tile(np.arange(self.start), 2), np.repeat([1.0, 0.0], self.start)
        books = Books(
            self.measure,
            self.cells,
            items,
            self.is_after,
            self.weights * stands_in,
            stands_in,
        )
        search = self._search(segments, shares, gaps, scales)
        return self._explained(books, search, [], segments, evidence, blocks)

    def _search(self, segments: Segments, shares: Floats, gaps: Floats, scales: Floats) -> Search:
        gaps = np.where(np.abs(gaps) > self.rounding, gaps, 0)
        changes = shares * gaps / np.maximum(scales, scales.mean() / 100)
        return Search(segments, shares * gaps, changes, changes**2, shares)

    def _explained(
        self,
        books: Books,
        search: Search,
        moves: list[Finding],
        segments: Segments,
        evidence: Callable[[NDArray[np.intp], Column | None], noise.Evidence],
        blocks: list[Column],
    ) -> Explanation:
        least = noise.least_strength(self.measure.risk, len(segments))
        can_tell = self.measure.is_smooth and self.cells.size >= _FEWEST_ROWS

        ways: list[Column | None] = [*blocks] or [None]

        def judge(held: Mask) -> Verdict:
            rows = np.flatnonzero(held)
            found = [evidence(rows, names) for names in ways] if can_tell and len(rows) else []
            return noise.verdict(found, least), None

        can_tell = judge(np.ones(segments.items, bool))[0] is not None
        return books.explanation(search.findings(judge, can_tell), moves, can_tell)


def _series(slices: NDArray[np.intp], scores: Floats, weights: Floats) -> noise.Series:
    return noise.Series.of(
        slices, sums=weights * scores, weights=weights, squared_weights=weights**2
    )


def _slices(rows: NDArray[np.intp], names: Column | None) -> NDArray[np.intp]:
    """Rows may move together if they share a name, or without names if they lie close."""
    if names is None:
        return noise.runs(np.arange(len(rows)))
    codes = names.codes[rows]
    return noise.runs(((np.bincount(codes) > 0).cumsum() - 1)[codes])
