"""The store behind confidence intervals: each slot's rows in up to 64 blocks.

Blocks are either named by the user, or are runs of consecutive rows, kept about equally long by
always merging the adjacent pair with the fewest rows.
"""

from __future__ import annotations

from typing import Any

import cython
import numpy as np
from cython import Py_ssize_t, bint, double, p_double, p_int, pointer, void
from cython.cimports.libc.stdint import INT64_MAX, int64_t
from cython.cimports.libc.string import memmove, memset
from cython.cimports.runscore.kernels import cells, parts, passes
from cython.cimports.runscore.kernels.batch import Batch
from cython.cimports.runscore.kernels.definitions import BLOCKS, NEXT_RUN, OWN_RUN, Parcel
from cython.cimports.runscore.kernels.kernel import Scratch
from cython.cimports.runscore.kernels.parcels import Parcels, blank_parcel
from cython.cimports.runscore.stores.blocks import Series
from cython.cimports.runscore.stores.groups import Groups
from cython.cimports.runscore.stores.store import Store, new_table
from cython.cimports.runscore.support.memory import new_buffer

from runscore.stores.fields import Fields, require


@cython.cclass
class Blocks(Store):  # type: ignore[misc]
    """A reading is that of all the rows, then 64 more, each without one block.

    The table's cell 0 stays empty, and stands for a block without rows. `spare` is a stack of the
    cells that were given back.
    """

    def __init__(self, scratch: Scratch) -> None:
        self.start(scratch)
        self.table, self.folds, self.cell_count = new_table(scratch), new_table(scratch), 1
        self.series, self.spare = new_buffer(cython.sizeof(Series)), new_buffer(4)
        self.reading_width *= BLOCKS + 1
        self.spare_count = self.promised = self.change = 0
        self.has_named = self.has_runs = False

    def fresh(self, scratch: Scratch) -> Store:
        return Blocks(scratch)

    def of(self, slot: Py_ssize_t) -> pointer[Series]:
        if slot < self.series.capacity:
            return cython.cast(pointer[Series], self.series.data) + slot
        return cython.cast(pointer[Series], self.series.at(slot))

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

    def compact(self, series: pointer[Series]) -> void:
        """Merge runs until there are few enough. The last, which may still grow, is spared."""
        table, runs = self.table, series.cells
        while series.length > BLOCKS:
            fewest, at = cython.cast(int64_t, INT64_MAX), cython.cast(Py_ssize_t, 0)
            for i in range(series.length - 2):
                if (rows := table.count(runs[i]) + table.count(runs[i + 1])) < fewest:
                    fewest, at = rows, i
            cells.move(self.layout, table.cell(runs[at]), table.cell(runs[at + 1]))
            self.give_back(runs[at + 1])
            series.length -= 1
            memmove(runs + at + 1, runs + at + 2, 4 * (series.length - at - 1))

    def digest(self, batch: Batch, root: Store, groups: Groups) -> Parcels:
        """Without names, cut each slot's rows into runs of a 64th of all that it will hold."""
        rows = cython.address(batch.rows)
        if rows.blocks:
            return passes.summarise(batch, 0)
        if groups is None and not parts.is_sorted_out(rows):  # in one pass, if all the rows count
            held = root.count_at(0, batch.stamp(0)) if not rows.has_invalid_times else 0
            runs = passes.summarise(batch, (held + rows.count) // BLOCKS + 1)
            if batch.kept == rows.count:
                return runs
        passes.screen(batch)
        found = passes.survey(batch)
        for i in range(found.count):  # `room` becomes the length of a run, and `rows` those so far
            parcel = found.each + i
            slot = 0 if groups is None else groups.find(found.labels[parcel.group])
            held = root.count_at(slot, parcel.time) if slot >= 0 else 0
            parcel.room, parcel.rows = (held + parcel.rows) // BLOCKS + 1, 0
        numbers, rows.blocks = (
            cython.cast(p_int, batch.numbers.data),
            cython.cast(p_int, batch.derive(4)),
        )
        for i in range(rows.count):
            if numbers[i] >= 0:
                parcel = found.each + numbers[i]
                is_full: bint = parcel.rows == parcel.room
                parcel.rows, parcel.slot = 1 if is_full else parcel.rows + 1, parcel.slot + is_full
                rows.blocks[i] = parcel.slot
        runs, rows.blocks = passes.summarise(batch, 0), cython.NULL
        for i in range(runs.count):
            runs.each[i].block = NEXT_RUN
        return runs

    def begin(self) -> void:
        self.change, self.promised = self.change + 1, 0

    def prepare(self, slot: Py_ssize_t, parcel: pointer[Parcel]) -> cython.int:
        if self.has_runs if parcel.block >= 0 else self.has_named:
            raise ValueError("an interval needs block= for all of its rows, or for none")
        series = self.of(slot)
        if series.change != self.change:
            series.change, series.promised = self.change, 0
        is_known: bint = parcel.block >= 0 and series.cells[parcel.block]
        if series.promised < 2 * BLOCKS and not is_known:
            series.promised, self.promised = series.promised + 1, self.promised + 1
            if self.cell_count + self.promised > min(
                self.table.cells.capacity, self.spare.capacity
            ):
                self.table.cell(self.cell_count + self.promised)
                self.spare.at(self.cell_count + self.promised)
        return 0

    def add(self, slot: Py_ssize_t, parcel: pointer[Parcel]) -> cython.int:
        series, place = self.of(slot), cython.cast(Py_ssize_t, parcel.block)
        # A count that wrapped round would open more runs than a series holds.
        rows = min(series.rows + parcel.rows, INT64_MAX >> 2)
        opens: bint = parcel.block == OWN_RUN or parcel.rows > series.room
        if parcel.block < 0:
            place = series.length - (not opens)
        cell = self.new_cell() if (opens if parcel.block < 0 else not series.cells[place]) else 0
        self.table.add(cell or series.cells[place], parcel)
        series.cells[place], series.rows = cell or series.cells[place], rows
        if parcel.block >= 0:
            series.length, self.has_named = BLOCKS, True
            return 0
        if parcel.block == OWN_RUN:
            series.room = max(0, parcel.room)
        else:
            series.room = max(parcel.rows, (rows + BLOCKS - 1) // BLOCKS) if opens else series.room
            series.room -= parcel.rows
        series.length, self.has_runs = place + 1, True
        if series.length > BLOCKS and parcel.room >= 0:
            self.compact(series)
        return 0

    def unload(self, slot: Py_ssize_t, like: Parcel, parcels: Parcels) -> cython.int:
        series = self.of(slot)
        for i in range(series.length):
            like.block = i if self.has_named else OWN_RUN
            like.room = series.room if i == series.length - 1 else -1  # more runs follow
            self.table.unload(series.cells[i], like, parcels)
        return 0

    def clear(self, slot: Py_ssize_t) -> cython.int:
        series = self.of(slot)
        for i in range(series.length):
            if series.cells[i]:
                self.give_back(series.cells[i])
        memset(series, 0, cython.sizeof(Series))
        return 0

    def count(self, slot: Py_ssize_t) -> int64_t:
        return self.of(slot).rows

    def held_bytes(self, slots: Py_ssize_t) -> double:
        held = self.table.held_bytes(self.cell_count + self.promised)
        return held + cython.sizeof(Series) * slots

    def read(self, slot: Py_ssize_t, out: p_double) -> cython.int:
        series, folds, width = self.of(slot), self.folds, self.table.reading_width
        before, without = BLOCKS + 1, BLOCKS + 2  # fold i has the blocks from i on
        folds.clear(series.length)
        for i in range(series.length - 1, -1, -1):
            folds.clear(i)
            folds.merge(i, folds, i + 1)
            folds.merge(i, self.table, series.cells[i])
        folds.read(0, out)
        folds.clear(before)
        for i in range(BLOCKS):
            if i < series.length and series.cells[i]:
                folds.clear(without)
                folds.merge(without, folds, before)
                folds.merge(without, folds, i + 1)
                folds.read(without, out + (i + 1) * width)
                folds.merge(before, self.table, series.cells[i])
            else:
                memmove(out + (i + 1) * width, out, 8 * width)
        return 0

    def dump(self, slots: list[int]) -> dict[str, Any]:
        lengths, rooms, blocks, held = [], [], [], []
        for slot in slots:
            series = self.of(slot)
            used = [i for i in range(series.length) if series.cells[i]]
            lengths.append(len(used))
            rooms.append(series.room)
            blocks.extend(used)
            held.extend([series.cells[i] for i in used])
        return {
            "lengths": np.array(lengths, np.int64),
            "rooms": np.array(rooms, np.int64),
            "names": np.array(blocks, np.int64) if self.has_named else None,
            "inner": self.table.dump(held),
        }

    def load(self, state: Any, slots: Py_ssize_t) -> None:
        fields = Fields(state, "lengths", "rooms", "names", "inner")
        lengths = fields.integers("lengths", slots, high=BLOCKS)
        rooms, total = fields.integers("rooms", slots), int(lengths.sum())
        require(not rooms[lengths == 0].any(), "there is room in a block that does not exist")
        names = [OWN_RUN] * total
        if fields["names"] is not None:
            names = fields.integers("names", total, high=BLOCKS - 1).tolist()
        stored, parcel = new_table(self.scratch), blank_parcel()
        stored.load(fields["inner"], total)
        owners = np.repeat(np.arange(slots), lengths)
        each = zip(owners.tolist(), names, rooms[owners].tolist(), strict=True)
        for source, (slot, parcel.block, parcel.room) in enumerate(each):
            parcel.cell, parcel.rows = stored.cell(source), stored.count(source)
            require(parcel.rows, "a block has no rows")
            self.begin()
            self.prepare(slot, cython.address(parcel))
            self.add(slot, cython.address(parcel))
