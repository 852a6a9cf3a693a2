"""Expressions for the catalogue that the textbook writes in a form that cancels or overflows."""

import sys
from math import nan

from runscore.statistics.expressions import (
    Expression,
    Operand,
    covariance,
    e,
    expm1,
    expression,
    log,
    log1p,
    maximum,
    minimum,
    p,
    sqrt,
    variance,
    where,
    y,
)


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


def deviance(target: Expression, centre: Operand, power: float) -> Expression:
    centre = expression(centre)
    if power == 0:
        return (target - centre) ** 2
    a, t, r = 2 - power, target / centre, (target - centre) / centre
    logarithm = log(maximum(t, sys.float_info.min if 0.5 <= a <= 1 else 0))
    c = a - 1 if a >= 0.5 else a
    box_cox = expm1(c * logarithm) / c if c else logarithm
    far = (t * box_cox - (t - 1)) * (2 / a) if a >= 0.5 else (box_cox - (t - 1)) * (2 / (a - 1))
    near = expression(1)
    for k in range(7, 1, -1):
        near = 1 + near * r * ((a - k) / (k + 1))
    shape = where(abs(r) < 2**-6 / max(1, abs(a)), near * r**2, far)
    return shape if a == 0 else shape * (centre if a == 1 else centre**a)
