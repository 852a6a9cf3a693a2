"""Expressions that metrics share, or that textbooks write in a form that cancels or overflows."""

from math import nan

from runscore.expressions.language import (
    Expression,
    Operand,
    column,
    covariance,
    e,
    expm1,
    log1p,
    maximum,
    minimum,
    p,
    sqrt,
    variance,
    where,
    y,
)

naive_mae, naive_rmse = column("naive_mae"), column("naive_rmse")


def has_scale(scale: Expression) -> Expression:
    return (scale > 0).named(f"{scale} > 0 (a history that never changes gives a scale of zero)")


def ratio(top: Operand, bottom: Expression) -> Expression:
    """A quotient that is undefined, not infinite, for a denominator of 0."""
    return where(bottom, top / bottom, nan)


def norm(a: Expression, b: Expression, c: Expression) -> Expression:
    """√(a² + b² + c²), scaled down so that the squares cannot overflow."""
    unit = maximum(1, abs(a) + abs(b) + abs(c))
    return unit * sqrt((a / unit) ** 2 + (b / unit) ** 2 + (c / unit) ** 2)


def correlation() -> Expression:
    """The geometric mean of the two slopes: exactly 1 for equal columns, with no overflow."""
    both = covariance(y, p)
    size = sqrt((both / variance(y)) * (both / variance(p)))
    return where(both < 0, -size, size)


def squared_log_error() -> Expression:
    """(ln(1 + y) − ln(1 + p))², as one logarithm of the greater over the lesser."""
    return (log1p(abs(e) / (1 + minimum(y, p))) ** 2).named("squared_log_error")


def log_cosh() -> Expression:
    """ln cosh e, by cosh x − 1 = u²/(2u + 2) with u = eˣ − 1. Past 20 it is a line, to 1e-17."""
    curved = minimum(abs(e), 20)
    u = expm1(curved)
    return (log1p(u**2 / (2 * u + 2)) + (abs(e) - curved)).named("log_cosh")
