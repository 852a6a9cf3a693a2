"""The Tweedie unit deviance, in forms that do not cancel.

With a = 2 − power, t = y/p and B(c) = (tᶜ − 1)/c, half the deviance is pᵃ times each of

    (tᵃ − 1 − a(t − 1)) / (a(a − 1))  =  (t·B(a − 1) − (t − 1)) / a  =  (B(a) − (t − 1)) / (a − 1)

B(c) = expm1(c·ln t)/c tends to ln t, so the second form is smooth through Poisson's a = 1 and the
third through the gamma's a = 0. Both lose a factor of 1/|t − 1|; where that would pass 64, the
binomial series in t − 1 takes over. The relative error stays below 3e-13.
"""

import cython
from cython import bint, double
from cython.cimports.libc import math


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _series(r: double, a: double) -> double:
    """Seven terms, each under 1/64 of the one before."""
    total: double = 1.0
    for k in range(7, 1, -1):
        total = 1.0 + total * (r * ((a - k) * (1.0 / (k + 1))))
    return total * r * r


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _closed(t: double, a: double) -> double:
    if t == 0.0 and a > 0.0:
        return 2.0 / a
    c = a - 1.0 if a >= 0.5 else a
    box_cox: double = math.expm1(c * math.log(t)) / c if c else math.log(t)
    if a >= 0.5:
        return (t * box_cox - (t - 1.0)) * (2.0 / a)
    return (box_cox - (t - 1.0)) * (2.0 / (a - 1.0))


def unit_deviance(y: double, p: double, gap: double, power: double) -> double:
    """The deviance of y from p, given gap = y − p, which may be known better than they are.

    Below power 0, the mean of some rows may be a p ≤ 0; the deviance then continues as the
    Bregman divergence of the same convex function, 2·max(y, 0)ᵃ / (a(a − 1)).
    """
    a, result = 2.0 - power, cython.cast(double, 0.0)
    if gap == 0.0:
        return 0.0
    if a == 0.5:  # the usual choice of power has a short form
        root: double = math.sqrt(p)
        result = gap / (math.sqrt(y) + root)
        return 4.0 * result * (result / root)
    near: bint = 64.0 * max(1.0, math.fabs(a)) * math.fabs(gap) < p
    if near or math.fabs(a) <= 1.0 or p < 4.0 * y < 16.0 * p:
        result = _series(gap / p, a) if near else _closed(y / p, a)
        result *= 1.0 if a == 0.0 else p if a == 1.0 else math.pow(p, a)
    else:  # tᵃ could overflow, and the textbook's form has nothing to cancel
        result = 2.0 * math.pow(max(y, 0.0), a) / (a * (a - 1.0))
        if p > 0.0:
            result += 2.0 * math.pow(p, a - 1.0) * (p / a - y / (a - 1.0))
    return result if result == result else math.INFINITY  # overflow, as inf − inf
