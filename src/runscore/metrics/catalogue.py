"""The metrics of point predictions.

`y` is the target, `p` the prediction, and `e = y - p`. Means are weighted, and percentages are
fractions: 0.25 for 25%.
"""

from math import inf, nan
from typing import ClassVar, Literal

from runscore.expressions.language import (
    Expression,
    column,
    count,
    covariance,
    deviance,
    e,
    largest,
    maximum,
    mean,
    minimum,
    null_deviance,
    p,
    pinball,
    quantile,
    rows,
    smallest,
    sqrt,
    variance,
    where,
    y,
)
from runscore.metrics import numerics
from runscore.metrics.metric import Loss, Metric, Skill, defined_in
from runscore.metrics.numerics import has_scale, naive_mae, naive_rmse, ratio

__all__ = [
    "KGE", "MAE", "MAPE", "MASE", "MBE", "MPE", "MSE", "MSLE", "NMBE", "NRMSE", "R2", "RMSE",
    "RMSLE", "RMSSE", "SMAPE", "WAPE", "AdjustedR2", "CalibrationSlope", "Concordance", "Count",
    "D2Tweedie", "ErrorQuantile", "ExplainedVariance", "GammaDeviance", "Huber", "LogCosh",
    "MaxError", "MeanPrediction", "MeanTarget", "MedianAE", "Pearson", "Pinball", "PoissonDeviance",
    "ResidualStd", "TweedieDeviance", "WithinTolerance", "ZeroTargets",
]  # fmt: skip


def _explained(loss: Expression, baseline: Expression, force_finite: bool = False) -> Expression:
    """The share of a constant prediction's loss that the model removes."""
    return where(baseline, 1 - loss / baseline, loss == 0 if force_finite else nan)


class MAE(Loss):
    """Mean absolute error.

    >>> MAE()([3, 5], [2, 8])
    2.0
    """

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


class MSE(Loss):
    """Mean squared error.

    >>> MSE()([3, 5], [2, 8])
    5.0
    """

    def formula(self) -> Expression:
        return mean(e**2)


class RMSE(Loss):
    """Root mean squared error.

    >>> RMSE()([1, 7], [0, 0])
    5.0
    """

    def formula(self) -> Expression:
        return sqrt(mean(e**2))


class R2(Skill):
    """The coefficient of determination. NaN for a constant target, unless `force_finite`.

    >>> R2()([1, 2, 3], [1, 2, 4])
    0.5
    """

    force_finite: bool = False

    def formula(self) -> Expression:
        share = _explained(mean(e**2), variance(y), self.force_finite)
        # One row is not a constant target: it says nothing at all.
        return where(rows > 1, share, nan) if self.force_finite else share


class AdjustedR2(Skill):
    """R², adjusted for the number of features. It counts rows, whatever their weights.

    >>> AdjustedR2(n_features=1)([1, 2, 3, 4], [1, 2, 3, 5])
    0.7
    """

    n_features: int

    def formula(self) -> Expression:
        self._require("n_features", self.n_features >= 0, "at least 0")
        freedom = count - self.n_features - 1
        return where(
            freedom > 0, _explained(mean(e**2) * ((count - 1) / freedom), variance(y)), nan
        )


class ExplainedVariance(Skill):
    """Like R², but blind to a constant bias. NaN for a constant target, unless `force_finite`.

    >>> ExplainedVariance()([1, 2, 3], [11, 12, 13])
    1.0
    """

    force_finite: bool = False

    def formula(self) -> Expression:
        return _explained(variance(e), variance(y), self.force_finite)


class ResidualStd(Loss):
    """The standard deviation of the error. `ddof` is taken off the number of rows.

    >>> ResidualStd(ddof=1)([1, 3, 5], [0, 0, 0])
    2.0
    """

    ddof: int = 0

    def formula(self) -> Expression:
        self._require("ddof", self.ddof >= 0, "at least 0")
        correction = ratio(count, maximum(count - self.ddof, 0)) if self.ddof else 1
        return sqrt(variance(e) * correction)


class MaxError(Loss):
    """The largest absolute error.

    >>> MaxError()([3, 5], [2, 8])
    3.0
    """

    def formula(self) -> Expression:
        return largest(abs(e))


class ErrorQuantile(Loss):
    """The q-quantile of the absolute error, within a relative error of `accuracy`.

    >>> ErrorQuantile(0.75)([1, 2, 6, 9, 20], [0, 0, 0, 0, 0])
    9.0
    """

    q: float
    accuracy: float = 0.005

    def formula(self) -> Expression:
        return quantile(abs(e), self.q, self.accuracy)


class MedianAE(Loss):
    """The median absolute error, within a relative error of `accuracy`.

    >>> MedianAE()([1, 2, 6, 9], [0, 0, 0, 0])
    4.0
    """

    accuracy: float = 0.005

    def formula(self) -> Expression:
        return quantile(abs(e), 0.5, self.accuracy)


class Huber(Loss):
    """The mean of e²/2 up to an error of `delta`, continued beyond it as a straight line.

    >>> Huber(delta=2)([3, 5], [2, 8])
    2.25
    """

    delta: float = 1.0

    def formula(self) -> Expression:
        self._require("delta", 0 < self.delta < inf, "positive and finite")
        capped = minimum(abs(e), self.delta)
        return mean((capped * (abs(e) - 0.5 * capped)).named(f"huber({self.delta})"))


class LogCosh(Loss):
    """The mean of ln cosh e: about e²/2 for small errors, and |e| − ln 2 for large ones.

    >>> LogCosh()(0, 1000)
    999.30685281944...
    """

    def formula(self) -> Expression:
        return mean(numerics.log_cosh())


class Pinball(Loss):
    """The loss of a forecast of the `alpha`-quantile: α·e if too low, (α − 1)·e if too high.

    With `alpha=None`, each row brings its own level, as the input `alpha`.

    >>> Pinball(alpha=0.75)([3, 5], [2, 8])
    0.75
    """

    alpha: float | None = 0.5

    def formula(self) -> Expression:
        self._require("alpha", self.alpha is None or 0 <= self.alpha <= 1, "from 0 to 1")
        level = column("alpha") if self.alpha is None else self.alpha
        return mean(pinball(e, level).named(f"pinball({level})"))

    def domain(self) -> list[Expression]:
        is_level = (column("alpha") >= 0) & (column("alpha") <= 1)
        return [is_level.named("alpha from 0 to 1")] if self.alpha is None else []


class WithinTolerance(Metric):
    """The share of rows with |e| ≤ abs + rel·|y_true|.

    >>> WithinTolerance(rel=0.1)([100, 5], [91, 6])
    0.5
    """

    abs: float = 0.0
    rel: float = 0.0
    better = "higher"
    bounds = (0, 1)

    def formula(self) -> Expression:
        self._require("abs", 0 <= self.abs < inf, "finite and at least 0")
        self._require("rel", 0 <= self.rel < inf, "finite and at least 0")
        within = abs(e) <= (self.abs + self.rel * abs(y) if self.rel else self.abs)
        return mean(within.named(f"within({self.abs}, {self.rel})"))


class _Logarithmic(Loss):
    def domain(self) -> list[Expression]:
        return [(y > -1).named("y_true > -1"), (p > -1).named("y_pred > -1")]


class MSLE(_Logarithmic):
    """Mean squared logarithmic error, of ln(1 + y_true) − ln(1 + y_pred).

    >>> MSLE()(-0.5, 0)
    0.48045301391820...
    """

    def formula(self) -> Expression:
        return mean(numerics.squared_log_error())


class RMSLE(_Logarithmic):
    """Root mean squared logarithmic error.

    >>> RMSLE()(3, 1)
    0.69314718055994...
    """

    def formula(self) -> Expression:
        return sqrt(mean(numerics.squared_log_error()))


class _Percentage(Metric):
    zeros: Literal["keep", "skip"] = "keep"

    def _mean(self, term: Expression) -> Expression:
        """The mean over the rows that `zeros` leaves in."""
        if self.zeros == "keep":
            return mean(term)
        return mean(where(y, term, 0)) / mean((y != 0).named("y_true != 0"))


class MAPE(_Percentage):
    """Mean absolute percentage error. A missed target of 0 makes it inf, unless `zeros="skip"`.

    >>> MAPE()([0, 4], [1, 5]), MAPE(zeros="skip")([0, 4], [1, 5])
    (inf, 0.25)
    """

    bounds = (0, inf)

    def formula(self) -> Expression:
        return self._mean(abs(where(e, e / y, 0)).named("absolute_percentage_error"))


class MPE(_Percentage):
    """Mean percentage error, e / y_true. A missed target of 0 makes it ±inf, as for `MAPE`.

    >>> MPE()([2, 4], [2, 6])
    -0.25
    """

    better = 0.0

    def formula(self) -> Expression:
        # Adding 0 turns −0 into 0, so that the sign of an infinity is the error's.
        return self._mean(where(e, e / (y + 0), 0).named("percentage_error"))


class SMAPE(_Percentage):
    """Symmetric mean absolute percentage error, 2|e| / (|y_true| + |y_pred|), from 0 to 2.

    >>> SMAPE()([0, 3], [0, 5])
    0.25
    """

    bounds = (0, 2)

    def formula(self) -> Expression:
        return 2 * self._mean(where(e, abs(e) / (abs(y) + abs(p)), 0).named("symmetric_error"))


class WAPE(_Percentage):
    """Weighted absolute percentage error, Σ|e| / Σ|y_true|.

    >>> WAPE()([0, 4], [1, 5])
    0.5
    """

    bounds = (0, inf)

    def formula(self) -> Expression:
        error = self._mean(abs(e))
        return where(error, error / self._mean(abs(y)), 0)


class NRMSE(Loss):
    """RMSE over the target's absolute mean, range or standard deviation. NaN where that is 0.

    >>> NRMSE(by="range")([0, 10], [1, 3])
    0.5
    """

    by: Literal["mean", "range", "std"] = "mean"

    def formula(self) -> Expression:
        scales = {"mean": abs(mean(y)), "range": largest(y) - smallest(y), "std": sqrt(variance(y))}
        return ratio(sqrt(mean(e**2)), scales[self.by])


class NMBE(Metric):
    """The mean error over the mean target. NaN where that is 0.

    >>> NMBE()([3, 5], [2, 8])
    -0.25
    """

    better = 0.0

    def formula(self) -> Expression:
        return ratio(mean(e), mean(y))


class _Scaled(Loss):
    scale: float | None = None
    _naive: ClassVar[Expression]

    def _summary(self, error: Expression) -> Expression:
        raise NotImplementedError

    def formula(self) -> Expression:
        if self.scale is None:
            return self._summary(e / self._naive)
        self._require("scale", 0 < self.scale < inf, "positive and finite")
        return self._summary(e) / self.scale

    def domain(self) -> list[Expression]:
        return [has_scale(self._naive)] if self.scale is None else []


class MASE(_Scaled):
    """Mean absolute scaled error. `scale` is the naive forecast's MAE on the training data.

    Without one, each row brings that of its series, as the input `naive_mae`.

    >>> MASE(scale=4)([3, 5], [2, 8]), MASE()([3, 5], [2, 8], naive_mae=[1, 6])
    (0.5, 0.75)
    """

    _naive = naive_mae

    def _summary(self, error: Expression) -> Expression:
        return mean(abs(error))


class RMSSE(_Scaled):
    """Root mean squared scaled error. `scale` is the naive forecast's RMSE on the training data.

    Without one, each row brings that of its series, as the input `naive_rmse`.

    >>> RMSSE(scale=4)([1, 7], [0, 0])
    1.25
    """

    _naive = naive_rmse

    def _summary(self, error: Expression) -> Expression:
        return sqrt(mean(error**2))


class _Deviance(Loss):
    @property
    def _power(self) -> float:
        return self._spec.get("power")  # type: ignore[no-any-return]

    def formula(self) -> Expression:
        power = self._power
        is_valid = -inf < power <= 0 or 1 <= power < inf
        self._require("power", is_valid, "finite, and at most 0 or at least 1")
        return mean(deviance(y, p, power) if power else e**2)

    def domain(self) -> list[Expression]:
        power = self._power
        target = (y > 0).named("y_true > 0") if power >= 2 else (y >= 0).named("y_true >= 0")
        return [target] * (power >= 1) + [(p > 0).named("y_pred > 0")] * (power != 0)


class TweedieDeviance(_Deviance):
    """Mean Tweedie deviance. A `power` of 0 gives MSE, 1 Poisson's deviance, and 2 the gamma's.

    >>> TweedieDeviance(power=1.5)([0, 4], [1, 4])
    2.0
    """

    power: float = 0.0


class PoissonDeviance(_Deviance):
    """Mean Poisson deviance, 2·(y·ln(y/p) − y + p), for counts.

    >>> PoissonDeviance()([0, 4], [3, 4])
    3.0
    """

    _power = 1.0


class GammaDeviance(_Deviance):
    """Mean gamma deviance, 2·(y/p − ln(y/p) − 1), for positive amounts.

    >>> GammaDeviance()([1, 2], [2, 1])
    0.5
    """

    _power = 2.0


class D2Tweedie(_Deviance):
    """The share of the mean target's Tweedie deviance that the model removes. R² at power 0.

    >>> round(D2Tweedie(power=1)([1, 2, 3], [1, 2, 4]), 4)
    0.7383
    """

    power: float = 0.0
    better = "higher"
    bounds = (-inf, 1)

    def formula(self) -> Expression:
        loss = super().formula()
        null = null_deviance(y, self.power) if self.power else variance(y)
        # Targets may be negative below power 0, but their mean must be a valid prediction.
        return _explained(loss, where(mean(y) > 0, null, nan) if self.power < 0 else null)


class Pearson(Metric):
    """The correlation of target and prediction. NaN if either is constant.

    >>> Pearson()([1, 3], [8, 4])
    -1.0
    """

    better = "higher"
    bounds = (-1, 1)

    def formula(self) -> Expression:
        return numerics.correlation()


class Concordance(Metric):
    """Lin's concordance: a correlation that also falls with a difference in mean or spread.

    >>> Concordance()([1, 3], [3, 5])
    0.3333333333333333
    """

    better = "higher"
    bounds = (-1, 1)

    def formula(self) -> Expression:
        return 2 * covariance(y, p) / (variance(y) + variance(p) + mean(e) ** 2)


class KGE(Skill):
    """Kling–Gupta efficiency (2009), from the correlation and the ratios of spreads and means.

    >>> KGE()([1, 3], [2, 4])
    0.5
    """

    def formula(self) -> Expression:
        spreads, means = sqrt(variance(p)) / sqrt(variance(y)), ratio(mean(p), mean(y))
        return 1 - numerics.norm(numerics.correlation() - 1, spreads - 1, means - 1)


class CalibrationSlope(Metric):
    """The least-squares slope of target on prediction: below 1 if predictions are too extreme.

    >>> CalibrationSlope()([1, 3], [0, 4])
    0.5
    """

    better = 1.0

    def formula(self) -> Expression:
        return covariance(y, p) / variance(p)


class Count(Metric):
    """The number of rows, whatever their weights.

    >>> Count()([3, 5], [2, 8])
    2.0
    """

    better = None
    bounds = (0, inf)

    def formula(self) -> Expression:
        return count


class MeanTarget(Metric):
    """The mean of y_true.

    >>> MeanTarget()([3, 5], [2, 8])
    4.0
    """

    better = None

    def formula(self) -> Expression:
        return mean(y)


class ZeroTargets(Metric):
    """The share of rows whose target is 0: those that `zeros="skip"` leaves out of a percentage.

    >>> ZeroTargets()([0, 0, 4, 5], [1, 1, 4, 5])
    0.5
    """

    better = None
    bounds = (0, 1)

    def formula(self) -> Expression:
        return mean((y == 0).named("y_true == 0"))


class MeanPrediction(Metric):
    """The mean of y_pred.

    >>> MeanPrediction()([3, 5], [2, 8])
    5.0
    """

    better = None

    def formula(self) -> Expression:
        return mean(p)


CATALOGUE = defined_in(globals())
