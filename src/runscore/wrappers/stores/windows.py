"""The store that keeps each slot's last rows.

The state is the rows themselves, in a ring. A read merges two cells: the rows written since the
ring last wrapped, and the rest. For the rest, a cell is made for every suffix once a turn (the
two-stack method). That costs two additions a row whatever the size, and subtracts nothing.
"""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, p_double, pointer, void
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.string import memcpy
from cython.cimports.runscore.statistics import cells, loops
from cython.cimports.runscore.statistics.batch import Batch
from cython.cimports.runscore.statistics.definitions import Row
from cython.cimports.runscore.statistics.layout import Layout
from cython.cimports.runscore.statistics.store import Store, Table
from cython.cimports.runscore.support.memory import Buffer, address

from runscore.statistics.fields import Fields, require


@cython.final
@cython.no_gc
@cython.cclass
class Ring:
    rows: Buffer  # each is the lanes' inputs, then the weight
    held: Py_ssize_t
    position: Py_ssize_t  # of the next write
    # What reads have worked out: cell 0 has the first `folded` rows, cell 1 + i those from i on.
    folds: Table
    folded: Py_ssize_t
    is_stale: bint


@cython.final
@cython.no_gc
@cython.cclass
class LastRows(Store):  # type: ignore[misc]
    size: Py_ssize_t
    inputs: Py_ssize_t
    rings: list  # type: ignore[type-arg]
    scratch: Table

    def __init__(self, layout: Layout, size: int) -> None:
        self.start(layout)
        self.size, self.inputs = size, self.plan.lanes * self.plan.inputs
        self.rings, self.scratch = [], Table(layout)
        self.slot_bytes += 8.0 * self.size * (self.inputs + 1 + self.plan.width)

    @cython.ccall
    def fresh(self, layout: Layout) -> Store:
        return LastRows(layout, self.size)

    @cython.cfunc
    def ring(self, slot: Py_ssize_t) -> Ring:
        while len(self.rings) <= slot:
            ring: Ring = Ring.__new__(Ring)
            ring.rows = Buffer(8 * (self.inputs + 1))
            self.rings.append(ring)
        return cython.cast(Ring, self.rings[slot])  # type: ignore[no-any-return]

    @cython.cfunc
    @cython.exceptval(check=False)
    def row(self, ring: Ring, age: Py_ssize_t) -> p_double:
        """A ring's rows, numbered from the oldest."""
        place = (ring.position + age) % ring.held
        return cython.cast(p_double, ring.rows.data) + place * (self.inputs + 1)

    @cython.cfunc
    def push(self, ring: Ring, values: p_double, weight: cython.double) -> void:
        row = cython.cast(p_double, ring.rows.at(ring.position))
        for i in range(self.inputs):
            row[i] = values[i]
        row[self.inputs] = weight
        ring.position += 1
        ring.held = max(ring.held, ring.position)
        if ring.position == self.size:
            ring.position, ring.is_stale = 0, True

    @cython.cfunc
    def skip(self, ring: Ring, rows: Py_ssize_t) -> void:
        """Pass over rows that the `size` rows to follow will push out anyway."""
        ring.rows.at(self.size - 1)
        ring.position, ring.held = (ring.position + rows) % self.size, self.size

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def add(self, slot: Py_ssize_t, row: pointer[Row]) -> cython.int:
        self.push(self.ring(slot), row.values, row.weight)
        return 0

    @cython.cfunc
    def absorb(self, batch: Batch) -> void:
        first = batch.rows - self.size if batch.slot_count == 1 else 0
        if first > 0:
            self.skip(self.ring(0), first)
        row = cython.declare(Row)
        for i in range(max(first, 0), batch.rows):
            batch.load_row(i, cython.address(row))
            self.add(batch.slots[i], cython.address(row))

    @cython.cfunc
    def merge(self, slot: Py_ssize_t, other: Store, source: Py_ssize_t) -> void:
        ring, theirs = self.ring(slot), cython.cast(LastRows, other).ring(source)
        if theirs.held == self.size:
            self.skip(ring, theirs.position)
        for age in range(theirs.held):
            row = self.row(theirs, age)
            self.push(ring, row, row[self.inputs])

    @cython.cfunc
    def count(self, slot: Py_ssize_t) -> int64_t:
        return self.ring(slot).held

    @cython.cfunc
    @cython.inline
    @cython.exceptval(-1, check=False)
    def fold(self, cell: p_double, ring: Ring, place: Py_ssize_t) -> cython.int:
        row = cython.cast(p_double, ring.rows.data) + place * (self.inputs + 1)
        if not cells.add(self.plan, cell, row, row[self.inputs], self.plan.terms.registers):
            raise MemoryError
        return 0

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def read(self, slot: Py_ssize_t, out: p_double) -> cython.int:
        ring, plan, window = self.ring(slot), self.plan, self.scratch.cell(0)
        if plan.sketched:  # a sketch for every suffix would take too much memory
            cells.clear(plan, window)
            for age in range(ring.held):
                self.fold(window, ring, (ring.position + age) % ring.held)
            return self.scratch.read(0, out)
        if ring.folds is None:
            ring.folds = Table(self.layout)
        if ring.is_stale:
            suffix = ring.folds.cell(self.size)
            cells.clear(plan, ring.folds.cell(0))
            cells.clear(plan, suffix)
            self.fold(suffix, ring, self.size - 1)
            for place in range(self.size - 2, ring.position - 1, -1):
                suffix -= plan.width
                cells.assign(plan, suffix, suffix + plan.width)
                self.fold(suffix, ring, place)
            ring.folded, ring.is_stale = 0, False
        newer = ring.folds.cell(0)
        while ring.folded < ring.position:
            self.fold(newer, ring, ring.folded)
            ring.folded += 1
        if ring.held < self.size:
            return ring.folds.read(0, out)
        cells.assign(plan, window, newer + (1 + ring.position) * plan.width)
        cells.merge(plan, window, newer)
        return self.scratch.read(0, out)

    def dump(self, slots: Any) -> dict[str, Any]:
        rings = [self.ring(slot) for slot in slots.tolist()]
        ring: Ring
        lengths = np.array([ring.held for ring in rings], np.int64)
        rows = np.empty(int(lengths.sum()) * (self.inputs + 1))
        out = cython.cast(p_double, address(rows))
        for ring in rings:
            for age in range(ring.held):
                memcpy(out, self.row(ring, age), 8 * (self.inputs + 1))
                out += self.inputs + 1
        positions = np.array([ring.position for ring in rings], np.int64)
        return {"lengths": lengths, "positions": positions, "rows": rows}

    def load(self, state: Any, slots: Py_ssize_t) -> None:
        fields = Fields(state, "lengths", "positions", "rows")
        lengths = fields.integers("lengths", slots, high=self.size)
        positions = fields.integers("positions", slots, high=self.size - 1)
        require(
            ((lengths == self.size) | (lengths == positions)).all(), "a position is out of place"
        )
        rows = fields.floats("rows", int(lengths.sum()) * (self.inputs + 1))
        weights = rows[self.inputs :: self.inputs + 1]
        require(((weights > 0) & (weights < np.inf)).all(), "a row's weight is invalid")
        row = cython.cast(p_double, address(rows))
        for slot in range(slots):
            ring = self.ring(slot)
            if lengths[slot] == self.size:
                self.skip(ring, positions[slot])
            for _ in range(cython.cast(Py_ssize_t, lengths[slot])):
                if self.plan.lanes == 1 and not loops.accepts(self.plan, row, 1.0):
                    require(False, "a row is invalid")
                self.push(ring, row, row[self.inputs])
                row += self.inputs + 1
