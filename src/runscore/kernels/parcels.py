"""Rows on their way into a store, from a batch or from another store.

All that can fail or take long is done in making the parcels, so that the store can take them whole.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import cython
import numpy as np
from cython import Py_ssize_t, p_double, pointer, void
from cython.cimports.libc.stdint import INT64_MAX, INT64_MIN
from cython.cimports.runscore.kernels import cells
from cython.cimports.runscore.kernels.definitions import NEXT_RUN, Parcel
from cython.cimports.runscore.kernels.kernel import Kernel
from cython.cimports.runscore.support.memory import grow, release
from cython.cimports.runscore.support.structs import Memory

Owned = cython.struct(memory=Memory, cells=Py_ssize_t)
_BLANK = cython.declare(Parcel)
_BLANK.block = NEXT_RUN


@cython.no_gc
@cython.freelist(4)
@cython.cclass
class Parcels:
    """A parcel's `group` is its key's place in `labels`. `clock` and `late` are a time window's."""

    if TYPE_CHECKING:  # declared in the .pxd
        kernel: Any
        memory: Any
        owned: Any
        labels: Any
        count: int
        owned_count: int
        clock: int
        first: int
        stop: int

    def __dealloc__(self) -> None:
        layout = cython.address(self.kernel.layout)
        for i in range(self.owned_count):
            owned = cython.cast(pointer[Owned], self.owned.data) + i
            for j in range(owned.cells if layout.sketches.count else 0):
                cells.clear(layout, cython.cast(p_double, owned.memory.data) + j * layout.width)
            release(cython.address(owned.memory))
        release(cython.address(self.memory))
        release(cython.address(self.owned))

    def reserve(self, count: Py_ssize_t) -> void:
        if not grow(cython.address(self.memory), count * cython.sizeof(Parcel)):
            raise MemoryError
        self.each = cython.cast(pointer[Parcel], self.memory.data)

    def append(self, like: pointer[Parcel]) -> pointer[Parcel]:
        if (self.count + 1) * cython.cast(Py_ssize_t, cython.sizeof(Parcel)) > self.memory.size:
            self.reserve(self.count + 1)
        self.each[self.count] = like[0]
        self.count += 1
        return self.each + self.count - 1

    def extend(self, other: Parcels) -> void:
        """Take over the parcels of another, which has the same labels."""
        for i in range(other.owned_count):
            owned = cython.cast(pointer[Owned], other.owned.data) + i
            self.adopt(cython.address(owned.memory), owned.cells)
            owned.cells = 0
        for i in range(other.count):
            self.append(other.each + i)

    def adopt(self, memory: pointer[Memory], cells: Py_ssize_t) -> void:
        """Take over memory that parcels point into. It starts with so many cells."""
        if not grow(cython.address(self.owned), (self.owned_count + 1) * cython.sizeof(Owned)):
            raise MemoryError
        cython.cast(pointer[Owned], self.owned.data)[self.owned_count] = Owned(memory[0], cells)
        self.owned_count += 1
        memory.base = cython.NULL

    def allocate(self, words: Py_ssize_t, cells: Py_ssize_t) -> p_double:
        """Zeroed memory that lasts as long as the parcels. It starts with so many cells."""
        memory = Memory(cython.NULL, cython.NULL, 0)
        if not grow(cython.address(memory), 8 * words + 8):
            raise MemoryError
        try:
            self.adopt(cython.address(memory), cells)
            return cython.cast(p_double, memory.data)
        finally:
            release(cython.address(memory))

    def copy_cells(self) -> void:
        """A store takes the sketches out of a parcel's cell, so borrowed ones must be copied."""
        layout = cython.address(self.kernel.layout)
        if layout.sketches.count and self.count and self.each.cell:
            copies = self.allocate(layout.width * self.count, self.count)
            for i in range(self.count):
                if not cells.merge(layout, copies + i * layout.width, self.each[i].cell):
                    raise MemoryError
                self.each[i].cell = copies + i * layout.width

    def times(self) -> Any:
        return np.array([self.each[i].time for i in range(self.count)], np.int64)

    def keep(self, is_kept: Any) -> None:
        """Drop the other parcels, and the labels that only they have."""
        places = np.flatnonzero(is_kept).tolist()
        groups: dict[int, int] = {}
        for self.count, place in enumerate(places):
            parcel = self.each + self.count
            parcel[0] = self.each[cython.cast(Py_ssize_t, place)]
            parcel.group = groups.setdefault(parcel.group, len(groups))
        self.count, self.labels = len(places), self.labels and [self.labels[i] for i in groups]

    def retime(self, times: Any) -> None:
        """Put the parcels in order of time, and then give each its new one."""
        old, order = self.each, np.argsort(self.times(), kind="stable")
        self.each = cython.cast(
            pointer[Parcel], self.allocate(cython.sizeof(Parcel) * self.count // 8, 0)
        )
        for i, (source, time) in enumerate(zip(order.tolist(), times[order].tolist(), strict=True)):
            self.each[cython.cast(Py_ssize_t, i)] = old[cython.cast(Py_ssize_t, source)]
            self.each[cython.cast(Py_ssize_t, i)].time = time


def new_parcels(kernel: Kernel) -> Parcels:
    parcels: Parcels = Parcels.__new__(Parcels)
    parcels.kernel, parcels.clock = kernel, INT64_MIN
    parcels.first, parcels.stop = INT64_MIN, INT64_MAX
    return parcels


def blank_parcel() -> Parcel:
    return _BLANK
