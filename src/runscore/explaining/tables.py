"""The loops of the search that touch every row."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, double, p_double, p_int
from cython.cimports.runscore.support.memory import address


def cross_table(first: Any, second: Any, shape: tuple[int, int], values: Any) -> Any:
    """For each pair of codes, the sums of its rows of `values`, which has three columns.

    The codes are contiguous C ints, and lie within `shape`.
    """
    table, values = np.zeros((*shape, 3)), np.ascontiguousarray(values, float)
    out, row = cython.cast(p_double, address(table)), cython.cast(p_double, address(values))
    down, across = cython.cast(p_int, address(first)), cython.cast(p_int, address(second))
    width: Py_ssize_t = shape[1]
    rows: Py_ssize_t = len(values)
    a: double
    b: double
    c: double
    with cython.nogil:
        for i in range(rows):
            cell = out + 3 * (down[i] * width + across[i])
            a, b, c = row[3 * i], row[3 * i + 1], row[3 * i + 2]
            cell[0], cell[1], cell[2] = cell[0] + a, cell[1] + b, cell[2] + c
    return table


def bin_numbers(values: Any, edges: Any) -> Any:
    """For each value, how many of the rising edges it reaches. NaN gets one more than all.

    This is `searchsorted` without branches, which values in no order would mostly mispredict.
    """
    values, edges = np.ascontiguousarray(values, float), np.ascontiguousarray(edges, float)
    numbers = np.empty(len(values), np.intc)
    value, edge = cython.cast(p_double, address(values)), cython.cast(p_double, address(edges))
    out = cython.cast(p_int, address(numbers))
    rows: Py_ssize_t = len(values)
    count: Py_ssize_t = len(edges)
    with cython.nogil:
        for i in range(rows):
            at, left = cython.cast(Py_ssize_t, 0), count + 1
            while left > 1:
                half = left >> 1
                at += half * cython.cast(Py_ssize_t, edge[at + half - 1] <= value[i])
                left -= half
            out[i] = at if value[i] == value[i] else count + 1
    return numbers
