"""Cuts numbers into ranges with round edges, and moves a found range's edges to fit it."""

from __future__ import annotations

import math
from dataclasses import replace
from decimal import Decimal
from itertools import pairwise
from typing import Any

import numpy as np

from runscore.explaining.results import Range, Where
from runscore.explaining.segments import Column, Floats, Mask, Segments
from runscore.explaining.tables import bin_numbers, cross_table

MOST_BINS, MOST_FINE_BINS, FEW_VALUES = 10, 100, 12
_ROWS_A_BIN, _ROWS_A_FINE_BIN, _SAMPLE = 20, 200, 20_000
_AS_GOOD = 7.0  # a fit this close to the best has an edge within about 95% bounds of the best's
_OPEN_AS_GOOD = 18.0  # the few, noisy rows of a tail must stand still clearly to be cut off


def binned(name: str, values: Floats, rows: int) -> Column:
    """`rows` are those of the smaller side, which each bin needs some of."""
    spaced = np.random.default_rng(0).integers(len(values), size=_SAMPLE)
    sample = np.sort(values if len(values) <= _SAMPLE else values[spaced])
    sample = sample[np.isfinite(sample)]
    if len(np.unique(sample)) <= FEW_VALUES:
        distinct = np.unique(values[~np.isnan(values)]).tolist()
        if len(distinct) <= FEW_VALUES:
            levels = [int(each) if each.is_integer() else each for each in distinct]
            return _column(name, values, distinct[1:], levels)
    bins = min(max(rows // _ROWS_A_BIN, 2), MOST_BINS)
    fine_bins = min(rows // _ROWS_A_FINE_BIN, MOST_FINE_BINS)
    edges = _edges(sample, bins)
    fine = _column(name, values, sorted({*edges, *_edges(sample, fine_bins)}))
    # Each fine bin lies within a coarse one, so its lower edge tells which.
    lows = np.array([*fine.edges[:-1], math.nan][: len(fine.levels)])
    coarse = _column(name, lows, edges)
    return replace(coarse, codes=coarse.codes.take(fine.codes), fine=fine)


def _column(
    name: str, values: Floats, inner_edges: list[float], levels: list[float] | None = None
) -> Column:
    edges, codes = [-math.inf, *inner_edges, math.inf], bin_numbers(values, inner_edges)
    ordered: list[Any] = levels or [Range(*pair) for pair in pairwise(edges)]
    missing = [None] * bool(codes.max() >= len(ordered))
    return Column(name, codes, [*ordered, *missing], len(ordered), edges)


def _edges(sample: Floats, bins: int) -> list[float]:
    """The roundest number near each quantile. The tails, where errors often are, get more."""
    places = [0.1, 0.3, *range(1, bins), bins - 0.3, bins - 0.1] if bins >= MOST_BINS else []
    edges, last = set(), len(sample) - 1
    for place in (places or range(1, bins)) if last > 0 else ():
        slack = 0.45 * min(place, bins - place, 1)
        low, high = (sample[round(last * (place + side) / bins)] for side in (-slack, slack))
        if low == high:  # many rows have this value, which the edge then goes above
            high = sample[min(np.searchsorted(sample, low, "right"), last)]
        if low < high:
            edges.add(roundest(float(low), float(high)))
    return sorted(edges)


def roundest(low: float, high: float) -> float:
    """The number above `low`, and up to `high`, with the fewest digits.

    >>> roundest(8.3, 12.4), roundest(0.121, 0.157), roundest(-3, 70)
    (10.0, 0.15, 0.0)
    """
    if low < 0 <= high:
        return 0.0
    first = math.floor(math.log10(max(-low, high)))
    for power in range(first, first - 17, -1):
        for step in Decimal(5).scaleb(power), Decimal(1).scaleb(power):
            edge = float(math.floor(Decimal(repr(high)) / step) * step)
            if low < edge <= high:
                return edge
    return high


def _roundness(edge: float) -> float:
    """Higher for an edge that is a multiple of a larger round step. No edge is best."""
    if not edge or math.isinf(edge):
        return 1000 + math.isinf(edge)
    _, digits, power = Decimal(repr(edge)).normalize().as_tuple()
    return int(power) + (digits[-1] == 5) / 2


def sharpened(segments: Segments, number: int, values: Floats, left: Mask) -> tuple[Where, Mask]:
    """A segment whose ranges end where its change does, so that no sliver is a second cause."""
    terms = [(segments.columns[i], start, stop) for i, start, stop in segments.terms(number)]
    for place, (column, start, stop) in enumerate(terms):
        if column.fine is not None and start < column.ordered:
            held = left.copy()
            for other, *span in terms[:place] + terms[place + 1 :]:
                held &= other.holds(*span)
            start, stop = _best_span(column, start, stop, values[held], held)
            terms[place] = column.fine, start, stop
    held, where = np.ones(segments.items, bool), {}
    for column, start, stop in terms:
        if (start, stop) != (0, column.ordered):  # a range without edges says nothing
            held &= column.holds(start, stop)
            where[column.name] = column.value(start, stop)
    return where, held


def _best_span(column: Column, start: int, stop: int, values: Floats, held: Mask) -> list[int]:
    """Each fine bin is likelier to have moved as the range did, or not at all.

    An edge goes to the roundest of the places that part the two kinds well.
    """
    fine = column.fine
    assert fine is not None
    table = cross_table(
        fine.codes[held], np.zeros(len(values), np.intc), (len(fine.levels), 1), values
    )
    changes, variances, weights = table[: fine.ordered, 0].T
    places = np.searchsorted(fine.edges, column.edges).tolist()
    span = [places[start], places[stop]]
    expected = weights * changes[slice(*span)].sum() / weights[slice(*span)].sum()
    gains = expected * (2 * changes - expected) / np.where(variances > 0, variances, np.inf)
    totals = np.append(0, gains.cumsum())
    for end in 0, 1:
        near = np.arange(span[0] + 1, len(totals)) if end else np.arange(span[1])
        fits = totals[near] if end else -totals[near]
        is_open = near == end * fine.ordered
        good = fits >= fits.max() - np.where(is_open, _OPEN_AS_GOOD, _AS_GOOD)
        choices = zip(near[good].tolist(), fits[good].tolist(), strict=True)
        span[end] = max((_roundness(fine.edges[at]), fit, at) for at, fit in choices)[2]
    return span
