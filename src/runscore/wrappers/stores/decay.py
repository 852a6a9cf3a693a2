"""The store that lets old rows fade.

Multiplying the sums by a rounded factor for each row would drift. Instead a row at time t gets
the weight 2^(t/half_life − epoch), for a whole `epoch` that follows the newest row. Moving the
epoch scales the sums by a power of two, which is exact. Results are ratios, so it cancels.
"""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, p_double, pointer, void
from cython.cimports.libc.math import exp2, ldexp
from cython.cimports.libc.stdint import int64_t
from cython.cimports.runscore.inputs.clock import floor_divide
from cython.cimports.runscore.statistics import cells
from cython.cimports.runscore.statistics.batch import Batch
from cython.cimports.runscore.statistics.definitions import Row
from cython.cimports.runscore.statistics.layout import Layout
from cython.cimports.runscore.statistics.store import Store, Table
from cython.cimports.runscore.support.memory import Buffer

from runscore.statistics.fields import Fields, require

# `rows` includes those of a batch that the table has yet to take.
Age = cython.struct(epoch=int64_t, rows=int64_t)


@cython.cfunc
@cython.inline
@cython.exceptval(check=False)
def _exponent(halvings: int64_t) -> cython.int:
    return max(halvings, -4000)  # any double is 0 by then


@cython.final
@cython.no_gc
@cython.cclass
class Fading(Store):  # type: ignore[misc]
    """A row's time is in nanoseconds or, `by_rows`, its number in its slot."""

    table: Table
    aside: Table
    ages: Buffer
    half_life: int64_t
    by_rows: bint

    def __init__(self, layout: Layout, half_life: int, by_rows: bool) -> None:
        self.start(layout)
        self.table, self.aside, self.ages = Table(layout), Table(layout), Buffer(cython.sizeof(Age))
        self.half_life, self.by_rows = half_life, by_rows

    @cython.ccall
    def fresh(self, layout: Layout) -> Store:
        return Fading(layout, self.half_life, self.by_rows)

    @cython.cfunc
    def age(self, slot: Py_ssize_t) -> pointer[Age]:
        return cython.cast(pointer[Age], self.ages.at(slot))

    @cython.cfunc
    def reach(self, slot: Py_ssize_t, age: pointer[Age], epoch: int64_t) -> void:
        """Move a slot's epoch on, if this one is later."""
        if not age.rows:
            age.epoch = epoch
        elif epoch > age.epoch:
            cells.scale(self.plan, self.table.cell(slot), 1.0, _exponent(age.epoch - epoch))
            age.epoch = epoch

    @cython.cfunc
    @cython.exceptval(check=False)
    def growth(self, time: int64_t) -> double:
        """2^(time/half_life), less its whole power of two."""
        rest = time % self.half_life
        return exp2(cython.cast(double, rest + self.half_life * (rest < 0)) / self.half_life)

    @cython.cfunc
    @cython.exceptval(-1, check=True)
    def arrive(self, slot: Py_ssize_t, time: int64_t) -> int64_t:
        """Note a row, and return its time."""
        age = self.age(slot)
        time = age.rows if self.by_rows else time
        epoch = floor_divide(time, self.half_life)
        if epoch > age.epoch or not age.rows:
            self.reach(slot, age, epoch)
        age.rows += 1
        return time

    @cython.cfunc
    @cython.exceptval(check=False)
    def weigh(self, slot: Py_ssize_t, time: int64_t, weight: double) -> double:
        behind = (
            floor_divide(time, self.half_life)
            - cython.cast(pointer[Age], self.ages.data)[slot].epoch
        )
        # Halved, so that the largest weight cannot overflow.
        weight *= 0.5 * self.growth(time)
        return ldexp(weight, _exponent(behind)) if behind else weight

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def add(self, slot: Py_ssize_t, row: pointer[Row]) -> cython.int:
        row.weight = self.weigh(slot, self.arrive(slot, row.time), row.weight)
        return self.table.add(slot, row)

    @cython.cfunc
    def absorb(self, batch: Batch) -> void:
        weights, memory = batch.own_weights(), Buffer(8 * batch.rows)
        times = memory.integer(0)
        self.age(batch.slot_count - 1)
        for i in range(batch.rows):
            times[i] = self.arrive(batch.slots[i], 0 if self.by_rows else batch.times[i])
        for i in range(batch.rows):
            weights[i] = self.weigh(batch.slots[i], times[i], weights[i])
        self.table.absorb(batch)

    @cython.cfunc
    def merge(self, slot: Py_ssize_t, other: Store, source: Py_ssize_t) -> void:
        theirs: Fading = cython.cast(Fading, other)
        age, incoming = self.age(slot), theirs.age(source)[0]
        if not incoming.rows:
            return
        shift = age.rows if self.by_rows else 0
        epoch = incoming.epoch + shift // self.half_life
        self.reach(
            slot, age, (shift + incoming.rows - 1) // self.half_life if self.by_rows else epoch
        )
        self.aside.clear(0)
        self.aside.merge_cell(0, theirs.table, source)
        if shift or epoch != age.epoch:
            cells.scale(
                self.plan, self.aside.cell(0), self.growth(shift), _exponent(epoch - age.epoch)
            )
        self.table.merge_cell(slot, self.aside, 0)
        age.rows += incoming.rows

    @cython.cfunc
    def count(self, slot: Py_ssize_t) -> int64_t:
        return self.table.count(slot)

    @cython.cfunc
    @cython.exceptval(-1, check=False)
    def read(self, slot: Py_ssize_t, out: p_double) -> cython.int:
        return self.table.read(slot, out)

    def dump(self, slots: Any) -> dict[str, Any]:
        epochs = np.array([self.age(slot).epoch for slot in slots.tolist()], np.int64)
        return {"epochs": epochs, "inner": self.table.dump(slots)}

    def load(self, state: Any, slots: Py_ssize_t) -> None:
        fields = Fields(state, "epochs", "inner")
        self.table.load(fields["inner"], slots)
        for slot, epoch in enumerate(fields.integers("epochs", slots, -(2**55), 2**55).tolist()):
            rows = self.table.count(slot)
            if self.by_rows and epoch != max(0, rows - 1) // self.half_life:
                require(False, "an epoch does not go with the number of rows")
            self.age(slot)[0] = Age(epoch=epoch, rows=rows)
