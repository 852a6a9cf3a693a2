"""Metrics of probabilistic forecasts: intervals, quantiles, ensembles and normal distributions."""

import math
from math import inf

from runscore.expressions.language import (
    Expression,
    column,
    e,
    ensemble_crps,
    erf,
    exp,
    log,
    maximum,
    mean,
    quantile_score,
    quantiles,
    total,
    where,
    y,
)
from runscore.metrics.metric import Loss, Metric, defined_in
from runscore.metrics.numerics import has_scale, naive_mae

__all__ = [
    "CRPS", "MSIS", "WQL", "Coverage", "IntervalScore", "IntervalWidth", "NormalCRPS", "NormalNLL",
    "QuantileCalibration", "QuantileScore", "ScaledQuantileScore",
]  # fmt: skip

lower, upper, std = column("lower"), column("upper"), column("std")


class _OfIntervals(Loss):
    def domain(self) -> list[Expression]:
        return [lower <= upper]


class IntervalWidth(_OfIntervals):
    """The mean width of the intervals from `lower` to `upper`.

    >>> IntervalWidth()([3, 9], lower=[2, 4], upper=[4, 8])
    3.0
    """

    def formula(self) -> Expression:
        return mean(upper - lower)


class AtLevel(_OfIntervals):
    level: float

    def _require_level(self) -> None:
        self._require("level", 0 < self.level < 1, "between 0 and 1, such as 0.8")

    def _winkler(self) -> Expression:
        self._require_level()
        miss = maximum(maximum(lower - y, y - upper), 0)
        return (upper - lower + 2 / (1 - self.level) * miss).named(f"interval_score({self.level})")


class Coverage(AtLevel):
    """The share of targets from `lower` to `upper`, ends included. It is best at `level`.

    >>> Coverage(0.8)([4, 9], lower=[2, 4], upper=[4, 8])
    0.5
    """

    bounds = (0, 1)

    @property
    def better(self) -> float:  # type: ignore[override]
        return self.level

    def formula(self) -> Expression:
        self._require_level()
        return mean(((lower <= y) & (y <= upper)).named("covered"))


class IntervalScore(AtLevel):
    """Winkler's score: the width from `lower` to `upper`, plus 2/(1 − level) times any miss.

    >>> IntervalScore(0.75)([3, 9], lower=[2, 4], upper=[4, 8])
    7.0
    """

    def formula(self) -> Expression:
        return mean(self._winkler())


class MSIS(AtLevel):
    """Mean scaled interval score, as in M4: each row's interval score over its `naive_mae`.

    >>> MSIS(0.75)([3, 9], lower=[2, 4], upper=[4, 8], naive_mae=[2, 4])
    2.0
    """

    def formula(self) -> Expression:
        return mean(self._winkler() / naive_mae)

    def domain(self) -> list[Expression]:
        return [*super().domain(), has_scale(naive_mae)]


class _OfQuantiles(Loss):
    levels: tuple[float, ...] | list[float]


class QuantileScore(_OfQuantiles):
    """Twice the mean pinball loss of the `quantiles`: the hubs' weighted interval score.

    >>> QuantileScore([0.25, 0.75])(4, quantiles=[0, 2])
    2.5
    """

    def formula(self) -> Expression:
        return mean(quantile_score(self.levels))


class WQL(_OfQuantiles):
    """Weighted quantile loss: the quantile score of the `quantiles` over the mean of |y_true|.

    >>> WQL([0.25, 0.75])(4, quantiles=[0, 2])
    0.625
    """

    def formula(self) -> Expression:
        score = mean(quantile_score(self.levels))
        return where(score, score / mean(abs(y)), 0)


class ScaledQuantileScore(_OfQuantiles):
    """The mean of each row's quantile score, of its `quantiles`, over its `naive_mae`.

    >>> ScaledQuantileScore([0.25, 0.75])(4, quantiles=[0, 2], naive_mae=5)
    0.5
    """

    def formula(self) -> Expression:
        return mean(quantile_score(self.levels) / naive_mae)

    def domain(self) -> list[Expression]:
        return [has_scale(naive_mae)]


class QuantileCalibration(_OfQuantiles):
    """The mean gap between each level and the share of targets at or below its `quantiles`.

    >>> QuantileCalibration([0.25, 0.75])([0, 4], quantiles=[[0, 2], [1, 5]])
    0.25
    """

    bounds = (0, 1)

    def formula(self) -> Expression:
        forecasts = zip(self.levels, quantiles(self.levels), strict=True)
        gaps = [abs(mean(y <= forecast) - level) for level, forecast in forecasts]
        return total(gaps) / len(gaps)


class CRPS(Loss):
    """The continuous ranked probability score of an ensemble's `samples`.

    With `fair`, it estimates the score that infinitely many members would get.

    >>> CRPS()(1, samples=[0, 4]), CRPS(fair=True)(1, samples=[0, 4])
    (1.0, 0.0)
    """

    fair: bool = False

    def formula(self) -> Expression:
        return mean(ensemble_crps(self.fair))


class _OfNormals(Metric):
    def domain(self) -> list[Expression]:
        return [(std > 0).named("std > 0")]


class NormalCRPS(_OfNormals):
    """The CRPS of a normal distribution around y_pred, with the standard deviation `std`.

    >>> NormalCRPS()(0, 0, std=1)
    0.23369497725510...
    """

    bounds = (0, inf)

    def formula(self) -> Expression:
        z = e / std * math.sqrt(0.5)
        spread = (math.sqrt(2) * exp(-(z**2)) - 1) * (1 / math.sqrt(math.pi))
        return mean((e * erf(z) + std * spread).named("normal_crps"))


class NormalNLL(_OfNormals):
    """The negative log-likelihood under a normal distribution around y_pred, with `std`.

    >>> NormalNLL()(0, 0, std=1)
    0.91893853320467...
    """

    def formula(self) -> Expression:
        varying = log(std) + 0.5 * (e / std) ** 2
        return mean(varying.named("normal_nll")) + math.log(math.tau) / 2


FORECASTS = defined_in(globals())
