"""The distribution of the errors, read from the sketch that a quantile metric keeps."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from runscore.core.view import Readings
from runscore.expressions.language import Expression, e, expression
from runscore.reporting.rereading import parts_of, reread

PERCENTILES = (50, 75, 90, 95, 99)
MOST_BINS = 48
_SLICES = 1000  # each stands for the same share of the weight
_TERMS = {repr(abs(e)): "|y_true − y_pred|", repr(e): "y_true − y_pred"}


class Curve(NamedTuple):
    label: str
    shares: Readings
    """Of the weight, in each bin."""
    percentiles: Readings


class Distribution(NamedTuple):
    term: str
    accuracy: float
    edges: Readings
    curves: list[Curve]


def distribution_of(total: Any, best_models: Sequence[str] = ()) -> Distribution | None:
    """For a private accumulator with one result. None if it has no sketch of errors, or no rows."""
    sketches = [
        part
        for part in parts_of(total)
        if part.op == "quantile" and repr(part.arguments[0]) in _TERMS
    ]
    if not sketches or not total.count:
        return None
    sketch = min(sketches, key=lambda part: part.value)
    levels = np.append(np.divide(PERCENTILES, 100), (np.arange(_SLICES) + 0.5) / _SLICES)
    labels, quantiles = reread(
        total,
        [
            Expression("quantile", (sketch.arguments[0], expression(q)), sketch.value)
            for q in levels
        ],
        best_models,
    )
    percentiles, slices = np.split(quantiles, [len(PERCENTILES)], 1)
    buckets_per_octave = 2 ** (52 - sketch.value)
    edges = _edges(slices, min(MOST_BINS, 2 * buckets_per_octave))
    curves = [
        Curve(label, np.diff(np.searchsorted(slices[i], edges)) / _SLICES, percentiles[i])
        for i, label in enumerate(labels)
    ]
    return Distribution(_TERMS[repr(sketch.arguments[0])], 0.5 / buckets_per_octave, edges, curves)


def _edges(slices: Readings, most_bins: int) -> Readings:
    """Bins from zero that leave out the extreme 1%, and whatever lies past Tukey's far fences.

    Their width is a power of two, so that no bucket of the sketch lies across an edge.
    """
    tail, quarter = _SLICES // 100, _SLICES // 4
    slices = np.where(np.abs(slices) < 1e300, slices, np.nan)
    lower, upper, body = slices[:, [quarter]], slices[:, [-quarter]], slices[:, tail:-tail]
    reach = np.where(upper > lower, 3 * (upper - lower), np.nan)
    body = body[np.isfinite(body) & ~(body < lower - reach) & ~(body > upper + reach)]
    low, high = body.min(initial=0), body.max(initial=0)
    width = 2.0 ** math.ceil(math.log2(max(high - low or 1, 1e-280) / most_bins))
    return np.arange(math.floor(low / width), math.floor(high / width) + 2) * width
