"""Confidence intervals, and the comparison of two models, from mergeable state."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from runscore.core.blueprint import Blueprint, Level
from runscore.core.view import Member, Readings, View
from runscore.expressions.language import Expression, count, weight
from runscore.inference.jackknife import ROUNDING, Partition, Range, interval
from runscore.inputs.keys import BLOCKS
from runscore.stores.blocks import Blocks
from runscore.wrappers.wrapper import Wrapper

_CACHED_NUMBERS = 1 << 16  # many groups are worked through in pieces that fit the cache
_VERDICTS = np.array([None, "b", "a"])  # by the sign of how much worse a is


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


class WithInterval(Wrapper[Any]):
    """The metric with a confidence interval: `Estimate(value, low, high)`.

    Rows that move together but lie apart in the stream are named with `block=`.
    """

    level: float = 0.95
    _level = Level.INTERVAL

    def _changes(self, inner: Blueprint) -> dict[str, Any]:
        return _with_blocks(IntervalView, inner, self.level)


class Compare(Wrapper[Any]):
    """Two models on the same rows: `update(y_true, y_pred_a, y_pred_b)` gives a `Comparison`.

    A row that is invalid for one model is invalid for both.
    """

    level: float = 0.95
    _level = Level.INTERVAL

    def _changes(self, inner: Blueprint) -> dict[str, Any]:
        pair = {"models": ("a", "b"), "is_pair": True}
        return _with_blocks(ComparisonView, inner, self.level) | pair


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
    """Its arrays have the axes reading, member, output and, while there are several, record."""

    inner: View
    level: float
    models = 1

    @property
    def kept(self) -> list[Expression]:
        return self.inner.kept

    @cached_property
    def formulas(self) -> list[Expression]:
        return [*self.inner.formulas, weight, count]

    @property
    def is_averaged(self) -> bool:
        return self.inner.is_averaged

    def results(self, readings: Readings) -> dict[str, Any]:
        step = max(1, _CACHED_NUMBERS // readings.shape[1])
        with np.errstate(all="ignore"):
            pieces = [
                self._fields(*self._records(readings[start : start + step]))
                for start in range(0, max(1, len(readings)), step)
            ]
        fields = [np.concatenate(field) for field in zip(*pieces, strict=True)]
        return {
            name: self._result(*(self.inner.shape(field[:, i]) for field in fields))
            for i, name in enumerate(self.members)
        }

    def _records(self, readings: Readings) -> tuple[Readings, Partition]:
        records = readings.reshape(len(readings), BLOCKS + 1, readings.shape[1] // (BLOCKS + 1))
        lanes = self.by_lane(records)
        values = self.inner.combine(lanes[..., :-2]).transpose(0, 3, 2, 1).copy()
        # The models have the same rows. An average's outputs may move together, and count as one.
        sizes = lanes[:, :, : lanes.shape[2] // self.models, -2:].transpose(0, 3, 2, 1).copy()
        return values, Partition.of(sizes[:, :1], sizes[:, 1:], self.level)

    def _fields(self, records: Readings, partition: Partition) -> tuple[NDArray[Any], ...]:
        return records[..., 0].copy(), *self._bounds(records, partition, self._range)

    def _result(self, *fields: Any) -> Any:
        return Estimate(*fields)

    def _bounds(
        self, records: Readings, partition: Partition, span: Range
    ) -> tuple[Readings, Readings]:
        low, high = interval(records, partition, span)
        return np.where(self._is_smooth, low, np.nan), np.where(self._is_smooth, high, np.nan)

    def _by_member(self, read: Callable[[Member], Any]) -> NDArray[Any]:
        return np.array([[read(member)] for member in self.members.values()])

    @cached_property
    def _is_smooth(self) -> NDArray[np.bool_]:
        """The jackknife needs a smooth function of means."""
        return self._by_member(
            lambda member: (
                member.uses("mean", "covariance") and not member.uses("largest", "quantile")
            )
        )

    @cached_property
    def _range(self) -> Range:
        least, most = np.moveaxis(self._by_member(lambda m: m.bounds).astype(float), -1, 0)
        is_mean = self._by_member(lambda member: not member.uses("covariance"))
        return Range(least, most, is_mean & np.isfinite(most - least))


@dataclass(frozen=True, eq=False)
class ComparisonView(IntervalView):
    """Each member's outputs are those of model a, then those of model b."""

    models = 2

    def _fields(self, records: Readings, partition: Partition) -> tuple[NDArray[Any], ...]:
        a, b = np.split(records, 2, axis=2)
        least, most, is_rate = self._range
        # A score such as R² is its best value less a ratio, and is rounded as that value is.
        size = np.maximum(np.abs(a).max(axis=-1), np.abs(b).max(axis=-1))
        noise = ROUNDING * np.maximum(size, np.where(np.isinf(most), 0, np.abs(most)))

        def contrast(records: Readings, span: Range) -> tuple[Readings, Readings, Readings]:
            """Its bounds, which hold 0 if it may be mere rounding, and its sign if certain."""
            low, high = self._bounds(records, partition, span)
            is_noise = np.abs(records[..., 0]) <= noise
            low = np.where(is_noise, np.minimum(low, 0), low)
            high = np.where(is_noise, np.maximum(high, 0), high)
            return low, high, 1.0 * (low > 0) - (high < 0)

        low, high, larger = contrast(a - b, Range(least - most, most - least, is_rate))
        worse_side, targets = self._directions
        if not np.isnan(targets).all():
            # a is further from the target than b if (a − b)·(a + b − 2·target) > 0. Both factors
            # are smooth, as the distances are not, and both signs must be certain.
            span = Range(least - targets, most - targets, is_rate)
            side = contrast((a + b) / 2 - targets[..., None], span)[2]
            worse_side = np.where(np.isnan(targets), worse_side, side)
        better = _VERDICTS[(larger * worse_side).astype(np.intp)]
        return a[..., 0].copy(), b[..., 0].copy(), a[..., 0] - b[..., 0], low, high, better

    def _result(self, *fields: Any) -> Any:
        a, b, *difference, better = fields
        return Comparison(a, b, Estimate(*difference), better)

    @cached_property
    def _directions(self) -> tuple[NDArray[Any], Readings]:
        """For each member: 1 if larger is worse, -1 if smaller is, else 0; its target, or NaN."""
        return (
            self._by_member(lambda m: (m.better == "lower") - (m.better == "higher")),
            self._by_member(lambda m: np.nan if isinstance(m.better, str | None) else m.better),
        )
