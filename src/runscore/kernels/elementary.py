"""Logarithms and exponentials of a chunk, with what is left of each after its tangent.

Deviances are made of those remainders, which subtracting from libm's results would cancel. These
loops also have no call and no branch, so they vectorise. Each is good to a few units in the last
place. Both take out a power of two, and sum a Taylor series on what remains.
"""

import cython
from cython import Py_ssize_t, bint, double, p_double, void
from cython.cimports.libc import math
from cython.cimports.libc.float import DBL_MIN
from cython.cimports.libc.math import INFINITY, NAN
from cython.cimports.libc.stdint import uint64_t
from cython.cimports.libc.string import memcpy
from cython.cimports.runscore.support.structs import CHUNK


def _bits(value: double) -> uint64_t:
    bits: uint64_t = 0
    memcpy(cython.address(bits), cython.address(value), 8)
    return bits


def _double(bits: uint64_t) -> double:
    value: double = 0.0
    memcpy(cython.address(value), cython.address(bits), 8)
    return value


def logarithms(t: p_double, r: p_double, n: Py_ssize_t, out: p_double, shortfall: p_double) -> void:
    """ln t, and r − ln t, for a normal t > 0 whose r = t − 1 may be known better than it is.

    With t = 2ᵏ(1 + f) and s = f/(2 + f), ln(1 + f) = 2(s + s³/3 + s⁵/5 + …), and f − 2s = f·s.
    """
    two_52: double = 2.0**52  # added to a small whole number, it puts that in the lowest bits
    for i in range(n):
        exponent = (_bits(t[i]) + (_bits(1.0) - _bits(0.7071067811865476))) >> 52
        k = _double(exponent | _bits(two_52)) - (two_52 + 1023.0)
        given, reduced = r[i], _double(_bits(t[i]) - (exponent << 52) + _bits(1.0)) - 1.0
        f = reduced if k else given
        s = f / (2.0 + f)
        z = s * s
        z2 = z * z
        low = (2.0 / 3 + 2.0 / 5 * z) + z2 * (2.0 / 7 + 2.0 / 9 * z)
        high = (2.0 / 11 + 2.0 / 13 * z) + z2 * ((2.0 / 15 + 2.0 / 17 * z) + z2 * (2.0 / 19))
        lack = f * s - s * z * (low + z2 * z2 * high)
        whole = k * 0.6931471805599453 + (f - lack)
        out[i], shortfall[i] = whole, given - whole if k else lack


def log(x: p_double, n: Py_ssize_t, out: p_double) -> void:
    r, unused = cython.declare(double[CHUNK]), cython.declare(double[CHUNK])
    for i in range(n):
        r[i] = x[i] - 1.0
    logarithms(x, r, n, out, unused)
    for i in range(n):
        if not DBL_MIN <= x[i] < INFINITY:
            out[i] = math.log(x[i])


def log1p(x: p_double, n: Py_ssize_t, out: p_double) -> void:
    t, unused = cython.declare(double[CHUNK]), cython.declare(double[CHUNK])
    for i in range(n):
        t[i] = 1.0 + x[i]
    logarithms(t, x, n, out, unused)
    for i in range(n):
        value = out[i] if t[i] > 0.0 else -INFINITY if t[i] == 0.0 else NAN
        out[i] = t[i] if t[i] == INFINITY else value


def _exponentials(
    x: p_double, factor: double, n: Py_ssize_t, out: p_double, less: cython.int
) -> void:
    """eᵛ for v = factor·x, `less` 0, 1 or 2 terms of its series: 1, and v.

    Beyond 1e±307, eᵛ becomes inf or 0.
    """
    rounder: double = 1.5 * 2.0**52 + 1023.0
    for i in range(n):
        v = factor * x[i]
        rounded = v * 1.4426950408889634 + rounder
        k = rounded - rounder
        u = (v - k * 0.6931471803691238) - k * 1.9082149292705877e-10  # ln 2, in two parts
        u2 = u * u
        u4 = u2 * u2
        low = (1.0 / 2 + u * (1.0 / 6)) + u2 * (1.0 / 24 + u * (1.0 / 120))
        middle = (1.0 / 720 + u * (1.0 / 5040)) + u2 * (1.0 / 40320 + u * (1.0 / 362880))
        high = (1.0 + u * (1.0 / 11)) + u2 * (1.0 / 132 + u * (1.0 / 1716))
        excess = u2 * (low + u4 * (middle + u4 * (1.0 / 3628800) * high))
        whole = _double(_bits(rounded) << 52) * (1.0 + (u + excess))
        whole = INFINITY if v > 709.0 else whole
        whole = 0.0 if v < -708.0 else whole
        if less == 2:
            whole = (whole - 1.0) - v if k else excess
        elif less:
            whole = whole - 1.0 if k else u + excess
        out[i] = whole


def exponentials(
    x: p_double, factor: double, n: Py_ssize_t, out: p_double, less: cython.int
) -> void:
    if less == 2:  # constant arguments make a loop for each, which can be vectorised
        _exponentials(x, factor, n, out, 2)
    elif less:
        _exponentials(x, factor, n, out, 1)
    else:
        _exponentials(x, factor, n, out, 0)


def exp(x: p_double, n: Py_ssize_t, out: p_double, less_one: bint) -> void:
    exponentials(x, 1.0, n, out, less_one)
    least = -INFINITY if less_one else -708.0
    for i in range(n):
        if not least <= x[i] < 709.0:
            out[i] = math.exp(x[i])
