"""Numbers the distinct keys of a batch in the order first seen, without an object for each row.

Several columns are numbered level by level: each pairs its value with the number so far.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, p_char, p_int, pointer, pp_char, void
from cython.cimports import numpy as cnp
from cython.cimports.libc.stdint import INT32_MAX, int32_t, int64_t, uint32_t, uint64_t
from cython.cimports.libc.string import memcmp, memcpy
from cython.cimports.runscore.inputs.structs import (
    FIXED_TEXT,
    INTEGERS,
    LARGE_TEXT,
    TEXT,
    TEXT_VIEWS,
    KeySource,
    Level,
    Selection,
    Text,
)
from cython.cimports.runscore.support import index
from cython.cimports.runscore.support.memory import address, grow, release
from cython.cimports.runscore.support.structs import CHUNK, prefetch

cnp.import_array()

ARROW_TEXT = {"string": TEXT, "large_string": LARGE_TEXT, "string_view": TEXT_VIEWS}
HASHED = cython.declare(cython.int, 0xFF)  # the tag of text that is too long to be its own code


@cython.cclass
class KeyColumn:
    """One part of each row's key, read where it lies.

    `values` is Arrow's text, or a flat array of fixed-width text or of 4- or 8-byte items.
    Integers and Arrow's text are their own keys, unless they index a `table` of keys. For anything
    else, `decode` gives the keys of some rows. `order` has an ordered categorical's keys.
    """

    if TYPE_CHECKING:  # declared in the .pxd
        source: Any

    def __init__(
        self,
        values: Any,
        table: Sequence[Any] | None = None,
        decode: Callable[[Any], list[Any]] | None = None,
        order: tuple[Any, ...] | None = None,
    ) -> None:
        self.owner, self.table, self.decode, self.order = values, table, decode, order
        source = cython.address(self.source)
        if cnp.PyArray_Check(values):
            source.form = FIXED_TEXT if cnp.PyArray_TYPE(values) == cnp.NPY_UNICODE else INTEGERS
            source.values, source.stride = cnp.PyArray_BYTES(values), cnp.PyArray_STRIDE(values, 0)
            source.width = cnp.PyArray_ITEMSIZE(values)
            return
        buffers = np.array([each.address if each else 0 for each in values.buffers()], np.uintp)
        self.owner, addresses = (values, buffers), cython.cast(pp_char, address(buffers))
        source.form, source.offset, source.stride = ARROW_TEXT[str(values.type)], values.offset, 1
        source.validity, source.values, source.texts = addresses[0], addresses[1], addresses + 2

    def labels(self, rows: pointer[Py_ssize_t], n: Py_ssize_t) -> list:  # type: ignore[type-arg]
        """The keys of some rows, as Python objects."""
        source = cython.address(self.source)
        if self.decode is not None:
            listed = np.empty(n, np.intp)
            memcpy(address(listed), rows, n * cython.sizeof(Py_ssize_t))
            return self.decode(listed)
        labels: list[Any] = [None] * n
        for i in range(n):
            if self.table is not None:
                labels[i] = self.table[_integer(source, rows[i])]
            elif source.form == INTEGERS:
                labels[i] = _integer(source, rows[i])
            elif (text := _text(source, source.form, rows[i])).length >= 0:
                labels[i] = text.start[: text.length].decode()
        return labels


def row_of(selection: pointer[Selection], i: Py_ssize_t) -> Py_ssize_t:
    return selection.rows[i] if selection.rows else selection.start + i


def _integer(source: pointer[KeySource], row: Py_ssize_t) -> int64_t:
    if source.width == 4:
        return cython.cast(pointer[int32_t], source.values + row * source.stride)[0]
    return cython.cast(pointer[int64_t], source.values + row * source.stride)[0]


def _text(source: pointer[KeySource], form: cython.int, row: Py_ssize_t) -> Text:
    at = source.offset + row
    if source.validity and not (source.validity[at >> 3] >> (at & 7)) & 1:
        return Text(start=source.values, length=-1)
    if form == TEXT_VIEWS:
        view = cython.cast(pointer[int32_t], source.values) + 4 * at
        if view[0] > 12:
            return Text(start=source.texts[view[2]] + view[3], length=view[0])
        return Text(start=cython.cast(p_char, view + 1), length=view[0])
    if form == LARGE_TEXT:
        large = cython.cast(pointer[int64_t], source.values) + at
        return Text(start=source.texts[0] + large[0], length=large[1] - large[0])
    if form == TEXT:
        small = cython.cast(pointer[int32_t], source.values) + at
        return Text(start=source.texts[0] + small[0], length=small[1] - small[0])
    return Text(start=source.values + at * source.stride, length=source.width)


def _four_bytes(text: p_char) -> uint64_t:
    word: uint32_t = 0
    memcpy(cython.address(word), text, 4)
    return word


def _abbreviate(text: Text, tag: p_int, code: pointer[int64_t]) -> void:
    """Text of up to 11 bytes fits a tag and a code whole. Longer text is hashed."""
    start, length = text.start, text.length
    bits: uint64_t = 0
    tail: uint32_t = 0
    odd: uint64_t = 0xD6E8FEB86659FD93
    if length < 4:
        for i in range(length):
            bits = bits << 8 | cython.cast(cython.uchar, start[i])
    elif length < 12:  # the reads may overlap, and cover every byte
        last = cython.cast(cython.p_uchar, start) + length - 3
        tail = last[0] << 16 | last[1] << 8 | last[2]
        bits = _four_bytes(start) << 32 | _four_bytes(start + min(4, length - 4))
    else:
        for i in range((length + 7) >> 3):
            at = start + min(8 * i, length - 8)
            bits = (bits ^ (_four_bytes(at) << 32 | _four_bytes(at + 4))) * odd + length
            bits ^= bits >> 29
    tag[0], code[0] = tail << 8 | (length + 1) if length < 12 else HASHED, bits


def _abbreviate_all(
    source: KeySource,
    form: cython.int,
    selection: Selection,
    is_whole: bint,
    tags: p_int,
    codes: pointer[int64_t],
) -> cython.int:
    """Nonzero if any text was hashed. `is_whole` promises consecutive rows, none of them null."""
    if is_whole:
        source.validity, selection.rows = cython.NULL, cython.NULL
    longest: Py_ssize_t = 0
    for i in range(selection.n):
        row = row_of(cython.address(selection), i)
        prefetch(source.values + (source.offset + row + CHUNK) * (16 if form == TEXT_VIEWS else 8))
        text = _text(cython.address(source), form, row)
        _abbreviate(text, tags + i, codes + i)
        longest = max(longest, text.length)
    return longest >= 12


def _note_firsts(
    level: pointer[Level], known: Py_ssize_t, selection: pointer[Selection], numbers: p_int
) -> bint:
    if not grow(cython.address(level.firsts), level.index.size * cython.sizeof(Py_ssize_t)):
        return False
    firsts = cython.cast(pointer[Py_ssize_t], level.firsts.data)
    for i in range(selection.n - 1 if known < level.index.size else -1, -1, -1):
        if numbers[i] >= known:
            firsts[numbers[i]] = row_of(selection, i)
    return True


def _number_texts(
    source: pointer[KeySource], level: pointer[Level], selection: pointer[Selection], numbers: p_int
) -> bint:
    tags, codes = cython.declare(cython.int[CHUNK]), cython.declare(int64_t[CHUNK])
    known, texts = level.index.size, cython.address(level.index)
    is_whole: bint = not (selection.rows or source.validity)
    if is_whole and source.form == TEXT_VIEWS:  # constant arguments make a loop for each form
        any_long = _abbreviate_all(source[0], TEXT_VIEWS, selection[0], True, tags, codes)
    elif is_whole and source.form == LARGE_TEXT:
        any_long = _abbreviate_all(source[0], LARGE_TEXT, selection[0], True, tags, codes)
    else:
        any_long = _abbreviate_all(source[0], source.form, selection[0], False, tags, codes)
    if not index.intern_all(texts, tags, codes, selection.n, numbers):
        return False
    if not _note_firsts(level, known, selection, numbers):
        return False
    for i in range(selection.n if any_long else 0):
        while tags[i] & HASHED == HASHED:  # texts whose hashes collide go on to further tags
            own = _text(source, source.form, row_of(selection, i))
            first = _text(
                source, source.form, cython.cast(pointer[Py_ssize_t], level.firsts.data)[numbers[i]]
            )
            if own.length == first.length and not memcmp(own.start, first.start, own.length):
                break
            known, tags[i] = texts.size, tags[i] + 256
            numbers[i] = index.intern(texts, tags[i], codes[i])
            if numbers[i] < 0 or not _note_firsts(level, known, selection, numbers):
                return False
    return True


def refine(
    level: pointer[Level],
    last: pointer[pointer[Level]],
    codes: pointer[int64_t],
    selection: pointer[Selection],
    numbers: p_int,
) -> bint:
    """Split the `numbers` of the `last` level, if there is one, by each row's code."""
    known, parents = level.index.size, numbers if last[0] else cython.NULL
    last[0] = level
    if not index.intern_all(cython.address(level.index), parents, codes, selection.n, numbers):
        return False
    return _note_firsts(level, known, selection, numbers)


def _name_parents(
    level: pointer[Level], codes: pointer[int64_t], n: Py_ssize_t, numbers: p_int
) -> bint:
    """Numbers for a later level to split. A small code needs no search: it is its own, inverted."""
    bits: uint64_t = 0
    for i in range(n):
        bits, numbers[i] = bits | codes[i], ~codes[i]
    for line in range(n >> 3):  # the next chunk, if the codes are a user's column
        prefetch(codes + CHUNK + 8 * line)
    if bits <= INT32_MAX:
        return True
    if not index.intern_all(cython.address(level.index), cython.NULL, codes, n, numbers):
        return False
    for i in range(n):
        numbers[i] = ~codes[i] if cython.cast(uint64_t, codes[i]) <= INT32_MAX else numbers[i]
    return True


def refine_by_key(
    source: pointer[KeySource],
    levels: pointer[Level],
    last: pointer[pointer[Level]],
    selection: pointer[Selection],
    numbers: p_int,
    is_final: bint,
) -> bint:
    """`refine` by a column of keys, which takes two levels: the second for its own values.

    Unless it `is_final`, another level must follow.
    """
    codes, texts = cython.declare(int64_t[CHUNK]), cython.declare(cython.int[CHUNK])
    if not source.stride:  # one key for all the rows
        return True
    given = cython.cast(pointer[int64_t], codes)
    if source.form == INTEGERS and source.width == 8 == source.stride and not selection.rows:
        given = cython.cast(pointer[int64_t], source.values) + selection.start
    elif source.form == INTEGERS:
        local = source[0]
        for i in range(selection.n):
            codes[i] = _integer(cython.address(local), row_of(selection, i))
    elif not last[0]:
        last[0] = levels + 1
        return _number_texts(source, levels + 1, selection, numbers)
    elif _number_texts(source, levels + 1, selection, texts):
        for i in range(selection.n):
            codes[i] = texts[i]
    else:
        return False
    if is_final or last[0]:
        return refine(levels, last, given, selection, numbers)
    last[0] = levels
    return _name_parents(levels + 1, given, selection.n, numbers)


def release_levels(levels: pointer[Level], n: Py_ssize_t) -> void:
    for i in range(n):
        release(cython.address(levels[i].index.memory))
        release(cython.address(levels[i].firsts))


def number_rows(columns: list[KeyColumn], rows: Py_ssize_t) -> tuple[Any, list[Any]]:
    """Each row's number, and each column's part of the key that each number stands for."""
    numbers, count = np.zeros(rows, np.intc), 2 * len(columns)
    memory = bytearray(count * cython.sizeof(Level))
    levels, out = cython.cast(pointer[Level], address(memory)), cython.cast(p_int, address(numbers))
    last: pointer[Level] = cython.NULL
    chunk = Selection(start=0, n=0, rows=cython.NULL)
    column: KeyColumn
    try:
        while chunk.start < rows:
            chunk.n, last = min(CHUNK, rows - chunk.start), cython.NULL
            for i in range(len(columns)):
                column = columns[i]
                source, at = cython.address(column.source), out + chunk.start
                if not refine_by_key(
                    source, levels + 2 * i, cython.address(last), cython.address(chunk), at, True
                ):
                    raise MemoryError
            chunk.start += chunk.n
        firsts = cython.cast(pointer[Py_ssize_t], last.firsts.data) if last else cython.NULL
        n, chunk.start = last.index.size if last else min(1, rows), 0
        return numbers, [
            column.labels(firsts if last else cython.address(chunk.start), n) for column in columns
        ]
    finally:
        release_levels(levels, count)
