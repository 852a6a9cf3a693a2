"""Each metric by its textbook definition, in exact or 200-digit arithmetic.

An oracle returns the value, and the natural scale to which its error is held.
"""

from fractions import Fraction
from functools import cached_property
from itertools import accumulate
from math import inf, isinf, isnan, nan

import mpmath

import runscore as rs
from runscore.metrics.catalogue import CATALOGUE

mp = mpmath.mp.clone()
mp.dps = 200

REQUIRED = {
    "AdjustedR2": {"n_features": 2},
    "ErrorQuantile": {"q": 0.9},
    "MASE": {"scale": 0.3},
    "RMSSE": {"scale": 0.3},
}
POWERS = [-2.5, -1e-9, 1, 1 + 1e-12, 1.01, 1.4, 1.5, 1.6, 2 - 1e-12, 2, 2 + 1e-12, 2.7, 3, 4.5]
EVERY_KIND = [kind(**REQUIRED.get(name, {})) for name, kind in CATALOGUE.items()]
VARIANTS = [
    rs.R2(force_finite=True),
    rs.ExplainedVariance(force_finite=True),
    rs.ResidualStd(ddof=1),
    rs.Huber(1e-3),
    rs.NRMSE(by="range"),
    rs.NRMSE(by="std"),
    rs.WithinTolerance(abs=0.5, rel=0.125),
    rs.ErrorQuantile(0),
    rs.ErrorQuantile(1, accuracy=1e-6),
    *(rs.Pinball(alpha) for alpha in (0, 0.1, 1)),
    *(kind(zeros="skip") for kind in (rs.MAPE, rs.MPE, rs.SMAPE, rs.WAPE)),
    *(kind(power) for kind in (rs.TweedieDeviance, rs.D2Tweedie) for power in POWERS),
]
METRICS = EVERY_KIND + VARIANTS
CORE = (rs.MAE, rs.MBE, rs.MSE, rs.RMSE, rs.R2, rs.AdjustedR2)


def name_of(accumulator):
    return repr(accumulator.blueprint.spec)


def real(x):
    return mp.mpf(x.numerator) / x.denominator if isinstance(x, Fraction) else mp.mpf(x)


class Exact:
    """Rows as fractions. `e` is the residual as rounded to float64, unless `rounded` is false."""

    def __init__(self, y, p, w=None, rounded=True):
        self.y, self.p = ([Fraction(float(x)) for x in column] for column in (y, p))
        self.w = [1] * len(y) if w is None else [Fraction(float(x)) for x in w]
        self.e = [a - b for a, b in zip(self.y, self.p, strict=True)]
        if rounded:
            self.e = [Fraction(float(x)) for x in self.e]
        self.n, self.weight = len(y), sum(self.w)
        self.deviances = {}

    def average(self, values):
        return sum(w * x for w, x in zip(self.w, values, strict=True)) / Fraction(self.weight)

    def mean(self, term, where=lambda y: True):
        rows = [row for row in zip(self.w, self.y, self.p, self.e, strict=True) if where(row[1])]
        total = mp.fsum(real(w) * real(term(y, p, e)) for w, y, p, e in rows)
        return total / real(sum(row[0] for row in rows)) if rows else mp.nan

    def covariance(self, a, b):
        products = (x * z for x, z in zip(a, b, strict=True))
        return real(self.average(products) - self.average(a) * self.average(b))

    mae = cached_property(lambda self: real(self.average(map(abs, self.e))))
    mbe = cached_property(lambda self: real(self.average(self.e)))
    mse = cached_property(lambda self: real(self.average(e * e for e in self.e)))
    mean_y = cached_property(lambda self: real(self.average(self.y)))
    mean_p = cached_property(lambda self: real(self.average(self.p)))
    size_y = cached_property(lambda self: real(self.average(map(abs, self.y))))
    size_p = cached_property(lambda self: real(self.average(map(abs, self.p))))
    var_y = cached_property(lambda self: self.covariance(self.y, self.y))
    var_p = cached_property(lambda self: self.covariance(self.p, self.p))
    var_e = cached_property(lambda self: self.covariance(self.e, self.e))
    cov = cached_property(lambda self: self.covariance(self.y, self.p))

    @property
    def pearson(self):
        return over(self.cov, mp.sqrt(self.var_y * self.var_p))

    @property
    def cancellation(self):
        """How many times smaller the mean target is than the targets."""
        return over(self.size_y, abs(self.mean_y))

    def deviance(self, power):
        if power not in self.deviances:
            self.deviances[power] = self.mean(lambda y, p, e: unit_deviance(y, p, power))
        return self.deviances[power]


def over(top, bottom):
    return top / bottom if bottom else mp.nan


def unit_deviance(y, p, power):
    if y == p:
        return mp.zero
    y, p, a = real(y), real(p), 2 - mp.mpf(power)
    if power == 0:
        return (y - p) ** 2
    if power == 1:
        return 2 * ((y * mp.log(y / p) if y else 0) - y + p)
    if power == 2:
        return 2 * (mp.log(p / y) + y / p - 1)
    return 2 * (max(y, 0) ** a / (a * (a - 1)) + p**a * (1 / a - y / p / (a - 1)))


def relative(value, factor=1):
    return value, abs(value) * factor


def explained(loss, baseline, force_finite=False, factor=1):
    if not baseline:
        return (int(loss == 0) if force_finite else nan), 0
    return 1 - factor * loss / baseline, factor * max(1, loss / baseline)


def adjusted(m, d):
    freedom = d.n - m.n_features - 1
    return explained(d.mse, d.var_y, factor=mp.mpf(d.n - 1) / freedom) if freedom > 0 else (nan, 0)


def d2(m, d):
    centre = d.average(d.y)
    if m.power and centre <= 0:
        return nan, 0
    null = d.mean(lambda y, p, e: unit_deviance(y, centre, m.power))
    value, scale = explained(d.deviance(m.power), null)
    return value, scale * (d.cancellation if m.power < 0 else 1)


def percentage(m, d, term):
    return d.mean(term, lambda y: y != 0 or m.zeros == "keep")


def share(y, p, e):
    return e / y if y else (inf if e > 0 else -inf) if e else 0


def mape(m, d):
    return percentage(m, d, lambda *row: abs(share(*row)))


def wape(m, d):
    error, size = percentage(m, d, lambda y, p, e: abs(e)), percentage(m, d, lambda y, p, e: abs(y))
    return relative(error / size if size else inf if error else 0)


def nrmse(m, d):
    scales = {"mean": abs(d.mean_y), "range": real(max(d.y) - min(d.y)), "std": mp.sqrt(d.var_y)}
    return relative(over(mp.sqrt(d.mse), scales[m.by]), d.cancellation if m.by == "mean" else 1)


def msle(d):
    return d.mean(lambda y, p, e: mp.log1p(real((y - p) / (1 + p))) ** 2 if y > p else
                  mp.log1p(real((p - y) / (1 + y))) ** 2)  # fmt: skip


def log_cosh(y, p, e):
    return mp.log1p(2 * mp.sinh(real(e) / 2) ** 2) if abs(e) < 1000 else real(abs(e)) - mp.log(2)


def huber(m, d):
    delta = Fraction(m.delta)
    return d.mean(lambda y, p, e: e * e / 2 if abs(e) <= delta else delta * (abs(e) - delta / 2))


def kge(m, d):
    spreads, means = mp.sqrt(over(d.var_p, d.var_y)), over(d.mean_p, d.mean_y)
    distance = mp.sqrt((d.pearson - 1) ** 2 + (spreads - 1) ** 2 + (means - 1) ** 2)
    return 1 - distance, max(1, distance, over(d.size_p, abs(d.mean_y)) * d.cancellation)


def quantile(m, d, q):
    """Any value from the quantile just below q to that just above, as the rank is a float."""
    rows = sorted(zip(map(abs, d.e), d.w, strict=True))
    ranks = list(accumulate(w for _, w in rows))
    low, high = (
        next(real(x) for (x, _), rank in zip(rows, ranks, strict=True) if rank >= wanted)
        for wanted in (
            min(1, q * (1 + side * Fraction(q < 1, 10**15))) * d.weight for side in (-1, 1)
        )
    )
    low, high = low * (1 - mp.mpf(m.accuracy)), high * (1 + mp.mpf(m.accuracy))
    return (low + high) / 2, (high - low) / 2 * 1e12


ORACLES = {
    rs.MAE: lambda m, d: relative(d.mae),
    rs.MBE: lambda m, d: (d.mbe, d.mae),
    rs.MSE: lambda m, d: relative(d.mse),
    rs.RMSE: lambda m, d: relative(mp.sqrt(d.mse)),
    rs.R2: lambda m, d: explained(d.mse, d.var_y, m.force_finite and d.n > 1),
    rs.AdjustedR2: adjusted,
    rs.ExplainedVariance: lambda m, d: explained(d.var_e, d.var_y, m.force_finite),
    rs.ResidualStd: lambda m, d: relative(mp.sqrt(over(d.var_e * d.n, max(0, d.n - m.ddof)))),
    rs.MaxError: lambda m, d: (real(max(map(abs, d.e))), 0),
    rs.ErrorQuantile: lambda m, d: quantile(m, d, Fraction(m.q)),
    rs.MedianAE: lambda m, d: quantile(m, d, Fraction(1, 2)),
    rs.Huber: lambda m, d: relative(huber(m, d)),
    rs.LogCosh: lambda m, d: relative(d.mean(log_cosh)),
    rs.Pinball: lambda m, d: relative(d.mean(lambda y, p, e: (Fraction(m.alpha) - (e < 0)) * e)),
    rs.WithinTolerance: lambda m, d: relative(
        d.mean(lambda y, p, e: int(abs(e) <= m.abs + m.rel * abs(float(y))))
    ),
    rs.MSLE: lambda m, d: relative(msle(d)),
    rs.RMSLE: lambda m, d: relative(mp.sqrt(msle(d))),
    rs.MAPE: lambda m, d: relative(mape(m, d)),
    rs.MPE: lambda m, d: (percentage(m, d, share), mape(m, d)),
    rs.SMAPE: lambda m, d: relative(
        percentage(m, d, lambda y, p, e: e and 2 * abs(e) / (abs(y) + abs(p)))
    ),
    rs.WAPE: wape,
    rs.NRMSE: nrmse,
    rs.NMBE: lambda m, d: (over(d.mbe, d.mean_y), over(d.mae, abs(d.mean_y)) * d.cancellation),
    rs.MASE: lambda m, d: relative(d.mae / m.scale),
    rs.RMSSE: lambda m, d: relative(mp.sqrt(d.mse) / m.scale),
    rs.TweedieDeviance: lambda m, d: relative(d.deviance(m.power)),
    rs.PoissonDeviance: lambda m, d: relative(d.deviance(1)),
    rs.GammaDeviance: lambda m, d: relative(d.deviance(2)),
    rs.D2Tweedie: d2,
    rs.Pearson: lambda m, d: (d.pearson, 1),
    rs.Concordance: lambda m, d: (
        over(2 * d.cov, d.var_y + d.var_p + (d.mean_y - d.mean_p) ** 2),
        1,
    ),
    rs.KGE: kge,
    rs.CalibrationSlope: lambda m, d: (over(d.cov, d.var_p), mp.sqrt(over(d.var_y, d.var_p))),
    rs.Count: lambda m, d: (d.n, 0),
    rs.MeanTarget: lambda m, d: (d.mean_y, d.size_y),
    rs.ZeroTargets: lambda m, d: (real(d.average(int(not y) for y in d.y)),) * 2,
    rs.MeanPrediction: lambda m, d: (d.mean_p, d.size_p),
}


def error_of(result, value, scale):
    """The error as a share of the scale. A value beyond float64 must read as an infinity."""
    if isnan(value) or isinf(value) or isnan(result):
        return 0 if repr(result) == repr(float(value)) else inf
    miss = abs(result - value)
    return 0 if miss < 1e-300 else float(miss / scale) if scale else inf
