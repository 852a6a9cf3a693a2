"""The distribution of the errors, read from the sketch that a quantile metric keeps."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from runscore.core.engine import state_of
from runscore.core.view import Readings
from runscore.expressions.language import Expression, e, expression
from runscore.kernels.kernel import Kernel
from runscore.kernels.lowering import Lowering
from runscore.reporting.series import text

PERCENTILES = (50, 75, 90, 95, 99)
MOST_CURVES = 4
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


def distribution_of(total: Any) -> Distribution | None:
    """For a private accumulator with one result. None if it has no sketch of errors, or no rows."""
    sketches = [
        part
        for member in total.blueprint.view.members.values()
        for part in member.formula.walk()
        if part.op == "quantile" and repr(part.arguments[0]) in _TERMS
    ]
    if not sketches or not total.count:
        return None
    sketch, lanes = min(sketches, key=lambda part: part.value), _lanes(total)
    levels = np.append(np.divide(PERCENTILES, 100), (np.arange(_SLICES) + 0.5) / _SLICES)
    percentiles, slices = np.split(_quantiles(total, sketch, lanes, levels), [len(PERCENTILES)], 1)
    buckets_per_octave = 2 ** (52 - sketch.value)
    edges = _edges(slices, min(MOST_BINS, 2 * buckets_per_octave))
    curves = [
        Curve(label, np.diff(np.searchsorted(slices[i], edges)) / _SLICES, percentiles[i])
        for i, label in enumerate(lanes.values())
    ]
    return Distribution(_TERMS[repr(sketch.arguments[0])], 0.5 / buckets_per_octave, edges, curves)


def _lanes(total: Any) -> dict[int, str]:
    """The first few lanes, each with its label. A model's come after all the previous one's."""
    blueprint = total.blueprint
    models = blueprint.schema.models or ("",)
    outputs = state_of(total).store.scratch.kernel.outputs
    return {
        place * outputs + output: ", ".join(
            filter(None, [f"output {output}" * blueprint.schema.per_output, model])
        )
        for output in range(min(outputs, max(1, MOST_CURVES // len(models))))
        for place, model in enumerate(map(text, models[:MOST_CURVES]))
    }


def _quantiles(total: Any, sketch: Expression, lanes: dict[int, str], levels: Readings) -> Readings:
    """A row for each lane. The state moves to a store that keeps the same and reads other formulas.

    So windows, decay and blocks are merged just as they are for the metrics themselves.
    """
    formulas = [
        Expression("quantile", (sketch.arguments[0], expression(q)), sketch.value) for q in levels
    ]
    blueprint, held = total.blueprint, state_of(total).store
    models, outputs = len(blueprint.schema.models) or 1, held.scratch.kernel.outputs
    store = blueprint.make_store(
        Kernel(Lowering(blueprint.plan, formulas), models, outputs, False).scratch()
    )
    store.load(held.dump([0]), 1)
    values = np.frombuffer(store.read_all(1)[0])[1 : 1 + models * outputs * len(levels)]
    return values.reshape(-1, len(levels))[list(lanes)]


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
