"""Metrics, suites and windows as river metrics."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any, NoReturn, Self

from river.metrics.base import RegressionMetric

from runscore.core.accumulator import Accumulator
from runscore.core.settings import Spec
from runscore.inference.intervals import Estimate

_WORST = 1e300  # finite even when summed over a forest's trees


def to_river(metric: Accumulator, name: str | None = None) -> RiverMetric:
    """A river metric that feeds `metric`: a metric or suite, alone, in a window or with intervals.

    `name` is its key in river's checkpoints, by default such as "MAE", "RollingMAE" or "Suite".

    >>> from runscore import MAE
    >>> mae = to_river(MAE())
    >>> mae.update(3, 2.5)
    >>> mae
    MAE: 0.5
    """
    if not isinstance(metric, Accumulator):
        raise TypeError(f"to_river takes a metric, such as rs.MAE(), not {metric!r:.80}")
    blueprint = metric.blueprint
    for is_so, reason in [
        (blueprint.schema.grouped, "river gives a metric no key"),
        (blueprint.bucket_start, "river reads one value, and a Timeline has one for each bucket"),
        (blueprint.schema.compares, "river gives a metric the prediction of one model"),
        (blueprint.schema.inputs != ("y_true", "y_pred"), "river gives a metric no other inputs"),
        (blueprint.schema.per_output, "a regressor of river has one output"),
    ]:
        if is_so:
            raise ValueError(f"{metric.blueprint.spec} cannot be a river metric: {reason}")
    return _class_named(name or "".join(_nesting(metric.blueprint.spec)))(metric)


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
        if type(value) is not float:
            value = value[self._key] if type(value) is dict else value
            value = value.value if type(value) is Estimate else value
        if value != value:
            return self._stand_in()
        return value if self._best is None else abs(value - self._best)  # type: ignore[no-any-return]

    def _stand_in(self) -> float:
        """0 before the first row, as in river. Later, an undefined value must not win."""
        count, skipped = self.accumulator.count, self.accumulator.skipped
        if self._better is None or not (count or skipped):
            return 0.0
        if self._better == "higher":
            return 0.0 if count else -_WORST  # 0 is no skill, as river reads R² of a constant
        return _WORST

    @property
    def bigger_is_better(self) -> bool:
        if self._better is None:
            raise ValueError(f"{self._key} cannot rank models: no value of it is better")
        return bool(self._better == "higher")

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


def _nesting(spec: Spec) -> Iterator[str]:
    yield spec.kind.__name__
    for _, setting in spec.settings:
        if isinstance(setting, Spec):
            yield from _nesting(setting)


def _show(value: float | Estimate) -> str:
    if isinstance(value, Estimate):
        return "{:.6g} ({:.6g} to {:.6g})".format(*value)
    return f"{value:.7g}"
