"""Reduces each row's samples or quantiles to one term, which the loops then take as a column.

Both terms are sums of pinball losses. The CRPS is 2/m times that of the m members, sorted and read
as quantiles at the levels (i + ½)/m, or i/(m − 1) for the fair score. No loss is negative, so
nothing cancels, as it does in the usual mean|x − y| − ½·mean|x − x′|.
"""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, p_const_void, p_double, p_void, pointer, void
from cython.cimports.libc.math import NAN
from cython.cimports.libc.stdlib import calloc, free, qsort
from cython.cimports.runscore.inputs.quick import view
from cython.cimports.runscore.kernels import loops
from cython.cimports.runscore.kernels.reductions import (
    ABREAST,
    FAIR_CRPS,
    MOST_ABREAST,
    QUANTILE_SCORE,
    Reduction,
    Vectors,
)
from cython.cimports.runscore.support.memory import address
from cython.cimports.runscore.support.structs import prefetch
from cython.cimports.runscore.support.threads import run_parts

_PART_VALUES = cython.declare(Py_ssize_t, 1 << 18)


def reduce_batch(how: Reduction, vectors: Any, targets: Any) -> Any:
    """From arrays that `view` reads, of the shapes (rows, outputs, width) and (rows, outputs)."""
    job = cython.declare(Vectors)
    job.how, job.part_rows = how, ABREAST * (1 + _PART_VALUES // (ABREAST * how.width))
    job.rows, outputs = targets.shape
    terms, parts = np.empty((outputs, job.rows)), (job.rows + job.part_rows - 1) // job.part_rows
    if how.width > (MOST_ABREAST if 4 * job.rows >= ABREAST else MOST_ABREAST // ABREAST):
        for output, row in np.ndindex(terms.shape):
            members = np.sort(vectors[row, output]).astype(float, copy=False)
            first = cython.cast(p_double, address(members))
            terms[output, row] = reduce_row(how, first, targets[row, output])
        return terms.T
    for output in range(outputs):
        view(vectors[:, output], cython.address(job.values))
        view(targets[:, output], cython.address(job.targets))
        job.terms = cython.cast(p_double, address(terms[output]))
        run_parts(_reduce_part, cython.address(job), parts, job.rows * how.width, True)
    return terms.T


def reduce_row(how: Reduction, values: p_double, y: double) -> double:
    """NaN unless all the values are finite. It may reorder them."""
    is_sorted: bint = True
    for i in range(how.width):
        if values[i] - values[i] != 0.0:
            return NAN
        is_sorted &= not i or values[i - 1] <= values[i]
    if not (is_sorted or how.kind == QUANTILE_SCORE):
        qsort(values, how.width, cython.sizeof(double), _compare)
    term: double = 0.0
    _add_losses(how, values, cython.address(y), 1, cython.address(term))
    return term


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _compare(a: p_const_void, b: p_const_void) -> cython.int:
    x, z = cython.cast(p_double, a)[0], cython.cast(p_double, b)[0]
    return -1 if x < z else 1 if x > z else 0


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _reduce_part(argument: p_void, part: Py_ssize_t) -> bint:
    job = cython.cast(pointer[Vectors], argument)
    width, given, targets = job.how.width, cython.address(job.values), cython.address(job.targets)
    memory = calloc((width + 1) * ABREAST + 8, cython.sizeof(double))
    if not memory:
        return False
    y = cython.cast(p_double, (cython.cast(cython.size_t, memory) + 63) & ~63)
    values, across = y + ABREAST, given.output_stride
    row, end = part * job.part_rows, min((part + 1) * job.part_rows, job.rows)
    while row < end:
        n, first = min(ABREAST, end - row), given.data + row * given.stride
        loops.convert(targets, targets.data + row * targets.stride, n, y)
        for i in range(width):
            loops.convert(given, first + i * across, n, values + i * ABREAST)
            # The processor does not foresee that rows read crosswise are read through.
            for line in range(ABREAST // 8):
                prefetch(first + ABREAST * (2 * given.stride + i * across) + 64 * line)
        _reduce_abreast(job.how, values, y, n, job.terms + row)
        row += n
    free(memory)
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _reduce_abreast(
    how: Reduction, values: p_double, y: p_double, n: Py_ssize_t, out: p_double
) -> void:
    terms = cython.declare(double[ABREAST])
    for j in range(ABREAST):
        terms[j] = 0.0
    if how.kind != QUANTILE_SCORE:
        for i in range(how.width):  # what is not finite leaves NaN, before sorting can lose it
            for j in range(ABREAST):
                terms[j] += values[i * ABREAST + j] - values[i * ABREAST + j]
        _sort_abreast(values, how.width)
    _add_losses(how, values, y, ABREAST, terms)
    for j in range(n):
        out[j] = terms[j]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _sort_abreast(members: p_double, m: Py_ssize_t) -> void:
    """Batcher's merge exchange (Knuth's algorithm 5.2.2 M).

    Its comparisons do not depend on the values, so vector instructions make each for many rows.
    """
    top: Py_ssize_t = 1
    while 2 * top < m:
        top *= 2
    p = top
    while p:
        q, first, distance = top, cython.cast(Py_ssize_t, 0), p
        while distance:
            i = first
            while i < m - distance:  # those with i & p == first
                _exchange(members + i * ABREAST, members + (i + distance) * ABREAST)
                i += 1 if (i + 1) & (p - 1) else p + 1
            q, first, distance = q // 2, p, q - p
        p //= 2


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _exchange(low: p_double, high: p_double) -> void:
    for j in range(ABREAST):
        a, b = low[j], high[j]
        low[j], high[j] = a if a < b else b, a if a > b else b


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _add_losses(
    how: Reduction, values: p_double, y: p_double, abreast: Py_ssize_t, sums: p_double
) -> void:
    """The sums are compensated. An ensemble's levels are kept as ratios of whole numbers."""
    lost, m = cython.declare(double[ABREAST]), how.width
    is_given: bint = how.kind == QUANTILE_SCORE
    whole: double = 1 if is_given else m - 1 if how.kind == FAIR_CRPS else 2 * m
    for j in range(abreast):
        lost[j] = 0.0
    for i in range(m):
        level: double = how.levels[i] if is_given else i if how.kind == FAIR_CRPS else 2 * i + 1
        for j in range(abreast):
            error = y[j] - values[i * abreast + j]
            loss = error * (level - whole if error < 0.0 else level) - lost[j]
            total = sums[j] + loss
            sums[j], lost[j] = total, (total - sums[j]) - loss
    for j in range(abreast):
        sums[j] /= 0.5 * m * whole
