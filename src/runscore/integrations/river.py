"""Metrics, suites and windows as river metrics."""

from __future__ import annotations

from functools import cache
from typing import Any, NoReturn, Self

from river.metrics.base import RegressionMetric

from runscore.core.accumulator import Accumulator
from runscore.inference.results import Estimate
from runscore.integrations.ranking import (
    class_name,
    higher_is_better,
    rank,
    refuse_if,
    require_pairs,
)


def to_river(metric: Accumulator, name: str | None = None) -> RiverMetric:
    """A river metric that feeds `metric`: a metric or suite, alone, in a window or with intervals.

    `name` is its key in river's checkpoints, by default such as "MAE", "RollingMAE" or "Suite".

    >>> from runscore import MAE
    >>> mae = to_river(MAE())
    >>> mae.update(3, 2.5)
    >>> mae
    MAE: 0.5
    """
    require_pairs(metric, "river")
    refuse_if(metric, "river", metric.blueprint.schema.per_output, "its regressors have one output")
    return _class_named(name or class_name(metric.blueprint.spec))(metric)


class RiverMetric(RegressionMetric):
    """What `to_river` returns. `get()` is the number that river ranks by; `result()` is the result.

    The rows are in `accumulator`, which merges and saves like any other.
    """

    def __init__(self, accumulator: Accumulator) -> None:
        self.accumulator = accumulator
        self._key, first = next(iter(accumulator.blueprint.view.members.items()))
        self._better = first.better
        self._best = None if isinstance(first.better, str) else first.better
        # Going through a Python method would take twice as long as the update itself.
        self.update = accumulator.update_weighted  # type: ignore[method-assign]
        self._result = accumulator.result

    def update(
        self, y_true: float, y_pred: float, w: float | None = None, t: object = None
    ) -> None:
        """Take a row, of weight 1 unless `w` is given. A window of time needs `t`."""
        self.accumulator.update_weighted(y_true, y_pred, w, t)

    def revert(
        self, y_true: float, y_pred: float, w: float | None = None, t: object = None
    ) -> NoReturn:
        raise NotImplementedError(
            "a row cannot be taken back, since subtraction loses accuracy for good: for a window, "
            "use rs.to_river(rs.Rolling(metric, size)) or rs.TimeRolling in place of river's"
        )

    def result(self) -> Any:
        """The accumulator's result: signed, NaN where undefined, a dict for a suite."""
        return self._result()

    def get(self) -> float:
        """The value, or a suite's first, in a form that river's selectors can sort.

        A metric with a best value, as a bias has 0, gives its distance from that. It is never NaN.
        """
        value = self._result()
        if type(value) is float and value == value and self._best is None:
            return value
        return rank(
            self.accumulator, value[self._key] if type(value) is dict else value, self._better
        )

    @property
    def bigger_is_better(self) -> bool:
        return higher_is_better(self._key, self._better)

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """The same settings, without the rows unless `include_attributes`."""
        # A model that is cloned passes the accumulator back in `new_params`, rows and all.
        given = type(self)(**{"accumulator": self.accumulator} | (new_params or {})).accumulator
        return type(self)(given.copy() if include_attributes else given.fresh())

    def __reduce__(self) -> tuple[Any, ...]:
        return to_river, (self.accumulator, type(self).__name__)

    def __repr__(self) -> str:
        result = self.result()
        results = result if isinstance(result, dict) else {type(self).__name__: result}
        return ", ".join(f"{name}: {_show(value)}" for name, value in results.items())


@cache
def _class_named(name: str) -> type[RiverMetric]:
    """river keys its checkpoints by the name of the metric's class."""
    return type(name, (RiverMetric,), {"__module__": __name__})


def _show(value: float | Estimate) -> str:
    if isinstance(value, Estimate):
        return "{:.6g} ({:.6g} to {:.6g})".format(*value)
    return f"{value:.7g}"
