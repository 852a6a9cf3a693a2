"""The store that lets old rows fade.

Multiplying the sums by a rounded factor for each row would drift. Instead a row at time t gets
the weight 2^(t/half_life − epoch − 1), for a whole `epoch` that follows the newest row. Moving the
epoch scales the sums by a power of two, which is exact. Results are ratios, so it cancels.
"""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, double, p_double, p_int, pointer
from cython.cimports.libc.math import exp2, ldexp
from cython.cimports.libc.stdint import INT64_MIN, int64_t, uint64_t
from cython.cimports.runscore.inputs.clock import floor_divide
from cython.cimports.runscore.kernels import cells, passes
from cython.cimports.runscore.kernels.batch import Batch
from cython.cimports.runscore.kernels.definitions import Parcel
from cython.cimports.runscore.kernels.kernel import Scratch
from cython.cimports.runscore.kernels.parcels import Parcels
from cython.cimports.runscore.stores.groups import Groups
from cython.cimports.runscore.stores.store import Store, new_table
from cython.cimports.runscore.support.memory import new_buffer

from runscore.stores.fields import Fields, require

MOST_HALVINGS = cython.declare(int64_t, 4000)  # any double is 0 by then


@cython.cclass
class Fading(Store):  # type: ignore[misc]
    """A row's time is in nanoseconds or, `by_rows`, its number in its slot."""

    def __init__(self, scratch: Scratch, half_life: int, by_rows: bool) -> None:
        self.start(scratch)
        self.table, self.aside, self.epochs = new_table(scratch), new_table(scratch), new_buffer(8)
        self.half_life, self.by_rows = half_life, by_rows
        self.aside.cell(0)

    def fresh(self, scratch: Scratch) -> Store:
        return Fading(scratch, self.half_life, self.by_rows)

    def end_of(self, time: int64_t) -> int64_t:
        """When a time's epoch ends. That may wrap round, as does the age that is taken from it."""
        return cython.cast(uint64_t, floor_divide(time, self.half_life) + 1) * self.half_life

    def growth(self, time: int64_t) -> double:
        """2^(time/half_life), less its whole power of two."""
        rest = time % self.half_life
        return exp2(cython.cast(double, rest + self.half_life * (rest < 0)) / self.half_life)

    def digest(self, batch: Batch, root: Store, groups: Groups) -> Parcels:
        """Weigh each slot's rows from the newest among them. By rows, those count from 0."""
        rows = cython.address(batch.rows)
        if not (rows.key_count or rows.has_invalid_times):  # in one pass, if all the rows count
            last = rows.count - 1 if self.by_rows else rows.latest
            rows.half_life, rows.fade_end = self.half_life, self.end_of(last)
            parcels, rows.half_life, rows.fade_end = passes.summarise(batch, 0), 0, 0
            if batch.kept == rows.count:
                parcels.each.time = floor_divide(last, self.half_life)
                return parcels
        passes.screen(batch)
        found = passes.survey(batch)  # `time` becomes that of each slot's newest row
        numbers = cython.cast(p_int, batch.numbers.data)
        times = rows.fade_times = cython.cast(pointer[int64_t], batch.derive(8))
        if not self.by_rows:
            batch.read_times(times)
        for i in range(found.count):
            found.each[i].time = -1 if self.by_rows else INT64_MIN
        for i in range(rows.count):
            if numbers[i] >= 0:
                newest = cython.address(found.each[numbers[i]].time)
                times[i] = newest[0] + 1 if self.by_rows else times[i]
                newest[0] = max(newest[0], times[i])
        for i in range(found.count):
            found.each[i].room = self.end_of(found.each[i].time)
        for i in range(rows.count):
            end = found.each[numbers[i]].room if numbers[i] >= 0 else times[i]
            times[i] = cython.cast(uint64_t, times[i]) - end
        rows.half_life = self.half_life
        if found.count:
            passes.fill(batch, found, numbers)
        rows.half_life = 0
        for i in range(found.count):
            found.each[i].time = floor_divide(found.each[i].time, self.half_life)
        return found

    def prepare(self, slot: Py_ssize_t, parcel: pointer[Parcel]) -> cython.int:
        if slot >= min(self.epochs.capacity, self.table.cells.capacity):
            self.epochs.at(slot)
            self.table.cell(slot)
        return 0

    def add(self, slot: Py_ssize_t, parcel: pointer[Parcel]) -> cython.int:
        cell, epoch = self.table.cell(slot), cython.cast(pointer[int64_t], self.epochs.data) + slot
        # By rows, a parcel's times count from its own first row, which comes after those held.
        shift = self.table.count(slot) if self.by_rows else 0
        time = shift if self.by_rows or parcel.cell else parcel.time
        own = floor_divide(time, self.half_life) + (parcel.time if parcel.cell else 0)
        newest = (
            (shift + parcel.rows - 1) // self.half_life if self.by_rows and parcel.cell else own
        )
        if newest > epoch[0] or not cell[0]:
            cells.scale(self.layout, cell, 1.0, -min(max(0, newest - epoch[0]), MOST_HALVINGS))
            epoch[0] = newest
        behind: cython.int = min(epoch[0] - own, MOST_HALVINGS)
        if not parcel.cell:
            weight = parcel.values + self.layout.row_width - 1
            weight[0] *= 0.5 * self.growth(time)  # halved, so that no weight can overflow
            weight[0] = ldexp(weight[0], -behind) if behind else weight[0]
            return self.table.add(slot, parcel)
        aside = self.aside.cell(0)  # the parcel's cell may be another store's
        cells.move(self.layout, aside, parcel.cell)
        if shift or behind:
            cells.scale(self.layout, aside, self.growth(shift), -behind)
        cells.move(self.layout, cell, aside)
        cells.clear(self.layout, aside)
        return 0

    def unload(self, slot: Py_ssize_t, like: Parcel, parcels: Parcels) -> cython.int:
        like.time = self.epochs.integer(slot)[0]
        return self.table.unload(slot, like, parcels)

    def count(self, slot: Py_ssize_t) -> int64_t:
        return self.table.count(slot)

    def held_bytes(self, slots: Py_ssize_t) -> double:
        return self.table.held_bytes(slots) + 8 * slots

    def read(self, slot: Py_ssize_t, out: p_double) -> cython.int:
        return self.table.read(slot, out)

    def dump(self, slots: list[int]) -> dict[str, Any]:
        epochs = np.array([self.epochs.integer(slot)[0] for slot in slots], np.int64)
        return {"epochs": epochs, "inner": self.table.dump(slots)}

    def load(self, state: Any, slots: Py_ssize_t) -> None:
        fields = Fields(state, "epochs", "inner")
        self.table.load(fields["inner"], slots)
        for slot, epoch in enumerate(fields.integers("epochs", slots, -(2**55), 2**55).tolist()):
            if self.by_rows and epoch != max(0, self.table.count(slot) - 1) // self.half_life:
                require(False, "an epoch does not go with the number of rows")
            self.epochs.integer(slot)[0] = epoch
