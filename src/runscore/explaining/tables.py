"""The one loop of the search that touches every row."""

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
