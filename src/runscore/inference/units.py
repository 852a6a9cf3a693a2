"""Intervals and rankings of a mean over independent units, such as the series of a forecast."""

from __future__ import annotations

from typing import Any

import numpy as np

from runscore.core.view import Readings
from runscore.inference.views import IntervalView


def mean_of_units(view: IntervalView, values: Readings) -> dict[str, Any]:
    """Each member's result for the plain mean of some units' values, as `view.results` gives it
    for one reading: `view.split(...)[0]` has numbers in place of the arrays.

    `values` has the axes unit, lane and member. The lanes are each model's outputs in turn, or
    its average. Every unit counts once, and is a block of its own. An undefined value stays so.
    """
    units, lanes, members = values.shape
    records = np.zeros((1, units + 1, 1 + lanes * len(view.formulas)))
    records[0, :, 0] = 1  # the mark of blocks that have names, and so no neighbours
    own = view.by_lane(records)[0]
    with np.errstate(all="ignore"):
        own[0, :, :members] = mean = values.sum(axis=0) / units
        own[1:, :, :members] = mean + (mean - values) / (units - 1)
    own[0, :, -2:], own[1:, :, -2:] = units, units - 1
    return view.results_of_records(records)
