"""Reads the numbers and the text of ordinary CSV, more than twice as fast as Arrow does.

It gives up on a block at the first odd thing, such as a word where a number should be, a cell of
several lines, or a row of another width. The numbers that it does read are rounded correctly.
"""

import sys
from collections.abc import Sequence
from typing import Any

import cython
import numpy as np
import pyarrow as pa
from cython import Py_ssize_t, bint, double, p_char, p_double, p_int, p_uchar, pointer, uchar
from cython.cimports.libc.math import NAN, fma
from cython.cimports.libc.stdint import int64_t, uint64_t
from cython.cimports.libc.stdlib import strtod
from cython.cimports.libc.string import memcmp, memcpy
from cython.cimports.runscore.support.memory import address

_TENS = cython.declare(double[20])
for _power in range(20):
    _TENS[_power] = float(f"1e{_power}")  # exactly
_ONES = cython.declare(uint64_t, 0x0101010101010101)
_PAIRS = cython.declare(uint64_t, 0x00FF00FF00FF00FF)
_FOURS = cython.declare(uint64_t, 0x0000FFFF0000FFFF)
_MIXER = cython.declare(uint64_t, 0x9E3779B97F4A7C15)
_GATHER = cython.declare(uint64_t, 0x0102040810204080)  # moves a bit of each byte to the top byte
_DE_BRUIJN = cython.declare(uint64_t, 0x03F79D71B4CB0A89)  # each shift has its own top six bits
_PLACE_OF_BIT = cython.declare(uchar[64])
for _place in range(64):
    _PLACE_OF_BIT[(int(_DE_BRUIJN) << _place) % 2**64 >> 58] = _place

# A mark is a delimiter, a quote or a control character. They are found apart from the cells, so
# that the processor can work on several cells at once. `bits` has those left in a window of text.
Marks = cython.struct(window=p_uchar, bits=uint64_t, end=p_uchar, delimiter=uchar)

# Where one field of each row goes: to `numbers`, to `codes`, or with neither nowhere. The distinct
# cells of text lie one after another in `text`, and `slots` is a hash table of 1 + their codes.
Field = cython.struct(
    numbers=p_double,
    codes=p_int,
    text=p_uchar,
    offsets=p_int,
    slots=p_int,
    mask=uint64_t,
    distinct=cython.int,
)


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
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _marks_in(window: p_uchar, size: Py_ssize_t, delimiter: uchar) -> uint64_t:
    """A bit for each mark among at most 64 bytes."""
    words = cython.declare(uint64_t[8], [0, 0, 0, 0, 0, 0, 0, 0])
    flags = cython.cast(p_uchar, words)
    for i in range(size):
        flags[i] = (window[i] == delimiter) | (window[i] == ord('"')) | (window[i] <= ord("\r"))
    bits: uint64_t = 0
    for i in range(8):
        bits |= (words[i] * _GATHER >> 56) << 8 * i
    return bits


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _next_mark(marks: pointer[Marks]) -> p_uchar:
    """The text must have one more, as it does if it ends in a line feed that is still to come."""
    while not marks.bits:
        marks.window += 64
        if marks.end - marks.window >= 64:  # a constant size lets the compiler use vectors
            marks.bits = _marks_in(marks.window, 64, marks.delimiter)
        else:
            marks.bits = _marks_in(marks.window, marks.end - marks.window, marks.delimiter)
    lowest: uint64_t = marks.bits & (~marks.bits + 1)
    marks.bits ^= lowest
    return marks.window + _PLACE_OF_BIT[lowest * _DE_BRUIJN >> 58]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _code(field: pointer[Field], start: p_uchar, length: Py_ssize_t, end: p_uchar) -> cython.int:
    """The number of a cell among the field's distinct ones, to which a new cell is added."""
    mixed: uint64_t = 0
    word: uint64_t = 0
    done: Py_ssize_t = 0
    while done < length:
        if start + done + 8 <= end:
            memcpy(cython.address(word), start + done, 8)
        else:
            memcpy(cython.address(word), start + done, end - start - done)
        word <<= 8 * max(0, done + 8 - length)  # without the bytes after the cell
        mixed, done = (mixed ^ mixed >> 29 ^ word ^ word >> 32) * _MIXER, done + 8
    slot: uint64_t = mixed >> 32 & field.mask
    while field.slots[slot]:
        code: cython.int = field.slots[slot] - 1
        offset: cython.int = field.offsets[code]
        is_as_long: bint = field.offsets[code + 1] - offset == length
        if is_as_long and not memcmp(field.text + offset, start, length):
            return code
        slot = (slot + 1) & field.mask
    code = field.distinct
    memcpy(field.text + field.offsets[code], start, length)
    field.offsets[code + 1] = field.offsets[code] + length
    field.slots[slot] = field.distinct = code + 1
    return code


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _rows(
    at: p_uchar,
    end: p_uchar,
    delimiter: uchar,
    point: uchar,
    fields: pointer[Field],
    width: Py_ssize_t,
    rows: Py_ssize_t,
) -> bint:
    marks = Marks(at, _marks_in(at, min(64, end - at), delimiter), end, delimiter)
    left = cython.address(marks)
    for row in range(rows):
        has_number: bint = False
        for place in range(width):
            start, stop = at, _next_mark(left)
            at = stop
            if start[0] == ord('"'):
                start, stop = start + 1, _next_mark(left)
                while stop[0] == delimiter:
                    stop = _next_mark(left)
                if stop[0] != ord('"') or stop[-1] == ord("\\"):  # which may be meant as an escape
                    return False
                at = _next_mark(left)
                if at != stop + 1:
                    return False
            is_last: bint = place == width - 1
            if is_last and at[0] == ord("\r") and at[1] == ord("\n"):
                at = _next_mark(left)
            if at[0] != (ord("\n") if is_last else delimiter):
                return False
            at += 1
            field = fields + place
            if field.numbers:
                if _number(start, end, point, field.numbers + row) != stop:
                    return False
                has_number |= stop != start
            elif field.codes:
                field.codes[row] = _code(field, start, stop - start, end)
        if not has_number:  # it may be a spreadsheet's empty row
            return False
    return at == end


def read_plain(
    data: memoryview,
    rows: int,
    width: int,
    numeric: Sequence[int],
    textual: Sequence[int],
    delimiter: str,
    point: str,
) -> Any:
    """A dict of Arrow's columns by their places in a row; None if the text is not plain.

    `rows` must be the number of line feeds, one of which ends the text.
    """
    if not (rows and data[-1] == ord("\n") and sys.byteorder == "little" and delimiter != point):
        return None
    memory = np.zeros(width * cython.sizeof(Field), np.uint8)
    fields = cython.cast(pointer[Field], address(memory))
    numbers, texts = {}, {}
    for place in numeric:
        numbers[place] = np.empty(rows)
        fields[place].numbers = cython.cast(p_double, address(numbers[place]))
    for place in textual:
        texts[place] = _make_room(fields + cython.cast(Py_ssize_t, place), rows, len(data))
    start = cython.cast(p_uchar, address(np.frombuffer(data, np.uint8)))
    end: p_uchar = start + cython.cast(Py_ssize_t, len(data))
    between: uchar = ord(delimiter)
    mark: uchar = ord(point)
    count: Py_ssize_t = rows
    each: Py_ssize_t = width
    with cython.nogil:
        is_plain = _rows(start, end, between, mark, fields, each, count)
    if not is_plain:
        return None
    columns = {place: pa.array(values) for place, values in numbers.items()}
    for place, (codes, offsets, text, _) in texts.items():
        distinct = fields[place].distinct
        buffers = [None, pa.py_buffer(offsets[: distinct + 1]), text.slice(0, offsets[distinct])]
        cells = pa.Array.from_buffers(pa.binary(), distinct, buffers)
        try:
            columns[place] = pa.DictionaryArray.from_arrays(codes, cells.cast(pa.string()))
        except pa.ArrowInvalid:  # it is not UTF-8
            return None
    return columns


@cython.cfunc
def _make_room(field: pointer[Field], rows: int, size: int) -> tuple[Any, ...]:
    """For a field of text, even if all its cells differ. Returns the owners of that memory."""
    codes, offsets = np.empty(rows, np.intc), np.zeros(rows + 1, np.intc)
    text, slots = pa.allocate_buffer(size), np.zeros(2 << rows.bit_length(), np.intc)
    field.codes = cython.cast(p_int, address(codes))
    field.offsets = cython.cast(p_int, address(offsets))
    field.text = cython.cast(p_uchar, address(np.frombuffer(text, np.uint8)))
    field.slots, field.mask = cython.cast(p_int, address(slots)), len(slots) - 1
    return codes, offsets, text, slots
