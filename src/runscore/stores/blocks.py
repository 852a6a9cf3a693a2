"""The store behind confidence intervals: each slot's rows in up to 64 blocks.

`spans.py` says which rows share a block. Each column of names is a *way* of sharing the rows out,
with a series of blocks of its own. Without names there are 0 ways, and one series.
"""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, p_double, p_int, pointer, void
from cython.cimports.cpython.mem import PyMem_Free, PyMem_Realloc
from cython.cimports.libc.stdint import INT64_MAX, INT64_MIN, int64_t
from cython.cimports.runscore.kernels import cells
from cython.cimports.runscore.kernels.batch import Batch
from cython.cimports.runscore.kernels.definitions import BLOCKS, MOST_WAYS, NEXT_RUN, Parcel
from cython.cimports.runscore.kernels.kernel import Scratch
from cython.cimports.runscore.kernels.parcels import Parcels, blank_parcel
from cython.cimports.runscore.stores import spans
from cython.cimports.runscore.stores.cutting import cut
from cython.cimports.runscore.stores.groups import Groups
from cython.cimports.runscore.stores.records import Recorder
from cython.cimports.runscore.stores.spans import MOST_PIECES, Piece, Series
from cython.cimports.runscore.stores.store import Store, new_table
from cython.cimports.runscore.support.memory import address, new_buffer

from runscore.stores.fields import Fields, require

UNPLACED = cython.declare(int64_t, INT64_MIN)
"""The moment of blocks whose positions count within their own group only."""
LONGEST_STREAM = cython.declare(int64_t, 2**60)


@cython.cfunc
def _mismatch(held: cython.int, given: cython.int) -> Any:
    if not (held and given):
        return ValueError("an interval needs block= for all of its rows, or for none")
    return ValueError(f"block= has {given} columns here, but had {held} for the rows before")


@cython.no_gc
@cython.cclass
class Blocks(Store):  # type: ignore[misc]
    """`position` counts the rows of all slots, and `offset` moves those of a state that is merged.

    The table's cell 0 stays empty. `spare` is a stack of the cells that were given back.
    `aside` makes the blocks for the reading of a series that has a burst.
    """

    def __init__(self, scratch: Scratch) -> None:
        self.start(scratch)
        self.table, self.recorder, self.cell_count = new_table(scratch), Recorder(scratch), 1
        self.series, self.spare = new_buffer(cython.sizeof(Series)), new_buffer(4)
        self.reading_width *= BLOCKS + 1
        self.spare_count = self.promised = self.piece_bytes = self.ways = 0
        self.change = self.position = self.offset = 0
        self.has_rows = self.pools_unplaced = False
        self.aside: Blocks = None  # type: ignore[assignment]

    def __dealloc__(self) -> None:
        for i in range(0 if self.series is None else self.series.capacity):
            PyMem_Free(cython.cast(pointer[Series], self.series.data)[i].pieces)

    def fresh(self, scratch: Scratch) -> Store:
        return Blocks(scratch)

    def of(self, slot: Py_ssize_t, ways: cython.int) -> pointer[Series]:
        """The first of a slot's series."""
        ways = max(1, ways)
        if (slot + 1) * ways > self.series.capacity:
            self.series.at((slot + 1) * ways - 1)
        return cython.cast(pointer[Series], self.series.data) + slot * ways

    def new_cell(self) -> Py_ssize_t:
        if self.spare_count:
            self.spare_count -= 1
            return cython.cast(p_int, self.spare.data)[self.spare_count]
        self.cell_count += 1
        return self.cell_count - 1

    def give_back(self, cell: Py_ssize_t) -> void:
        self.table.clear(cell)
        cython.cast(p_int, self.spare.data)[self.spare_count] = cell
        self.spare_count += 1

    def join_cells(self) -> void:
        joined, table = cython.cast(p_int, self.joins.cells), self.table
        for i in range(self.joins.count):
            cells.move(self.layout, table.cell(joined[2 * i]), table.cell(joined[2 * i + 1]))
            self.give_back(joined[2 * i + 1])
        self.joins.count = 0

    def gauge(self, slot: Py_ssize_t, like: pointer[Parcel]) -> cython.int:
        series = self.of(slot, self.ways) + (like.way if like.ways == self.ways else 0)
        if like.ways == self.ways and series.length == series.spans:
            like.shift, like.rows = series.shift, series.rows
        return 0

    def digest(self, batch: Batch, root: Store, groups: Groups) -> Parcels:
        return cut(batch, root, groups, self.position)

    def begin(self) -> void:
        self.change, self.promised, self.offset = self.change + 1, 0, 0
        self.pools_unplaced, self.is_state = False, True

    def prepare(self, slot: Py_ssize_t, parcel: pointer[Parcel]) -> cython.int:
        if self.has_rows and parcel.ways != self.ways:
            raise _mismatch(self.ways, parcel.ways)
        series = self.of(slot, parcel.ways) + parcel.way
        if series.change != self.change:
            series.change, series.promised, series.source = self.change, 0, 0
        if parcel.moment == UNPLACED:
            self.pools_unplaced |= series.source not in (0, parcel.group + 1)
            series.source = parcel.group + 1
        series.ways, most = parcel.ways, spans.most_pieces(parcel.ways)
        if series.length + series.promised > most:
            return 0
        series.promised, self.promised = series.promised + 1, self.promised + 1
        if series.length + series.promised > series.capacity:
            capacity = min(most + 1, 3 * series.capacity + 2)
            grown = PyMem_Realloc(series.pieces, capacity * cython.sizeof(Piece))
            if not grown:
                raise MemoryError
            self.piece_bytes += (capacity - series.capacity) * cython.sizeof(Piece)
            series.pieces, series.capacity = cython.cast(pointer[Piece], grown), capacity
        if self.cell_count + self.promised > min(self.table.cells.capacity, self.spare.capacity):
            self.table.cell(self.cell_count + self.promised)
            self.spare.at(self.cell_count + self.promised)
        return 0

    def catch_up(self, parcels: Parcels) -> void:
        """Another state's stream follows this one, from an edge that all its spans respect."""
        self.is_state = parcels.is_state
        if parcels.is_state and parcels.position:
            shift: cython.int = 0
            for i in range(parcels.count):
                shift = max(shift, parcels.each[i].shift if parcels.each[i].shift < 60 else 0)
            span = cython.cast(int64_t, 1) << shift
            self.offset = (self.position + span - 1) & -span
            if self.offset > LONGEST_STREAM - parcels.position:  # only merges without end get here
                self.offset = 0
            self.position = max(self.position, self.offset + parcels.position)
        else:
            self.position += parcels.position

    def add(self, slot: Py_ssize_t, parcel: pointer[Parcel]) -> cython.int:
        series = self.of(slot, parcel.ways) + parcel.way
        rows = min(parcel.rows, (INT64_MAX >> 2) - series.rows)  # merges can double it without end
        new = Piece(0 if parcel.ways else parcel.moment, parcel.position, rows, 0)
        stays_apart: bint = False  # a piece of another state's burst does, so that copies are exact
        if not parcel.cell:
            new.position = self.position if parcel.block == NEXT_RUN else parcel.block
        elif new.moment == UNPLACED and self.pools_unplaced:
            new.position = 0  # nothing tells which of these rows lay close, so all are one block
        elif self.is_state and not parcel.ways:
            stays_apart = not spans.starts_span(new.moment, new.position, parcel.shift)
            new.position += self.offset
        if parcel.shift > series.shift:
            spans.coarsen(series, parcel.shift, cython.address(self.joins))
            self.join_cells()
        at = spans.locate(series, cython.address(new), stays_apart)
        new.cell = series.pieces[at].cell if at >= 0 else self.new_cell()
        self.table.add(new.cell, parcel)
        spans.take(series, at, cython.address(new), cython.address(self.joins))
        if self.joins.count:
            self.join_cells()
        self.position += not (parcel.cell or parcel.ways)
        self.ways, self.has_rows = parcel.ways, True
        return 0

    def show_clock(self, parcels: Parcels) -> void:
        parcels.position = self.position

    def unload(self, slot: Py_ssize_t, like: Parcel, parcels: Parcels) -> cython.int:
        like.ways = self.ways
        for way in range(max(1, self.ways)):
            series = self.of(slot, self.ways) + way
            like.way, like.shift = way, series.shift
            for i in range(series.length):
                like.moment, like.position = series.pieces[i].moment, series.pieces[i].position
                self.table.unload(series.pieces[i].cell, like, parcels)
        return 0

    def merge(self, slot: Py_ssize_t, other: Store, source: Py_ssize_t) -> cython.int:
        if other is self:  # its parcels point into the table, which must not move under them
            self.table.cell(self.cell_count + MOST_PIECES + 1)
        return Store.merge(self, slot, other, source)

    def clear(self, slot: Py_ssize_t) -> cython.int:
        for way in range(max(1, self.ways) if self.has_rows else 0):
            series = self.of(slot, self.ways) + way
            for i in range(series.length):
                self.give_back(series.pieces[i].cell)
            series.rows = series.length = series.spans = series.shift = series.last = 0
        return 0

    def count(self, slot: Py_ssize_t) -> int64_t:
        return self.of(slot, self.ways).rows

    def held_bytes(self, slots: Py_ssize_t) -> double:
        held = self.table.held_bytes(self.cell_count + self.promised) + self.piece_bytes
        return held + cython.sizeof(Series) * slots * max(1, self.ways)

    def read(self, slot: Py_ssize_t, out: p_double) -> cython.int:
        series, table = self.of(slot, self.ways), self.table
        if series.length > series.spans:
            aside = self.aside = self.aside or Blocks(self.scratch)
            aside.clear(0)
            aside.merge(0, self, slot)
            series, table = aside.of(0, 0), aside.table
            spans.coarsen(series, series.shift, cython.address(aside.joins))
            if series.length > series.spans:
                spans.pack(series, cython.address(aside.joins))
            aside.join_cells()
        return self.recorder.read(table, series, self.ways, out)

    def read_all(self, slots: Py_ssize_t, is_brief: bool = False) -> tuple[bytearray, bytes | None]:
        if self.ways or not is_brief:
            return Store.read_all(self, slots, is_brief)  # type: ignore[no-any-return]
        totals, width = new_table(self.scratch), self.layout.reading_width
        readings = bytearray(8 * width * slots)
        out = cython.cast(p_double, address(readings))
        for slot in range(slots):
            totals.clear(0)
            series = self.of(slot, 0)
            for i in range(series.length):
                totals.merge(0, self.table, series.pieces[i].cell)
            totals.read(0, out + slot * width)
        return readings, None

    def dump(self, slots: list[int]) -> dict[str, Any]:
        lengths, shifts, moments, positions, held = [], [], [], [], []
        for slot in slots:
            for way in range(max(1, self.ways)):
                series = self.of(slot, self.ways) + way
                lengths.append(series.length)
                shifts.append(series.shift)
                for i in range(series.length):
                    moments.append(series.pieces[i].moment)
                    positions.append(series.pieces[i].position)
                    held.append(series.pieces[i].cell)
        return {
            "ways": self.ways,
            "position": self.position,
            "lengths": np.array(lengths, np.int64),
            "shifts": np.array(shifts, np.int64),
            "moments": np.array(moments, np.int64),
            "positions": np.array(positions, np.int64),
            "inner": self.table.dump(held),
        }

    def load(self, state: Any, slots: Py_ssize_t) -> None:
        names = "ways", "position", "lengths", "shifts", "moments", "positions", "inner"
        fields, parcel = Fields(state, *names), blank_parcel()
        parcel.ways = fields.integer("ways", high=MOST_WAYS)
        self.position = fields.integer("position", high=0 if parcel.ways else 4 * LONGEST_STREAM)
        each_slot: int = max(1, parcel.ways)
        lengths = fields.integers("lengths", slots * each_slot, high=spans.most_pieces(parcel.ways))
        shifts, total = fields.integers("shifts", len(lengths), high=127), int(lengths.sum())
        require(not shifts[lengths == 0].any(), "blocks that do not exist have a length")
        moments = fields.integers("moments", total, INT64_MIN, INT64_MAX)
        positions = fields.integers(
            "positions", total, high=2**31 if parcel.ways else self.position
        )
        stored = new_table(self.scratch)
        stored.load(fields["inner"], total)
        owners = np.repeat(np.arange(len(lengths)), lengths)
        each = zip(*[a.tolist() for a in (owners, shifts[owners], moments, positions)], strict=True)
        for source, (owner, parcel.shift, parcel.moment, parcel.position) in enumerate(each):
            slot, parcel.way = divmod(owner, each_slot)
            parcel.cell, parcel.rows = stored.cell(source), stored.count(source)
            require(parcel.rows, "a block has no rows")
            self.begin()
            self.prepare(slot, cython.address(parcel))
            self.add(slot, cython.address(parcel))
        for number in range(self.series.capacity if total else 0):
            series = cython.cast(pointer[Series], self.series.data) + number
            is_whole: bint = series.rows == series[-(number % each_slot)].rows
            require(is_whole, "the columns of block= hold different rows")
