"""Short cuts for the commonest inputs. Each declines what it does not know, and words no error.

Converting a number runs no Python code, so no other thread can come between that and its commit.
"""

from datetime import date
from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, p_double, p_int, pointer
from cython.cimports import numpy as cnp
from cython.cimports.cpython.float import PyFloat_AS_DOUBLE, PyFloat_AsDouble, PyFloat_CheckExact
from cython.cimports.cpython.long import PyLong_AsLongLongAndOverflow
from cython.cimports.runscore.inputs.structs import Column

cnp.import_array()

_float64 = cython.declare(object, np.float64)
_date = cython.declare(object, date)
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
    elif not cnp.PyArray_CheckExact(value) and type(value) in _SMALL_NUMBERS:
        out[0] = PyFloat_AsDouble(value)
    else:
        return False
    return not overflow


def quick_numbers(values: Any, n: Py_ssize_t, out: p_double, step: Py_ssize_t) -> bint:
    """Convert a list, tuple or flat array of exactly `n` numbers, to doubles `step` apart."""
    if cnp.PyArray_CheckExact(values) and cnp.PyArray_NDIM(values) == 1:
        is_wanted: bint = cnp.PyArray_ISNUMBER(values) and cnp.PyArray_DIM(values, 0) == n
        values = cnp.PyArray_ToList(values) if is_wanted else None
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
    n: cnp.npy_intp = len(values)
    array = cnp.PyArray_SimpleNew(1, cython.address(n), cnp.NPY_DOUBLE)
    out = cython.cast(p_double, cnp.PyArray_DATA(array))
    return array if quick_numbers(values, n, out, 1) else None


def view(array: Any, column: pointer[Column]) -> bint:
    """Point a column at an array, if the loops read its type. An axis of length 1 repeats."""
    if not (cnp.PyArray_CheckExact(array) and cnp.PyArray_ISBEHAVED_RO(array)):
        return False
    kind, size = cnp.PyArray_TYPE(array), cnp.PyArray_ITEMSIZE(array)
    if kind in (cnp.NPY_DOUBLE, cnp.NPY_FLOAT):
        column.format = ord("d") if size == 8 else ord("f")
    elif cnp.PyArray_ISSIGNED(array) and size >= 4:
        column.format = ord("q") if size == 8 else ord("i")
    elif kind == cnp.NPY_BOOL:
        column.format = ord("?")
    else:
        return False
    axes, shape, strides = (
        cnp.PyArray_NDIM(array),
        cnp.PyArray_DIMS(array),
        cnp.PyArray_STRIDES(array),
    )
    column.data = cnp.PyArray_BYTES(array)
    column.stride = strides[0] if axes > 0 and shape[0] > 1 else 0
    column.output_stride = strides[1] if axes > 1 and shape[1] > 1 else 0
    return True


def is_plain_key(key: Any) -> bint:
    """Whether a key needs no conversion."""
    if type(key) is tuple:
        for part in key:
            if type(part) is tuple or not is_plain_key(part):
                return False
        return len(key) > 0
    kind = type(key)
    return kind is str or kind is int or kind is bool or kind is _date or key is None


def number_objects(items: list) -> tuple:  # type: ignore[type-arg]
    """Each item's number, and the distinct items. Their own hashes may run Python code."""
    n: cnp.npy_intp = len(items)
    numbers = cnp.PyArray_SimpleNew(1, cython.address(n), cnp.NPY_INT)
    out = cython.cast(p_int, cnp.PyArray_DATA(numbers))
    known: dict[Any, int] = {}
    for i in range(n):
        number = known.get(items[i])
        if number is None:
            number = known[items[i]] = len(known)
        out[i] = number
    return numbers, list(known)
