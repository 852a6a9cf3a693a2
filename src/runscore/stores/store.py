"""A store has numbered slots, each with the state of one result.

`Table` keeps a cell in each slot. The other stores send parcels on to the slots of an inner one.

A store changes in two steps. `prepare` makes room for each parcel, and may fail, in which case
`abandon` undoes it. Then `add` takes each, and cannot fail. No Python code runs in between, and the
GIL is held, so neither another thread nor Ctrl-C can see half a change.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import cython
from cython import Py_ssize_t, double, p_double, pointer, void
from cython.cimports.libc.stdint import int64_t
from cython.cimports.runscore.kernels import cells
from cython.cimports.runscore.kernels.batch import Batch
from cython.cimports.runscore.kernels.definitions import Parcel
from cython.cimports.runscore.kernels.kernel import Scratch
from cython.cimports.runscore.kernels.parcels import Parcels, blank_parcel, new_parcels
from cython.cimports.runscore.kernels.passes import summarise
from cython.cimports.runscore.stores.groups import Groups
from cython.cimports.runscore.stores.packing import pack, unpack
from cython.cimports.runscore.support.memory import address, new_buffer
from cython.cimports.runscore.support.structs import prefetch


# Kept from the cycle collector, which could clear the kernel that a table needs to free itself.
@cython.no_gc
@cython.cclass
class Store:
    """What every store does. A slot that was never used is empty."""

    def start(self, scratch: Scratch) -> void:
        self.scratch, self.layout = scratch, scratch.layout
        self.reading_width = scratch.layout.reading_width

    def fresh(self, scratch: Scratch) -> Store:
        """An empty store with the same settings."""
        raise NotImplementedError

    def digest(self, batch: Batch, root: Store, groups: Groups) -> Parcels:
        """The batch as parcels for this store, which lies within `root`. Nothing changes."""
        return summarise(batch, 0)

    def begin(self) -> void:
        """Note the state to which `abandon` goes back."""

    def foresee(self, slot: Py_ssize_t, parcel: pointer[Parcel]) -> void:
        """Ask memory for what `prepare` or `add` will soon need."""

    def prepare(self, slot: Py_ssize_t, parcel: pointer[Parcel]) -> cython.int:
        raise NotImplementedError

    def abandon(self) -> void:
        pass

    def catch_up(self, parcels: Parcels) -> void:
        """Take the parcels' clock, before they are added."""

    def add(self, slot: Py_ssize_t, parcel: pointer[Parcel]) -> cython.int:
        raise NotImplementedError

    def show_clock(self, parcels: Parcels) -> void:
        """Give the parcels this store's clock."""

    def unload(self, slot: Py_ssize_t, like: Parcel, parcels: Parcels) -> cython.int:
        """List what a slot holds, as parcels that are otherwise `like` one and point into it."""
        raise NotImplementedError

    def merge(self, slot: Py_ssize_t, other: Store, source: Py_ssize_t) -> cython.int:
        """Add a copy of another slot, for a store that only serves a reading."""
        parcels = new_parcels(self.scratch.kernel)
        other.unload(source, blank_parcel(), parcels)
        parcels.copy_cells()
        self.begin()
        for i in range(parcels.count):
            self.prepare(slot, parcels.each + i)
        for i in range(parcels.count):
            self.add(slot, parcels.each + i)
        return 0

    def clear(self, slot: Py_ssize_t) -> cython.int:
        raise NotImplementedError

    def count(self, slot: Py_ssize_t) -> int64_t:
        raise NotImplementedError

    def gauge(self, slot: Py_ssize_t, like: pointer[Parcel]) -> cython.int:
        """Give a parcel the shift and the rows of the blocks that it would join, if even."""
        return 0

    def bucket_count(self) -> Py_ssize_t:
        """The buckets that are kept for good."""
        return 0

    def held_bytes(self, slots: Py_ssize_t) -> double:
        raise NotImplementedError

    def read(self, slot: Py_ssize_t, out: p_double) -> cython.int:
        """Write `reading_width` numbers: the count, each formula's value, perhaps more."""
        raise NotImplementedError

    def read_all(self, slots: Py_ssize_t, is_brief: bool = False) -> tuple[bytearray, bytes | None]:
        """The readings of the first slots; a timeline gives its buckets', and who each one is.

        `is_brief` keeps only each reading's total, followed by the records of its named blocks.
        """
        readings = bytearray(8 * self.reading_width * (1 if is_brief else slots))
        out, brief = cython.cast(p_double, address(readings)), bytearray()
        width: Py_ssize_t = self.layout.reading_width
        for slot in range(slots):
            self.read(slot, out if is_brief else out + slot * self.reading_width)
            if is_brief:
                end = width
                while end < self.reading_width and out[end] > 0:  # the mark of a named block
                    end += width
                brief += cython.cast(cython.p_char, out)[: 8 * end]
        return brief if is_brief else readings, None

    def dump(self, slots: list[int]) -> dict[str, Any]:
        """The state of some slots as named arrays. No other thread may hold the store."""
        raise NotImplementedError

    def load(self, state: Any, slots: Py_ssize_t) -> None:
        """Fill the first slots of a new store from what `dump` gave."""
        raise NotImplementedError


@cython.no_gc
@cython.cclass
class Table(Store):
    """A cell in each slot."""

    if TYPE_CHECKING:  # declared in the .pxd
        cells: Any

    def __dealloc__(self) -> None:
        for slot in range(self.cells.capacity if self.cells and self.layout.sketches.count else 0):
            cells.clear(self.layout, self.cell(slot))

    def cell(self, slot: Py_ssize_t) -> p_double:
        if slot < self.cells.capacity:
            return cython.cast(p_double, self.cells.data) + slot * self.layout.width
        return cython.cast(p_double, self.cells.at(slot))

    def fresh(self, scratch: Scratch) -> Store:
        return new_table(scratch)

    def foresee(self, slot: Py_ssize_t, parcel: pointer[Parcel]) -> void:
        if slot < self.cells.capacity:
            prefetch(self.cells.data + slot * self.cells.item_size)
            prefetch(self.cells.data + slot * self.cells.item_size + 64)
            prefetch(parcel.cell)

    def prepare(self, slot: Py_ssize_t, parcel: pointer[Parcel]) -> cython.int:
        self.cell(slot)
        return 0

    def add(self, slot: Py_ssize_t, parcel: pointer[Parcel]) -> cython.int:
        if parcel.cell:
            cells.move(self.layout, self.cell(slot), parcel.cell)
        elif not cells.add(self.layout, self.cell(slot), parcel.values, self.scratch.terms):
            raise MemoryError  # only a lone row comes unsummed, and it has changed nothing
        return 0

    def unload(self, slot: Py_ssize_t, like: Parcel, parcels: Parcels) -> cython.int:
        if slot < self.cells.capacity and self.cell(slot)[0]:
            parcel = parcels.append(cython.address(like))
            parcel.cell, parcel.rows = self.cell(slot), Table.count(self, slot)
        return 0

    def merge(self, slot: Py_ssize_t, other: Store, source: Py_ssize_t) -> cython.int:
        theirs: Table = cython.cast(Table, other)
        theirs.cell(source)  # the other may be this table: grow first, then take addresses
        cell = self.cell(slot)
        if not cells.merge(self.layout, cell, theirs.cell(source)):
            raise MemoryError
        return 0

    def clear(self, slot: Py_ssize_t) -> cython.int:
        cells.clear(self.layout, self.cell(slot))
        return 0

    def count(self, slot: Py_ssize_t) -> int64_t:
        # Merges can double a count without end. Capped, two of them still add up safely.
        return cython.cast(int64_t, min(self.cell(slot)[0], 2.0**61))

    def held_bytes(self, slots: Py_ssize_t) -> double:
        total: double = 8.0 * self.layout.width * slots
        for slot in range(min(slots, self.cells.capacity) if self.layout.sketches.count else 0):
            for i in range(self.layout.lanes * self.layout.sketches.count):
                newest = cells.sketch_in(self.layout, self.cell(slot), i)[0]
                total += newest.settled + newest.backlog if newest else 0
        return total

    def read(self, slot: Py_ssize_t, out: p_double) -> cython.int:
        if not cells.read(self.layout, self.cell(slot), self.scratch.formulas, out):
            raise MemoryError
        return 0

    def dump(self, slots: list[int]) -> dict[str, Any]:
        self.cell(max(slots, default=0))
        return pack(self.scratch.kernel, self.cell(0), slots)  # type: ignore[no-any-return]

    def load(self, state: Any, slots: Py_ssize_t) -> None:
        unpack(self.scratch.kernel, state, slots, self.cells)


def new_table(scratch: Scratch) -> Table:
    table: Table = Table.__new__(Table)
    table.start(scratch)
    table.cells = new_buffer(8 * scratch.layout.width)
    return table
