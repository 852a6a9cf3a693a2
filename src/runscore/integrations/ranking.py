"""What every adapter shares: which accumulators suit a library, and the number that it ranks by."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from runscore.core.accumulator import Accumulator
from runscore.core.settings import Spec
from runscore.core.view import Direction
from runscore.inference.results import Estimate

_WORST = 1e300  # finite even when summed over a forest's trees


def require_one_result(metric: Accumulator, library: str) -> None:
    """Refuse an accumulator that has a result for each group, bucket or model."""
    if not isinstance(metric, Accumulator):
        raise TypeError(f"{library} takes a metric, such as rs.MAE(), not {metric!r:.80}")
    schema = metric.blueprint.schema
    refuse_if(metric, library, schema.grouped, "it passes no key")
    is_series = metric.blueprint.bucket_start is not None
    refuse_if(metric, library, is_series, "it reads one value, not one for each bucket")
    refuse_if(metric, library, schema.compares, "it passes the prediction of one model")


def require_pairs(
    metric: Accumulator, library: str, forecasts: tuple[str, ...] = ("y_pred",)
) -> None:
    """Refuse, besides, one that needs more than a target and one of these `forecasts`."""
    require_one_result(metric, library)
    _, forecast, *others = metric.blueprint.schema.inputs
    is_pair = forecast in forecasts and not others
    refuse_if(metric, library, not is_pair, "it passes only a target and a prediction")


def refuse_if(metric: Accumulator, library: str, is_so: bool, reason: str) -> None:
    if is_so:
        raise ValueError(f"{library} cannot use {metric.blueprint.spec}: {reason}")


def higher_is_better(key: str, better: Direction) -> bool:
    """Which way `rank` goes."""
    if better is None:
        raise ValueError(f"{key} cannot rank models: no value of it is better")
    return better == "higher"


def rank(accumulator: Accumulator, result: Any, better: Direction) -> float:
    """One metric's result as a number that can be sorted, and is never NaN.

    A metric with a best value, as a bias has 0, gives its distance from that.
    """
    value: float = result.value if type(result) is Estimate else result
    if value == value:
        return value if better is None or isinstance(better, str) else abs(value - better)
    # 0 before the first row, as in river. Later, an undefined value must not win.
    if better is None or not (accumulator.count or accumulator.skipped):
        return 0.0
    if better == "higher":
        return 0.0 if accumulator.count else -_WORST  # 0 is no skill, as R² of a constant is read
    return _WORST


def class_name(spec: Spec) -> str:
    """Such as "RollingMAE", for the libraries that know a metric by the name of its class."""
    return "".join(_nesting(spec))


def _nesting(spec: Spec) -> Iterator[str]:
    yield spec.kind.__name__
    for _, setting in spec.settings:
        if isinstance(setting, Spec):
            yield from _nesting(setting)
