"""Every built-in metric. To add one, write its class here: nothing else needs to know.

`y` is the target, `p` the prediction, and `e = y - p`. Means are weighted.
"""

from math import inf, nan

from runscore.metrics.metric import Metric
from runscore.statistics.expressions import (
    Expression,
    count,
    covariance,
    e,
    largest,
    mean,
    p,
    quantile,
    sqrt,
    variance,
    where,
    y,
)


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise ValueError(message)


def _explained(loss: Expression, baseline: Expression, force_finite: bool = False) -> Expression:
    """The share of a constant prediction's loss that the model removes."""
    return where(baseline == 0, loss == 0 if force_finite else nan, 1 - loss / baseline)


class MAE(Metric):
    """Mean absolute error.

    >>> MAE()([3, 5], [2, 8])
    2.0
    """

    bounds = (0, inf)

    def formula(self) -> Expression:
        return mean(abs(e))


class MBE(Metric):
    """Mean bias error, of y_true − y_pred: negative when predictions are too high.

    >>> MBE()([3, 5], [2, 8])
    -1.0
    """

    better = 0.0

    def formula(self) -> Expression:
        return mean(e)


class MSE(Metric):
    """Mean squared error.

    >>> MSE()([3, 5], [2, 8])
    5.0
    """

    bounds = (0, inf)

    def formula(self) -> Expression:
        return mean(e**2)


class RMSE(Metric):
    """Root mean squared error.

    >>> RMSE()([1, 7], [0, 0])
    5.0
    """

    bounds = (0, inf)

    def formula(self) -> Expression:
        return sqrt(mean(e**2))


class R2(Metric):
    """The coefficient of determination. NaN for a constant target, unless `force_finite`.

    >>> R2()([1, 2, 3], [1, 2, 4])
    0.5
    """

    force_finite: bool = False
    better = "higher"
    bounds = (-inf, 1)

    def formula(self) -> Expression:
        return _explained(mean(e**2), variance(y), self.force_finite)


class AdjustedR2(Metric):
    """R², adjusted for the number of features. It counts rows, whatever their weights.

    >>> AdjustedR2(n_features=1)([1, 2, 3, 4], [1, 2, 3, 5])
    0.7
    """

    n_features: int
    better = "higher"
    bounds = (-inf, 1)

    def formula(self) -> Expression:
        _require(self.n_features >= 0, f"n_features must not be negative, not {self.n_features}")
        freedom = count - self.n_features - 1
        return where(
            freedom > 0, _explained(mean(e**2) * ((count - 1) / freedom), variance(y)), nan
        )


class MaxError(Metric):
    """The largest absolute error.

    >>> MaxError()([3, 5], [2, 8])
    3.0
    """

    bounds = (0, inf)

    def formula(self) -> Expression:
        return largest(abs(e))


class Pearson(Metric):
    """The correlation of target and prediction.

    >>> Pearson()([1, 3], [8, 4])
    -1.0
    """

    better = "higher"
    bounds = (-1, 1)

    def formula(self) -> Expression:
        return covariance(y, p) / (sqrt(variance(y)) * sqrt(variance(p)))


class ErrorQuantile(Metric):
    """The q-quantile of the absolute error, within a relative error of `accuracy`.

    >>> ErrorQuantile(0.75)([1, 2, 6, 9, 20], [0, 0, 0, 0, 0])
    9.0
    """

    q: float
    accuracy: float = 0.005
    bounds = (0, inf)

    def formula(self) -> Expression:
        return quantile(abs(e), self.q, self.accuracy)


CATALOGUE: dict[str, type[Metric]] = {
    name: kind
    for name, kind in list(globals().items())
    if isinstance(kind, type) and kind.__module__ == __name__ and not name.startswith("_")
}
