"""Metrics for the libraries that train and select models. None is imported until it is needed."""

from __future__ import annotations

import warnings
from typing import Any

from runscore.core.accumulator import Accumulator
from runscore.core.settings import template_spec
from runscore.inputs.numbers import as_numbers
from runscore.integrations.ranking import higher_is_better, rank, refuse_if, require_pairs
from runscore.support.extras import require_extra

_MAXIMISED_BY_XGBOOST = ("auc", "pre", "map", "ndcg")  # the starts of names, but for "mape"
_SMALLEST_IN_XGBOOST = 1e-3  # it keeps six decimals of a custom metric


def to_torchmetrics(metric: Accumulator, **options: Any) -> Any:
    """A `torchmetrics.Metric` like `metric`: a metric or suite, perhaps by output or with bounds.

    `metric` is a template, and stays empty. `options` are those of `torchmetrics.Metric`.
    """
    return require_extra("runscore.integrations.torch", "torch").adapt(metric, options)


def to_sklearn(metric: Accumulator) -> Any:
    """A scorer for `scoring=`, or for a suite a dict of them. As always there, higher is better.

    >>> from runscore import MBE
    >>> from sklearn.dummy import DummyRegressor
    >>> model = DummyRegressor().fit([[0]], [5])
    >>> to_sklearn(MBE())(model, [[0], [0]], [1, 3])
    -3.0
    """
    from sklearn.metrics import make_scorer

    ranks = _Ranks(metric, "scikit-learn")
    scorers = {
        key: make_scorer(_OneRank(ranks, key), greater_is_better=is_higher)
        for key, is_higher in ranks.higher_is_better.items()
    }
    return scorers if metric.blueprint.is_suite else scorers.popitem()[1]


def to_lightgbm(metric: Accumulator) -> _ForLightGBM:
    """A function for `feval=` in `lightgbm.train`, or for `eval_metric=` in a regressor's `fit`."""
    return _ForLightGBM(_Ranks(metric, "LightGBM"))


def to_xgboost(metric: Accumulator) -> _ForXGBoost:
    """A function for `custom_metric=` in `xgboost.train`, or for a regressor's `eval_metric=`.

    XGBoost minimises, so a score such as R² is negated, and called `neg_r2`.
    """
    return _ForXGBoost(_Ranks(metric, "XGBoost"))


class _Ranks:
    """Scores a whole validation set, and gives each member's number to rank models by."""

    def __init__(self, metric: Accumulator, library: str) -> None:
        require_pairs(metric, library, ("y_pred", "quantiles", "samples"))
        blueprint, self._template = metric.blueprint, template_spec(metric).blank()
        refuse_if(metric, library, blueprint.schema.timed, "it passes no time")
        has_many = blueprint.schema.per_output and not blueprint.view.is_averaged
        refuse_if(metric, library, has_many, "it reads one value, so give PerOutput an average")
        self.higher_is_better = {
            key: higher_is_better(key, member.better)
            for key, member in blueprint.view.members.items()
        }

    def __call__(self, y_true: Any, y_pred: Any, w: Any) -> dict[str, float]:
        accumulator, blueprint = self._template.fresh(), self._template.blueprint
        y_true, y_pred = as_numbers(y_true, "y_true"), as_numbers(y_pred, "y_pred")
        forecast = blueprint.schema.inputs[1]
        if forecast == "quantiles" and y_pred.ndim == 1:  # a model of one level
            y_pred = y_pred[:, None]
        if blueprint.schema.per_output and forecast == "y_pred":  # XGBoost flattens its labels
            y_pred = y_pred.reshape(len(y_pred), -1)
            y_true = y_true.reshape(len(y_pred), -1)
        # XGBoost has an empty array for no weights.
        accumulator.update(y_true, **{forecast: y_pred}, w=w if w is not None and len(w) else None)
        result = accumulator.result()
        return {
            key: rank(accumulator, result[key] if blueprint.is_suite else result, member.better)
            for key, member in blueprint.view.members.items()
        }


class _OneRank:
    def __init__(self, ranks: _Ranks, key: str) -> None:
        self._ranks, self.__name__ = ranks, key

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> float:
        return self._ranks(y_true, y_pred, sample_weight)[self.__name__]


class _ForLightGBM:
    def __init__(self, ranks: _Ranks) -> None:
        self._ranks = ranks

    def __call__(self, first: Any, second: Any, w: Any = None) -> list[tuple[str, float, bool]]:
        values = self._ranks(*_rows(first, second, w))
        return [(key, value, self._ranks.higher_is_better[key]) for key, value in values.items()]


class _ForXGBoost:
    def __init__(self, ranks: _Ranks) -> None:
        self._ranks = ranks
        self.__name__ = self._name(next(iter(ranks.higher_is_better)))

    def _name(self, key: str) -> str:
        if self._ranks.higher_is_better[key]:
            return f"neg_{key}"
        return f"loss_{key}" if key != "mape" and key.startswith(_MAXIMISED_BY_XGBOOST) else key

    def __call__(self, first: Any, second: Any, sample_weight: Any = None) -> Any:
        losses = [
            (self._name(key), -value if self._ranks.higher_is_better[key] else value)
            for key, value in self._ranks(*_rows(first, second, sample_weight)).items()
        ]
        if 0 < losses[0][1] < _SMALLEST_IN_XGBOOST:
            warnings.warn(
                f"XGBoost rounds {self.__name__} to six decimals, so a value this small can stop "
                "training too early: scale the target up, or use a relative metric such as R2",
                stacklevel=2,
            )
        # Early stopping follows the last of a list, and a regressor takes only one number.
        return losses[::-1] if hasattr(type(second), "get_label") else losses[0][1]


def _rows(first: Any, second: Any, w: Any) -> tuple[Any, Any, Any]:
    """`train` passes predictions and a data set; a regressor, targets, predictions and weights."""
    if hasattr(type(second), "get_label"):
        return second.get_label(), first, second.get_weight()
    return first, second, w
