"""Reads the columns of numbers in the plainest CSV, more than twice as fast as Arrow does.

It gives up on a block at the first thing that is not plain, such as a quote, a word where a number
should be, or a row of another width. What it does read is rounded correctly.
"""

import sys
from collections.abc import Sequence
from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, p_char, p_double, p_int, p_uchar, pointer, uchar
from cython.cimports.libc.math import NAN, fma
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.libc.stdlib import strtod
from cython.cimports.libc.string import memcpy
from cython.cimports.runscore.support.memory import address

_TENS = cython.declare(double[20])
for _power in range(20):
    _TENS[_power] = float(f"1e{_power}")  # exactly
_ONES = cython.declare(uint64_t, 0x0101010101010101)
_PAIRS = cython.declare(uint64_t, 0x00FF00FF00FF00FF)
_FOURS = cython.declare(uint64_t, 0x0000FFFF0000FFFF)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _digits(at: p_uchar, end: p_uchar, number: pointer[uint64_t]) -> p_uchar:
    """Append a run of digits to a number, eight at a time where there are so many."""
    value: uint64_t = number[0]
    word: uint64_t = 0
    while at + 8 <= end:
        memcpy(cython.address(word), at, 8)
        if ((word + 0x46 * _ONES) | (word - 0x30 * _ONES)) & (0x80 * _ONES):  # one is no digit
            break
        word = ((word & (0x0F * _ONES)) * 2561 >> 8) & _PAIRS  # each step joins neighbours
        word = (word * 6553601 >> 16) & _FOURS
        word = word * ((cython.cast(uint64_t, 10_000) << 32) + 1) >> 32
        value, at = value * 100_000_000 + word, at + 8
    while cython.cast(uchar, at[0] - ord("0")) < 10:
        value, at = value * 10 + (at[0] - ord("0")), at + 1
    number[0] = value
    return at


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _quotient(digits: int64_t, ten: double) -> double:
    """digits / ten, corrected by its exact remainder. NaN where it is too close to a tie."""
    high = cython.cast(double, digits)
    first = high / ten
    rest = (fma(-first, ten, high) + (digits - cython.cast(int64_t, high))) * (1 / ten)
    above, below = first + rest * (1 + 1e-9), first + rest * (1 - 1e-9)
    return above if above == below else NAN


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _number(start: p_uchar, end: p_uchar, point: uchar, out: p_double) -> p_uchar:
    """Returns where the number ends; NULL if it is none. An empty cell is NaN."""
    digits, places = cython.cast(uint64_t, 0), cython.cast(Py_ssize_t, 0)
    is_negative: bint = start[0] == ord("-")
    at = _digits(start + is_negative, end, cython.address(digits))
    length: Py_ssize_t = at - start - is_negative
    if not length:
        out[0] = NAN
        return start
    if at[0] == point:
        fraction = at + 1
        at = _digits(fraction, end, cython.address(digits))
        places = at - fraction
    has_exponent: bint = at[0] | 0x20 == ord("e")
    # With no whole part, 19 decimals fit 64 bits too.
    length = 0 if length == 1 and start[is_negative] == ord("0") else length
    if length + places <= 19 and digits >> 62 == 0 and not has_exponent:
        value = _quotient(digits, _TENS[places])
        out[0] = -value if is_negative else value
        if value == value:
            return at
    stop: p_char = cython.NULL
    out[0] = strtod(cython.cast(p_char, start), cython.address(stop))
    # In a locale with another decimal mark, it would stop elsewhere.
    if has_exponent:
        sign: bint = at[1] == ord("-") or at[1] == ord("+")
        at = _digits(at + 1 + sign, end, cython.address(digits))
    return at if cython.cast(p_uchar, stop) == at else cython.NULL


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _rows(
    at: p_uchar,
    end: p_uchar,
    delimiter: uchar,
    point: uchar,
    columns: p_int,
    width: Py_ssize_t,
    out: p_double,
    rows: Py_ssize_t,
) -> bint:
    """`columns` has each field's place among those that are wanted, or -1."""
    for row in range(rows):
        has_number: bint = False
        for field in range(width):
            if columns[field] >= 0:
                start = at
                at = _number(at, end, point, out + columns[field] * rows + row)
                if not at:
                    return False
                has_number |= at != start
            else:
                while at[0] != delimiter and at[0] > ord("\r") and at[0] != ord('"'):
                    at += 1
            is_last: bint = field == width - 1
            at += is_last and at[0] == ord("\r")
            if at[0] != (ord("\n") if is_last else delimiter):
                return False
            at += 1
        if not has_number:  # it may be a spreadsheet's empty row
            return False
    return at == end


def read_plain(
    data: memoryview, rows: int, width: int, fields: Sequence[int], delimiter: str, point: str
) -> Any:
    """An array with a row for each of the distinct `fields`; None if the text is not plain.

    `rows` must be the number of line feeds, one of which ends the text.
    """
    if not (rows and data[-1] == ord("\n") and sys.byteorder == "little" and delimiter != point):
        return None
    columns, numbers = np.full(width, -1, np.intc), np.empty((len(fields), rows))
    columns[list(fields)] = range(len(fields))
    start = cython.cast(p_uchar, address(np.frombuffer(data, np.uint8)))
    end: p_uchar = start + cython.cast(Py_ssize_t, len(data))
    between: uchar = ord(delimiter)
    mark: uchar = ord(point)
    places, out = cython.cast(p_int, address(columns)), cython.cast(p_double, address(numbers))
    count: Py_ssize_t = rows
    each: Py_ssize_t = width
    with cython.nogil:
        is_plain = _rows(start, end, between, mark, places, each, out, count)
    return numbers if is_plain else None
