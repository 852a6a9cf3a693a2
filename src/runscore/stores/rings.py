"""The store that keeps each slot's last rows.

The state is the rows themselves, in a ring. A read merges two cells: the rows written since the
ring last wrapped, and the rest. For the rest, a cell is made for every suffix once a turn (the
two-stack method). That costs two additions a row whatever the size, and subtracts nothing.

A sketch for every suffix would take too much memory. A ring has one, from which rows are taken back
while that is exact: as long as weights are whole numbers. Otherwise each read makes it anew.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, p_double, p_int, pointer, void
from cython.cimports.libc.math import floor
from cython.cimports.libc.stdint import int64_t
from cython.cimports.libc.string import memcpy
from cython.cimports.runscore.kernels import cells, passes
from cython.cimports.runscore.kernels.batch import Batch
from cython.cimports.runscore.kernels.definitions import COUNT, Parcel
from cython.cimports.runscore.kernels.kernel import Scratch
from cython.cimports.runscore.kernels.parcels import Parcels, blank_parcel, new_parcels
from cython.cimports.runscore.stores.groups import Groups
from cython.cimports.runscore.stores.store import Store, new_table
from cython.cimports.runscore.support.memory import address, new_buffer

from runscore.stores.fields import Fields, require


@cython.cclass
class Ring:
    """One slot's rows."""

    if TYPE_CHECKING:  # declared in the .pxd
        rows: Any
        folds: Any
        sketches: Any
        binned: Any
        unread: int
        is_whole: bool
        held: int
        position: int
        folded: int
        is_stale: bool


@cython.cclass
class LastRows(Store):  # type: ignore[misc]
    """A parcel's `room` counts earlier rows, which those that follow would push out anyway."""

    def __init__(self, scratch: Scratch, size: int) -> None:
        self.start(scratch)
        self.size, self.window = size, new_table(scratch)
        self.rings: list[Any] = []
        self.unsketched = cython.address(scratch.kernel.unsketched)

    def fresh(self, scratch: Scratch) -> Store:
        return LastRows(scratch, self.size)

    def ring(self, slot: Py_ssize_t) -> Ring:
        while len(self.rings) <= slot:
            ring: Ring = Ring.__new__(Ring)
            ring.rows = new_buffer(8 * self.layout.row_width)
            self.rings.append(ring)
        return cython.cast(Ring, self.rings[slot])  # type: ignore[no-any-return]

    def row(self, ring: Ring, place: Py_ssize_t) -> p_double:
        return cython.cast(p_double, ring.rows.data) + place * self.layout.row_width

    def digest(self, batch: Batch, root: Store, groups: Groups) -> Parcels:
        """Copy the last `size` rows of each slot."""
        passes.screen(batch)
        parcels, width = passes.survey(batch), batch.rows.layout.row_width
        total: Py_ssize_t = 0
        for i in range(parcels.count):
            parcel = parcels.each + i
            parcel.room, parcel.rows = max(0, parcel.rows - self.size), min(parcel.rows, self.size)
            total += parcel.rows
        out = parcels.allocate(width * total, 0)
        ends = cython.cast(pointer[Py_ssize_t], parcels.allocate(parcels.count, 0))
        for i in range(parcels.count):
            ends[i] = parcels.each[i].rows + (ends[i - 1] if i else 0)
            parcels.each[i].values = out + width * (ends[i] - parcels.each[i].rows)
        numbers, start = cython.cast(p_int, batch.numbers.data), batch.rows.count
        places = cython.cast(pointer[Py_ssize_t], batch.derive(cython.sizeof(Py_ssize_t)))
        while total:  # from the last row back, until every slot is full
            start -= 1
            i, places[start] = numbers[start], -1
            if i >= 0 and out + width * ends[i] > parcels.each[i].values:
                ends[i], places[start], total = ends[i] - 1, ends[i] - 1, total - 1
        batch.copy_rows(start, batch.rows.count, places + start, out)
        return parcels

    def prepare(self, slot: Py_ssize_t, parcel: pointer[Parcel]) -> cython.int:
        ring = self.ring(slot)
        if ring.rows.capacity < self.size and parcel.rows:
            ring.rows.at(
                (self.size if parcel.room else min(self.size, ring.held + parcel.rows)) - 1
            )
        return 0

    def add(self, slot: Py_ssize_t, parcel: pointer[Parcel]) -> cython.int:
        ring, values, rows = self.ring(slot), parcel.values, parcel.rows
        ring.unread += parcel.room + rows
        if parcel.room:
            ring.position, ring.held = (ring.position + parcel.room) % self.size, self.size
        while rows:
            n = min(rows, self.size - ring.position)
            memcpy(self.row(ring, ring.position), values, 8 * n * self.layout.row_width)
            values, rows = values + n * self.layout.row_width, rows - n
            ring.position += n
            ring.held = max(ring.held, ring.position)
            if ring.position == self.size:
                ring.position, ring.is_stale = 0, True
        return 0

    def unload(self, slot: Py_ssize_t, like: Parcel, parcels: Parcels) -> cython.int:
        ring = self.ring(slot)
        # Passing over `position` rows lets a copy go on from the same place, and round alike.
        like.room, like.rows = ring.position * (ring.held == self.size), ring.held - ring.position
        like.values = self.row(ring, ring.position)
        if like.rows:
            parcels.append(cython.address(like))
        like.room, like.rows, like.values = 0, ring.position, self.row(ring, 0)
        if like.rows:
            parcels.append(cython.address(like))
        return 0

    def count(self, slot: Py_ssize_t) -> int64_t:
        return self.ring(slot).held

    def held_bytes(self, slots: Py_ssize_t) -> double:
        total: double = 0.0
        for slot in range(slots):
            ring = self.ring(slot)
            total += 128 + ring.rows.capacity * ring.rows.item_size
            total += 0 if ring.folds is None else ring.folds.held_bytes(ring.folds.cells.capacity)
            if ring.sketches is not None:
                total += ring.sketches.held_bytes(1) + ring.binned.capacity * ring.binned.item_size
        return total

    def fold(self, cell: p_double, ring: Ring, place: Py_ssize_t) -> void:
        cells.add(self.unsketched, cell, self.row(ring, place), self.scratch.terms)

    def sum_up(self, ring: Ring) -> p_double:
        """A cell with all the ring's statistics but its sketches."""
        layout = self.unsketched
        if ring.folds is None:
            ring.folds = new_table(self.scratch)
        if ring.is_stale:
            suffix = ring.folds.cell(self.size)
            cells.clear(layout, ring.folds.cell(0))
            cells.clear(layout, suffix)
            self.fold(suffix, ring, self.size - 1)
            for place in range(self.size - 2, ring.position - 1, -1):
                suffix -= layout.width
                memcpy(suffix, suffix + layout.width, 8 * layout.width)
                self.fold(suffix, ring, place)
            ring.folded, ring.is_stale = 0, False
        newer, window = ring.folds.cell(0), self.window.cell(0)
        while ring.folded < ring.position:
            self.fold(newer, ring, ring.folded)
            ring.folded += 1
        if ring.held < self.size:
            return newer
        memcpy(window, newer + (1 + ring.position) * layout.width, 8 * layout.width)
        cells.move(layout, window, newer)
        return window

    def sketch(self, ring: Ring) -> p_double:
        """A cell whose sketches have the ring's rows, and which is otherwise empty."""
        layout, terms, width = self.layout, self.scratch.terms, self.layout.row_width
        if ring.sketches is None:
            ring.binned, ring.sketches = new_buffer(8 * width), new_table(self.scratch)
        cell, _ = ring.sketches.cell(0), ring.binned.at(max(0, ring.held - 1))
        is_anew: bint = not ring.is_whole or 2 * ring.unread > ring.held
        if is_anew:
            cells.clear(layout, cell)
        is_whole, ring.is_whole = cython.cast(bint, True), False  # in case memory runs out
        for age in range(ring.held if is_anew else ring.unread, 0, -1):
            place = (ring.position + ring.held - age) % ring.held
            new, old = self.row(ring, place), cython.cast(p_double, ring.binned.at(place))
            is_binned = cells.bin_row(layout, cell, new, terms, 1.0)
            if not (is_binned and (is_anew or cells.bin_row(layout, cell, old, terms, -1.0))):
                raise MemoryError
            memcpy(old, new, 8 * width)
            weight = new[width - 1]
            is_whole &= weight == floor(weight) and weight * self.size < 2.0**50
        ring.is_whole, ring.unread, cell[0] = is_whole, 0, 0.0
        for lane in range(layout.lanes):
            cell[1 + lane * layout.lane_width + COUNT] = 0.0
        return cell if is_whole or is_anew else self.sketch(ring)

    def read(self, slot: Py_ssize_t, out: p_double) -> cython.int:
        ring = self.ring(slot)
        cell = self.sum_up(ring)
        if self.layout.sketches.count:
            sums, cell = cell, self.sketch(ring)
            cells.move(self.layout, cell, sums)
        if not cells.read(self.layout, cell, self.scratch.formulas, out):
            raise MemoryError
        return 0

    def dump(self, slots: list[int]) -> dict[str, Any]:
        parcels, width = new_parcels(self.scratch.kernel), self.layout.row_width
        for slot in slots:
            self.unload(slot, blank_parcel(), parcels)
        lengths = np.array([self.ring(slot).held for slot in slots], np.int64)
        rows = np.empty(int(lengths.sum()) * width)
        out = cython.cast(p_double, address(rows))
        for i in range(parcels.count):
            memcpy(out, parcels.each[i].values, 8 * width * parcels.each[i].rows)
            out += width * parcels.each[i].rows
        positions = np.array([self.ring(slot).position for slot in slots], np.int64)
        return {"lengths": lengths, "positions": positions, "rows": rows}

    def load(self, state: Any, slots: Py_ssize_t) -> None:
        fields, width = Fields(state, "lengths", "positions", "rows"), self.layout.row_width
        lengths = fields.integers("lengths", slots, high=self.size)
        positions = fields.integers("positions", slots, high=self.size - 1)
        is_full = lengths == self.size
        require((is_full | (lengths == positions)).all(), "a position is out of place")
        rows = fields.floats("rows", int(lengths.sum()) * width)
        weights = rows[width - 1 :: width]
        require(((weights > 0) & (weights < np.inf)).all(), "a row's weight is invalid")
        parcel = blank_parcel()
        parcel.values = cython.cast(p_double, address(rows))
        for i in range(len(weights) if self.layout.lanes == 1 else 0):
            if not cells.accepts(self.layout, parcel.values + i * width, self.scratch.terms):
                require(False, "a row is invalid")
        each = zip(lengths.tolist(), (positions * is_full).tolist(), strict=True)
        for slot, (parcel.rows, parcel.room) in enumerate(each):
            self.prepare(slot, cython.address(parcel))
            self.add(slot, cython.address(parcel))
            parcel.values += parcel.rows * width
