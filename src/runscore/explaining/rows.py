"""Explanations from rows: of two sources, and of two models in one."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from runscore.explaining import noise
from runscore.explaining.accounts import Books
from runscore.explaining.balancing import balanced, residuals
from runscore.explaining.measure import Measure
from runscore.explaining.reading import Batch
from runscore.explaining.results import Explanation, NothingToExplain
from runscore.explaining.search import Finding, Search, Verdict
from runscore.explaining.segments import Column, Floats, Mask, Numbers, Segments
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
            raise NothingToExplain(f"there is nothing to explain: there are no rows {side}")
        self.shares, self.weight_after = self.weights / totals.repeat(self.sizes), totals[1]
        self.scores, self.rounding = measure.scores(self.cells)


class Rows:
    """The base for periods and for models. Noise is estimated from runs of rows, or blocks."""

    def __init__(self, sides: Sides, segments: Segments, blocks: list[Column]) -> None:
        self.sides, self.segments = sides, segments
        self._ways: list[Column | None] = [*blocks] or [None]
        self._least = noise.least_strength(sides.measure.risk, len(segments))

    def evidence(self, rows: Numbers, names: Column | None) -> noise.Evidence:
        raise NotImplementedError

    def judge(self, held: Mask) -> Verdict:
        if not self.sides.measure.is_smooth or self.sides.cells.size < _FEWEST_ROWS:
            return None, None
        ways = [self.evidence(np.flatnonzero(held), names) for names in self._ways]
        return noise.verdict(ways, self._least), None

    def explained(
        self, books: Books, shares: Floats, gaps: Floats, scales: Floats, moves: list[Finding]
    ) -> Explanation:
        """A row's part in the change is its share times its gap, whose usual size is its scale."""
        effects = shares * np.where(np.abs(gaps) > self.sides.rounding, gaps, 0)
        changes = effects / np.maximum(scales, scales.mean() / 100)
        search = Search(self.segments, effects, changes, changes**2, shares)
        can_tell = self.judge(np.ones(len(shares), bool))[0] is not None
        return books.explanation(search.findings(self.judge, can_tell), moves, can_tell)


class RowsOfPeriods(Rows):
    def __init__(self, sides: Sides, columns: list[Column], blocks: list[Column]) -> None:
        super().__init__(sides, Segments(columns, sides.cells.size), blocks)
        self._shares = balanced(self.segments, sides.shares, sides.start)
        self._weights = self._shares * sides.sizes.repeat(sides.sizes)  # 1 for a usual row
        self._scores, self._scales = residuals(self.segments, sides.scores, self._weights)

    def explanation(self) -> Explanation:
        sides, shares, is_after = self.sides, self._shares, self.sides.is_after
        is_new = is_after & (shares == 0)
        weights = np.where(is_after, sides.shares * is_new, shares) * sides.weight_after
        counts = weights / np.where(sides.weights > 0, sides.weights, 1)
        old_counts = counts[: sides.start]
        old_counts *= (sides.sizes[1] - is_new.sum()) / (old_counts.sum() or 1)
        books = Books(sides.measure, sides.cells, np.arange(len(shares)), is_after, weights, counts)
        before, after = sides.shares * ~is_after, sides.shares * is_after
        moves = largest_moves(self.segments, before, after, sides.sizes)
        gaps = np.where(is_after, self._scores, -self._scores)
        return self.explained(books, shares, gaps, self._scales, moves)

    def evidence(self, rows: Numbers, names: Column | None) -> noise.Evidence:
        before, after = np.split(rows, [np.searchsorted(rows, self.sides.start)])
        slices = np.append(_slices(before, names), noise.MOST_RUNS + _slices(after, names))
        series = _series(slices, self._scores[rows], self._weights[rows])
        return series.step(noise.MOST_RUNS, self.sides.rounding, is_chain=False)


class RowsOfModels(Rows):
    """Both sides have the same rows."""

    def __init__(self, sides: Sides, columns: list[Column], blocks: list[Column]) -> None:
        super().__init__(sides, Segments(columns, sides.start), blocks)
        self._shares = sides.shares[: sides.start]
        self._gaps = sides.scores[sides.start :] - sides.scores[: sides.start]

    def explanation(self) -> Explanation:
        sides, rows = self.sides, self.sides.start
        items, counts = np.tile(np.arange(rows), 2), np.repeat([1.0, 0.0], rows)
        weights = sides.weights * counts
        books = Books(sides.measure, sides.cells, items, sides.is_after, weights, counts)
        _, scales = residuals(self.segments, self._gaps, self._shares * rows)
        return self.explained(books, self._shares, self._gaps, scales, [])

    def evidence(self, rows: Numbers, names: Column | None) -> noise.Evidence:
        series = _series(_slices(rows, names), self._gaps[rows], self._shares[rows])
        return series.level(self.sides.rounding, is_chain=False)


def _series(slices: Numbers, scores: Floats, weights: Floats) -> noise.Series:
    return noise.Series.of(
        slices, sums=weights * scores, weights=weights, squared_weights=weights**2
    )


def _slices(rows: Numbers, names: Column | None) -> Numbers:
    """Rows may move together if they share a name, or without names if they lie close."""
    if names is None:
        return noise.runs(np.arange(len(rows)))
    codes = names.codes[rows]
    return noise.runs(((np.bincount(codes) > 0).cumsum() - 1)[codes])
