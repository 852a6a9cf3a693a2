"""Tweedie unit deviances, in forms that do not cancel.

With a = 2 − power, t = y/p, r = t − 1 and L = ln t, half the deviance is pᵃ times

    (tᵃ − 1 − a·r) / (a(a − 1))  =  (r·L − G + t·Q(a − 1)) / a  =  (Q(a) − G) / (a − 1)

where G = r − L and Q(c) = (tᶜ − 1 − c·L)/c. G, Q and r·L are each of second order in r, so nothing
is lost as y nears p. Q(c) tends to 0 with c, so the second form is smooth through Poisson's a = 1
and the third through the gamma's a = 0. The relative error is about 1e-15·(1 + |L| + |a·ln p|).
"""

import cython
from cython import Py_ssize_t, double, p_double, void
from cython.cimports.libc import math
from cython.cimports.libc.float import DBL_MIN
from cython.cimports.runscore.kernels import elementary
from cython.cimports.runscore.support.structs import CHUNK


def _by_ratio(
    y: p_double, p: p_double, gap: p_double, a: double, n: Py_ssize_t, out: p_double
) -> void:
    t, r = cython.declare(double[CHUNK]), cython.declare(double[CHUNK])
    logs, q = cython.declare(double[CHUNK]), cython.declare(double[CHUNK])
    for i in range(n):
        t[i], r[i], q[i] = y[i] / p[i], gap[i] / p[i], 0.0
    elementary.logarithms(t, r, n, logs, out)
    c = a - 1.0 if a >= 0.5 else a
    if c:
        elementary.exponentials(logs, c, n, q, 2)
    per_c, factor = 1.0 / c if c else 0.0, 2.0 / (a if a >= 0.5 else a - 1.0)
    at_zero = 2.0 / a if a > 0.0 else math.INFINITY
    for i in range(n):
        bend = q[i] * per_c
        shape = ((r[i] * logs[i] + t[i] * bend if a >= 0.5 else bend) - out[i]) * factor
        out[i] = at_zero if t[i] < DBL_MIN else shape
    if c:
        for i in range(n):
            r[i] = p[i] - 1.0
        elementary.logarithms(p, r, n, logs, q)
        elementary.exponentials(logs, a, n, q, 0)
    scale: p_double = cython.cast(p_double, q) if c else p
    for i in range(n if a else 0):
        out[i] *= scale[i]


def _deviances(
    y: p_double, p: p_double, gap: p_double, power: double, n: Py_ssize_t, out: p_double
) -> void:
    """The deviance of each y from p, given gap = y − p, which may be known better than they are.

    Below power 0, the mean of some rows may be a p ≤ 0; the deviance then continues as the
    Bregman divergence of the same convex function, 2·max(y, 0)ᵃ / (a(a − 1)).
    """
    a = 2.0 - power
    _by_ratio(y, p, gap, a, n, out)
    for i in range(n if math.fabs(a) > 1.0 else 0):
        # Here tᵃ could overflow, and the textbook's form has nothing to cancel.
        if not p[i] < 16.0 * y[i] < 256.0 * p[i]:
            out[i] = 2.0 * math.pow(max(y[i], 0.0), a) / (a * (a - 1.0))
            if p[i] > 0.0:
                out[i] += 2.0 * math.pow(p[i], a - 1.0) * (p[i] / a - y[i] / (a - 1.0))
    for i in range(n):
        value = out[i] if out[i] == out[i] else math.INFINITY  # an overflow, as inf − inf
        out[i] = value if gap[i] else 0.0


def _by_roots(y: double, root_p: double, gap: double) -> double:
    """The usual power, 1.5, has a short form: 4·√p·(√t − 1)²."""
    excess: double = gap / ((math.sqrt(y) + root_p) * root_p)
    return 4.0 * root_p * excess * excess


def from_predictions(y: p_double, p: p_double, power: double, n: Py_ssize_t, out: p_double) -> void:
    if power == 1.5:
        for i in range(n):
            out[i] = _by_roots(y[i], math.sqrt(p[i]), y[i] - p[i])
        return
    gap = cython.declare(double[CHUNK])
    for i in range(n):
        gap[i] = y[i] - p[i]
    _deviances(y, p, gap, power, n, out)


def from_mean(y: p_double, mean: double, power: double, n: Py_ssize_t, each: p_double) -> void:
    """Turn each y's deviation from the unrounded mean into its deviance from it."""
    if power == 1.5 and mean > 0.0:
        for i in range(n):
            each[i] = _by_roots(y[i], math.sqrt(mean), each[i])
        return
    p, gap = cython.declare(double[CHUNK]), cython.declare(double[CHUNK])
    for i in range(n):
        p[i], gap[i] = mean, each[i]
    _deviances(y, p, gap, power, n, each)
