"""The store behind confidence intervals: each slot's rows in up to 64 blocks.

Blocks are either named by the user, or are runs of consecutive rows, kept about equally long by
always merging the adjacent pair with the fewest rows.
"""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, p_double, p_int, pointer, void
from cython.cimports.libc.stdint import INT64_MAX, int64_t
from cython.cimports.libc.string import memmove, memset
from cython.cimports.runscore.statistics.batch import Batch
from cython.cimports.runscore.statistics.definitions import BLOCKS, Row, Series
from cython.cimports.runscore.statistics.layout import Layout
from cython.cimports.runscore.statistics.store import Store, Table
from cython.cimports.runscore.support.memory import Buffer

from runscore.statistics.fields import Fields, require


@cython.final
@cython.no_gc
@cython.cclass
class Blocks(Store):  # type: ignore[misc]
    """A reading is that of all the rows, then 64 more, each without one block."""

    table: Table  # cell 0 stays empty, and stands for a block without rows
    scratch: Table
    series: Buffer
    spare: Buffer  # a stack of the cells given back
    spare_count: Py_ssize_t
    cell_count: Py_ssize_t
    has_named: bint
    has_runs: bint

    def __init__(self, layout: Layout) -> None:
        self.start(layout)
        self.table, self.scratch, self.cell_count = Table(layout), Table(layout), 1
        self.series, self.spare = Buffer(cython.sizeof(Series)), Buffer()
        self.reading_width *= BLOCKS + 1
        self.slot_bytes = BLOCKS * self.table.slot_bytes + cython.sizeof(Series)

    @cython.ccall
    def fresh(self, layout: Layout) -> Store:
        return Blocks(layout)

    @cython.cfunc
    @cython.inline
    def of(self, slot: Py_ssize_t) -> pointer[Series]:
        if slot < self.series.capacity:
            return cython.cast(pointer[Series], self.series.data) + slot
        return cython.cast(pointer[Series], self.series.at(slot))

    @cython.cfunc
    def new_cell(self) -> Py_ssize_t:
        if self.spare_count:
            self.spare_count -= 1
            return self.spare.integer(self.spare_count)[0]
        self.cell_count += 1
        return self.cell_count - 1

    @cython.cfunc
    def give_back(self, cell: Py_ssize_t) -> void:
        self.table.clear(cell)
        self.spare.integer(self.spare_count)[0] = cell
        self.spare_count += 1

    @cython.cfunc
    def named_block(self, series: pointer[Series], block: cython.int) -> Py_ssize_t:
        if not series.cells[block]:
            series.cells[block], series.length, self.has_named = self.new_cell(), BLOCKS, True
        return series.cells[block]

    @cython.cfunc
    def new_run(self, series: pointer[Series]) -> Py_ssize_t:
        series.cells[series.length], self.has_runs = self.new_cell(), True
        series.length += 1
        return series.cells[series.length - 1]

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=False)
    def place(self, series: pointer[Series], block: cython.int) -> Py_ssize_t:
        """The cell for a row that `series.rows` already counts."""
        if block >= 0:
            return self.named_block(series, block)
        if not series.room:  # so a batch of any size opens at most 64 runs
            series.room = (series.rows + BLOCKS - 1) // BLOCKS
            self.new_run(series)
        series.room -= 1
        return series.cells[series.length - 1]

    @cython.cfunc
    def compact(self, series: pointer[Series]) -> void:
        """Merge runs until there are few enough. The last, which may still grow, is spared."""
        while series.length > BLOCKS:
            fewest: int64_t = INT64_MAX
            at: Py_ssize_t = 0
            for i in range(series.length - 2):
                rows = self.table.count(series.cells[i]) + self.table.count(series.cells[i + 1])
                if rows < fewest:
                    fewest, at = rows, i
            self.table.merge_cell(series.cells[at], self.table, series.cells[at + 1])
            self.give_back(series.cells[at + 1])
            series.length -= 1
            memmove(series.cells + at + 1, series.cells + at + 2, 4 * (series.length - at - 1))

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def expect_blocks(self, named: bint) -> cython.int:
        if self.has_runs if named else self.has_named:
            raise ValueError("an interval needs block= for all of its rows, or for none")
        return 0

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def add(self, slot: Py_ssize_t, row: pointer[Row]) -> cython.int:
        series = self.of(slot)
        series.rows += 1
        self.table.add(self.place(series, row.block), row)
        if series.length > BLOCKS:
            self.compact(series)
        return 0

    @cython.cfunc
    def absorb(self, batch: Batch) -> void:
        self.of(batch.slot_count - 1)
        everyone, slots = self.of(0), batch.slots
        touched: Buffer = Buffer()
        overfull: Py_ssize_t = 0
        for i in range(batch.rows if batch.slot_count > 1 else 0):
            everyone[slots[i]].rows += 1
        everyone.rows += batch.rows if batch.slot_count == 1 else 0
        blocks, rows = batch.blocks, batch.rows
        for i in range(rows):
            series = everyone + slots[i]
            if blocks and series.cells[blocks[i]]:  # the common case, spared a call
                slots[i] = series.cells[blocks[i]]
                continue
            if series.length == BLOCKS and not series.room and not blocks:
                touched.integer(overfull)[0] = slots[i]
                overfull += 1
            slots[i] = self.place(series, blocks[i] if blocks else -1)
        batch.slot_count = self.cell_count
        self.table.absorb(batch)
        for i in range(overfull):
            self.compact(everyone + touched.integer(i)[0])

    @cython.ccall
    def run_length(self, rows: Py_ssize_t) -> Py_ssize_t:
        return min(self.table.run_length(rows), (self.of(0).rows + rows) // BLOCKS + 1)

    @cython.cfunc
    def append(self, runs: Table) -> void:
        series = self.of(0)
        for i in range(runs.runs):
            rows = runs.count(i)
            if rows > series.room:
                self.new_run(series)
                series.room = max(rows, (series.rows + rows + BLOCKS - 1) // BLOCKS)
            if rows:
                series.rows, series.room = series.rows + rows, series.room - rows
                self.table.merge_cell(series.cells[series.length - 1], runs, i)
                self.compact(series)

    @cython.cfunc
    def admit(self, other: Store, slots: p_int, sources: p_int, n: Py_ssize_t) -> void:
        theirs: Blocks = cython.cast(Blocks, other)
        if theirs.has_named or theirs.has_runs:
            self.expect_blocks(theirs.has_named)

    @cython.cfunc
    def merge(self, slot: Py_ssize_t, other: Store, source: Py_ssize_t) -> void:
        theirs: Blocks = cython.cast(Blocks, other)
        theirs.of(source)  # the other may be this store: grow first, then take addresses
        series, incoming = self.of(slot), theirs.of(source)
        for i in range(incoming.length):
            if incoming.cells[i]:
                cell = self.named_block(series, i) if theirs.has_named else self.new_run(series)
                self.table.merge_cell(cell, theirs.table, incoming.cells[i])
                series.room = incoming.room
        # A count that wrapped round would let `place` open more runs than a series holds.
        series.rows = min(series.rows + incoming.rows, INT64_MAX >> 2)
        self.compact(series)

    @cython.cfunc
    def clear(self, slot: Py_ssize_t) -> void:
        series = self.of(slot)
        for i in range(series.length):
            if series.cells[i]:
                self.give_back(series.cells[i])
        memset(series, 0, cython.sizeof(Series))

    @cython.cfunc
    def count(self, slot: Py_ssize_t) -> int64_t:
        return self.of(slot).rows

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def read(self, slot: Py_ssize_t, out: p_double) -> cython.int:
        series, scratch, width = self.of(slot), self.scratch, self.table.reading_width
        before, without = BLOCKS + 1, BLOCKS + 2  # scratch cell i has the blocks from i on
        scratch.clear(series.length)
        for i in range(series.length - 1, -1, -1):
            scratch.clear(i)
            scratch.merge_cell(i, scratch, i + 1)
            scratch.merge_cell(i, self.table, series.cells[i])
        scratch.read(0, out)
        scratch.clear(before)
        for i in range(BLOCKS):
            if i < series.length and series.cells[i]:
                scratch.clear(without)
                scratch.merge_cell(without, scratch, before)
                scratch.merge_cell(without, scratch, i + 1)
                scratch.read(without, out + (i + 1) * width)
                scratch.merge_cell(before, self.table, series.cells[i])
            else:
                memmove(out + (i + 1) * width, out, 8 * width)
        return 0

    def dump(self, slots: Any) -> dict[str, Any]:
        lengths, rooms, blocks, cells = [], [], [], []
        for slot in slots.tolist():
            series = self.of(slot)
            used = [i for i in range(series.length) if series.cells[i]]
            lengths.append(len(used))
            rooms.append(series.room)
            blocks.extend(used)
            cells.extend([series.cells[i] for i in used])
        return {
            "lengths": np.array(lengths, np.int64),
            "rooms": np.array(rooms, np.int64),
            "names": np.array(blocks, np.int64) if self.has_named else None,
            "inner": self.table.dump(np.array(cells, np.int64)),
        }

    def load(self, state: Any, slots: Py_ssize_t) -> None:
        fields = Fields(state, "lengths", "rooms", "names", "inner")
        lengths, rooms = (
            fields.integers("lengths", slots, high=BLOCKS),
            fields.integers("rooms", slots),
        )
        require(not rooms[lengths == 0].any(), "there is room in a block that does not exist")
        total, named = int(lengths.sum()), fields["names"] is not None
        names = fields.integers("names", total, high=BLOCKS - 1) if named else None
        stored: Table = Table(self.layout)
        stored.load(fields["inner"], total)
        source: Py_ssize_t = 0
        for slot in range(slots):
            series = self.of(slot)
            for _ in range(cython.cast(Py_ssize_t, lengths[slot])):
                cell = (
                    self.new_run(series)
                    if names is None
                    else self.named_block(series, names[source])
                )
                self.table.merge_cell(cell, stored, source)
                series.rows += stored.count(source)
                source += 1
            series.room = rooms[slot]
