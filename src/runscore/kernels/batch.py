"""A batch as the compiled loops see it: the user's own columns, and what sorts its rows."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import cython
from cython import Py_ssize_t, bint, p_double, p_int, p_void, pointer, void
from cython.cimports.cpython.mem import PyMem_Calloc, PyMem_Free
from cython.cimports.libc.math import NAN
from cython.cimports.libc.stdint import INT64_MAX, INT64_MIN, int64_t
from cython.cimports.libc.stdlib import free
from cython.cimports.libc.string import memcpy
from cython.cimports.runscore.inputs import numbering
from cython.cimports.runscore.inputs.clock import Grid, floor_divide
from cython.cimports.runscore.inputs.numbering import KeyColumn
from cython.cimports.runscore.inputs.structs import Column, KeySource, Level, Selection
from cython.cimports.runscore.kernels import chunks, loops
from cython.cimports.runscore.kernels.definitions import Rows
from cython.cimports.runscore.kernels.kernel import Kernel
from cython.cimports.runscore.support.memory import grow, release
from cython.cimports.runscore.support.structs import CHUNK
from cython.cimports.runscore.support.threads import run_parts, thread_count

from runscore.inputs.clock import END_SECOND, FIRST_SECOND

FIRST_TIME = cython.declare(int64_t, FIRST_SECOND * 10**9)
LAST_TIME = cython.declare(int64_t, END_SECOND * 10**9 - 1)
Stretch = cython.struct(times=pointer[int64_t], n=Py_ssize_t, span=int64_t[2], is_valid=bint)


@cython.freelist(4)
@cython.cclass
class Batch:
    """`held` keeps the columns' arrays alive. A pass over the rows leaves its findings here.

    `kept` rows count. `invalid` cells do not, the first being row · outputs + output.
    `dropped` marks the rows that do not count, and `numbers` tells the others' groups and buckets.
    """

    if TYPE_CHECKING:  # declared in the .pxd
        rows: Any
        kernel: Any
        dropped: Any
        numbers: Any
        derived: Any
        invalid: int

    def __dealloc__(self) -> None:
        PyMem_Free(self.rows.columns)
        PyMem_Free(self.rows.keys)
        release(cython.address(self.dropped))
        release(cython.address(self.numbers))
        release(cython.address(self.derived))

    def __len__(self) -> int:
        return self.rows.count  # type: ignore[no-any-return]

    def set_keys(self, columns: list, name_keys: Callable[[Any], Any] | None) -> void:  # type: ignore[type-arg]
        """`name_keys` makes whole keys of each column's parts; else the first column's serve."""
        keys = cython.cast(pointer[KeySource], PyMem_Calloc(len(columns), cython.sizeof(KeySource)))
        if not keys:
            raise MemoryError
        self.key_columns, self.name_keys, self.rows.keys = columns, name_keys, keys
        for column in columns:
            keys[self.rows.key_count] = cython.cast(KeyColumn, column).source
            self.rows.key_count += keys[self.rows.key_count].stride != 0  # or all rows share it

    def set_times(self, tick: int64_t, horizon: int64_t, grid: Grid) -> void:
        """Survey `rows.times`, of which those past the `horizon` are invalid."""
        rows, times = cython.address(self.rows), cython.declare(int64_t[CHUNK])
        rows.tick, rows.first_tick = tick, -floor_divide(-FIRST_TIME, tick)
        rows.end_tick = floor_divide(min(horizon, LAST_TIME), tick) + 1
        rows.earliest, rows.latest, self.grid = INT64_MAX, INT64_MIN, grid
        span, n = (
            cython.address(rows.earliest),
            rows.count if rows.times.stride else min(1, rows.count),
        )
        # Times are in the order of their bits, unless they are negative floats.
        is_valid = _find_span(cython.cast(pointer[int64_t], rows.times.data), n, span)
        is_valid &= span[0] >= 0 or rows.times.format != ord("d")
        memcpy(times, span, 16)
        chunks.convert_times(rows, times, 2, span)
        if not is_valid or span[0] == INT64_MIN or span[1] == INT64_MIN:
            span[0], span[1] = INT64_MAX, INT64_MIN
            for chunk in range((n + CHUNK - 1) // CHUNK):
                size = min(CHUNK, n - chunk * CHUNK)
                chunks.fetch_times(rows, chunk * CHUNK, size, times)
                rows.has_invalid_times |= not loops.widen_span(times, size, span)
        if grid is not None and rows.earliest <= rows.latest:
            grid.cover(rows.earliest, rows.latest)
            if grid.bucket(rows.earliest) != grid.bucket(rows.latest):
                rows.grid = cython.cast(p_void, grid)

    def derive(self, item_size: Py_ssize_t) -> p_void:
        """Room for a further column, which a store works out."""
        if not grow(cython.address(self.derived), item_size * self.rows.count + 1):
            raise MemoryError
        return self.derived.data

    def has_valid_time(self, row: Py_ssize_t) -> bool:
        time: int64_t = 0
        chunks.fetch_times(cython.address(self.rows), row, 1, cython.address(time))
        return bool(time != INT64_MIN)

    def read_times(self, out: pointer[int64_t]) -> void:
        chunks.fetch_times(cython.address(self.rows), 0, self.rows.count, out)

    def stamp(self, row: Py_ssize_t) -> int64_t:
        """A valid row's bucket, or its time if there are no buckets."""
        time: int64_t = 0
        if self.rows.times.data:
            chunks.fetch_times(cython.address(self.rows), row, 1, cython.address(time))
            if self.grid is not None:
                self.grid.relabel(cython.address(time), 1)
                time = max(time, self.rows.oldest - 1)
        return time

    def labels(self, rows: pointer[Py_ssize_t], n: Py_ssize_t) -> list:  # type: ignore[type-arg]
        """The keys of some rows."""
        parts = [cython.cast(KeyColumn, column).labels(rows, n) for column in self.key_columns]
        return parts[0] if self.name_keys is None else self.name_keys(parts)  # type: ignore[no-any-return]

    def copy_rows(
        self, start: Py_ssize_t, stop: Py_ssize_t, places: pointer[Py_ssize_t], out: p_double
    ) -> void:
        """Write row `start + i` as row `places[i]` of `out`, unless that is negative.

        An output in which a row does not count gets NaN as its target, which lanes leave out.
        """
        rows, layout = cython.address(self.rows), self.rows.layout
        space = chunks.open_workspace(layout, stop - start)
        if not space:
            raise MemoryError
        while start < stop:
            n = min(CHUNK, stop - start)
            chunks.fetch_weights(space, rows, start, n)
            for output in range(layout.outputs):
                chunks.fetch(space, rows, output, start, n)
                kept, passed = (
                    chunks.judge(space, n) if self.invalid else n,
                    cython.cast(Py_ssize_t, 0),
                )
                for i in range(n):
                    counts: bint = kept == n or (passed < kept and space.kept[passed] == i)
                    passed += counts
                    if places[i] < 0:
                        continue
                    row = out + places[i] * layout.row_width
                    row[layout.row_width - 1] = space.weights[i] if space.weights else 1.0
                    for model in range(layout.models):
                        lane = row + (model * layout.outputs + output) * layout.columns
                        for column in range(layout.columns):
                            lane[column] = space.columns[model * layout.columns + column][i]
                        lane[0] = lane[0] if counts else NAN
            start, places = start + n, places + n
        free(space)


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _find_part_span(argument: p_void, part: Py_ssize_t) -> bint:
    own = cython.cast(pointer[Stretch], argument) + part
    own.is_valid = loops.widen_span(own.times, own.n, own.span)
    return True


@cython.cfunc
def _find_span(times: pointer[int64_t], n: Py_ssize_t, span: pointer[int64_t]) -> bint:
    """`widen_span`, on several cores."""
    parts, count = cython.declare(Stretch[16]), min(16, thread_count(n // 2))
    is_valid: bint = True
    for i in range(count):
        start, stop = n * i // count, n * (i + 1) // count
        parts[i] = Stretch(times + start, stop - start, [span[0], span[1]], True)
    run_parts(_find_part_span, parts, count, n // 2, True)
    for i in range(count):
        span[0], span[1] = min(span[0], parts[i].span[0]), max(span[1], parts[i].span[1])
        is_valid &= parts[i].is_valid
    return is_valid


def new_batch(kernel: Kernel, count: Py_ssize_t) -> Batch:
    batch: Batch = Batch.__new__(Batch)
    layout = cython.address(kernel.layout)
    columns = PyMem_Calloc(layout.models * layout.columns, cython.sizeof(Column))
    if not columns:
        raise MemoryError
    batch.kernel, batch.rows.columns = kernel, cython.cast(pointer[Column], columns)
    batch.rows.layout, batch.rows.count, batch.rows.oldest = layout, count, INT64_MIN + 1
    return batch


def _relabel(grid: p_void, times: pointer[int64_t], n: Py_ssize_t) -> void:
    """Times in order mostly share a bucket, which the earliest and the latest then tell."""
    span = cython.declare(int64_t[2], [INT64_MAX, INT64_MIN])
    loops.widen_span(times, n, span)
    is_rising: bint = (times[n - 1] >> 1) - (times[0] >> 1) > (span[1] >> 2) - (span[0] >> 2)
    cython.cast(Grid, grid).relabel(span, 2)
    if span[0] == span[1]:
        for i in range(n):
            times[i] = span[0]
    elif is_rising and n > 32:
        _relabel(grid, times, n // 2)
        _relabel(grid, times + n // 2, n - n // 2)
    else:
        cython.cast(Grid, grid).relabel(times, n)


def fetch_labels(rows: pointer[Rows], chunk: Selection, out: pointer[int64_t]) -> void:
    """The buckets of some rows, for a batch that has several."""
    if not chunk.rows:
        chunks.fetch_times(rows, chunk.start, chunk.n, out)
    else:
        for i in range(chunk.n):
            out[i] = cython.cast(
                pointer[int64_t], rows.times.data + chunk.rows[i] * rows.times.stride
            )[0]
        chunks.convert_times(rows, out, chunk.n, out)
    for i in range(chunk.n if rows.has_invalid_times else 0):
        out[i] = max(out[i], rows.earliest)
    _relabel(rows.grid, out, chunk.n)
    for i in range(chunk.n if rows.oldest > INT64_MIN + 1 else 0):
        out[i] = max(out[i], rows.oldest - 1)


def number(
    rows: pointer[Rows],
    levels: pointer[Level],
    last: pointer[pointer[Level]],
    selection: pointer[Selection],
    numbers: p_int,
    keys_only: bint,
) -> bint:
    """Number some rows by key, bucket and block. Each key column has two levels, then those one."""
    codes, n = cython.declare(int64_t[CHUNK]), selection.n
    last[0] = cython.NULL
    for i in range(rows.key_count):
        is_final: bint = i == rows.key_count - 1 and (keys_only or not (rows.grid or rows.blocks))
        if not numbering.refine_by_key(
            rows.keys + i, levels + 2 * i, last, selection, numbers, is_final
        ):
            return False
    levels += 2 * rows.key_count
    if rows.grid and not keys_only:
        fetch_labels(rows, selection[0], codes)
        if not numbering.refine(levels, last, codes, selection, numbers):
            return False
    if rows.blocks and not keys_only:
        for i in range(n):
            codes[i] = rows.blocks[selection.rows[i] if selection.rows else selection.start + i]
        return numbering.refine(levels + 1, last, codes, selection, numbers)
    return True
