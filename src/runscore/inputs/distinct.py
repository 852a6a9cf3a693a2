"""Numbers the distinct values of a column of integers or text, in the order first seen."""

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, p_char, p_int, p_void, pointer, pp_char, void
from cython.cimports.libc.stdint import int32_t, int64_t, uint32_t, uint64_t
from cython.cimports.libc.stdlib import calloc, free, realloc
from cython.cimports.libc.string import memcmp, memcpy, memset
from cython.cimports.runscore.inputs.structs import (
    FIXED_TEXT,
    INTEGERS,
    LARGE_TEXT,
    MOST_PARTS,
    TEXT,
    TEXT_VIEWS,
    Distinct,
    Numbering,
    Numberings,
    Source,
    Translation,
)
from cython.cimports.runscore.support import index
from cython.cimports.runscore.support.memory import Buffer, address
from cython.cimports.runscore.support.threads import run_parts, thread_count

ARROW_TEXT = {"string": TEXT, "large_string": LARGE_TEXT, "string_view": TEXT_VIEWS}
TRANSLATED_ROWS = cython.declare(Py_ssize_t, 1 << 18)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _translate_part(argument: p_void, part: Py_ssize_t) -> bint:
    job = cython.cast(pointer[Translation], argument)
    codes, table = job.codes, job.table
    for i in range(part * TRANSLATED_ROWS, min(job.n, (part + 1) * TRANSLATED_ROWS)):
        codes[i] = table[codes[i]]
    return True


def translate(codes: p_int, n: Py_ssize_t, table: p_int) -> void:
    """Replace each code with its entry in the table."""
    job = Translation(codes=codes, n=n, table=table)
    run_parts(_translate_part, cython.address(job), 1 + n // TRANSLATED_ROWS, n, False)


def renumber(codes: Any, numbers: list[int]) -> Any:
    """`translate`, for an array of codes that the caller owns."""
    table = np.array(numbers, np.intc)
    translate(cython.cast(p_int, address(codes)), len(codes), cython.cast(p_int, address(table)))
    return codes


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _integer(source: pointer[Source], width: Py_ssize_t, row: Py_ssize_t) -> uint64_t:
    if width == 4:
        return cython.cast(pointer[int32_t], source.buffers[1])[row]
    return cython.cast(pointer[uint64_t], source.buffers[1])[row]


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _find_text(source: pointer[Source], row: Py_ssize_t, item: pointer[Distinct]) -> void:
    at, validity, values = source.offset + row, source.buffers[0], source.buffers[1]
    if validity and not (validity[at >> 3] >> (at & 7)) & 1:
        item.text, item.length = values, -1
    elif source.layout == TEXT_VIEWS:
        view = cython.cast(pointer[int32_t], values) + 4 * at
        item.text, item.length = cython.cast(p_char, view + 1), view[0]
        if item.length > 12:
            item.text = source.buffers[2 + view[2]] + view[3]
    elif source.layout == LARGE_TEXT:
        large = cython.cast(pointer[int64_t], values) + at
        item.text, item.length = source.buffers[2] + large[0], large[1] - large[0]
    elif source.layout == TEXT:
        small = cython.cast(pointer[int32_t], values) + at
        item.text, item.length = source.buffers[2] + small[0], small[1] - small[0]
    else:
        item.text, item.length = values + at * source.width, source.width


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _four_bytes(text: p_char) -> uint64_t:
    word: uint32_t = 0
    memcpy(cython.address(word), text, 4)
    return word


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _number_text(numbering: pointer[Numbering], item: pointer[Distinct]) -> Py_ssize_t:
    """Text of up to 11 bytes is its own key in the index. Longer text is hashed and compared."""
    text, length = item.text, item.length
    code: uint64_t = 0
    if length < 4:
        for i in range(length):
            code = code << 8 | cython.cast(cython.uchar, text[i])
        return index.intern(cython.address(numbering.index), length + 1, code)
    if length < 12:  # the reads may overlap, and cover every byte
        last = cython.cast(cython.p_uchar, text) + length - 3
        tail: uint32_t = last[0] << 16 | last[1] << 8 | last[2]
        code = _four_bytes(text) << 32 | _four_bytes(text + min(4, length - 4))
        return index.intern(cython.address(numbering.index), tail << 8 | (length + 1), code)
    odd: uint64_t = 0xD6E8FEB86659FD93
    for i in range((length + 7) >> 3):
        at = text + min(8 * i, length - 8)
        code = (code ^ (_four_bytes(at) << 32 | _four_bytes(at + 4))) * odd + length
        code ^= code >> 29
    known, attempt = numbering.index.size, cython.cast(cython.int, 0)
    while True:
        number = index.intern(cython.address(numbering.index), attempt << 8 | 0xFF, code)
        if number < 0 or number == known:
            return number
        first = numbering.distinct + number
        if first.length == length and memcmp(first.text, text, length) == 0:
            return number
        attempt += 1


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _number(numbering: pointer[Numbering], source: pointer[Source], row: Py_ssize_t) -> Py_ssize_t:
    """The number of a row's value; -1 if memory ran out."""
    item = Distinct(row=row, text=cython.NULL, length=0)
    known = numbering.index.size
    if source.layout == INTEGERS:
        number = index.intern(
            cython.address(numbering.index), 0, _integer(source, source.width, row)
        )
    else:
        _find_text(source, row, cython.address(item))
        number = _number_text(numbering, cython.address(item))
    if number == known:
        if known == numbering.capacity:
            grown = realloc(numbering.distinct, (2 * known + 8) * cython.sizeof(Distinct))
            if not grown:
                return -1
            numbering.distinct = cython.cast(pointer[Distinct], grown)
            numbering.capacity = 2 * known + 8
        numbering.distinct[known] = item
    return number


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def _number_known(
    source: pointer[Source],
    width: Py_ssize_t,
    start: Py_ssize_t,
    stop: Py_ssize_t,
    nearby: p_int,
    lowest: uint64_t,
    span: uint64_t,
    codes: p_int,
) -> Py_ssize_t:
    """Number rows up to the first that the table does not have, and return that row."""
    for row in range(start, stop):
        known = nearby[min(_integer(source, width, row) - lowest, span)]
        if not known:
            return row
        codes[row] = known - 1
    return stop


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _number_part(argument: p_void, part: Py_ssize_t) -> bint:
    job = cython.cast(pointer[Numberings], argument)
    # Local copies, which no other core's writes come near.
    numbering, source, codes = job.parts[part], job.source, job.codes
    start, stop = part * job.part_rows, min(job.rows, (part + 1) * job.part_rows)
    # Integers near the first are looked up directly, by a table of their numbers plus one.
    span: uint64_t = min(stop - start, 1 << 21) if source.layout == INTEGERS and start < stop else 0
    nearby = cython.cast(p_int, calloc(span + 1, 4))
    lowest: uint64_t = (
        _integer(cython.address(source), source.width, start) - span // 2 if span else 0
    )
    number: Py_ssize_t = 0 if nearby else -1
    row = start
    while row < stop and number >= 0:
        if span and source.width == 8:
            row = _number_known(cython.address(source), 8, row, stop, nearby, lowest, span, codes)
        elif span:
            row = _number_known(cython.address(source), 4, row, stop, nearby, lowest, span, codes)
        if row < stop:
            codes[row] = number = _number(cython.address(numbering), cython.address(source), row)
            if span and _integer(cython.address(source), source.width, row) - lowest < span:
                nearby[_integer(cython.address(source), source.width, row) - lowest] = number + 1
            row += 1
    free(nearby)
    job.parts[part] = numbering
    return number >= 0


@cython.cfunc
def _unify(job: pointer[Numberings], part: Py_ssize_t) -> void:
    """Renumber a later part's rows as the first part would have."""
    later = job.parts + part
    memory: Buffer = Buffer(4 * later.index.size + 4)
    table = cython.cast(p_int, memory.at(0))
    for i in range(later.index.size):
        table[i] = _number(job.parts, cython.address(job.source), later.distinct[i].row)
        if table[i] < 0:
            raise MemoryError
    start = part * job.part_rows
    translate(job.codes + start, min(job.part_rows, job.rows - start), table)


@cython.cfunc
def _number_column(
    layout: cython.int,
    addresses: list[int],
    rows: Py_ssize_t,
    offset: Py_ssize_t,
    width: Py_ssize_t,
) -> tuple[Any, Any]:
    """Each row's number; and the first row of each number or, for Arrow's text, that text."""
    codes, buffers = np.empty(rows, np.intc), np.array(addresses, np.uintp)
    parts = min(thread_count(2 * rows), MOST_PARTS)
    job = cython.declare(Numberings)
    memset(cython.address(job), 0, cython.sizeof(Numberings))
    job.source.layout, job.source.offset, job.source.width = layout, offset, width
    job.source.buffers = cython.cast(pp_char, address(buffers))
    job.rows, job.part_rows = rows, (rows + parts - 1) // parts
    job.codes = cython.cast(p_int, address(codes))
    try:
        run_parts(_number_part, cython.address(job), parts, 2 * rows, True)
        for part in range(1, parts):
            _unify(cython.address(job), part)
        found, count = job.parts[0].distinct, job.parts[0].index.size
        if layout >= TEXT:
            return codes, [
                None if found[i].length < 0 else found[i].text[: found[i].length].decode()
                for i in range(count)
            ]
        firsts = np.empty(count, np.int64)
        first = cython.cast(pointer[int64_t], address(firsts))
        for i in range(count):
            first[i] = found[i].row
        return codes, firsts
    finally:
        for part in range(parts):
            index.release(cython.address(job.parts[part].index))
            free(job.parts[part].distinct)


def number_array(array: Any) -> tuple[Any, Any]:
    """For integers, times or fixed-width text: each row's number, and each number's first row."""
    is_text = array.dtype.kind == "U"
    source = np.require(
        array, None if is_text else "i8" if array.itemsize > 4 else "i4", ["C", "A"]
    )
    layout = FIXED_TEXT if is_text else INTEGERS
    addresses = [0, cython.cast(cython.size_t, address(source))]
    return _number_column(layout, addresses, len(source), 0, source.itemsize)


def number_arrow_text(array: Any) -> tuple[Any, list[str | None]]:
    """For an Arrow array of a type in `ARROW_TEXT`: each row's number, and each number's text."""
    addresses = [0 if buffer is None else buffer.address for buffer in array.buffers()]
    return _number_column(ARROW_TEXT[str(array.type)], addresses, len(array), array.offset, 0)
