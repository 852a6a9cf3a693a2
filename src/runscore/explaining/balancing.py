"""Reweights the rows from before, so that their features are spread as those after are.

No table of all the features at once would have rows in its cells. So the weights are raked: made
to fit each feature alone, and then each pair of features in which the traffic still differs.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from runscore.explaining.reading import RARE
from runscore.explaining.segments import Column, Floats, Numbers, Segments, sums_by

_MOST_PAIRS, _MOST_SWEEPS = 6, 20
_CLOSE_ENOUGH = 0.2  # of the share by which chance alone would part the two sides
_MOSTLY = 0.9
_ROWS_A_CELL = _PRIOR_ROWS = 20


class Table(NamedTuple):
    """The cell of each row before, and of each row after."""

    before: Numbers
    after: Numbers
    size: int


def _table(codes: NDArray[np.integer], start: int) -> Table:
    wide = codes.astype(np.intp)
    return Table(wide[:start], wide[start:], int(codes.max()) + 1)


def balanced(segments: Segments, shares: Floats, start: int) -> Floats:
    """The rows' shares of the traffic after, which begins at the row `start`.

    A row after has none if no row before is like it. Nor has a row before, if none after is.
    """
    columns, shares = segments.columns, shares.copy()
    tables = [_table((column.fine or column).codes, start) for column in columns]
    for column, table in zip(columns, tables, strict=True):
        if len(table.after) >= 100 and _tells_apart(column, table):
            raise ValueError(
                f"{column.name!r:.80} tells the two sources apart, as a time or an id would, so "
                "hardly any rows are alike enough to compare: leave it out of the features"
            )
    if len(columns) == 2 and not any(column.fine for column in columns):
        _rake([_table(segments.grids[-1].cells(), start)], shares, start)
        return shares
    _rake(tables, shares, start)
    signs = np.where(np.arange(len(shares)) < start, -1.0, 1.0)
    for _ in range(_MOST_PAIRS if columns[1:] else 0):
        gaps, variances, _ = segments.sums(np.stack([signs * shares, shares**2, shares], axis=1))
        fits = gaps**2 / np.where(variances > 0, variances, np.inf)
        if fits[worst := int(fits.argmax())] < segments.reach**2:
            break
        grid = segments.grid_of(worst)
        is_filled = start >= _ROWS_A_CELL * grid.shape[0] * grid.shape[1]
        tables.append(_table(grid.cells() if is_filled else segments.holds(worst) * 1, start))
        _rake(tables, shares, start)
    return shares


def _tells_apart(column: Column, table: Table) -> bool:
    """The rare values are one level on both sides, which does not make their rows alike."""
    is_new = np.bincount(table.before, minlength=table.size) == 0
    new = is_new.take(table.after).mean()
    rare = np.mean(table.after == table.size - 1) if column.levels[-1] is RARE else 0
    return bool(new > max(_MOSTLY * (1 - rare), 1 - _MOSTLY))


def _rake(tables: list[Table], shares: Floats, start: int) -> None:
    """Iterative proportional fitting, in place."""
    before, after = shares[:start], shares[start:]
    chance, targets = np.sqrt(np.square(shares).sum()), None
    for _ in range(_MOST_SWEEPS):
        targets = targets or [sums_by(table.after, after, table.size) for table in tables]
        worst, has_lost = 0.0, False
        for table, target in zip(tables, targets, strict=True):
            held = sums_by(table.before, before, table.size)
            if (is_new := (held == 0) & (target > 0)).any():
                after[is_new[table.after]], has_lost = 0, True
            before *= (target / np.where(held > 0, held, np.inf)).take(table.before)
            worst = max(worst, np.abs(target - held).sum() / np.sqrt(table.size))
        if not has_lost and (len(tables) == 1 or worst <= _CLOSE_ENOUGH * chance):
            break
        targets = None if has_lost else targets
    before *= after.sum() / (before.sum() or 1)


def residuals(segments: Segments, scores: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The scores less what is usual for their rows' features, and the usual size of what is left.

    The features' parts add up in the first, and multiply in the second. Both sides count alike.
    """
    columns = [(column.codes.astype(np.intp), len(column.levels)) for column in segments.columns]
    totals = [np.maximum(sums_by(codes, weights, size), 1e-300) for codes, size in columns]
    left = scores.copy()
    for (codes, size), total in zip(columns, totals, strict=True):
        left -= (sums_by(codes, weights * left, size) / total).take(codes)
    sizes, scales = weights * np.abs(left), np.ones_like(left)
    for (codes, size), total in zip(columns, totals, strict=True):
        own = sums_by(codes, sizes / scales, size)
        usual = own.sum() / total.sum() or 1.0
        scales *= ((own + _PRIOR_ROWS * usual) / (total + _PRIOR_ROWS)).take(codes)
    return left, scales
