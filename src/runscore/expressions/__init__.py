"""The language for writing one's own metrics: terms, statistics and formulas.

The first terms are `y`, the target, `p`, the prediction, and `e`, which is y − p. `count` is the
number of rows.
"""

from runscore.expressions.language import (
    Expression,
    column,
    count,
    covariance,
    e,
    ensemble_crps,
    erf,
    exp,
    expm1,
    largest,
    log,
    log1p,
    maximum,
    mean,
    minimum,
    p,
    quantile,
    quantiles,
    smallest,
    sqrt,
    term,
    total,
    variance,
    where,
    y,
)

__all__ = [
    "Expression", "column", "count", "covariance", "e", "ensemble_crps", "erf", "exp", "expm1",
    "largest", "log", "log1p", "maximum", "mean", "minimum", "p", "quantile", "quantiles",
    "smallest", "sqrt", "term", "total", "variance", "where", "y",
]  # fmt: skip
