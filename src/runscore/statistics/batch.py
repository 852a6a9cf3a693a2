"""A batch of rows as the compiled loops see it: columns, and where each row is bound."""

from collections.abc import Sequence
from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, p_char, p_double, p_int, p_void, pointer, void
from cython.cimports.cpython.buffer import PyBUF_RECORDS_RO, PyBuffer_Release, PyObject_GetBuffer
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.stdlib import free
from cython.cimports.libc.string import memset
from cython.cimports.runscore.inputs.quick import quick_list
from cython.cimports.runscore.statistics import loops, summaries
from cython.cimports.runscore.statistics.definitions import BLOCK, Column, Job, Row
from cython.cimports.runscore.statistics.layout import Layout
from cython.cimports.runscore.support.memory import Buffer, address
from cython.cimports.runscore.support.threads import run_parts

from runscore.inputs.numbers import as_array, library_of
from runscore.inputs.slices import SLICE_ROWS

_SLICE_ROWS = cython.declare(Py_ssize_t, SLICE_ROWS)
_COLUMN_TYPES = cython.declare(
    frozenset, frozenset(["Series", "DoubleArray", "FloatArray", "Int64Array"])
)
_ndarray = cython.declare(object, np.ndarray)
_FORMATS = cython.declare(
    dict,
    {
        np.dtype(name): ord(letter)
        for name, letter in zip(("f8", "f4", "i8", "?"), "dfq?", strict=True)
    },
)


def is_plain(array: Any) -> bool:
    """Whether the loops read an array of this type as it is, without a copy."""
    return bool(array.dtype in _FORMATS and array.flags.aligned)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _screen_part(argument: p_void, part: Py_ssize_t) -> bint:
    job = cython.cast(pointer[Job], argument)
    space = summaries.open_workspace(job.plan, job.rows)
    if not space:
        return False
    start, stop = part * job.part_rows, min(job.rows, (part + 1) * job.part_rows)
    while start < stop:
        n = min(BLOCK, stop - start)
        summaries.fetch(space, job.columns, start, n)
        for lane in range(job.plan.lanes):
            kept = summaries.judge(space, lane, n)
            if kept < n:
                job.tallies[0] = True
                dropped = job.dropped + lane * job.rows + start
                memset(dropped, True, n)
                for i in range(kept):
                    dropped[space.kept[i]] = False
        start += n
    free(space)
    return True


@cython.cclass
class Batch:
    """Each lane's input columns, then the weights or None."""

    def __cinit__(self, layout: Layout, *_: object) -> None:
        self.layout = layout
        self.column_count = layout.plan.lanes * layout.plan.inputs + 1
        self.memory = Buffer(self.column_count * (cython.sizeof(Column) + 8))
        self.columns = cython.cast(pointer[Column], self.memory.at(0))
        self.values = cython.cast(p_double, self.columns + self.column_count)
        self.rows, self.slot_count = -1, 1
        self.arrays: list[object] = []

    def __init__(self, layout: Layout, columns: Sequence[Any], w: Any) -> None:
        for number, column in enumerate([*columns] if w is None else [*columns, w]):
            plain = column if is_plain(column) else column.astype(float)
            if number >= self.column_count or not self.attach(number, plain):
                raise ValueError("the columns of a batch must be flat and equally long")

    def attach(self, number: Py_ssize_t, array: Any) -> bint:
        """Take a column, if it is a plain, flat array as long as the others."""
        letter = _FORMATS.get(array.dtype) if type(array) is _ndarray else None
        if letter is None:
            return False
        view = cython.declare(cython.Py_buffer)
        PyObject_GetBuffer(array, cython.address(view), PyBUF_RECORDS_RO)
        fits: bint = view.ndim == 1 and self.rows in (-1, view.shape[0])
        fits = (
            fits and (cython.cast(cython.size_t, view.buf) | view.strides[0]) % view.itemsize == 0
        )
        if fits:
            column = self.columns + number
            column.data, column.stride = cython.cast(p_char, view.buf), view.strides[0]
            column.format, self.rows = letter, view.shape[0]
            self.arrays.append(array)
        PyBuffer_Release(cython.address(view))
        return fits

    def route(self, slots: Any, times: Any, blocks: Any) -> None:
        """Give each row a slot, and perhaps a time and a block. The slots get overwritten."""
        self.arrays += slots, times, blocks
        self.slots = cython.cast(p_int, address(slots))
        self.times = cython.NULL if times is None else cython.cast(pointer[int64_t], address(times))
        self.blocks = cython.NULL if blocks is None else cython.cast(p_int, address(blocks))

    def job(self, part_rows: Py_ssize_t) -> Job:
        job = cython.declare(Job)
        memset(cython.address(job), 0, cython.sizeof(Job))
        job.plan, job.columns = cython.address(self.layout.plan), self.columns
        job.rows, job.part_rows, job.slots = self.rows, part_rows, self.slots
        return job

    def screen(self) -> Any:
        """For each lane and row, whether the row does not count there; None if all do."""
        dropped = np.zeros((self.layout.lanes, self.rows), bool)
        any_dropped: int64_t = False
        job = self.job(1 << 17)
        job.dropped, job.tallies = (
            cython.cast(p_char, address(dropped)),
            cython.address(any_dropped),
        )
        parts = (self.rows + job.part_rows - 1) // job.part_rows
        run_parts(_screen_part, cython.address(job), parts, self.rows, True)
        return dropped if any_dropped else None

    def load_row(self, i: Py_ssize_t, row: pointer[Row]) -> void:
        weights = self.column_count - 1
        self.values[weights] = 1.0
        for number in range(self.column_count if self.columns[weights].data else weights):
            loops.convert(self.columns + number, i, 1, self.values + number)
        row.values, row.weight = self.values, self.values[weights]
        row.time = self.times[i] if self.times else 0
        row.block = self.blocks[i] if self.blocks else -1

    def own_weights(self) -> p_double:
        """Replace the weights with a copy that the caller may change."""
        memory = Buffer(8 * max(1, self.rows))
        self.arrays.append(memory)
        weights = cython.cast(p_double, memory.at(0))
        column = self.columns + self.column_count - 1
        if column.data:
            loops.convert(column, 0, self.rows, weights)
        else:
            for i in range(self.rows):
                weights[i] = 1.0
        column.data, column.stride, column.format = cython.cast(p_char, weights), 8, ord("d")
        return weights


@cython.cfunc
def _short_column(value: Any) -> object:
    """A column as an array that the loops read, if it is short enough to copy; else as it came."""
    array = value
    if type(value) is not _ndarray:
        is_list: bint = type(value) is list or type(value) is tuple
        if not (is_list or type(value).__name__ in _COLUMN_TYPES) or len(value) > _SLICE_ROWS:
            return value
        array = quick_list(value) if is_list else as_array(value)
    if array is None or array.dtype.kind not in "fiub" or array.size > _SLICE_ROWS:
        return value
    return array.astype(float, copy=False)


@cython.cfunc
def _share_an_index(y_true: Any, y_pred: Any, w: Any) -> bint:
    """False if pandas' indexes may differ, which the general path looks into."""
    first = None
    for column in (y_true, y_pred, w):
        if type(column).__name__ == "Series" and library_of(column) == "pandas":
            if first is None:
                first = column.index
            elif not first.equals(column.index):
                return False
    return True


@cython.cfunc
def _plain_batch(layout: Layout, y_true: object, y_pred: object, w: object) -> Batch:
    batch: Batch = Batch.__new__(Batch, layout)  # type: ignore[call-arg]
    fits = batch.attach(0, y_true) and batch.attach(1, y_pred) and (w is None or batch.attach(2, w))
    return batch if fits else None  # type: ignore[return-value]


def quick_batch(layout: Layout, y_true: object, y_pred: object, w: object) -> Batch:
    """A batch of one lane, from columns that are plain arrays or are short; else None."""
    batch = _plain_batch(layout, y_true, y_pred, w)
    if batch is None and _share_an_index(y_true, y_pred, w):
        return _plain_batch(layout, _short_column(y_true), _short_column(y_pred), _short_column(w))
    return batch
