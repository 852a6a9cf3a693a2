"""A quantile's sketch, as a GROUP BY of its bins."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from runscore.core.summaries import Bins, Integers
from runscore.engines.dialects import CHANGED, CannotLower, Kind
from runscore.engines.relations import Column, as_floats, as_integers
from runscore.engines.rows import Rows
from runscore.engines.sums import Sums
from runscore.engines.surveys import Source
from runscore.expressions.language import Expression, where
from runscore.expressions.plan import Sketch

_MOST_DROPPED_BITS = 48  # finer bins than the sketch's serve as well


def fetch_bins(
    sketch: Sketch,
    rows: Rows,
    sums: Sums,
    source: Source,
    by: list[Column],
    labels: Sequence[Any],
    counts: Integers,
) -> Bins:
    """The bins of the cells that have these `labels` in the columns `by`, and these counts."""
    writer, parts = rows.writer, []
    for place, lane in enumerate(rows.lanes):
        middle = _middle(lane.spell_out(sketch.term), min(sketch.dropped_bits, _MOST_DROPPED_BITS))
        asked = [*by, Column(writer.term(middle), Kind.FLOAT), Column("COUNT(*)", Kind.INTEGER)]
        if sums.is_weighted:
            asked += [Column(sql, Kind.FLOAT) for sql in sums.parts(sums.weight(lane))]
        found = rows.fetch(
            asked, source.sql, where=lane.counts, groups=len(by) + 1, given=source.given
        )
        values, sizes, *halves = found[len(by) :]
        cells, sizes = _places(found, labels, len(values)), as_integers(sizes)
        if not np.array_equal(np.bincount(cells, sizes, len(counts)), counts[:, place]):
            raise CannotLower(CHANGED)
        weights = as_floats(halves[0]) + as_floats(halves[1]) if halves else sizes * 1.0
        parts.append((cells * len(rows.lanes) + place, as_floats(values), weights))
    return Bins(*map(np.concatenate, zip(*parts, strict=True)))


def _rounded(x: Expression, dropped_bits: int) -> Expression:
    """Veltkamp's way to the nearest double that ends in so many zeros."""
    scaled = x * (2.0**dropped_bits + 1)
    return scaled - (scaled - x)


def _middle(x: Expression, dropped_bits: int) -> Expression:
    """The middle of the bin that x lies in, or x itself on an edge. SQL cannot read its bits."""
    is_ordinary = (abs(x) > 1e-250) & (abs(x) < 1e250)
    safe = where(is_ordinary, x, 1)
    edge = _rounded(safe, dropped_bits)
    step = abs(edge) * (0.6 * 2.0 ** (dropped_bits - 53))  # from 0.6 to 1.2 of half a bin
    inside = edge + step * ((safe > edge) - (safe < edge))
    return where(is_ordinary, _rounded(inside, dropped_bits - 1), x)


def _places(found: Sequence[Any], labels: Sequence[Any], bins: int) -> Integers:
    """The cell of each bin: the one with the same labels. One past the last if there is none."""
    count = len(labels[0]) if labels else 1
    cells, places = np.zeros(count, np.int64), np.zeros(bins, np.int64)
    for own, known in zip(found, labels, strict=False):
        # The first cell that agrees in all the columns so far stands for them.
        cells = cells * (count + 1) + _first_places(known, known)
        places = _first_places(places * (count + 1) + _first_places(own, known), cells)
        cells = _first_places(cells, cells)
    return places


def _first_places(values: Any, among: Any) -> Integers:
    """Arrow takes null for null, and NaN for NaN, as GROUP BY does."""
    among = pa.array(among) if isinstance(among, np.ndarray) else among
    return as_integers(pc.index_in(values, among), len(among))
