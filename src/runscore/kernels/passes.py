"""The passes over a whole batch. None touches a store, so they run without the GIL.

A batch is cut into parts by its rows alone, so the number of cores never changes a result.
"""

import cython
from cython import Py_ssize_t, bint, p_double, p_int, p_void, pointer, void
from cython.cimports.cpython.mem import PyMem_Calloc, PyMem_Free
from cython.cimports.libc.stdint import INT64_MAX
from cython.cimports.libc.string import memset
from cython.cimports.runscore.inputs.numbering import release_levels
from cython.cimports.runscore.inputs.structs import Level, Selection
from cython.cimports.runscore.kernels import cells, parts
from cython.cimports.runscore.kernels.batch import Batch, number
from cython.cimports.runscore.kernels.definitions import Cut, Part
from cython.cimports.runscore.kernels.parcels import Parcels, blank_parcel, new_parcels
from cython.cimports.runscore.support.memory import grow, release
from cython.cimports.runscore.support.structs import CHUNK
from cython.cimports.runscore.support.threads import run_parts

LONGEST_PART = cython.declare(Py_ssize_t, 1 << 17)  # of values in one lane
MOST_SORTED_PARTS = cython.declare(Py_ssize_t, 16)
SAMPLE = cython.declare(Py_ssize_t, 1 << 14)


class TooLarge(MemoryError):
    """A batch's cells alone would pass the limit on state."""


@cython.cfunc
@cython.nogil
@cython.exceptval(check=False)
def _take_part(argument: p_void, place: Py_ssize_t) -> bint:
    cut = cython.cast(pointer[Cut], argument)
    start = place * cut.length - cut.rows.before % cut.length
    start, stop = max(0, start), min(cut.rows.count, start + cut.length)
    # Outputs that lie side by side share cache lines, which a short chunk keeps at hand.
    chunk_rows = CHUNK if cut.rows.layout.outputs < 4 else CHUNK // 8
    return parts.take(cut.parts + place, cut.rows, start, stop, chunk_rows, cut.dropped)


@cython.final
@cython.no_gc
@cython.freelist(2)
@cython.cclass
class Pass:
    """The parts of one pass. The first part's numbering of keys ends up as that of the batch."""

    batch: Batch
    cut: Cut
    count: Py_ssize_t
    levels: Py_ssize_t  # of each part

    def __dealloc__(self) -> None:
        for i in range(self.count):
            part, layout = self.cut.parts + i, self.cut.rows.layout
            for j in range(part.size if part.cells.base and layout.sketches.count else 0):
                cells.clear(layout, cython.cast(p_double, part.cells.data) + j * layout.width)
            release_levels(part.levels, self.levels)
            release(cython.address(part.cells))
            release(cython.address(part.tallies))
        PyMem_Free(self.cut.parts)

    @cython.cfunc
    def run(self) -> void:
        batch, rows = self.batch, self.cut.rows
        is_light: bint = rows.layout.fused and not (self.levels or rows.cell_count)
        work = rows.count * rows.layout.lanes * (1 if is_light else 2)
        try:
            run_parts(_take_part, cython.address(self.cut), self.count, work, True)
        except MemoryError:
            for i in range(self.count):
                if self.cut.parts[i].is_too_large:
                    raise TooLarge from None
            raise
        batch.kept, batch.invalid, batch.first_invalid = 0, 0, INT64_MAX
        for i in range(self.count):
            part = self.cut.parts + i
            batch.kept, batch.invalid = batch.kept + part.kept, batch.invalid + part.invalid
            batch.first_invalid = min(batch.first_invalid, part.first_invalid)

    @cython.cfunc
    def number(self, chunk: Selection, numbers: p_int, keys_only: bint) -> pointer[Level]:
        """Number up to a chunk of rows as the first part does. Returns the level that did."""
        last = cython.cast(pointer[Level], cython.NULL)
        rows, levels = self.cut.rows, self.cut.parts.levels
        if not number(
            rows, levels, cython.address(last), cython.address(chunk), numbers, keys_only
        ):
            raise MemoryError
        return last

    @cython.cfunc
    def gather(self, parcels: Parcels, stays_apart: bint) -> void:
        """Give each parcel the cells of its number, or each cell a parcel of its own."""
        layout, blank = self.cut.rows.layout, blank_parcel()
        for i in range(self.count):
            part = self.cut.parts + i
            for place in range(part.size):
                cell = cython.cast(p_double, part.cells.data) + place * layout.width
                if not cell[0]:
                    continue
                is_new: bint = stays_apart or place == parcels.count
                parcel = parcels.append(cython.address(blank)) if is_new else parcels.each + place
                if parcel.cell:
                    cells.move(layout, parcel.cell, cell)
                parcel.cell = parcel.cell or cell
                parcel.rows = cython.cast(Py_ssize_t, parcel.cell[0])
            parcels.adopt(cython.address(part.cells), part.size)

    @cython.cfunc
    def address(self, parcels: Parcels) -> void:
        """Give each parcel the key, time and block of its first row. Each cell has a parcel."""
        batch, rows, parcel = self.batch, self.cut.rows, parcels.each
        numbers, by_key = cython.declare(cython.int[CHUNK]), self.cut.parts.last
        only = batch.grid.bucket(rows.latest) if batch.grid is not None and parcels.count else 0
        for i in range(parcels.count):
            parcels.each[i].time = only
        for part in range(self.count):
            last = self.cut.parts[part].last
            is_numbered: bint = not rows.key_count or not (part or rows.grid or rows.blocks)
            for i in range(last.index.size if last else 0):
                if not (is_numbered or i % CHUNK):
                    chunk = Selection(0, min(CHUNK, last.index.size - i), _firsts(last) + i)
                    by_key = self.number(chunk, numbers, True)
                parcel.group = numbers[i % CHUNK] if not is_numbered else i if rows.key_count else 0
                parcel.time = batch.stamp(_firsts(last)[i]) if rows.grid else only
                parcel.block = rows.blocks[_firsts(last)[i]] if rows.blocks else parcel.block
                parcel += 1
        if batch.key_columns is not None and parcels.count:
            row: Py_ssize_t = 0
            firsts = _firsts(by_key) if rows.key_count else cython.address(row)
            parcels.labels = batch.labels(firsts, by_key.index.size if rows.key_count else 1)


@cython.cfunc
@cython.exceptval(check=False)
def _firsts(level: pointer[Level]) -> pointer[Py_ssize_t]:
    return cython.cast(pointer[Py_ssize_t], level.firsts.data)


@cython.cfunc
def _plan_pass(batch: Batch, length: Py_ssize_t, numbered: bint) -> Pass:
    whole: Pass = Pass.__new__(Pass)
    rows = cython.address(batch.rows)
    count = (rows.before % length + rows.count + length - 1) // length
    levels = 2 * rows.key_count + 2 if numbered else 0
    memory = PyMem_Calloc(count, cython.sizeof(Part) + levels * cython.sizeof(Level))
    if not memory:
        raise MemoryError
    whole.batch, whole.count, whole.levels = batch, count, levels
    whole.cut = Cut(rows, cython.cast(pointer[Part], memory), length, cython.NULL)
    for i in range(count):
        whole.cut.parts[i].first_invalid = INT64_MAX
        whole.cut.parts[i].levels = (
            cython.cast(pointer[Level], whole.cut.parts + count) + i * levels
        )
    return whole


@cython.cfunc
@cython.exceptval(check=False)
def _usual_length(batch: Batch) -> Py_ssize_t:
    rows, layout = batch.rows.count, batch.rows.layout
    longest = rows if layout.sketches.count else CHUNK  # a sketch is slow to merge
    return max(LONGEST_PART // layout.outputs, min(longest, rows // 16 + 1))


@cython.cfunc
def _sorted_length(batch: Batch) -> Py_ssize_t:
    """Each part needs cells of its own, which pays only with many rows a cell."""
    rows, numbers = batch.rows.count, cython.declare(cython.int[CHUNK])
    distinct = batch.rows.cell_count
    if rows * batch.rows.layout.outputs < max(LONGEST_PART, 32 * distinct):
        return rows
    sample, count = _plan_pass(batch, rows, True), cython.cast(Py_ssize_t, 2)
    for i in range(0 if distinct else min(rows, SAMPLE) // CHUNK):
        distinct = sample.number(
            Selection(i * CHUNK, CHUNK, cython.NULL), numbers, False
        ).index.size
    per_cell = 32768 if batch.rows.layout.sketches.count else 2048
    while count < MOST_SORTED_PARTS and rows >= count * max(LONGEST_PART, per_cell * distinct):
        count *= 2
    return (rows + count - 1) // count


def screen(batch: Batch) -> void:
    """Find the rows that do not count."""
    if not grow(cython.address(batch.dropped), batch.rows.count):
        raise MemoryError
    whole = _plan_pass(batch, _usual_length(batch), False)
    whole.cut.dropped = batch.dropped.data
    whole.run()


def survey(batch: Batch) -> Parcels:
    """For a screened batch: an empty parcel for each key and bucket.

    `batch.numbers` gets each row's parcel, or -1.
    """
    rows, parcels, parcel = batch.rows.count, new_parcels(batch.kernel), blank_parcel()
    if not grow(cython.address(batch.numbers), 4 * rows):
        raise MemoryError
    whole, listed = _plan_pass(batch, rows, True), cython.declare(Py_ssize_t[CHUNK])
    start: Py_ssize_t = 0
    if batch.kept == rows and not parts.is_sorted_out(cython.address(batch.rows)):
        start = parcels.append(cython.address(parcel)).rows = rows
    while start < rows:
        n, numbers = min(CHUNK, rows - start), cython.cast(p_int, batch.numbers.data) + start
        chunk = Selection(start, n, cython.NULL)
        if batch.kept < rows:
            parts.select(batch.dropped.data + start, cython.address(chunk), listed)
        memset(numbers, 0, 4 * n)
        if chunk.n:
            whole.cut.parts.last = whole.number(chunk, numbers, False)
        for i in range(chunk.n):
            if numbers[i] == parcels.count:
                parcels.append(cython.address(parcel))
            parcels.each[numbers[i]].rows += 1
        for i in range(n - 1 if chunk.n < n else -1, -1, -1):  # back to each row's own place
            chunk.n -= not batch.dropped.data[start + i]
            numbers[i] = -1 if batch.dropped.data[start + i] else numbers[chunk.n]
        start += n
    whole.address(parcels)
    return parcels


def fill(batch: Batch, parcels: Parcels, numbers: p_int) -> void:
    """Sum each row that counts up in the cell of the parcel that has its number."""
    batch.rows.numbers, batch.rows.cell_count = numbers, parcels.count
    whole = _plan_pass(batch, _sorted_length(batch), False)
    whole.run()
    batch.rows.cell_count = 0
    whole.gather(parcels, False)


def summarise(batch: Batch, run_length: Py_ssize_t) -> Parcels:
    """Parcels with the rows summed up in cells: in each part, one for a key, bucket and block.

    Where all rows belong together, a `run_length` of 2^k cuts them at its multiples.
    """
    is_sorted_out = parts.is_sorted_out(cython.address(batch.rows))
    length = _sorted_length(batch) if is_sorted_out else _usual_length(batch)
    while run_length > length:
        run_length >>= 1
    whole = _plan_pass(batch, run_length or length, is_sorted_out)
    whole.run()
    parcels = new_parcels(batch.kernel)
    parcels.reserve(whole.cut.parts.size * (whole.count if is_sorted_out else 1))
    whole.gather(parcels, is_sorted_out or run_length)
    whole.address(parcels)
    return parcels
