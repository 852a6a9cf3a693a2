"""Short cuts for the commonest inputs. Each declines what it does not know, and words no error."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, p_double
from cython.cimports.cpython.float import PyFloat_AS_DOUBLE, PyFloat_AsDouble, PyFloat_CheckExact
from cython.cimports.cpython.long import PyLong_AsLongLongAndOverflow
from cython.cimports.runscore.support.memory import address

_float64 = cython.declare(object, np.float64)
_ndarray = cython.declare(object, np.ndarray)
_SMALL_NUMBERS = cython.declare(
    frozenset, frozenset([bool, *(np.dtype(letter).type for letter in "?bBhHiIlLqQef")])
)


def quick_number(value: Any, out: p_double) -> bint:
    """Convert a Python or NumPy number."""
    overflow: cython.int = 0
    if PyFloat_CheckExact(value) or type(value) is _float64:
        out[0] = PyFloat_AS_DOUBLE(value)
    elif type(value) is int:
        out[0] = PyLong_AsLongLongAndOverflow(value, cython.address(overflow))
    elif type(value) in _SMALL_NUMBERS:
        out[0] = PyFloat_AsDouble(value)
    else:
        return False
    return not overflow


def quick_numbers(values: Any, n: Py_ssize_t, out: p_double, step: Py_ssize_t) -> bint:
    """Convert a list, tuple or flat array of exactly `n` numbers, to doubles `step` apart."""
    if type(values) is _ndarray and values.shape == (n,) and values.dtype.kind in "fiub":
        values = values.tolist()
    if (type(values) is not list and type(values) is not tuple) or len(values) != n:
        return False
    for i in range(n):  # noqa: SIM110, as a generator would not be compiled to a loop
        if not quick_number(values[i], out + i * step):
            return False
    return True


def quick_list(values: Any) -> Any:
    """A list or tuple of plain numbers as an array; else None."""
    if type(values) is not list and type(values) is not tuple:
        return None
    n: Py_ssize_t = len(values)
    array = np.empty(n)
    return array if quick_numbers(values, n, cython.cast(p_double, address(array)), 1) else None
