"""The errors of the naive forecast, for many series that lie one after another."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, p_double, p_void, pointer, void
from cython.cimports.libc.math import fabs, sqrt
from cython.cimports.runscore.kernels import lanes, loops
from cython.cimports.runscore.kernels.naive import History
from cython.cimports.runscore.support.memory import address
from cython.cimports.runscore.support.structs import CHUNK
from cython.cimports.runscore.support.threads import run_parts

_PART_SERIES = cython.declare(Py_ssize_t, 64)


def naive_errors(values: Any, starts: Any, season: int) -> Any:
    """For each series, the MAE and RMSE of repeating the value `season` rows before; or NaN.

    A value that is not finite is a gap, which takes away only the differences that it is part of.
    """
    values, starts = np.ascontiguousarray(values, float), np.ascontiguousarray(starts, np.intp)
    history, errors = cython.declare(History), np.empty((len(starts) - 1, 2))
    history.values = cython.cast(p_double, address(values))
    history.starts = cython.cast(pointer[Py_ssize_t], address(starts))
    history.errors = cython.cast(p_double, address(errors))
    history.series, history.season = len(errors), min(season, len(values))
    parts = (history.series + _PART_SERIES - 1) // _PART_SERIES
    run_parts(_score_part, cython.address(history), parts, len(values), True)
    return errors


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _score_part(argument: p_void, part: Py_ssize_t) -> bint:
    history = cython.cast(pointer[History], argument)
    for i in range(part * _PART_SERIES, min((part + 1) * _PART_SERIES, history.series)):
        first, pairs = history.starts[i], history.starts[i + 1] - history.starts[i] - history.season
        _score_series(history.values + first, pairs, history.season, history.errors + 2 * i)
    return True


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _score_series(y: p_double, pairs: Py_ssize_t, season: Py_ssize_t, out: p_double) -> void:
    sizes, sums = cython.declare(double[CHUNK]), cython.declare(double[4], [0.0, 0.0, 0.0, 0.0])
    count: Py_ssize_t = 0
    while pairs > 0:
        n = min(CHUNK, pairs)
        for i in range(n):
            size = fabs(y[i + season] - y[i])
            sizes[i] = size if size - size == 0.0 else 0.0
            count += 1 if size - size == 0.0 else 0
        lanes.accumulate(sums, loops.product_sum(sizes, cython.NULL, cython.NULL, n), 0.0)
        lanes.accumulate(sums + 2, loops.product_sum(sizes, sizes, cython.NULL, n), 0.0)
        y, pairs = y + n, pairs - n
    out[0], out[1] = sums[0] / count, sqrt(sums[2] / count)
