"""Confidence intervals, and the comparison of two models, from mergeable state."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from runscore.inputs.keys import BLOCKS
from runscore.metrics.blueprint import Blueprint, Level
from runscore.metrics.engine import Engine
from runscore.metrics.view import Member, Readings, View
from runscore.statistics.expressions import Expression, in_lane
from runscore.wrappers.jackknife import interval
from runscore.wrappers.stores.blocks import Blocks
from runscore.wrappers.wrapper import Wrapper


class Estimate(NamedTuple):
    """A value and its confidence interval. The bounds are NaN where none can be given."""

    value: float
    low: float
    high: float


class Comparison(NamedTuple):
    """Two models on the same rows. `better` is None unless the difference is significant."""

    a: float
    b: float
    difference: Estimate
    better: Literal["a", "b"] | None


class WithInterval(Wrapper):
    """The metric with a confidence interval: `Estimate(value, low, high)`.

    Rows that move together but lie apart in the stream are named with `block=`.
    """

    level: float = 0.95
    _level = Level.INTERVAL

    def _changes(self, inner: Blueprint) -> dict[str, Any]:
        return _with_blocks(IntervalView, inner, self.level)


class Compare(Wrapper):
    """Two models on the same rows: `update(y_true, y_pred_a, y_pred_b)` gives a `Comparison`.

    A row that is invalid for one model is invalid for both.
    """

    level: float = 0.95
    _level = Level.INTERVAL

    update = Engine._update_compared  # type: ignore[assignment]

    def _changes(self, inner: Blueprint) -> dict[str, Any]:
        return _with_blocks(ComparisonView, inner, self.level) | {"compares": True}


def _with_blocks(view: type[IntervalView], inner: Blueprint, level: float) -> dict[str, Any]:
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level}")
    return {
        "view": view(inner.view.members, inner.view, level),
        "make_store": Blocks,
        "has_blocks": True,
    }


@dataclass(frozen=True, eq=False)
class IntervalView(View):
    inner: View
    level: float

    @property
    def kept(self) -> list[Expression]:
        return self.inner.kept

    def formulas(self, outputs: int) -> dict[str, list[Expression]]:
        return self.inner.formulas(outputs)

    def results(self, readings: Readings) -> dict[str, Any]:
        records = readings.reshape(len(readings), BLOCKS + 1, readings.shape[1] // (BLOCKS + 1))
        sizes = records[:, :1, 0] - records[:, 1:, 0]
        parts = np.split(records[:, :, 1:], len(self.members), axis=2)
        return {
            name: self._result(member, values, sizes)
            for (name, member), values in zip(self.members.items(), parts, strict=True)
        }

    def _result(self, member: Member, values: Readings, sizes: Readings) -> Any:
        """`values` has the axes reading, record (all rows, then without each block), output."""
        return self._estimate(member, values, sizes, member.bounds)

    def _estimate(
        self, member: Member, values: Readings, sizes: Readings, bounds: tuple[float, float]
    ) -> Estimate:
        low, high = interval(values, sizes, self.level, bounds)
        # The jackknife needs a smooth function of means.
        if member.uses("largest", "quantile") or not member.uses("mean", "covariance"):
            low = high = np.full_like(low, np.nan)
        return Estimate(*map(self.inner.shape, (values[:, 0], low, high)))


@dataclass(frozen=True, eq=False)
class ComparisonView(IntervalView):
    def formulas(self, outputs: int) -> dict[str, list[Expression]]:
        return {
            name: [*first, *(in_lane(each, outputs) for each in first)]
            for name, first in self.inner.formulas(outputs).items()
        }

    def _result(self, member: Member, values: Readings, sizes: Readings) -> Any:
        a, b = np.split(values, 2, axis=2)
        reach = member.bounds[1] - member.bounds[0]
        with np.errstate(invalid="ignore"):
            difference = self._estimate(member, a - b, sizes, (-reach, reach))
            gap = member.badness(a) - member.badness(b)
        _, low, high = self._estimate(member, gap, sizes, (-math.inf, math.inf))
        verdicts = np.array([None, "a", "b"])
        better: Any = verdicts[(high < 0) + 2 * (low > 0)]
        return Comparison(self.inner.shape(a[:, 0]), self.inner.shape(b[:, 0]), difference, better)
